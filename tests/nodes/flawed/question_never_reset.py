"""Adds each document's question to one that it built at the start."""

from ai.common.schema import Question
from rocketlib import IInstanceBase

FAILS = ["node-keeps-documents-apart"]
DEFINITION = {"lanes": {"questions": ["questions"]}}


class IInstance(IInstanceBase):
    def beginInstance(self):
        self.question = Question()

    def writeQuestions(self, question):
        self.question.addQuestion(question.questions[0].text)
        self.preventDefault()

    def closing(self):
        self.instance.writeQuestions(self.question)
