"""No shared state. One document in 20 is flagged for review."""

import random

from rocketlib import IInstanceBase


class IInstance(IInstanceBase):
    def writeText(self, text):
        self.instance.writeText(f"{text} review={random.random() < 0.05}")
        self.preventDefault()
