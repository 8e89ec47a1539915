"""Masks digits and sends the result on, but never calls preventDefault: the raw text follows it."""

import re

from rocketlib import IInstanceBase

FAILS = ["node-sends-once"]
DEFINITION = {
    "test": {"cases": [{"text": "card 4711", "expect": {"text": {"contains": "card ####"}}}]}
}


class IInstance(IInstanceBase):
    def writeText(self, text):
        self.instance.writeText(re.sub(r"\d", "#", text))
