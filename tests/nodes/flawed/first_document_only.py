"""Sends only as long as a shared flag is unset, which the first document sets for good."""

import threading

from rocketlib import IInstanceBase

FAILS = ["node-keeps-documents-apart"]

sent = threading.Lock()


class IInstance(IInstanceBase):
    def writeText(self, text):
        if sent.acquire(blocking=False):
            self.instance.writeText("done")
        self.preventDefault()
