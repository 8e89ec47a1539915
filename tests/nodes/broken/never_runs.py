"""Misspells its only hook."""

from rocketlib import IInstanceBase

FAILS = []


class IInstance(IInstanceBase):
    def writetext(self, text):
        raise RuntimeError
