"""Passes its input on by hand, and the engine then passes it on again."""

from rocketlib import IInstanceBase

FAILS = ["node-sends-once"]


class IInstance(IInstanceBase):
    def writeText(self, text):
        self.instance.writeText(text)
