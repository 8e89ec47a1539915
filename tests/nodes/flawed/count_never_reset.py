"""Never resets a count of words."""

from rocketlib import IInstanceBase

FAILS = ["node-keeps-documents-apart"]
DEFINITION = {
    "test": {"cases": [{"text": "one two three", "expect": {"text": {"beginsWith": "3 words"}}}]},
}


class IInstance(IInstanceBase):
    words = 0

    def writeText(self, text):
        self.words += len(text.split())
        self.preventDefault()

    def closing(self):
        self.instance.writeText(f"{self.words} words")
