"""One thing that the diagnosis found."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Finding:
    kind: str
    run: str | None
    """`None` if it is about several."""
    text: str
    files: Sequence[str] = ()
    """Where its evidence is, relative to the run."""
    fault: bool = False
    """A fault of the harness or the experiment, which says nothing about an engine."""
