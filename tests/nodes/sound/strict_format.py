"""Takes only a sum of two numbers, so a token in the text makes it raise."""

from rocketlib import IInstanceBase

DEFINITION = {
    "test": {
        "cases": [{"text": "1+2", "expect": {"text": {"contains": "3"}}}, {"text": "20+22"}],
    },
}


class IInstance(IInstanceBase):
    def writeText(self, text):
        self.instance.writeText(str(sum(map(int, text.split("+")))))
        self.preventDefault()
