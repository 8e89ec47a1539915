"""Raises where the engine swallows the exception."""

from rocketlib import IInstanceBase

FAILS = ["node-runs"]


class IInstance(IInstanceBase):
    def open(self, obj):
        raise KeyError("lost")
