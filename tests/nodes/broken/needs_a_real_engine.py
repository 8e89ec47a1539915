"""Imports what only a real engine has."""

from rocketlib import IInstanceBase

FAILS = []

__import__("ai.common.llm_base")


class IInstance(IInstanceBase):
    def writeText(self, text): ...
