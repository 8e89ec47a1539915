"""The part of the real engine's `rocketlib` that a simple node needs."""

import enum
import uuid
from typing import Any, NoReturn


class TAG_ID(enum.Enum):
    OBEG = enum.auto()
    SBGN = enum.auto()
    SDAT = enum.auto()
    SEND = enum.auto()
    OEND = enum.auto()


class Tag:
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

    def __init__(self, values: dict[str, Any] | None = None) -> None:
        self._values = dict(values or {})

    def __getitem__(self, key: str) -> Any:
        return self._values[key]

    def __setitem__(self, key: str, value: Any) -> None:
        self._values[key] = value

    def __contains__(self, key: str) -> bool:
        return key in self._values

    def get(self, key: str, default: Any = None) -> Any:
        return self._values.get(key, default)

    def toDict(self) -> dict[str, Any]:
        return dict(self._values)


class Entry:
    """A document, as a node sees it."""

    def __init__(self, name: str, size: int, url: str, path: str = "") -> None:
        self.name = self.fileName = name
        self.size = size
        self.url = url
        self.path = path
        self.objectId = str(uuid.uuid5(uuid.NAMESPACE_URL, url))
        self.response = IJson()


class DefaultPrevented(Exception):
    """A node keeps a call from going downstream."""


class IGlobalBase:
    """One for each pipe process. The engine sets the attributes after building it."""

    glb: Any = None
    IEndpoint: Any = None

    def beginGlobal(self) -> None: ...
    def endGlobal(self) -> None: ...


class IInstanceBase:
    """One for each document that is open at the same time."""

    IGlobal: Any = None
    IEndpoint: Any = None
    instance: Any = None

    def beginInstance(self) -> None: ...
    def open(self, obj: Entry) -> None: ...
    def writeTag(self, tag: Tag) -> None: ...
    def writeText(self, text: str) -> None: ...
    def closing(self) -> None: ...
    def close(self) -> None: ...
    def endInstance(self) -> None: ...

    def preventDefault(self) -> NoReturn:
        raise DefaultPrevented
