"""Apply one check of a claim to the reps that it is about."""

import itertools
import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from harness import text
from harness.judge import stats
from harness.judge.reps import Rep, by_trial, on_same_host, values
from harness.model.claim import Check, Where
from harness.model.evidence import Metrics, as_number
from harness.model.run import Series
from harness.model.trial import Trial

Outcome = Literal["held", "failed", "unsure", "no_data", "not_run", "measured"]
_BOUNDS: Mapping[str, tuple[str, Callable[[Any, Any], bool]]] = {
    "equals": ("=", operator.eq),
    "at_least": ("≥", operator.ge),
    "at_most": ("≤", operator.le),
}


@dataclass(frozen=True)
class Result:
    check: Check
    outcome: Outcome
    words: str = ""
    values: Sequence[float] = ()
    """The metric in each rep that has it. For a timing, each trial's ratio."""
    failures: Sequence[Rep] = ()
    rate: stats.Rate | None = None
    undecided: Sequence[Trial] = ()
    """For a timing: both sides of each comparison that more reps might decide."""


def is_about(trial: Trial, where: Where) -> bool:
    return (
        (not where.bench or trial.bench in where.bench)
        and (not where.variant or trial.variant in where.variant)
        and (not where.case or trial.case in where.case)
        and (not where.os or trial.os in where.os)
        and (not where.m or trial.m in where.m)
        and (not where.conn or (trial.conn or "unrecorded") in where.conn)
    )


def matching(reps: Sequence[Rep], where: Where) -> list[Rep]:
    def fits(rep: Rep) -> bool:
        dispatch, recorder = rep.series.setup.dispatch, "earlier" if rep.imported else "rrmatrix"
        # A lost trial's dispatch may be unknown, and it must still count as lost.
        unknown = rep.trial.engine and not (dispatch or rep.valid)
        on_dispatch = unknown or dispatch in (where.dispatch or [dispatch])
        return bool(on_dispatch) and recorder in (where.recorded_by or [recorder])

    # A trial's reps lie together, so ask once for all of them.
    groups = itertools.groupby(reps, operator.attrgetter("series.trial"))
    about = (rep for trial, group in groups if is_about(trial, where) for rep in group)
    return list(filter(fits, about) if where.dispatch or where.recorded_by else about)


def says(check: Check) -> str:
    bounds = (f"{_BOUNDS[name][0]} {_written(bound)}" for name, bound in check.bounds.items())
    return check.says or f"{check.metric} {' and '.join(bounds)}".strip()


def measure(check: Check, reps: Sequence[Rep]) -> Result:
    valid = [rep for rep in reps if rep.valid]
    if not (seen := values(valid, check.metric)):
        return Result(check, "measured", _not_recorded(check, valid)) if valid else _no_data(check)
    if check.report == "range":
        return Result(check, "measured", f"{says(check)}: {text.span(seen)}", seen)
    rate = stats.Rate(sum(value > 0 for value in seen), len(seen))
    return Result(check, "measured", f"a measured rate: {says(check)} in {rate}", seen, rate=rate)


def within_bounds(check: Check, reps: Sequence[Rep], replaced: Sequence[Rep]) -> Result:
    """`replaced` are attempts that do not count as reps. A failure in one still stands."""
    valid = [rep for rep in reps if rep.valid]
    is_time = any(rep.metric(check.metric).is_time for rep in valid)
    # A rep that did not do the work says nothing of speed.
    worked = [rep for rep in valid if rep.status == "ok" or not is_time]
    known = [rep for rep in worked if None not in map(rep.value, check.metrics)]
    missed = [rep for rep in known if _misses(check, rep, rep.metrics)]
    disputed: list[Rep] = []
    if check.reps == "all":
        for rep in (rep for rep in (*reps, *replaced) if _failed_though_invalid(check, rep)):
            (disputed if rep.assessment.disputed else missed).append(rep)
    seen = values(known, check.metric)
    total = text.count(len({*known, *missed}), "rep")
    if missed and (check.reps == "all" or len(missed) == len(reps)):
        words = f"{says(check)}: false in {len(missed)} of {total} ({_witness(check, missed)})"
        return Result(check, "failed", words, seen, missed)
    if not known:
        return Result(check, "unsure", _not_recorded(check, valid)) if valid else _no_data(check)
    words = f"{says(check)} in {len(known) - len(missed)} of {total}"
    if len(known) < len(valid):
        words += f", and not recorded in {len(valid) - len(known)} more"
    if disputed:
        words += f", but {disputed[0].path} recorded a failure and can no longer be checked"
    is_sure = len(worked if check.unrecorded == "skip" else known) == len(valid)
    held = is_sure and len(missed) < len(known) and not disputed
    return Result(check, "held" if held else "unsure", words, seen)


def compare_times(check: Check, reps: Sequence[Rep], rivals: Sequence[Rep]) -> Result:
    metric, valid = check.metric, [rep for rep in reps if rep.valid]
    if not valid:
        return _no_data(check)
    if any(rep.series.setup.wine for rep in reps):
        return Result(check, "unsure", "timings under Wine are not compared")
    if failed := [rep for rep in (*valid, *on_same_host(valid, rivals)) if rep.status == "check"]:
        words = f"times are not compared, since {text.count(len(failed), 'rep')} failed at the work"
        return Result(check, "unsure", words)
    if len(values(valid, metric)) < len(valid):
        return Result(check, "unsure", _not_recorded(check, valid))
    ratios, comparisons, undecided = [], [], []
    groups = by_trial(reps)
    for trial, group in by_trial(valid).items():
        others = on_same_host(group, rivals)
        if (ratio := stats.ratio(values(group, metric), values(others, metric))) is None:
            return Result(check, "no_data", f"no time of {says(check)} on the same host")
        ratios.append(ratio)
        comparisons.append(compare_reps(groups[trial], others, metric, among=len(groups)))
        if comparisons[-1].outcome not in {"lower", "higher"}:
            undecided += [trial, *by_trial(others)]
    tests = f"{text.count(len(valid), 'rep')}: {'; '.join(dict.fromkeys(map(str, comparisons)))}"
    words = f"took {text.span(ratios, 2)}× the time of {says(check)} ({tests})"
    outcomes = {comparison.outcome for comparison in comparisons}
    if "higher" in outcomes:
        return Result(check, "failed", words, ratios)
    is_whole = all(rep.valid for rep in on_same_host(valid, rivals))
    outcome: Outcome = "held" if outcomes == {"lower"} and is_whole else "unsure"
    return Result(check, outcome, words, ratios, undecided=undecided)


def compare_reps(
    first: Sequence[Rep], second: Sequence[Rep], metric: str, *, among: int = 1
) -> stats.Comparison:
    """Two timings, by the test that is valid for the way in which their reps came to an end."""
    # Round by round, so that a look takes the same reps however many come later.
    mine, theirs = (
        values(sorted(reps, key=lambda rep: rep.number), metric) for reps in (first, second)
    )
    every = {id(rep.series): rep.series for rep in (*first, *second)}
    if any(map(_may_have_stopped, every.values())):
        return stats.compare_times_in_looks(mine, theirs, among=among)
    return stats.compare_times(mine, theirs)


def _may_have_stopped(series: Series) -> bool:
    """Also by Ctrl-C, since the user sees the verdicts so far after each round."""
    begun = {attempt.rep for attempt in series.attempts if not attempt.imported} | series.copied
    return series.sequential or 0 < max(begun, default=0) < series.reps


def _misses(check: Check, rep: Rep, metrics: Metrics) -> bool:
    def within(name: str, bound: float | str) -> bool:
        value = rep.value(check.metric, metrics)
        limit = rep.value(bound, metrics) if isinstance(bound, str) else bound
        return value is None or limit is None or _BOUNDS[name][1](value, limit)

    return not all(within(name, bound) for name, bound in check.bounds.items())


def _failed_though_invalid(check: Check, rep: Rep) -> bool:
    if rep.assessment.stored:
        return _misses(check, rep, rep.assessment.stored)
    at_least = as_number(rep.assessment.seen.get(check.metric))
    ceilings = [each for each in (check.equals, check.at_most) if isinstance(each, float)]
    return at_least is not None and any(at_least > ceiling for ceiling in ceilings)


def _witness(check: Check, missed: Sequence[Rep]) -> str:
    found = (rep.value(check.metric, rep.assessment.figures) for rep in missed)
    words = f"{check.metric} was {text.span(value for value in found if value is not None)}"
    if names_metric := missed[0].metric(check.metric).items:
        lists = (rep.assessment.figures.get(name) for rep in missed for name in names_metric)
        if names := [str(name) for each in lists if isinstance(each, list) for name in each]:
            words += f": {text.listed(names, 4)}"
    return words


def _not_recorded(check: Check, valid: Sequence[Rep]) -> str:
    lacking = [rep for rep in valid if None in map(rep.value, check.metrics)] or valid
    failed = all(rep.status == "check" for rep in lacking)
    why = "not measured, as the work failed," if failed else "not recorded"
    return f"{says(check)}: {why} in {text.count(len(lacking), 'rep')}"


def _no_data(check: Check) -> Result:
    return Result(check, "measured" if check.report else "no_data")


def _written(bound: float | str) -> str:
    return bound if isinstance(bound, str) else text.figure(bound)
