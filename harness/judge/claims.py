"""Give each claim a verdict for each run and engine, and a sentence that holds the counts."""

import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from harness import text
from harness.errors import Exit
from harness.judge import stats
from harness.judge.reps import JudgedRun, Rep, by_trial, values
from harness.model.claim import Check, Claim, Where

Verdict = Literal["reproduced", "not_reproduced", "inconclusive", "no_data"]
_Outcome = Literal["held", "failed", "unsure", "no_data", "measured"]
_BOUNDS: Mapping[str, tuple[str, Callable[[Any, Any], bool]]] = {
    "equals": ("=", operator.eq),
    "at_least": ("≥", operator.ge),
    "at_most": ("≤", operator.le),
}


@dataclass(frozen=True)
class Ruling:
    id: str
    claim: Claim
    run: JudgedRun
    engine: str | None
    verdict: Verdict
    why: str
    reps: Sequence[Rep] = ()
    """Those that the claim applies to, valid or not. None means that it was not selected."""
    rate: stats.Rate | None = None
    lacks_evidence: bool = False

    @property
    def is_timing(self) -> bool:
        return any(check.faster_than for check in self.claim.checks)


@dataclass(frozen=True)
class _Result:
    outcome: _Outcome
    words: str
    rate: stats.Rate | None = None


def rule(name: str, claim: Claim, run: JudgedRun, engine: str | None) -> Ruling:
    """Reps that need no engine count for every engine of their run."""
    own = [rep for rep in run.reps if rep.trial.engine in {engine, None}]
    results: list[_Result] = []
    judged: dict[Rep, None] = {}
    noted: dict[Rep, None] = {}
    for check in claim.checks:
        reps = _matching(own, claim.where.narrowed(check.where))
        (noted if check.report else judged).update(dict.fromkeys(reps))
        if valid := [rep for rep in reps if rep.valid]:
            results.append(_result(check, valid, own, run))
        elif reps and not check.report:
            results.append(_Result("no_data", ""))
    reps = list(judged or noted)
    if not reps:
        return Ruling(name, claim, run, engine, "no_data", "Nothing that it applies to was run.")
    words = [result.words for result in results if result.words]
    if bad := [rep for rep in reps if not rep.valid]:
        why = str(bad[0].assessment.reason).rstrip(".")
        words.append(
            f"{len(bad)} of {text.count(len(reps), 'rep')} missing or invalid ({why:.160})"
        )
    outcomes = {result.outcome for result in results}
    rate = next((result.rate for result in results if result.rate), None)
    sentence = "; ".join(words) + "."
    return Ruling(
        name,
        claim,
        run,
        engine,
        _verdict(outcomes, complete=not bad),
        sentence[0].upper() + sentence[1:] if sentence.split()[0].isalpha() else sentence,
        reps,
        rate,
        lacks_evidence=bool(bad or outcomes & {"no_data", "unsure"}),
    )


def exit_code(rulings: Iterable[Ruling], reps: Iterable[Rep]) -> Exit:
    gating = [ruling for ruling in rulings if ruling.claim.gates]
    if any(ruling.verdict == "not_reproduced" for ruling in gating):
        return Exit.CLAIM_FAILED
    if any(ruling.lacks_evidence for ruling in gating) or any(rep.unavailable for rep in reps):
        return Exit.NO_EVIDENCE
    return Exit.OK


def _verdict(outcomes: set[_Outcome], *, complete: bool) -> Verdict:
    """One sound counter-example is enough to fail. To reproduce takes every rep."""
    if "failed" in outcomes:
        return "not_reproduced"
    if "no_data" in outcomes or not outcomes:
        return "no_data"
    return "reproduced" if complete and outcomes - {"measured"} == {"held"} else "inconclusive"


def _matching(reps: Sequence[Rep], where: Where) -> list[Rep]:
    wanted = {key: allowed for key, allowed in where if allowed}

    def facts(rep: Rep) -> dict[str, object]:
        conn = rep.trial.conn or "unrecorded"
        return {**vars(rep.trial), "conn": conn, "dispatch": rep.series.setup.dispatch}

    shown = ((rep, facts(rep)) for rep in reps)
    return [
        rep for rep, has in shown if all(has[key] in allowed for key, allowed in wanted.items())
    ]


def _result(check: Check, valid: list[Rep], own: Sequence[Rep], run: JudgedRun) -> _Result:
    bounds = {name: bound for name in _BOUNDS if (bound := getattr(check, name)) is not None}
    shown = (f"{_BOUNDS[name][0]} {_written(bound)}" for name, bound in bounds.items())
    says = check.says or f"{check.metric} {' and '.join(shown)}".strip()
    needed = [check.metric, *(bound for bound in bounds.values() if isinstance(bound, str))]
    known = [rep for rep in valid if None not in map(rep.value, needed)]
    if not known:
        lacking = f"{says}: not recorded in {text.count(len(valid), 'rep')}"
        return _Result("measured" if check.report else "unsure", lacking)
    seen = values(known, check.metric)
    if check.report == "range":
        return _Result("measured", f"{says}: {text.span(seen)}")
    if check.report == "rate":
        rate = stats.Rate(sum(value > 0 for value in seen), len(seen))
        return _Result("measured", f"a measured rate: {says} in {rate}", rate)
    if check.faster_than:
        rivals = [rep for rep in _matching(own, check.faster_than) if rep.valid]
        return _race(check.metric, says, known, rivals, wine=run.wine)
    missed = [rep for rep in known if not _within(rep, check.metric, bounds)]
    words = f"{says} in {len(known) - len(missed)} of {text.count(len(known), 'rep')}"
    if missed:
        words += f" ({check.metric} was {text.span(values(missed, check.metric))})"
    failed = len(missed) == len(known) if check.reps == "any" else bool(missed)
    if len(known) < len(valid):
        words += f", and not recorded in {len(valid) - len(known)} more"
        if not failed and check.unrecorded == "inconclusive":
            return _Result("unsure", words)
    return _Result("failed" if failed else "held", words)


def _written(bound: float | str) -> str:
    return bound if isinstance(bound, str) else text.figure(bound)


def _within(rep: Rep, metric: str, bounds: dict[str, float | str]) -> bool:
    limits = {name: rep.value(b) if isinstance(b, str) else b for name, b in bounds.items()}
    return all(_BOUNDS[name][1](rep.value(metric), limit) for name, limit in limits.items())


def _race(metric: str, says: str, reps: list[Rep], rivals: list[Rep], *, wine: bool) -> _Result:
    if wine:
        return _Result("unsure", "timings under Wine are not compared")
    ratios, comparisons = [], []
    for group in by_trial(reps).values():
        mine, theirs = values(group, metric), values(on_same_host(group, rivals), metric)
        if (ratio := stats.ratio(mine, theirs)) is None:
            return _Result("no_data", f"no time of {says} on the same host")
        ratios.append(float(text.figure(ratio, 2)))
        comparisons.append(stats.compare_times(mine, theirs))
    outcomes = {comparison.outcome for comparison in comparisons}
    tests = f"{text.count(len(reps), 'rep')}: {'; '.join(dict.fromkeys(map(str, comparisons)))}"
    words = f"took {text.span(ratios)}× the time of {says} ({tests})"
    if "higher" in outcomes:
        return _Result("failed", words)
    return _Result("held" if outcomes == {"lower"} else "unsure", words)


def on_same_host(reps: Sequence[Rep], others: Sequence[Rep]) -> list[Rep]:
    """A merged run's parts come from different machines. The work must be the same too."""
    homes = [(trial, {rep.series.part for rep in group}) for trial, group in by_trial(reps).items()]
    return [
        other
        for other in others
        if any(other.series.part in parts and other.trial.params == t.params for t, parts in homes)
    ]
