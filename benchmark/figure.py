"""A measure's samples, and how they stand to its target."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from harness import text


@dataclass(frozen=True)
class Figure:
    title: str
    samples: Sequence[float]
    """Empty if it was not measured."""
    target: float | None = None
    """The most that the median may be. `None` for a figure that only explains another."""
    unit: str = " s"

    @property
    def missed(self) -> bool:
        if self.target is None or not self.samples:
            return False
        return statistics.median(self.samples) > self.target

    def __str__(self) -> str:
        target = "" if self.target is None else f"≤ {self.target:g}{self.unit}"
        if not self.samples:
            return f"| {self.title} | {target} | not measured | 0 | |"
        middle, least, most = (
            text.figure(pick(self.samples), 3) for pick in (statistics.median, min, max)
        )
        seen = f"{middle}{self.unit} ({least}–{most})"
        verdict = "missed" if self.missed else "met" if target else ""
        return f"| {self.title} | {target} | {seen} | {len(self.samples)} | {verdict} |"
