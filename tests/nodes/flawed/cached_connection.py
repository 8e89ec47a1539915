"""Opens one SQLite connection at first use, and keeps it."""

import sqlite3

from rocketlib import IGlobalBase, IInstanceBase

FAILS = ["node-survives-rotation", "node-survives-threads"]


class IGlobal(IGlobalBase):
    db = None


class IInstance(IInstanceBase):
    def writeText(self, text):
        if self.IGlobal.db is None:
            self.IGlobal.db = sqlite3.connect(":memory:")
        self.IGlobal.db.execute("SELECT length(?)", (text,))
