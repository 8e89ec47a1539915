"""Keeps a setting that no case has, but that a document may name."""

import re

from rocketlib import IInstanceBase

FAILS = ["node-keeps-documents-apart"]


class IInstance(IInstanceBase):
    language = "en"

    def writeText(self, text):
        if named := re.match(r"lang: ([a-d]{2})\b", text):
            self.language = named[1]
        self.instance.writeText(self.language)
        self.preventDefault()
