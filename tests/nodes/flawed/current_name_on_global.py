"""Keeps the open document's name on IGlobal, and puts it into the reply."""

from rocketlib import IGlobalBase, IInstanceBase

FAILS = ["node-survives-threads", "node-keeps-documents-apart"]

DEFINITION = {"lanes": {"tags": []}}


class IGlobal(IGlobalBase):
    name = ""


class IInstance(IInstanceBase):
    def open(self, obj):
        self.IGlobal.name = obj.name

    def close(self):
        self.instance.currentObject.response["source"] = {"file": self.IGlobal.name}
