"""Set runs side by side: for each claim, do they agree, diverge, or can't they be compared?"""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from harness import text
from harness.judge import stats
from harness.judge.claims import Ruling
from harness.judge.likeness import differences
from harness.judge.reps import JudgedRun

State = Literal["diverge", "not_comparable", "agree"]
_ORDER: tuple[State, ...] = ("diverge", "not_comparable", "agree")
Lineup = Mapping[JudgedRun, str | None]
"""Which engine of each run is set against the others."""


@dataclass(frozen=True)
class Row:
    id: str
    rulings: Sequence[Ruling | None]
    """One for each run. `None` where a run has no engine in this lineup."""
    state: State
    why: str

    @property
    def present(self) -> list[Ruling]:
        return [ruling for ruling in self.rulings if ruling]

    @property
    def engine_title(self) -> str:
        titles = (each.run.engine_title(each.engine) for each in self.present)
        return " / ".join(dict.fromkeys(titles))


def lineups(runs: Sequence[JudgedRun]) -> list[Lineup]:
    """By the engine's name, or build against build where each run has just one."""
    if all(len(run.columns) == 1 for run in runs):
        return [{run: run.columns[0] for run in runs}]
    names = sorted({engine for run in runs for engine in run.engines})
    return [{run: name for run in runs if name in run.engines} for name in names]


def diff(runs: Sequence[JudgedRun], rulings: Sequence[Ruling]) -> list[Row]:
    """Divergences first."""
    found = {(ruling.id, ruling.run, ruling.engine): ruling for ruling in rulings}
    claims = dict.fromkeys(ruling.id for ruling in rulings)
    rows = []
    for name, lineup in itertools.product(claims, lineups(runs)):
        line = [found[name, run, lineup[run]] if run in lineup else None for run in runs]
        present = [ruling for ruling in line if ruling]
        if any(ruling.reps for ruling in present):
            state, notes = _compare(present)
            rows.append(Row(name, line, state, "; ".join(dict.fromkeys(notes)) + "." * bool(notes)))
    return sorted(rows, key=lambda row: _ORDER.index(row.state))


def _compare(rulings: Sequence[Ruling]) -> tuple[State, list[str]]:
    """The row takes the gravest state among its pairs."""
    if len(rulings) < 2:
        return "not_comparable", [f"only {rulings[0].run.name} has this engine"]
    excuses = [excuse for excuse in map(_excuse, rulings) if excuse]
    able = [ruling for ruling in rulings if not _excuse(ruling)]
    if len(able) < 2:
        return "not_comparable", excuses
    pairs = list(itertools.starmap(_pair, itertools.combinations(able, 2)))
    state = min((state for state, _ in pairs), key=_ORDER.index)
    notes = [note for each, said in pairs if each == state for note in said]
    if state == "agree" and excuses:
        return "not_comparable", [*excuses, "the others agree"]
    if state == "diverge" and (failed := _names(able, "not_reproduced")):
        notes.insert(0, f"not reproduced on {failed}")
    return state, [*notes, *excuses]


def _excuse(ruling: Ruling) -> str | None:
    if ruling.verdict == "no_data":
        return f"{ruling.run.name} has no data"
    if ruling.is_timing and ruling.run.wine:
        return f"{ruling.run.name} ran under Wine, whose timings are not compared"
    return None


def _pair(one: Ruling, other: Ruling) -> tuple[State, Sequence[str]]:
    unlike = differences({each.run.name: each.reps for each in (one, other)})
    if unlike.known:
        return "not_comparable", [f"they differ in {', '.join(unlike.known)}"]
    if _confounded(one, other):
        return "not_comparable", ["they differ in both OS and engine build"]
    if one.rate and other.rate:
        test = stats.compare_rates(one.rate, other.rate)
        if test.outcome == "too few reps":
            return "not_comparable", ["too few reps to compare the rates"]
        if test.outcome != "no clear difference":
            rates = f"the rate is {test.outcome} on {one.run.name} than on {other.run.name}"
            return "diverge", [f"{rates} (p={test.p:.1g})", *unlike.doubts]
    if one.verdict == other.verdict:
        return "agree", unlike.doubts
    if unsure := _names([one, other], "inconclusive"):
        return "not_comparable", [f"{unsure} is inconclusive"]
    return "diverge", unlike.doubts


def _confounded(one: Ruling, other: Ruling) -> bool:
    """Another build is the point of a diff on one OS, and a confounder across two."""
    if one.run.platform == other.run.platform or not any(rep.trial.engine for rep in one.reps):
        return False
    builds = [{(b.version, b.hash) for b in each.run.builds(each.engine)} for each in (one, other)]
    return all(builds) and builds[0] != builds[1]


def _names(rulings: Iterable[Ruling], verdict: str) -> str:
    return text.listed(ruling.run.name for ruling in rulings if ruling.verdict == verdict)
