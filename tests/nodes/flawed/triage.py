"""One urgent document makes every later one urgent: `open` resets the text, and not the flag."""

from rocketlib import IInstanceBase

FAILS = ["node-keeps-documents-apart"]
DEFINITION = {
    "test": {
        "cases": [
            {"text": "the printer is fine", "expect": {"text": {"contains": "LOW"}}},
            {"text": "urgent the printer is on fire", "expect": {"text": {"contains": "HIGH"}}},
        ]
    }
}


class IInstance(IInstanceBase):
    alarmed = False

    def open(self, obj):
        self.text = ""

    def writeText(self, text):
        self.text += text
        if "urgent" in self.text:
            self.alarmed = True
        self.preventDefault()

    def closing(self):
        self.instance.writeText(("HIGH: " if self.alarmed else "LOW: ") + self.text)
