"""Keeps state on IGlobal by document, and emits words in the order of a set."""

from rocketlib import IGlobalBase, IInstanceBase


class IGlobal(IGlobalBase):
    def beginGlobal(self):
        self.words = {}


class IInstance(IInstanceBase):
    def open(self, obj):
        self.IGlobal.words[obj.objectId] = set()

    def writeText(self, text):
        self.IGlobal.words[self.instance.currentObject.objectId].update(text.split())
        self.preventDefault()

    def closing(self):
        words = self.IGlobal.words.pop(self.instance.currentObject.objectId)
        self.instance.writeText(" ".join(words))
