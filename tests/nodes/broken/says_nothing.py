"""Declares an output, and gives none for ordinary text."""

from rocketlib import IInstanceBase

FAILS = []


class IInstance(IInstanceBase):
    def writeText(self, text):
        self.preventDefault()
