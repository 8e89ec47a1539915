"""Runs a new event loop in each hook, which hands work to threads of its own."""

import asyncio

from rocketlib import IInstanceBase


class IInstance(IInstanceBase):
    def writeText(self, text):
        self.instance.writeText(asyncio.run(asyncio.to_thread(text.lower)))
        self.preventDefault()
