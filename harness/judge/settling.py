"""How many reps a check needs of each trial, if the trial may stop before its last.

The schedule stops a trial when no open verdict needs more of it. The judge asks the same question
of the stored reps, so a record of a stop is never taken on trust.
"""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence

from harness import text
from harness.judge import checks, stats
from harness.judge.checks import Result
from harness.judge.reps import Rep, by_trial
from harness.model.bench import Experiment, Metric
from harness.model.claim import Check, Claim
from harness.model.provenance import Setup
from harness.model.trial import Trial

_FORCED = ("pinned", "rotating")
_DETERMINISTIC = "it is deterministic"


def why_no_race(trial: Trial, bench: Experiment, setup: Setup) -> str | None:
    """Why one rep finds what any number would. `None` if a race may decide what a rep finds."""
    if trial.variant in bench.variants and bench.variants[trial.variant].deterministic:
        return _DETERMINISTIC
    # On a real engine it is the shipped node that forces the dispatch.
    is_forced = setup.dispatch in _FORCED and (setup.reference or not setup.own_node)
    # Any other variant may ask for several threads, which no dispatch puts in order.
    is_governed = trial.engine and bench.role(trial.variant) == "subject"
    return "its dispatch is forced" if is_governed and is_forced else None


def no_race_in(rep: Rep) -> str | None:
    """As `why_no_race`. Without its plug-in, a rep goes by what was stored."""
    if rep.bench:
        return why_no_race(rep.trial, rep.bench, rep.series.setup)
    return rep.attempt.no_race if rep.attempt else None


def needs(result: Result, reps: Sequence[Rep]) -> dict[Trial, str]:
    """The trials of which this check needs more reps, each with what they are needed for."""
    check = result.check
    if check.faster_than:
        return dict.fromkeys(result.undecided, "the timing is not yet clear")
    if check.report == "range" or (check.reps == "any" and result.outcome == "held"):
        return {}
    if check.reps == "any":  # One rep can prove it, but only all that were planned can refute it.
        enough, why = math.inf, "a further rep may yet show it"
    else:
        enough, why = stats.RACE_REPS, f"a race takes {stats.RACE_REPS} reps"
    return {
        trial: why
        for trial, group in by_trial(reps).items()
        if _varies(check, group) and sum(rep.valid for rep in group) < enough
    }


def left_open(result: Result, reps: Sequence[Rep]) -> list[Trial]:
    """The racing trials whose reps, though valid, gave this check nothing to go by."""
    check = result.check
    if not check.bounds:
        return []
    racing = {trial: group for trial, group in by_trial(reps).items() if _varies(check, group)}
    if check.reps == "any":
        return list(racing) if result.outcome == "failed" else []
    untested = (t for t, group in racing.items() if all(rep.assessment.untested for rep in group))
    return [] if result.outcome == "failed" else list(untested)


def unmet(needed: Mapping[Trial, str], reps: Iterable[Rep]) -> Iterator[str]:
    """Says where a trial stopped early, although more of it is needed."""
    stops = {rep.trial: rep.series.stop for rep in reps if rep.series.stopped_early}
    if short := [(trial, stop) for trial, stop in stops.items() if stop and trial in needed]:
        trial, stop = short[0]
        how = "the budget ran out" if stop.why == "budget" else "it was stopped"
        others = f", as for {text.count(len(short) - 1, 'more trial')}" if short[1:] else ""
        yield (
            f"{trial.title} needs more reps: {how} after {stop.reps}{others}, and {needed[trial]}"
        )


def bound(applied: Iterable[tuple[Result, Sequence[Rep]]]) -> Iterator[str]:
    """What the reps really show of a claim that held in every one, if a trial stopped early."""
    groups = [
        (_varies(result.check, group), group)
        for result, reps in applied
        if result.check.bounds and result.check.reps == "all"
        for group in by_trial(reps).values()
    ]
    if not any(rep.series.stopped_early for _, group in groups for rep in group):
        return
    if racing := [len(group) for varies, group in groups if varies]:
        fewest = text.count(min(racing), "rep")
        rate = math.ceil(100 * stats.rate_bound(min(racing)))
        yield f"stopped early: {fewest} of a trial bound its failure rate below {rate}%"
    else:
        yield "stopped early, since no race decides it, so these reps bound no failure rate"


def foreseen_reps(trial: Trial, bench: Experiment, setup: Setup, claims: Iterable[Claim]) -> int:
    """How many reps it will take to settle, if every claim holds and every timing is clear."""
    reps, no_race, dispatch = 1, why_no_race(trial, bench, setup), setup.dispatch
    for claim in claims:
        for check in claim.checks:
            where = claim.where.narrowed(check.where)
            is_about = checks.is_about(trial, where) and dispatch in (where.dispatch or [dispatch])
            if check.faster_than:
                if is_about or checks.is_about(trial, check.faster_than):
                    reps = max(reps, min(stats.LOOKS))
            elif is_about and check.report != "range" and check.reps == "all":
                varies = _can_vary(bench.metric(check.metric), no_race)
                reps = max(reps, stats.RACE_REPS if varies else 1)
    return reps


def _varies(check: Check, group: Sequence[Rep]) -> bool:
    return any(_can_vary(rep.metric(check.metric), no_race_in(rep)) for rep in group)


def _can_vary(metric: Metric, no_race: str | None) -> bool:
    """A time always can. A forced dispatch fixes counts, but no other measurement."""
    return not no_race or metric.is_time or bool(metric.unit and no_race != _DETERMINISTIC)
