"""The engine's side of the node contract: what is called, in which order, and what errors do."""

import collections
import contextlib
import functools
import heapq
import importlib
import sys
import threading
import traceback
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

from . import ai_common, rocketlib
from .protocol import Json
from .rocketlib import TAG, TAG_ID, Entry, Partial

_PYTHON_EXCEPTION = 19
_WRITES = {"text": "writeText", "tags": "writeTag"}


class Components:
    """The loaded components of a pipe, and its instances."""

    def __init__(self, source: str, specs: list[Json]) -> None:
        self._source = source
        self._endpoint = rocketlib.IEndpointBase()
        self._endpoint.endpoint = Partial(openMode=rocketlib.OPEN_MODE.PIPELINE, bag={})
        self._components = [(spec, *self._begin(spec)) for spec in specs]
        self._lock = threading.Lock()
        self._idle: list[int] = []
        self.instances: list[Instance] = []

    def borrow(self) -> "Instance":
        """The lowest idle instance. A new one is built only when all are busy."""
        with self._lock:
            if self._idle:
                return self.instances[heapq.heappop(self._idle)]
            instance = Instance(len(self.instances), self._source)
            for spec, new_instance, shared in self._components:
                hooks = new_instance()
                hooks.IGlobal, hooks.IEndpoint = shared, self._endpoint
                instance.add(spec, hooks)
            self.instances.append(instance)
            return instance

    def give_back(self, instance: "Instance") -> None:
        with self._lock:
            heapq.heappush(self._idle, instance.number)

    def end(self) -> None:
        for instance in self.instances:
            for hooks in instance.hooks.values():
                hooks.endInstance()
        for *_, shared in self._components:
            shared.endGlobal()

    def _begin(self, spec: Json) -> tuple[Any, Any]:
        """A component's `IInstance` class, and its `IGlobal`."""
        package = Partial(IInstance=_Response) if spec["responds"] else _load(spec)
        shared = vars(package).get("IGlobal", rocketlib.IGlobalBase)()
        config = rocketlib.IJson(spec["config"])
        shared.glb = Partial(connConfig=config, logicalType=spec["provider"])
        shared.IEndpoint = self._endpoint
        _goes_on(shared.beginGlobal)
        return vars(package).get("IInstance", rocketlib.IInstanceBase), shared


class Instance:
    """Carries one document at a time through the components, and keeps its first error."""

    def __init__(self, number: int, source: str) -> None:
        self.number = number
        self.hooks: dict[str, Any] = {}
        self.error: Json | None = None
        self._source = source
        self._listeners: dict[tuple[str, str], list[str]] = collections.defaultdict(list)
        """By sender and hook."""
        self._begun = False

    def add(self, spec: Json, hooks: rocketlib.IInstanceBase) -> None:
        name, links = spec["id"], spec["input"]
        self.hooks[name] = hooks
        for link in links:
            self._listeners[link["from"], _WRITES.get(link["lane"], "")].append(name)
        for hook in "beginInstance", "open", "closing", "close":  # Once, from its first sender.
            self._listeners[links[0]["from"], hook].append(name)
        hooks.instance = Partial(
            pipeId=self.number,
            currentObject=None,
            writeText=functools.partial(self._send, name, "writeText"),
            hasListener=spec["heard"].__contains__,
            getListeners=spec["heard"].copy,
        )

    def open(self, entry: Entry, mime_type: str = "") -> None:
        self.entry, self.error = entry, None
        for hooks in self.hooks.values():
            hooks.instance.currentObject = entry
        takes_text = bool(self._listeners[self._source, "writeText"])
        self._as_text = takes_text and mime_type.startswith(("text/", "lane/text"))
        if not self._begun:
            self._call("beginInstance")
            self._begun = not self.error
        if self._begun:
            self._call("open", entry)
        self._tags(TAG(TAG_ID.OBEG), TAG(TAG_ID.SBGN))

    def write(self, data: bytes) -> None:
        if self._as_text and not self.error:
            self._call("writeText", data.decode("utf-8", "replace"))
        self._tags(TAG(TAG_ID.SDAT, data))

    def close(self) -> Json:
        """What `send()` returns."""
        self._tags(TAG(TAG_ID.SEND), TAG(TAG_ID.OEND))
        self._call("closing")
        self._call("close")
        result = {**self.entry.response.toDict(), "objectId": self.entry.objectId}
        return {**result, "error": self.error} if self.error else result

    def _tags(self, *tags: TAG) -> None:
        for tag in tags:
            if not self._as_text and not self.error:
                self._call("writeTag", tag)

    def _call(self, hook: str, *arguments: object) -> None:
        with contextlib.suppress(BaseException):  # `_send` has kept it.
            self._send(self._source, hook, *arguments)

    def _send(self, sender: str, hook: str, *arguments: object) -> None:
        """As in the real engine, a component's error is raised in the one that sent to it."""
        try:
            for name in self._listeners[sender, hook]:
                if hook == "open":  # Those downstream are opened first.
                    self._send(name, hook, *arguments)
                if _goes_on(getattr(self.hooks[name], hook), *arguments) and hook != "open":
                    self._send(name, hook, *arguments)
        except BaseException as error:
            self.error = self.error or describe(error)
            raise


class _Response(rocketlib.IInstanceBase):
    """What the real engine's `response` node does with text."""

    def open(self, obj: Entry) -> None:
        self._text = ""

    def writeText(self, text: str) -> None:  # noqa: N802
        self._text += text + "\n\n"

    def close(self) -> None:
        entry = self.instance.currentObject
        key = self.IGlobal.glb.connConfig.get("laneName", "text")
        if self._text:
            entry.response[key] = [*entry.response.get(key, []), self._text]
            entry.response["result_types"] = {key: "text"}
        entry.response["name"], entry.response["path"] = entry.name, ""


def _goes_on(hook: Callable[..., None], *arguments: object) -> bool:
    """Call a hook, and say whether the call is to be passed downstream."""
    try:
        hook(*arguments)
    except rocketlib.APERR as error:
        if error.ec != rocketlib.Ec.PreventDefault:
            raise
        return False
    return True


def describe(error: BaseException) -> Json:
    """An exception in the real engine's form."""
    *_, (frame, line) = traceback.walk_tb(error.__traceback__)
    return {
        "message": str(error),
        "code": _PYTHON_EXCEPTION,
        "file": frame.f_code.co_filename,
        "line": line,
        "function": frame.f_code.co_name,
    }


def _load(spec: Json) -> Any:
    if spec["module"] is None:
        raise LookupError(f"The service {spec['provider']} was not found")
    rocketlib.DEFINITIONS[spec["provider"]] = spec["definition"]
    sys.modules["rocketlib"] = rocketlib
    # The real one installs a requirement file. Here a node gets the standard library alone.
    sys.modules["depends"] = depends = ModuleType("depends")
    vars(depends)["depends"] = lambda requirements=None: None
    ai_common.offer()
    sys.path.append(str(Path.cwd()))
    return importlib.import_module(spec["module"])
