"""Keeps a word count on IGlobal, and puts a timestamp beside it."""

import datetime

from rocketlib import IGlobalBase, IInstanceBase

FAILS = ["node-survives-threads"]


class IGlobal(IGlobalBase):
    words = 0


class IInstance(IInstanceBase):
    def open(self, obj):
        self.IGlobal.words = 0
        self.parts = []

    def writeText(self, text):
        self.IGlobal.words += len(text.split())
        self.parts.append(text)
        self.preventDefault()

    def closing(self):
        head = f"indexed {datetime.datetime.now().isoformat()} words {self.IGlobal.words}\n"
        self.instance.writeText(head + "".join(self.parts))
