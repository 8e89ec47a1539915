"""Keeps a document's text on its instance, and has cases that expect exact results."""

from rocketlib import OPEN_MODE, IGlobalBase, IInstanceBase, debug, getServiceDefinition

DEFINITION = {
    "path": "local_nodes.buffer",
    "preconfig": {"default": "loud", "profiles": {"loud": {"end": "!"}}},
    "test": {
        "profiles": ["loud"],
        "cases": [
            {"text": "one", "expect": {"text": {"equals": "ONE!\n\n"}}},
            {"text": "", "expect": {"text": {"matches": "^!", "maxLength": 1}}},
        ],
    },
}


class IGlobal(IGlobalBase):
    def beginGlobal(self):
        assert self.IEndpoint.endpoint.openMode != OPEN_MODE.CONFIG
        profiles = getServiceDefinition(self.glb.logicalType)["preconfig"]["profiles"]
        self.end = profiles[self.glb.connConfig.get("profile")]["end"]


class IInstance(IInstanceBase):
    def open(self, obj):
        debug("opening", obj.name)
        self.text = ""

    def writeText(self, text):
        self.text += text
        self.preventDefault()

    def closing(self):
        if self.instance.hasListener("text"):
            self.instance.writeText(self.text.upper() + self.IGlobal.end)
