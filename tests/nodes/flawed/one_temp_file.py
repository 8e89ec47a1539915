"""Spools every document to a file of the same name."""

from pathlib import Path

from rocketlib import IInstanceBase

FAILS = ["node-survives-threads", "node-keeps-documents-apart"]

SPOOL = Path("spool.txt")


class IInstance(IInstanceBase):
    def writeText(self, text):
        SPOOL.write_text(text, encoding="utf-8")
        self.preventDefault()

    def closing(self):
        self.instance.writeText(SPOOL.read_text(encoding="utf-8"))
