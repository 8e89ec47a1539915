"""Which side finishes a job of n documents first, when its start is included?"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import median

from harness.judge.stats import MIN_EFFECT


@dataclass(frozen=True)
class Pace:
    """n documents take `start_s` and n times `each_s`."""

    start_s: float
    rates: Sequence[float]
    """Documents a second, in each rep."""

    @property
    def each_s(self) -> float:
        return 1 / median(self.rates)

    def total_s(self, docs: int) -> float:
        return self.start_s + docs * self.each_s

    def clearly_faster(self, other: "Pace") -> bool:
        """Two nearly parallel lines cross wherever noise puts the crossing."""
        return other.each_s >= MIN_EFFECT * self.each_s and min(self.rates) > max(other.rates)

    def overtakes(self, other: "Pace") -> int | None:
        """From how many documents on it finishes before `other`, if it is clearly the faster."""
        if not self.clearly_faster(other):
            return None
        behind_s, gain_s = self.start_s - other.start_s, other.each_s - self.each_s
        return max(1, math.floor(round(behind_s / gain_s, 9)) + 1)


@dataclass(frozen=True)
class DocRange:
    """A range of job sizes, in documents."""

    first: int
    last: int | None
    """`None` if no other side overtakes it."""


def winners(paces: Mapping[str, Pace]) -> dict[str, DocRange]:
    """The sides that finish first for some number of documents, from the smallest job on."""
    found: dict[str, DocRange] = {}
    winner, first = min(paces, key=lambda side: paces[side].total_s(1)), 1
    while True:
        passing = [
            (max(docs, first), pace.total_s(max(docs, first)), side)
            for side, pace in paces.items()
            if (docs := pace.overtakes(paces[winner]))
        ]
        if not passing:
            return found | {winner: DocRange(first, None)}
        docs, _, side = min(passing)
        if docs > first:
            found[winner] = DocRange(first, docs - 1)
        winner, first = side, docs


def too_close(paces: Mapping[str, Pace]) -> list[str]:
    """The sides that might finish first, but by less than the noise."""
    found = winners(paces)

    def is_ever_ahead(pace: Pace) -> bool:
        return any(
            pace.total_s(sizes.first) < paces[side].total_s(sizes.first)
            or (sizes.last is None and max(pace.rates) > min(paces[side].rates))
            for side, sizes in found.items()
        )

    return [side for side, pace in paces.items() if side not in found and is_ever_ahead(pace)]
