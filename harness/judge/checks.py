"""Apply one check of a claim to the reps that it is about."""

import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from harness import text
from harness.judge import stats
from harness.judge.reps import Rep, by_trial, on_same_host, values
from harness.model.claim import Check, Where

Outcome = Literal["held", "failed", "unsure", "no_data", "measured"]
_BOUNDS: Mapping[str, tuple[str, Callable[[Any, Any], bool]]] = {
    "equals": ("=", operator.eq),
    "at_least": ("≥", operator.ge),
    "at_most": ("≤", operator.le),
}


@dataclass(frozen=True)
class Result:
    outcome: Outcome
    words: str = ""
    rate: stats.Rate | None = None


def matching(reps: Sequence[Rep], where: Where) -> list[Rep]:
    def fact(rep: Rep, key: str) -> object:
        if key == "dispatch":
            return rep.series.setup.dispatch
        return rep.trial.conn or "unrecorded" if key == "conn" else getattr(rep.trial, key)

    wanted = [(key, allowed) for key, allowed in where if allowed]
    return [rep for rep in reps if all(fact(rep, key) in allowed for key, allowed in wanted)]


def apply(check: Check, valid: Sequence[Rep], others: Sequence[Rep]) -> Result:
    """`others` are the reps from which `faster_than` may choose."""
    bounds = {name: bound for name in _BOUNDS if (bound := getattr(check, name)) is not None}
    written = (f"{_BOUNDS[name][0]} {_written(bound)}" for name, bound in bounds.items())
    says = check.says or f"{check.metric} {' and '.join(written)}".strip()
    needed = [check.metric, *(bound for bound in bounds.values() if isinstance(bound, str))]
    known = [rep for rep in valid if None not in map(rep.value, needed)]
    if not known:
        lacking = f"{says}: not recorded in {text.count(len(valid), 'rep')}"
        return Result("measured" if check.report else "unsure", lacking)
    seen = values(known, check.metric)
    if check.report == "range":
        return Result("measured", f"{says}: {text.span(seen)}")
    if check.report == "rate":
        rate = stats.Rate(sum(value > 0 for value in seen), len(seen))
        return Result("measured", f"a measured rate: {says} in {rate}", rate)
    if check.faster_than:
        rivals = [rep for rep in matching(others, check.faster_than) if rep.valid]
        return _race(check.metric, says, known, rivals)
    return _bounded(check, says, bounds, known, unrecorded=len(valid) - len(known))


def _bounded(
    check: Check, says: str, bounds: Mapping[str, float | str], reps: list[Rep], unrecorded: int
) -> Result:
    def within(rep: Rep, name: str, bound: float | str) -> bool:
        limit = rep.value(bound) if isinstance(bound, str) else bound
        return _BOUNDS[name][1](rep.value(check.metric), limit)

    missed = [rep for rep in reps if not all(within(rep, *bound) for bound in bounds.items())]
    failed = len(missed) == len(reps) if check.reps == "any" else bool(missed)
    total = text.count(len(reps), "rep")
    if failed:
        seen = text.span(values(missed, check.metric))
        words = f"{says}: false in {len(missed)} of {total} ({check.metric} was {seen})"
    else:
        words = f"{says} in {len(reps) - len(missed)} of {total}"
    words += f", and not recorded in {unrecorded} more" * bool(unrecorded)
    if failed:
        return Result("failed", words)
    return Result("unsure" if unrecorded and check.unrecorded != "skip" else "held", words)


def _written(bound: float | str) -> str:
    return bound if isinstance(bound, str) else text.figure(bound)


def _race(metric: str, says: str, reps: list[Rep], rivals: list[Rep]) -> Result:
    if any(rep.series.setup.wine for rep in reps):
        return Result("unsure", "timings under Wine are not compared")
    ratios, comparisons = [], []
    for group in by_trial(reps).values():
        mine, theirs = values(group, metric), values(on_same_host(group, rivals), metric)
        if (ratio := stats.ratio(mine, theirs)) is None:
            return Result("no_data", f"no time of {says} on the same host")
        ratios.append(float(text.figure(ratio, 2)))
        comparisons.append(stats.compare_times(mine, theirs))
    tests = f"{text.count(len(reps), 'rep')}: {'; '.join(dict.fromkeys(map(str, comparisons)))}"
    words = f"took {text.span(ratios)}× the time of {says} ({tests})"
    outcomes = {comparison.outcome for comparison in comparisons}
    if "higher" in outcomes:
        return Result("failed", words)
    return Result("held" if outcomes == {"lower"} else "unsure", words)
