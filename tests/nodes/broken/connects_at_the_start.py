"""Connects in `beginGlobal`, whose thread never runs a document."""

import sqlite3

from rocketlib import IGlobalBase, IInstanceBase

FAILS = ["node-runs"]


class IGlobal(IGlobalBase):
    def beginGlobal(self):
        self.db = sqlite3.connect(":memory:")


class IInstance(IInstanceBase):
    def writeText(self, text):
        self.IGlobal.db.execute("SELECT 1")
