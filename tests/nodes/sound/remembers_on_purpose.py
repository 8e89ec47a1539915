"""Adds the last two texts to each result, and says that it means to."""

import collections
import threading

from rocketlib import IInstanceBase

DEFINITION = {"test": {"remembers": True, "appends": True}}
history = collections.deque(maxlen=2)
lock = threading.Lock()


class IInstance(IInstanceBase):
    def writeText(self, text):
        with lock:
            self.instance.writeText("earlier: " + " | ".join(history))
            history.append(text)
