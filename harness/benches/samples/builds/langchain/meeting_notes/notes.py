"""Turn a meeting's transcript into a summary and a follow-up email."""

import sys
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.output_parsers import StrOutputParser
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.runnables import Runnable, RunnableParallel

SUMMARY = "Summarise this meeting for an executive: decisions first, then open questions."
EMAIL = (
    "Write the follow-up email for this meeting: a subject, then each action with its owner and "
    "date."
)


def build(model: BaseChatModel) -> Runnable[dict[str, str], dict[str, Any]]:
    def branch(instruction: str) -> Runnable[dict[str, str], str]:
        prompt = ChatPromptTemplate([("system", instruction), ("human", "{transcript}")])
        return prompt | model | StrOutputParser()

    return RunnableParallel(summary=branch(SUMMARY), email=branch(EMAIL))


def main() -> None:
    from langchain_openai import ChatOpenAI

    notes = build(ChatOpenAI(model="gpt-4o-mini")).invoke({"transcript": sys.stdin.read()})
    print(notes["summary"], notes["email"], sep="\n\n")


if __name__ == "__main__":
    main()
