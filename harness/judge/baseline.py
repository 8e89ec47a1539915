"""Pair each subject with the baseline's, list the verdicts that changed, and say which matter."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from harness.errors import BadInput, Exit, suggest
from harness.judge import axes, diff
from harness.judge.claims import Ruling, rule
from harness.judge.diff import DECIDED
from harness.judge.reps import Subject

Effect = Literal["regressed", "unproven", "none"]
"""What a change means to `--fail-on-change`. `unproven` may hide a regression."""
_Pair = tuple[Subject, Subject]


@dataclass(frozen=True)
class Change:
    before: Ruling
    after: Ruling
    caveats: Sequence[str]
    """What else differs between the two."""
    effect: Effect


@dataclass(frozen=True)
class Baseline:
    pairs: Sequence[_Pair]
    unpaired: Sequence[str]
    compared: int
    """How many verdicts were decided on both sides, on work that both did."""
    changes: Sequence[Change]
    gaps: Sequence[str]
    """Why a regression can't be ruled out, beside the changes that are `unproven`."""

    @property
    def exit_code(self) -> Exit:
        """For `--fail-on-change`."""
        effects = {change.effect for change in self.changes}
        if "regressed" in effects:
            return Exit.CLAIM_FAILED
        return Exit.NO_EVIDENCE if self.gaps or "unproven" in effects else Exit.OK


def against_baseline(
    before: Sequence[Ruling], after: Sequence[Ruling], named: Sequence[tuple[str, str]]
) -> Baseline:
    """`named` pairs an engine of the baseline with one of now, where the user has said so."""
    old, new = ([*dict.fromkeys(each.subject for each in side)] for side in (before, after))
    for side, names in ((old, [o for o, _ in named]), (new, [n for _, n in named])):
        known = {str(subject.engine) for subject in side}
        for name in set(names) - known:
            raise BadInput(f"--pair names {name!r}, which is not there. {suggest(name, known)}")
    pairs = [
        pair
        for old_run, new_run in itertools.product(diff.runs_of(old), diff.runs_of(new))
        if old_run.platform == new_run.platform
        for engines in _engine_pairs(diff.by_engine(old_run), diff.by_engine(new_run), named)
        for pair in _venv_pairs(*engines)
    ]
    paired = {subject for pair in pairs for subject in pair}
    unpaired = [f"{each.title} of the baseline" for each in old if each not in paired]
    unpaired += [each.title for each in new if each not in paired]
    unpaired += dict.fromkeys(title for pair in pairs for title in _dropped_trials(*pair))
    found = {(ruling.id, ruling.subject): ruling for ruling in (*before, *after)}
    claims = dict.fromkeys(ruling.id for ruling in after)
    both = [(found[name, was], found[name, now]) for name in claims for was, now in pairs]
    firm = [pair and _worst(*pair) for pair in itertools.starmap(_firm, both)]
    changes = filter(None, itertools.starmap(_change, zip(both, firm, strict=True)))
    compared = sum(itertools.starmap(_is_compared, both))
    gaps = dict.fromkeys(_gaps(list(filter(None, firm))))
    return Baseline(pairs, unpaired, compared, list(changes), list(gaps))


def _engine_pairs(
    old: Sequence[diff.Engine], new: Sequence[diff.Engine], named: Sequence[tuple[str, str]]
) -> list[tuple[diff.Engine, diff.Engine]]:
    told = [(o, n) for o, n in itertools.product(old, new) if (o[0].engine, n[0].engine) in named]
    rest = [
        [each for each in side if all(each not in pair for pair in told)] for side in (old, new)
    ]
    return told + [(group[0], group[1]) for group in diff.corresponding(rest) if len(group) == 2]


def _venv_pairs(old: Sequence[Subject], new: Sequence[Subject]) -> Iterator[_Pair]:
    """By the venv's name; or else with the baseline's only venv, or the only one left over."""
    by_name = {subject.venv: subject for subject in old}
    spare = [subject for subject in old if subject.venv not in {each.venv for each in new}]
    candidates = spare or old
    for subject in new:
        if subject.venv in by_name:
            yield by_name[subject.venv], subject
        elif len(candidates) == 1:
            yield candidates[0], subject


def _dropped_trials(was: Subject, now: Subject) -> Iterator[str]:
    planned = {rep.trial for rep in now.reps}
    for trial in dict.fromkeys(rep.trial for rep in was.reps if rep.valid):
        if not any(map(trial.same_work, planned)):
            yield f"{trial.title} of the baseline"


def _worst(was: Ruling, now: Ruling) -> tuple[Ruling, Ruling]:
    """A failure in a trial that only the baseline ran must not hide one in a trial of both."""
    shared = diff.on_shared_trials(was, now), diff.on_shared_trials(now, was)
    is_hidden = _effect(*shared) == "regressed" and _effect(was, now) != "regressed"
    return shared if is_hidden else (was, now)


def _firm(was: Ruling, now: Ruling) -> tuple[Ruling, Ruling] | None:
    """The verdicts without the checks of times and rates, which vary from run to run."""
    reps, claim = [*was.reps, *now.reps], now.claim
    kept = tuple(each for each in claim.checks if not (each.report or axes.is_timing(each, reps)))
    if kept == claim.checks:
        return was, now
    claim = claim.model_copy(update={"checks": kept})
    before, after = (rule(each.id, claim, each.subject) for each in (was, now))
    return (before, after) if kept and (after.reps or not now.rate) else None


def _change(whole: tuple[Ruling, Ruling], firm: tuple[Ruling, Ruling] | None) -> Change | None:
    effect = _effect(*firm) if firm else "none"
    was, now = whole
    if firm and effect != "none" and was.verdict == now.verdict:  # A timing hides the change.
        was, now = firm
    if not was.reps or was.verdict == now.verdict:
        return None
    caveats = diff.differences({"baseline": was.reps, "now": now.reps}, diff.WORK)
    caveats += map(str, axes.between({"baseline": was, "now": now}))
    return Change(was, now, caveats, effect)


def _effect(was: Ruling, now: Ruling) -> Effect:
    if not was.reps or was.verdict == now.verdict or now.verdict == "reproduced":
        return "none"
    if now.verdict == "not_reproduced":
        return "regressed" if was.verdict == "reproduced" else "unproven"
    return "none" if was.verdict == "no_data" else "unproven"


def _is_compared(was: Ruling, now: Ruling) -> bool:
    return {was.verdict, now.verdict} <= DECIDED and not _other_work(was, now)


def _other_work(was: Ruling, now: Ruling) -> str:
    """Why `now` says nothing of what `was` tested."""
    before, after = ([rep for rep in each.reps if rep.attempt] for each in (was, now))
    kinds = [{rep.series.setup.reference for rep in side} for side in (before, after)]
    if False in kinds[0] and True in kinds[1]:
        return "the reference engine took the place of a real one"
    unlike = diff.differences({"baseline": before, "now": after}, diff.CONDITIONS)
    if unlike and kinds[0] == kinds[1]:
        return f"the runs differ in {', '.join(unlike)}"
    trials = itertools.product({rep.trial for rep in before}, {rep.trial for rep in after})
    if not any(one.same_work(other) for one, other in trials):
        return "it was tested on none of the baseline's trials"
    return ""


def _gaps(firm: Sequence[tuple[Ruling, Ruling]]) -> Iterator[str]:
    for was, now in firm:
        if was.verdict == now.verdict == "reproduced" and (why := _other_work(was, now)):
            yield f"{now.id} holds for {now.subject.title}, but {why}"
        if was.verdict == now.verdict == "inconclusive" and _missing(now) > _missing(was):
            yield f"{now.id} lacks more reps for {now.subject.title} than in the baseline"
    compared = [(was, now) for was, now in firm if _is_compared(was, now)]
    if not compared:
        yield "no verdict could be compared with the baseline's, but for times and rates"
        return
    # LangChain's verdicts count for every engine, even for one that started in neither run.
    tested = {(was.subject, now.subject) for was, now in compared if _is_on_engine(now)}
    for was, now in firm:
        if _is_on_engine(now) and (was.subject, now.subject) not in tested:
            yield f"no verdict on {now.subject.title} could be compared with the baseline's"


def _missing(ruling: Ruling) -> int:
    return sum(not rep.valid for rep in ruling.reps)


def _is_on_engine(ruling: Ruling) -> bool:
    return any(rep.trial.engine for rep in ruling.reps)
