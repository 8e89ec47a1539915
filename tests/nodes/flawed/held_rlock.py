"""Takes a reentrant lock in `open`, and releases it in `close`."""

import threading

from rocketlib import IInstanceBase

FAILS = ["node-survives-rotation", "node-survives-threads"]

lock = threading.RLock()


class IInstance(IInstanceBase):
    def open(self, obj):
        lock.acquire()

    def close(self):
        lock.release()
