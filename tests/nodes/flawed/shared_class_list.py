"""Clears a list in `open` that all instances share, and emits only its hash."""

import hashlib

from rocketlib import IInstanceBase

FAILS = ["node-survives-threads"]


class IInstance(IInstanceBase):
    parts = []  # noqa: RUF012

    def open(self, obj):
        self.parts.clear()

    def writeText(self, text):
        self.parts.append(text)
        self.preventDefault()

    def closing(self):
        self.instance.writeText(hashlib.sha256("".join(self.parts).encode()).hexdigest())
