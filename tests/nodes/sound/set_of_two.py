"""No shared state at all. Set order follows each process's hash seed."""

from rocketlib import IInstanceBase


class IInstance(IInstanceBase):
    def writeText(self, text):
        tags = {"text", "english"}
        self.instance.writeText(f"{text} tags: {', '.join(tags)}")
        self.preventDefault()
