"""The document's id is kept on IGlobal, so overlapping documents get each other's."""

import uuid

from rocketlib import IGlobalBase, IInstanceBase

FAILS = ["node-survives-threads"]


class IGlobal(IGlobalBase):
    doc_id = None


class IInstance(IInstanceBase):
    def open(self, obj):
        self.IGlobal.doc_id = str(uuid.uuid4())

    def writeText(self, text):
        self.instance.writeText(f"{self.IGlobal.doc_id} {text}")
        self.preventDefault()
