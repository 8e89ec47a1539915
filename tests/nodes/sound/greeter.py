"""Takes its greeting from its config."""

from rocketlib import IInstanceBase, IJson

DEFINITION = {
    "test": {
        "cases": [
            {
                "text": "there",
                "config": {"greeting": "Ahoy"},
                "expect": {"text": {"contains": "Ahoy"}},
            }
        ]
    }
}


class IInstance(IInstanceBase):
    def writeText(self, text):
        greeting = IJson.toDict(self.IGlobal.glb.connConfig).get("greeting", "Hello")
        self.instance.writeText(f"{greeting} {text}")
        self.preventDefault()
