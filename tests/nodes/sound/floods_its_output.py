"""Prints 4 MB for each text, with the engine's mark for a control message."""

from rocketlib import IInstanceBase


class IInstance(IInstanceBase):
    def writeText(self, text):
        for _ in range(1000):
            print(">" * 4000)
