"""Opens a connection in `open`, and uses it in later hooks."""

import sqlite3

from rocketlib import IInstanceBase

FAILS = ["node-survives-rotation"]


class IInstance(IInstanceBase):
    def open(self, obj):
        self.db = sqlite3.connect(":memory:")

    def writeText(self, text):
        self.db.execute("SELECT length(?)", (text,))

    def close(self):
        self.db.close()
