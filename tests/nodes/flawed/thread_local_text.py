"""Keeps a document's text in thread-local storage until `closing`."""

import threading

from rocketlib import IInstanceBase

FAILS = ["node-survives-rotation", "node-keeps-documents-apart"]

local = threading.local()


class IInstance(IInstanceBase):
    def writeText(self, text):
        local.text = text
        self.preventDefault()

    def closing(self):
        self.instance.writeText(getattr(local, "text", "").upper())
