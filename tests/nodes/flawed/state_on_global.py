"""Collects a document's text on IGlobal."""

from rocketlib import IGlobalBase, IInstanceBase

FAILS = ["node-survives-threads", "node-keeps-documents-apart"]


class IGlobal(IGlobalBase):
    text = ""


class IInstance(IInstanceBase):
    def open(self, obj):
        self.IGlobal.text = ""

    def writeText(self, text):
        self.IGlobal.text += text
        self.preventDefault()

    def closing(self):
        self.instance.writeText(self.IGlobal.text.title())
