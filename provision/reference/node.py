"""The engine's side of the node contract: what is called, in which order, and what errors do."""

import heapq
import importlib
import sys
import threading
import traceback
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

from . import rocketlib
from .protocol import Json
from .rocketlib import TAG, TAG_ID, Entry, Partial

_PYTHON_EXCEPTION = 19


class Node:
    """A loaded node and its instances. With no `spec`, a node that does nothing."""

    def __init__(self, spec: Json | None) -> None:
        package = _load(spec)
        self._spec = spec = spec or {"provider": "", "config": {}, "lanes": [], "reply_key": None}
        self._new_instance = getattr(package, "IInstance", rocketlib.IInstanceBase)
        self._global = getattr(package, "IGlobal", rocketlib.IGlobalBase)()
        config = rocketlib.IJson(spec["config"])
        self._global.glb = Partial(connConfig=config, logicalType=spec["provider"])
        self._global.IEndpoint = self._endpoint = rocketlib.IEndpointBase()
        self._endpoint.endpoint = Partial(openMode=rocketlib.OPEN_MODE.PIPELINE, bag={})
        _goes_on(self._global.beginGlobal)
        self._lock = threading.Lock()
        self._idle: list[int] = []
        self.instances: list[Instance] = []

    def borrow(self) -> "Instance":
        """The lowest idle instance. A new one is built only when all are busy."""
        with self._lock:
            if self._idle:
                return self.instances[heapq.heappop(self._idle)]
            hooks = self._new_instance()
            hooks.IGlobal, hooks.IEndpoint = self._global, self._endpoint
            self.instances.append(Instance(len(self.instances), hooks, self._spec))
            return self.instances[-1]

    def give_back(self, instance: "Instance") -> None:
        with self._lock:
            heapq.heappush(self._idle, instance.number)

    def end(self) -> None:
        for instance in self.instances:
            instance.hooks.endInstance()
        self._global.endGlobal()


class Instance:
    """Carries one document at a time through the node, and keeps its first error."""

    def __init__(self, number: int, hooks: rocketlib.IInstanceBase, spec: Json) -> None:
        self.number = number
        self.hooks = hooks
        self.error: Json | None = None
        self._lanes: list[str] = spec["lanes"]
        self._reply_key: str | None = spec["reply_key"]
        self._begun = False
        self._text = ""
        listeners = ["text"] if self._reply_key else []
        hooks.instance = Partial(
            pipeId=number,
            currentObject=None,
            writeText=self._emit,
            hasListener=listeners.__contains__,
            getListeners=listeners.copy,
        )

    def open(self, entry: Entry, mime_type: str = "") -> None:
        self.entry = self.hooks.instance.currentObject = entry
        self.error = None
        self._text = ""
        self._as_text = "text" in self._lanes and mime_type.startswith(("text/", "lane/text"))
        if not self._begun:
            self._call(self.hooks.beginInstance)
            self._begun = not self.error
        if self._begun:
            self._call(self.hooks.open, entry)
        self._tags(TAG(TAG_ID.OBEG), TAG(TAG_ID.SBGN))

    def write(self, data: bytes) -> None:
        if self._as_text and not self.error:
            text = data.decode("utf-8", "replace")
            if self._call(self.hooks.writeText, text):
                self._emit(text)
        self._tags(TAG(TAG_ID.SDAT, data))

    def close(self) -> Json:
        """What `send()` returns."""
        self._tags(TAG(TAG_ID.SEND), TAG(TAG_ID.OEND))
        self._call(self.hooks.closing)
        if self._call(self.hooks.close) and self._reply_key:
            self._respond(self._reply_key)
        result = {**self.entry.response.toDict(), "objectId": self.entry.objectId}
        return {**result, "error": self.error} if self.error else result

    def _emit(self, text: str) -> None:
        self._text += text + "\n\n"

    def _respond(self, key: str) -> None:
        """What the real engine's `response` node does when the document closes."""
        response = self.entry.response
        if self._text:
            response[key] = [*response.get(key, []), self._text]
            response["result_types"] = {key: "text"}
        response["name"], response["path"] = self.entry.name, ""

    def _tags(self, *tags: TAG) -> None:
        for tag in tags:
            if "tags" in self._lanes and not self._as_text and not self.error:
                self._call(self.hooks.writeTag, tag)

    def _call(self, hook: Callable[..., None], *arguments: object) -> bool:
        try:
            return _goes_on(hook, *arguments)
        except BaseException as error:
            self.error = self.error or describe(error)
            return False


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


def _load(spec: Json | None) -> Any:
    if spec is None:
        return None
    if spec["module"] is None:
        raise LookupError(f"The service {spec['provider']} was not found")
    rocketlib.DEFINITIONS[spec["provider"]] = spec["definition"]
    sys.modules["rocketlib"] = rocketlib
    # The real one installs a requirement file. Here a node gets the standard library alone.
    sys.modules["depends"] = depends = ModuleType("depends")
    vars(depends)["depends"] = lambda requirements=None: None
    sys.path.append(str(Path.cwd()))
    return importlib.import_module(spec["module"])
