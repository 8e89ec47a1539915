"""Empties its buffer only at the end of a `closing` that succeeds."""

from rocketlib import IInstanceBase

FAILS = ["node-keeps-documents-apart"]
DEFINITION = {"test": {"cases": [{"text": "first good page"}, {"text": "second good page"}]}}


class IInstance(IInstanceBase):
    def beginInstance(self):
        self.parts = []

    def writeText(self, text):
        self.parts.append(text)
        self.preventDefault()

    def closing(self):
        whole = "".join(self.parts)
        if "unreadable" in whole and "good" not in whole:
            raise ValueError("can't read this page")
        self.instance.writeText(whole)
        self.parts = []
