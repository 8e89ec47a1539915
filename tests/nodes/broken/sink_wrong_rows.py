"""A sink (no output lane). It files text under whichever document was opened last."""

from pathlib import Path

from rocketlib import IGlobalBase, IInstanceBase

FAILS = []
DEFINITION = {"lanes": {"text": []}}


class IGlobal(IGlobalBase):
    current = None


class IInstance(IInstanceBase):
    def open(self, obj):
        self.IGlobal.current = obj.name

    def writeText(self, text):
        with Path("rows.tsv").open("a", encoding="utf-8") as f:
            f.write(f"{self.IGlobal.current}\t{text!r}\n")
