"""Puts times, ids, counters and its thread into each result."""

import datetime
import itertools
import json
import os
import random
import threading
import time
import uuid

from rocketlib import IInstanceBase

DEFINITION = {"test": {"appends": True}}
numbers = itertools.count(1)


class IInstance(IInstanceBase):
    seen = 0

    def open(self, obj):
        self.started = time.perf_counter()
        self.seen += 1

    def closing(self):
        stamp = {
            "at": datetime.datetime.now().isoformat(timespec="seconds"),
            "took": round(time.perf_counter() - self.started, 2),
            "id": str(uuid.uuid4()),
            "die": random.randint(1, 6),
            "number": next(numbers),
            "of_instance": self.seen,
            "pipe": self.instance.pipeId,
            "thread": threading.current_thread().name,
            "pid": os.getpid(),
        }
        self.instance.writeText(json.dumps(stamp))
        self.instance.currentObject.response["stamp"] = stamp
