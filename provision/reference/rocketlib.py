"""The part of the real engine's `rocketlib` that an ordinary text node needs."""

import enum
import sys
import uuid
from collections.abc import Callable, Iterator
from types import SimpleNamespace
from typing import Any, NoReturn, TypeVar

_T = TypeVar("_T")

TAG_ID = enum.Enum("TAG_ID", "OBEG OMET SBGN SDAT SEND OEND")
AVI_ACTION = enum.Enum("AVI_ACTION", "BEGIN WRITE END")
OPEN_MODE = enum.Enum("OPEN_MODE", "CONFIG SOURCE TARGET PIPELINE")
Lvl = enum.Enum("Lvl", "Python Remoting DebugOut DebugProtocol")
Ec = enum.Enum("Ec", "NoErr Error Exception Failed InvalidParam NotFound PreventDefault Timeout")


class NotOffered(AttributeError):
    """A real engine may have what was asked for, so this is no fault of a node."""


class Partial(SimpleNamespace):
    """Stands for an object of which the real engine has more, and says so when asked for that."""

    def __getattr__(self, name: str) -> Any:
        raise NotOffered(f"The reference engine lacks {name}")


class APERR(Exception):
    def __init__(self, ec: Ec = Ec.NoErr, msg: str = "") -> None:
        super().__init__(f"Error {ec}: {msg}")
        self.ec = ec
        self.msg = msg


class TAG:
    """A piece of a document. Its bytes are a header, then `size` bytes of data."""

    def __init__(self, tag_id: TAG_ID, data: bytes | None = None) -> None:
        self.tagId = tag_id
        self.data = data
        self.size = len(data or b"")
        self.asBytes = tag_id.name.encode("ascii") + (data or b"")

    def __len__(self) -> int:
        return len(self.asBytes)


class IJson:
    """Like the real one this is no dict, so a node that takes it for one fails here too."""

    def __init__(self, values: Any = None) -> None:
        self._values: Any = {} if values is None else IJson.toDict(values)

    def __getitem__(self, key: str | int) -> Any:
        return _view(self._values[key])

    def __setitem__(self, key: str | int, value: Any) -> None:
        self._values[key] = IJson.toDict(value)

    def __delitem__(self, key: str | int) -> None:
        del self._values[key]

    def __contains__(self, key: str) -> bool:
        return key in self._values

    def __iter__(self) -> Iterator[Any]:
        return map(_view, self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __repr__(self) -> str:
        return repr(self._values)

    def get(self, key: str, default: Any = None) -> Any:
        return self[key] if key in self._values else default

    def keys(self) -> list[str]:
        return list(self._values)

    def values(self) -> list[Any]:
        return [self[key] for key in self._values]

    def items(self) -> list[tuple[str, Any]]:
        return [(key, self[key]) for key in self._values]

    def append(self, value: Any) -> None:
        self._values.append(IJson.toDict(value))

    def toDict(self: Any) -> Any:
        """A deep copy in plain types. Nodes also call it as `IJson.toDict(anything)`."""
        value = self._values if isinstance(self, IJson) else self
        if isinstance(value, dict):
            return {key: IJson.toDict(item) for key, item in value.items()}
        return list(map(IJson.toDict, value)) if isinstance(value, list) else value


def _view(value: Any) -> Any:
    """A nested value, through which a node can change the whole."""
    if not isinstance(value, dict | list):
        return value
    view = IJson()
    view._values = value
    return view


class Entry(Partial):
    """A document, as a node sees it."""

    def __init__(self, name: str, size: int, url: str, path: str = "") -> None:
        self.name = self.fileName = name
        self.size = size
        self.url = url
        self.path = path
        self.objectId = str(uuid.uuid5(uuid.NAMESPACE_URL, url))
        self.response = IJson()
        self.hasName = self.hasSize = self.hasPath = True
        self.hasMetadata = self.objectFailed = False
        self.hasFileName = self.hasObjectId = self.hasUrl = True


class IEndpointBase:
    endpoint: Any = None


class IGlobalBase:
    """One for each pipe process. The engine sets the attributes after building it."""

    glb: Any = None
    IEndpoint: Any = None

    def beginGlobal(self) -> None: ...
    def endGlobal(self) -> None: ...

    def preventDefault(self) -> NoReturn:
        raise APERR(Ec.PreventDefault, "No default to prevent")


class IInstanceBase:
    """One for each document that is open at the same time."""

    IGlobal: Any = None
    IEndpoint: Any = None
    instance: Any = None

    def beginInstance(self) -> None: ...
    def open(self, obj: Entry) -> None: ...
    def writeTag(self, tag: TAG) -> None: ...
    def writeText(self, text: str) -> None: ...
    def closing(self) -> None: ...
    def close(self) -> None: ...
    def endInstance(self) -> None: ...

    preventDefault = IGlobalBase.preventDefault


def warning(*parts: object) -> None:
    print(*parts, file=sys.stderr)


def debug(*parts: object) -> None:
    """Silent, as in a real engine that was given no trace level."""


def monitorStatus(*parts: object) -> None:
    """Silent: this engine's status has no free text."""


def isLevelEnabled(level: Lvl) -> bool:
    return False


def invoke_function(method: _T) -> _T:
    """Nothing invokes a node here, so marking a method changes nothing."""
    return method


def tool_function(**description: object) -> Callable[[_T], _T]:
    return invoke_function


def getServiceDefinition(provider: str) -> Any:
    return DEFINITIONS.get(provider)


def __getattr__(name: str) -> NoReturn:
    raise NotOffered(f"The reference engine lacks rocketlib.{name}")


DEFINITIONS: dict[str, Any] = {}
error = warning
