"""Looks its connection up by thread in each hook, and says how many it has opened."""

import sqlite3
import threading

from rocketlib import IInstanceBase

local = threading.local()
opened = []


class IInstance(IInstanceBase):
    def writeText(self, text):
        try:
            db = local.db
        except AttributeError:
            db = local.db = sqlite3.connect(":memory:")
            opened.append(db)
        (length,) = db.execute("SELECT length(?)", (text,)).fetchone()
        self.instance.writeText(f"{length} characters, {len(opened)} connections")
        self.preventDefault()
