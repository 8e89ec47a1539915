"""The engine's node contract, passed on to the node under audit."""

import contextvars
import importlib
import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any
from urllib.parse import unquote_to_bytes

from rocketlib import IGlobalBase, IInstanceBase, IJson

from . import loading
from .journal import Journal
from .threads import Threads

_WRITE_HOOKS = [
    *("writeTag", "writeText", "writeTable", "writeQuestions", "writeAnswers", "writeDocuments"),
    *("writeClassifications", "writeImage", "writeAudio", "writeVideo"),
]
_HOOKS = ["open", *_WRITE_HOOKS, "closing", "close"]


class IGlobal(IGlobalBase):
    def beginGlobal(self) -> None:
        config = IJson.toDict(self.glb.connConfig)
        self.folder = Path(os.fsdecode(unquote_to_bytes(config.pop("rrmatrix"))))
        plan = json.loads((self.folder / "plan.json").read_bytes())
        code = self.folder / "code"
        self.journal = journal = Journal(self.folder, code.joinpath(*plan["package"].split(".")))
        self.threads = Threads(journal, plan["package"].partition(".")[0])

        journal.call("requirements", None, lambda: loading.install_requirements(journal.home))
        self.module = journal.call("import", None, lambda: loading.load(plan, code))
        # Its absence is the node's failure, as it is in an engine.
        instance = journal.call("import", None, lambda: self.module.IInstance)
        defines = [hook for hook in _HOOKS if _overrides(instance, hook)]
        journal.write(defines=defines, misspelt=_misspelt(instance, defines))

        def begin() -> None:
            self.inner = getattr(self.module, "IGlobal", IGlobalBase)()
            self.inner.IEndpoint = self.IEndpoint
            self.inner.glb = _Glb(self.glb, IJson(config), plan["provider"])
            getattr(self.inner, "beginGlobal", _nothing)()

        journal.call("beginGlobal", None, begin)


class IInstance(IInstanceBase):
    _inner: Any = None
    _step_number = -1

    def open(self, obj: Any) -> None:
        self._doc = str(obj.name)
        if self._inner is None:  # An engine builds an instance in the call that first opens it.
            self._run("beginInstance", self._begin)
        self._pass("open", obj)

    def writeText(self, text: str) -> None:
        lane = self._read_step()["lanes"][self._doc]
        if lane == "text":
            self._pass("writeText", text)
            return
        # The engine's webhook can deliver neither a table nor an answer, so they come as text.
        hook, value = ("writeTable", text) if lane == "table" else ("writeAnswers", _answer(text))
        self._pass(hook, value)
        getattr(self.instance, hook)(value)
        self.preventDefault()

    def _begin(self) -> None:
        inner = self.IGlobal.module.IInstance()
        inner.IGlobal, inner.instance = self.IGlobal.inner, self.instance
        inner.IEndpoint = inner.endpoint = self.IEndpoint
        getattr(inner, "beginInstance", _nothing)()
        self._inner = inner

    def _pass(self, hook: str, *arguments: object) -> Any:
        return self._run(hook, lambda: getattr(self._inner, hook, _nothing)(*arguments))

    def _run(self, hook: str, call: Callable[[], Any]) -> Any:
        step = self._read_step()
        if step["number"] != self._step_number:
            # As under `asyncio.to_thread`, context variables last for one call of the engine.
            self._step_number, self._context = step["number"], contextvars.copy_context()
        return self.IGlobal.threads.run(step, self._doc, hook, lambda: self._context.run(call))

    def _read_step(self) -> Any:
        return json.loads((self.IGlobal.folder / "step.json").read_bytes())


class _Glb:
    """The engine's `glb`, with the audited node's own config and name."""

    def __init__(self, glb: Any, config: Any, provider: str) -> None:
        self._glb = glb
        self.connConfig = config
        self.logicalType = provider

    def __getattr__(self, name: str) -> Any:
        return getattr(self._glb, name)


def _answer(text: str) -> Any:
    value = json.loads(text)
    if isinstance(value, dict):
        value = value.get("answer", value)
    schema = importlib.import_module("ai.common.schema")
    answer = schema.Answer(expectJson=not isinstance(value, str))
    answer.setAnswer(value)
    return answer


def _overrides(instance: type, hook: str) -> bool:
    return getattr(instance, hook, None) not in (None, getattr(IInstanceBase, hook, None))


def _misspelt(instance: type, defines: list[str]) -> dict[str, str]:
    """The hook that each method is named like, of those that the class leaves out."""
    absent = {hook.lower(): hook for hook in _HOOKS if hook not in defines}
    public = (name for name in dir(instance) if name not in _HOOKS and not name.startswith("_"))
    plain = {name: name.lower().replace("_", "") for name in public}
    return {name: absent[key] for name, key in plain.items() if key in absent}


def _nothing(*arguments: object) -> None: ...


def _passing(hook: str) -> Callable[..., Any]:
    return lambda self, *arguments: self._pass(hook, *arguments)


for _hook in set(_HOOKS) - set(vars(IInstance)):
    setattr(IInstance, _hook, _passing(_hook))
