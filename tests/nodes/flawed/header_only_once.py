"""Notes that it has written its header, and `open` does not take that back."""

from rocketlib import IInstanceBase

FAILS = ["node-keeps-documents-apart"]


class IInstance(IInstanceBase):
    has_header = False

    def writeText(self, text):
        self.instance.writeText(text if self.has_header else f"# Report\n{text}")
        self.has_header = True
        self.preventDefault()
