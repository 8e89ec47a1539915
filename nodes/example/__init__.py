"""A model-written node with the commonest flaw, for trying `rrmatrix audit` on."""

import sqlite3

from rocketlib import IGlobalBase, IInstanceBase


class IGlobal(IGlobalBase):
    connection: sqlite3.Connection | None = None


class IInstance(IInstanceBase):
    def writeText(self, text: str) -> None:
        if self.IGlobal.connection is None:
            self.IGlobal.connection = sqlite3.connect(":memory:")  # It belongs to this thread.
        (loud,) = self.IGlobal.connection.execute("SELECT upper(?)", (text,)).fetchone()
        self.instance.writeText(loud)
        self.preventDefault()
