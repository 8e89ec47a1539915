"""Uses a shared variable between two lines of one hook, with no wait between them."""

from rocketlib import IGlobalBase, IInstanceBase

FAILS = ["node-survives-threads", "node-keeps-documents-apart"]


class IGlobal(IGlobalBase):
    scratch = ""


class IInstance(IInstanceBase):
    def writeText(self, text):
        words = []
        for word in text.split():
            words.append(word.lower())  # noqa: PERF401
        self.IGlobal.scratch = " ".join(words)
        self.instance.writeText(self.IGlobal.scratch)
        self.preventDefault()
