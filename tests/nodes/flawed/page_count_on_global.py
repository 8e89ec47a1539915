"""Pages are counted on IGlobal and reset in open, so overlapping documents add theirs."""

from rocketlib import IGlobalBase, IInstanceBase

FAILS = ["node-survives-threads"]


class IGlobal(IGlobalBase):
    pages = 0


class IInstance(IInstanceBase):
    def open(self, obj):
        self.IGlobal.pages = 0
        self.text = ""

    def writeText(self, text):
        self.text += text
        self.preventDefault()

    def closing(self):
        self.IGlobal.pages += self.text.count("\f") + 1
        self.instance.writeText(f"{self.text}\npages: {self.IGlobal.pages}")
