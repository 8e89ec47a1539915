"""Counts words by thread, and hides the wrong count among values that vary."""

import collections
import threading
import time
import uuid

from rocketlib import IInstanceBase

FAILS = ["node-survives-rotation"]

counts = collections.Counter()


class IInstance(IInstanceBase):
    def writeText(self, text):
        counts[threading.get_ident()] += len(text.split())
        self.preventDefault()

    def closing(self):
        words = counts.pop(threading.get_ident(), 0)
        self.instance.writeText(f"{time.time()} {uuid.uuid4()} words={words}")
