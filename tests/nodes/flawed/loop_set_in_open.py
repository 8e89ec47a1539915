"""Sets an event loop for the thread of `open`, and asks for it in a later hook."""

import asyncio

from rocketlib import IInstanceBase

FAILS = ["node-survives-rotation"]


class IInstance(IInstanceBase):
    def open(self, obj):
        self.loop = asyncio.new_event_loop()
        asyncio.set_event_loop(self.loop)

    def writeText(self, text):
        asyncio.get_event_loop().run_until_complete(asyncio.sleep(0))

    def close(self):
        self.loop.close()
