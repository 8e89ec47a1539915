"""Reads its profile in the usual way, and needs nothing else."""

from ai.common.config import Config
from rocketlib import IGlobalBase, IInstanceBase

DEFINITION = {"preconfig": {"default": "default", "profiles": {"default": {}}}}


class IGlobal(IGlobalBase):
    def beginGlobal(self):
        self.settings = Config.getNodeConfig(self.glb.logicalType, self.glb.connConfig)


class IInstance(IInstanceBase):
    def writeText(self, text):
        self.instance.writeText(text.upper())
        self.preventDefault()
