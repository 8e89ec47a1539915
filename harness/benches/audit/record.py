"""The evidence of one audit. It is all that the judge sees, and it may come from a stranger."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from harness import limits

Condition = Literal["pinned", "rotating", "overlapping", "pinned-again"]
Ending = Literal["finished", "refused", "hung", "exited"]
_DOCUMENTS = 8 * limits.NODE_CASES


class _Part(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)


class Document(_Part):
    name: str
    """It holds the token, whether or not the content does."""
    case: str
    token: str
    kind: Literal["case", "copy", "marked"]
    """A case as it was written, a copy of one, or one with the token in its text."""
    lane: str
    digest: str
    """Of its content."""
    expect: dict[str, Any] | None = None
    words: list[str] = []
    """Of a case: the words of its text, unless they are too many to keep."""


class Raised(_Part):
    type: str
    message: str
    place: str = ""
    """`file:line` in the node's own folder."""
    module: str = ""
    """The module in which it was raised."""

    def __str__(self) -> str:
        return f"{self.type}: {self.message}" + (f" ({self.place})" if self.place else "")


class Call(_Part):
    """One hook of the node. `entered` and `left` order it among the others of its pipe."""

    hook: str
    doc: str | None = None
    thread: int
    entered: int
    left: int | None = None
    error: Raised | None = None
    stuck_at: str = ""


class Reply(_Part):
    body: dict[str, Any]
    unmet: list[str] | None = None
    """Set if the body was too large to keep: what it lacked of `expect` while it was whole."""


class Pipe(_Part):
    """What happened in one pipe process, under one condition."""

    ending: Ending
    waited_s: float = 0
    """The deadline that a hung pipe missed."""
    defines: list[str] = []
    """The hooks that the node overrides."""
    misspelt: dict[str, str] = {}
    """Its methods that are named almost like a hook that it lacks."""
    calls: list[Call] = Field([], max_length=10 * _DOCUMENTS)
    caught: dict[str, Raised] = {}
    """By document, the last exception that the node handled itself."""
    replies: dict[str, Reply] = {}


class Record(_Part):
    node: str
    reference: bool = False
    """Whether the engine lacked lanes, as only the reference engine does."""
    remembers: bool = False
    has_requirements: bool = False
    inputs: Literal["test block", "sample", "generated"] = "generated"
    outputs: list[str] = []
    """The lanes that were collected."""
    left_out: list[str] = []
    """The node's lanes that this engine lacks."""
    obstacle: str | None = None
    """Why the node was not started."""
    documents: list[Document] = Field([], max_length=_DOCUMENTS)
    pipes: dict[Condition, Pipe] = {}


def to_notes(record: Record) -> Iterator[dict[str, Any]]:
    """The record as events of a trace, whose lines must be short."""
    yield {"audit": record.model_dump(exclude={"documents", "pipes"})}
    for document in record.documents:
        yield {"document": document.model_dump()}
    for condition, pipe in record.pipes.items():
        yield {"in": condition, "pipe": pipe.model_dump(exclude={"calls", "replies"})}
        for call in pipe.calls:
            yield {"in": condition, "call": call.model_dump(exclude_defaults=True)}
        for name, reply in pipe.replies.items():
            yield {"in": condition, "to": name, "reply": reply.model_dump(exclude_defaults=True)}


def from_notes(notes: Iterable[Mapping[str, Any]]) -> Record:
    whole: dict[str, Any] = {}
    for note in notes:
        if "audit" in note:
            whole = {**note["audit"], "documents": [], "pipes": {}}
        elif "document" in note:
            whole["documents"].append(note["document"])
        elif "pipe" in note:
            whole["pipes"][note["in"]] = {**note["pipe"], "calls": [], "replies": {}}
        elif "call" in note:
            whole["pipes"][note["in"]]["calls"].append(note["call"])
        else:
            whole["pipes"][note["in"]]["replies"][note["to"]] = note["reply"]
    return Record.model_validate(whole)
