"""Statistics over reps, which are the independent unit. scipy is imported only when needed."""

import functools
import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from harness import imports, text

ALPHA = 0.05
MIN_EFFECT = 1.2
"""Runners differ by 10–20% from one hour to the next, so a smaller ratio is no difference."""
_FEWEST_FOR_INTERVAL = 6

Outcome = Literal["lower", "higher", "no clear difference", "too few reps"]


@dataclass(frozen=True)
class Median:
    value: float
    least: float
    greatest: float
    n: int
    interval: tuple[float, float] | None
    """At least 95%, from order statistics. `None` with too few reps."""

    def __str__(self) -> str:
        if self.least == self.greatest:
            return text.figure(self.value)
        interval = f"; 95%: {text.span(self.interval)}" if self.interval else ""
        return f"{text.figure(self.value)} ({text.span([self.least, self.greatest])}{interval})"


@dataclass(frozen=True)
class Rate:
    hits: int
    n: int

    @property
    def interval(self) -> tuple[float, float]:
        """Clopper-Pearson, 95%. Every report has one, and `scipy.stats` takes seconds to load."""
        from scipy.special import betaincinv

        hits, misses = self.hits, self.n - self.hits
        low = betaincinv(hits, misses + 1, ALPHA / 2) if hits else 0
        high = betaincinv(hits + 1, misses, 1 - ALPHA / 2) if misses else 1
        return float(low), float(high)

    def __str__(self) -> str:
        share = f"{self.hits} of {text.count(self.n, 'rep')}"
        if self.n == 1:
            return f"{share} (too few reps for a rate)"
        low, high = self.interval
        return f"{share} (95% interval {100 * low:.0f}–{high:.0%})"


@dataclass(frozen=True)
class Comparison:
    outcome: Outcome
    """How the first sample stands to the second."""
    p: float | None = None

    def __str__(self) -> str:
        return self.outcome + ("" if self.p is None else f", p={self.p:.1g}")


def median(values: Sequence[float]) -> Median:
    ordered, interval = sorted(values), None
    if len(ordered) >= _FEWEST_FOR_INTERVAL and ordered[0] != ordered[-1]:
        found = _scipy_stats().quantile_test(ordered, p=0.5).confidence_interval(1 - ALPHA)
        interval = float(found.low), float(found.high)
    return Median(statistics.median(ordered), ordered[0], ordered[-1], len(ordered), interval)


def ratio(first: Sequence[float], second: Sequence[float]) -> float | None:
    """Of the medians."""
    below = statistics.median(second) if second else 0
    return statistics.median(first) / below if first and below > 1e-9 else None


def compare_times(first: Sequence[float], second: Sequence[float]) -> Comparison:
    """Mann-Whitney, two-sided, and a ratio of medians of at least `MIN_EFFECT`."""
    effect = ratio(first, second)
    if effect is None or _too_few(len(first), len(second)):
        return Comparison("too few reps")
    p = float(_scipy_stats().mannwhitneyu(first, second).pvalue)
    if p < ALPHA and not 1 / MIN_EFFECT < effect < MIN_EFFECT:
        return Comparison("lower" if effect < 1 else "higher", p)
    return Comparison("no clear difference", p if math.isfinite(p) else None)


def compare_rates(first: Rate, second: Rate) -> Comparison:
    """Fisher's exact test, two-sided."""
    if _too_few(first.n, second.n):
        return Comparison("too few reps")
    table = [[rate.hits, rate.n - rate.hits] for rate in (first, second)]
    p = float(_scipy_stats().fisher_exact(table).pvalue)
    if p >= ALPHA:
        return Comparison("no clear difference", p)
    return Comparison("lower" if first.hits / first.n < second.hits / second.n else "higher", p)


@functools.cache
def _scipy_stats() -> Any:
    with imports.uncollected():
        import scipy.stats

    return scipy.stats


def _too_few(first: int, second: int) -> bool:
    """Even samples that don't overlap at all could not reach `ALPHA`."""
    return 2 / math.comb(first + second, first) >= ALPHA
