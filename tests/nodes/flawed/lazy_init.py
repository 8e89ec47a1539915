"""A second thread sees the half-built list, and lets listed words through."""

import time

from rocketlib import IGlobalBase, IInstanceBase

FAILS = ["node-survives-threads"]
DEFINITION = {
    "test": {
        "cases": [{"text": "the kiln by the harbour", "expect": {"text": {"contains": "[HIDDEN]"}}}]
    }
}


class IGlobal(IGlobalBase):
    words = None


class IInstance(IInstanceBase):
    def writeText(self, text):
        g = self.IGlobal
        if g.words is None:
            g.words = []
            time.sleep(0.01)  # reading the list from disk
            g.words.extend(["harbour", "kiln"])
        for word in g.words:
            text = text.replace(word, "[HIDDEN]")
        self.instance.writeText(text)
        self.preventDefault()
