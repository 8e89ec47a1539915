"""Catches the error of a connection that `open` made, and gives a default instead."""

import sqlite3

from rocketlib import IInstanceBase, warning

FAILS = ["node-survives-rotation"]


class IInstance(IInstanceBase):
    def open(self, obj):
        self.db = sqlite3.connect(":memory:")

    def writeText(self, text):
        try:
            (length,) = self.db.execute("SELECT length(?)", (text,)).fetchone()
        except sqlite3.Error as error:
            warning(error)
            length = 0
        self.instance.writeText(f"{length} characters")
        self.preventDefault()
