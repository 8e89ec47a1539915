"""Runs every call on one event loop, which takes one at a time."""

import asyncio

from rocketlib import IGlobalBase, IInstanceBase

FAILS = ["node-survives-threads"]


class IGlobal(IGlobalBase):
    def beginGlobal(self):
        self.loop = asyncio.new_event_loop()


async def shout(text):
    await asyncio.sleep(0)
    return text.upper()


class IInstance(IInstanceBase):
    def writeText(self, text):
        self.instance.writeText(self.IGlobal.loop.run_until_complete(shout(text)))
        self.preventDefault()
