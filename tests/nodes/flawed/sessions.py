"""A document with no session is filed under the last one seen: `open` does not clear it."""

import re

from rocketlib import IInstanceBase

FAILS = ["node-keeps-documents-apart"]
DEFINITION = {
    "test": {
        "cases": [
            {"text": "no login here", "expect": {"text": {"contains": "anonymous"}}},
            {"text": "session=u4821 wants the balance"},
        ]
    }
}


class IInstance(IInstanceBase):
    session = "anonymous"

    def open(self, obj):
        self.text = ""

    def writeText(self, text):
        self.text += text
        self.preventDefault()

    def closing(self):
        found = re.search(r"session=(\w+)", self.text)
        if found:
            self.session = found[1]
        self.instance.writeText(f"for {self.session} {self.text}")
