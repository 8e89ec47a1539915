"""Goes through a shared dict of the open documents, to which another may be added meanwhile."""

from rocketlib import IInstanceBase

FAILS = ["node-survives-threads"]

sizes = {}


class IInstance(IInstanceBase):
    def writeText(self, text):
        sizes[id(self)] = len(text)
        for size in sizes.values():
            assert size >= 0
        del sizes[id(self)]
