"""A table of plain text, which Markdown, HTML and the terminal each draw in their own way."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

Tone = Literal["good", "bad", "unsure", "absent"]
_MARKS: Mapping[Tone, str] = {"good": "✓", "bad": "✗", "unsure": "?", "absent": "–"}


@dataclass(frozen=True)
class Entry:
    words: str
    tone: Tone | None = None

    def __str__(self) -> str:
        """With its mark, so that no status depends on colour."""
        return f"{_MARKS[self.tone]} {self.words}" if self.tone else self.words


Line = Sequence[Entry | str]


@dataclass(frozen=True)
class Table:
    title: str
    header: Sequence[str]
    rows: Sequence[Line]
    note: str = ""

    def __bool__(self) -> bool:
        return bool(self.rows)
