"""The node that takes a language model's place under `--fake-llm`. It asks our loopback server.

RocketRide's `llm_openai_api` could ask that server too, but it counts tokens with a table that
it downloads from OpenAI. `ROCKETRIDE_MOCK` needs packages that no release ships, and they give
every prompt the same answer.
"""

import contextlib
import http.client
import json
from typing import Any

from ai.common.chat import ChatBase  # type: ignore[import-not-found]
from ai.common.llm_base import LLMBase  # type: ignore[import-not-found]
from ai.common.schema import Answer  # type: ignore[import-not-found]
from rocketlib import IGlobalBase

_CHARACTERS_A_TOKEN = 4


class _Chat(ChatBase):  # type: ignore[misc]
    def __init__(self, provider: str, config: Any, bag: Any) -> None:
        super().__init__(provider, config, bag)
        self._port = int(config["port"])

    def getTokens(self, value: str) -> int:  # noqa: N802
        return len(value) // _CHARACTERS_A_TOKEN

    def chat(self, question: Any) -> Any:
        request = json.dumps({"prompt": question.getPrompt(), "json": question.expectJson})
        # Unlike urllib, this obeys no proxy setting.
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self._port)) as server:
            server.request("POST", "/", request)
            reply = json.load(server.getresponse())
        answer = Answer(expectJson=question.expectJson)
        answer.setAnswer(reply)
        return answer


class IGlobal(IGlobalBase):  # type: ignore[misc]
    def beginGlobal(self) -> None:  # noqa: N802
        self._chat = _Chat(self.glb.logicalType, self.glb.connConfig, self.IEndpoint.endpoint.bag)


class IInstance(LLMBase):  # type: ignore[misc]
    pass
