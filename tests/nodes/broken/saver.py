"""Saves each text under its document's name plus a suffix, which a long name makes too long."""

from pathlib import Path

from rocketlib import IInstanceBase

FAILS = []


class IInstance(IInstanceBase):
    def open(self, obj):
        self.name = obj.name

    def writeText(self, text):
        Path(f"{self.name}.extracted.txt").write_text(text, encoding="utf-8")
