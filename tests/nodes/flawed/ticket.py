"""Hands out ticket numbers from IGlobal with no lock, so two documents can get the same one."""

from rocketlib import IGlobalBase, IInstanceBase

FAILS = ["node-survives-threads"]


class IGlobal(IGlobalBase):
    issued = 1000


class IInstance(IInstanceBase):
    def writeText(self, text):
        self.preventDefault()

    def closing(self):
        number = self.IGlobal.issued + 1
        self.IGlobal.issued = number
        self.instance.writeText(f"ticket {number}")
