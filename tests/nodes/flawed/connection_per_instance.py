"""Opens a connection for each instance, which the engine moves between threads."""

import sqlite3

from rocketlib import IInstanceBase

FAILS = ["node-survives-rotation", "node-survives-threads"]


class IInstance(IInstanceBase):
    def beginInstance(self):
        self.db = sqlite3.connect(":memory:")

    def open(self, obj):
        self.db.execute("SELECT ?", (obj.name,))
