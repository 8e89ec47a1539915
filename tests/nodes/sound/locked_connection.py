"""Shares one connection and a scratch value, under a lock."""

import sqlite3
import threading

from rocketlib import IGlobalBase, IInstanceBase


class IGlobal(IGlobalBase):
    def beginGlobal(self):
        self.lock = threading.Lock()
        self.db = sqlite3.connect("docs.db", check_same_thread=False)
        self.db.execute("CREATE TABLE docs (text)")


class IInstance(IInstanceBase):
    def writeText(self, text):
        with self.IGlobal.lock:
            self.IGlobal.last = text
            row = self.IGlobal.db.execute("INSERT INTO docs VALUES (?)", (text,)).lastrowid
            self.instance.writeText(f"row {row}: {self.IGlobal.last}")
        self.preventDefault()
