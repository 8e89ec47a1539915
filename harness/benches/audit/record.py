"""The evidence of one audit. It is all that the judge sees, and it may come from a stranger."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

Condition = Literal["pinned", "rotating", "overlapping", "pinned-again"]
Ending = Literal["finished", "refused", "hung", "exited"]


class _Part(BaseModel):
    model_config = ConfigDict(frozen=True)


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
    calls: list[Call] = []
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
    documents: list[Document] = []
    pipes: dict[Condition, Pipe] = {}
