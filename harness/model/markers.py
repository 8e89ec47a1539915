"""Read the lines by which the node reports its work. docs/run-format.md describes them."""

import math
from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Marker:
    """One document. The earlier harness's node wrote nothing after `e1`."""

    label: str
    mode: str
    node_s: float
    tid: int
    pid: int
    start: float
    """Seconds since the epoch."""
    node: str | None = None
    conn: str | None = None
    io_s: float | None = None
    owner: int | None = None
    """The thread that opened a shared connection."""
    doc: str | None = None
    error: str | None = None
    """The error line that came just before it."""


@dataclass(frozen=True, slots=True)
class Failure:
    message: str


@dataclass(frozen=True, slots=True)
class State:
    """All that one process has seen so far."""

    pid: int
    n: int
    items: str


@dataclass(frozen=True, slots=True)
class Hold:
    pid: int
    doc: str


@dataclass(frozen=True, slots=True)
class Crash:
    pid: int
    code: int


def parse(line: str) -> Marker | Failure | State | Hold | Crash | None:
    """`None` for any other output. Raises `ValueError` for one of our lines that is garbled."""
    kind, *parts = line.strip().split("\t")
    try:
        match kind:
            case "RRBENCH":
                return _marker(parts[:4], _fields(parts[4:]))
            case "RRBENCH_ERR":
                return Failure(parts[0] if parts else "")
            case "RRBENCH_STATE":
                fields = _fields(parts)
                return State(int(fields["pid"]), int(fields["n"]), fields["items"])
            case "RRBENCH_HOLD":
                return Hold(int(_fields(parts)["pid"]), _fields(parts)["doc"])
            case "RRBENCH_CRASH":
                return Crash(int(_fields(parts)["pid"]), int(_fields(parts)["code"]))
    except (KeyError, ValueError) as error:
        raise ValueError(f"a garbled {kind} line: {line[:80]!r}") from error
    return None


def _marker(values: list[str], fields: Mapping[str, str]) -> Marker:
    label, mode, t0, t1 = values
    return Marker(
        label,
        mode,
        node_s=_seconds(t1) - _seconds(t0),
        tid=int(fields["tid"]),
        pid=int(fields["pid"]),
        start=_seconds(fields.get("e0", t0)),
        node=fields.get("node"),
        conn=fields.get("conn"),
        io_s=_seconds(fields["io_s"]) if "io_s" in fields else None,
        owner=int(fields["owner"]) if fields.get("owner") else None,
        doc=fields.get("doc"),
    )


def _fields(parts: list[str]) -> dict[str, str]:
    return {key: value for key, _, value in (part.partition("=") for part in parts)}


def _seconds(text: str) -> float:
    seconds = float(text)
    if not math.isfinite(seconds) or abs(seconds) > 1e12:
        raise ValueError(text)
    return seconds
