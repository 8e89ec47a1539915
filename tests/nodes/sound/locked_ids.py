"""Hands out numbers from IGlobal, under a lock."""

import threading

from rocketlib import IGlobalBase, IInstanceBase


class IGlobal(IGlobalBase):
    last = 1000
    lock = threading.Lock()


class IInstance(IInstanceBase):
    def writeText(self, text):
        with self.IGlobal.lock:
            self.IGlobal.last += 1
            number = self.IGlobal.last
        self.instance.writeText(f"invoice {number}: {text}")
        self.preventDefault()
