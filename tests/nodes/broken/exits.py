"""Ends its process."""

import os

from rocketlib import IInstanceBase

FAILS = ["node-runs"]


class IInstance(IInstanceBase):
    def writeText(self, text):
        os._exit(3)
