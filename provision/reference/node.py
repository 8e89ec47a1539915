"""The engine's side of the node contract: what is called, in which order, and what errors do."""

import heapq
import importlib
import sys
import threading
import traceback
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from . import rocketlib
from .protocol import Json
from .rocketlib import TAG_ID, Entry, Tag

_PYTHON_EXCEPTION = 19


class Node:
    """A loaded node and its instances. With no `spec`, a node that does nothing."""

    def __init__(self, spec: Json | None) -> None:
        package = _load(spec)
        self._lanes: list[str] = spec["lanes"] if spec else []
        self._new_instance = getattr(package, "IInstance", rocketlib.IInstanceBase)
        self._global = getattr(package, "IGlobal", rocketlib.IGlobalBase)()
        self._global.glb = SimpleNamespace(connConfig=rocketlib.IJson(spec and spec["config"]))
        self._global.beginGlobal()
        self._lock = threading.Lock()
        self._idle: list[int] = []
        self.instances: list[Instance] = []

    def borrow(self) -> "Instance":
        """The lowest idle instance. A new one is built only when all are busy."""
        with self._lock:
            if self._idle:
                return self.instances[heapq.heappop(self._idle)]
            hooks = self._new_instance()
            hooks.IGlobal = self._global
            self.instances.append(Instance(len(self.instances), hooks, self._lanes))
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

    def __init__(self, number: int, hooks: rocketlib.IInstanceBase, lanes: list[str]) -> None:
        self.number = number
        self.hooks = hooks
        self.error: Json | None = None
        self._lanes = lanes
        self._begun = False
        hooks.instance = SimpleNamespace(pipeId=number, currentObject=None)

    def open(self, entry: Entry, mime_type: str = "") -> None:
        self.entry = self.hooks.instance.currentObject = entry
        self.error = None
        self._as_text = "text" in self._lanes and mime_type.startswith("text/")
        if not self._begun:
            self._call(self.hooks.beginInstance)
            self._begun = not self.error
        if self._begun:
            self._call(self.hooks.open, entry)
        self._tags(Tag(TAG_ID.OBEG), Tag(TAG_ID.SBGN))

    def write(self, data: bytes) -> None:
        if self._as_text:
            self._call(self.hooks.writeText, data.decode("utf-8", "replace"))
        self._tags(Tag(TAG_ID.SDAT, data))

    def close(self) -> Json:
        """What `send()` returns."""
        self._tags(Tag(TAG_ID.SEND), Tag(TAG_ID.OEND))
        self._call(self.hooks.closing)
        self._call(self.hooks.close)
        result = {**self.entry.response.toDict(), "objectId": self.entry.objectId}
        return {**result, "error": self.error} if self.error else result

    def _tags(self, *tags: Tag) -> None:
        for tag in tags:
            if "tags" in self._lanes and not self._as_text and not self.error:
                self._call(self.hooks.writeTag, tag)

    def _call(self, hook: Callable[..., None], *arguments: object) -> None:
        try:
            hook(*arguments)
        except rocketlib.DefaultPrevented:
            pass  # Nothing is downstream.
        except (Exception, SystemExit) as error:
            self.error = self.error or describe(error)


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
    sys.modules["rocketlib"] = rocketlib
    sys.path.append(str(Path.cwd()))
    return importlib.import_module(spec["module"])
