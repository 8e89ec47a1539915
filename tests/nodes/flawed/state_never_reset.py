"""Never empties an instance's buffer."""

from rocketlib import IInstanceBase

FAILS = ["node-keeps-documents-apart"]


class IInstance(IInstanceBase):
    text = ""

    def writeText(self, text):
        self.text += text
        self.preventDefault()

    def closing(self):
        self.instance.writeText(self.text[::-1])
