"""Never empties its list of the addresses that it has found, in which no token appears."""

import re

from rocketlib import IInstanceBase

FAILS = ["node-keeps-documents-apart"]


class IInstance(IInstanceBase):
    def beginInstance(self):
        self.found = set()

    def writeText(self, text):
        self.found.update(re.findall(r"\S+@\S+", text))
        self.preventDefault()

    def closing(self):
        self.instance.writeText("addresses: " + " ".join(sorted(self.found)))
