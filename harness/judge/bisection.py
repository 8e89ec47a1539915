"""Search a list of builds for the one place where a claim starts or stops failing.

One failed rep settles a build. Clean reps never do, since a race can pass by luck: a build counts
as passing only when so many would be unlikely at the rate of a build that fails.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Literal

from harness import limits
from harness.judge.stats import ALPHA, Rate

CLEAN_REPS = 15
"""The fewest on which an answer calls a build passing, however often others fail. A failure in a
third of reps escapes these once in 400 times."""
FAILURES = 5
"""A rate is measured until this many reps have failed. With fewer, passing takes far more reps."""

Measure = Callable[[int, int], Rate | None]
"""Takes a build's index and the reps that it should have. Returns how many of all its reps failed,
or `None` if it has neither failed nor passed them all."""
BisectResult = Literal["found", "range", "unsure", "ends_agree", "too_few_builds"]


@dataclass(frozen=True)
class Bisection:
    outcome: BisectResult
    rates: Mapping[int, Rate]
    """By index, of the builds that were run and judged."""
    skipped: frozenset[int]
    pair: tuple[int, int] | None = None
    """The judged builds on either side of the change, in order; or else the ends that agree."""
    confidence: float | None = None
    """That no build passed by luck, if those that fail do so as often as was seen."""


def search(builds: int, measure: Measure, least_reps: int = 1) -> Bisection:
    """`least_reps` is the fewest that a build needs in order to pass."""
    return _Search(builds, measure, least_reps).run()


def luck(clean_reps: int, failing: Rate) -> float:
    """The chance of so many clean reps, if their build fails as often as the failing one.

    This is Fisher's exact test, one-sided. It allows for that rate being only an estimate.
    """
    return math.comb(failing.n, failing.hits) / math.comb(failing.n + clean_reps, failing.hits)


class _Search:
    def __init__(self, builds: int, measure: Measure, least_reps: int) -> None:
        self._measure, self._least_reps = measure, least_reps
        self._clean_reps = max(CLEAN_REPS, least_reps)
        self._most_reps = max(limits.BISECT_REPS, least_reps)
        self._rates = dict.fromkeys(range(builds), Rate(0, 0))
        """Of the builds that have not been skipped."""
        self._skipped: set[int] = set()
        self._stalled: set[int] = set()
        # One end and a build for each halving can pass by luck, so they share the allowed risk.
        self._chances = 1 + math.ceil(math.log2(max(1, builds - 1)))

    def run(self) -> Bisection:
        while isinstance(step := self._next(), int):
            wanted = self._rates[step].n + 1
            if (rate := self._measure(step, wanted)) is None:
                del self._rates[step]
                self._skipped.add(step)
                continue
            self._rates[step] = rate
            if rate.n < wanted:
                self._stalled.add(step)
        return step

    def _next(self) -> int | Bisection:
        """The build that needs another rep, or else the result."""
        rates, builds = self._rates, list(self._rates)
        if len(builds) < 2:
            return self._result("too_few_builds")
        first, last = builds[0], builds[-1]
        if rates[first].hits and rates[last].hits:
            return self._result("ends_agree", (first, last))
        if rates[first].hits or rates[last].hits:
            return self._narrow(builds if rates[last].hits else builds[::-1])
        wanting = [
            end for end in (last, first) if rates[end].n < self._clean_reps and self._can_run(end)
        ]
        if wanting:
            return min(wanting, key=lambda end: rates[end].n)
        return self._result("ends_agree", (first, last))

    def _narrow(self, builds: list[int]) -> int | Bisection:
        """`builds` go from the passing end to the failing one."""
        rates, end = self._rates, builds[-1]
        failing = next(build for build in builds if rates[build].hits)
        before = builds[: builds.index(failing)]
        passing = next((build for build in reversed(before) if rates[build].n), builds[0])
        between = before[before.index(passing) + 1 :]
        if not rates[passing].n:
            return passing
        # The build that brought the failure may show it less often than the end does.
        rivals = [end] if between else [end, failing]
        for rival in rivals:
            if rates[rival].hits < FAILURES and self._can_run(rival):
                return rival
        risk = self._chances * max(luck(rates[passing].n, rates[rival]) for rival in rivals)
        least = self._least_reps if between else self._clean_reps
        if (risk > ALPHA or rates[passing].n < least) and self._can_run(passing):
            return passing
        if between:
            return between[len(between) // 2]
        earlier, later = sorted([passing, failing])
        outcome: BisectResult = (
            "unsure" if risk > ALPHA else "range" if later > earlier + 1 else "found"
        )
        return self._result(outcome, (earlier, later), max(0, 1 - risk))

    def _can_run(self, build: int) -> bool:
        return build not in self._stalled and self._rates[build].n < self._most_reps

    def _result(
        self,
        outcome: BisectResult,
        pair: tuple[int, int] | None = None,
        confidence: float | None = None,
    ) -> Bisection:
        judged = {build: rate for build, rate in self._rates.items() if rate.n}
        return Bisection(outcome, judged, frozenset(self._skipped), pair, confidence)
