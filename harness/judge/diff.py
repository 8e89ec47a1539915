"""Set runs side by side: for each claim, do they agree, diverge, or can't they be compared?"""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from harness import text
from harness.judge import stats
from harness.judge.claims import Ruling
from harness.judge.reps import JudgedRun, Rep

State = Literal["diverge", "not_comparable", "agree"]
_ORDER: tuple[State, ...] = ("diverge", "not_comparable", "agree")
Lineup = Mapping[JudgedRun, str | None]
"""Which engine of each run is set against the others."""


def _params(rep: Rep) -> str | None:
    return " ".join(f"{key}={value}" for key, value in sorted(rep.trial.params.items())) or None


def _kind(rep: Rep) -> str | None:
    return {True: "reference", False: "real", None: None}[rep.series.setup.reference]


# What must match for verdicts to be set against each other. The OS is free to differ.
_MATTERS: Mapping[str, Callable[[Rep], object]] = {
    "kind of engine": _kind,
    "dispatch": lambda rep: rep.series.setup.dispatch,
    "conn mode": lambda rep: rep.trial.conn,
    "M": lambda rep: rep.trial.m,
    "case": lambda rep: rep.trial.case,
    "parameters": _params,
    "node": lambda rep: rep.series.setup.node_hash,
    "SDK": lambda rep: rep.series.setup.sdk,
    "LangChain": lambda rep: rep.series.setup.langchain,
}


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
        return " / ".join(
            dict.fromkeys(each.run.engine_title(each.engine) for each in self.present)
        )


def lineups(runs: Sequence[JudgedRun]) -> list[Lineup]:
    """By the engine's name, or build against build where each run has just one."""
    if all(len(run.engines) <= 1 for run in runs):
        return [{run: run.columns[0] for run in runs}]
    names = sorted({engine for run in runs for engine in run.engines})
    return [{run: name for run in runs if name in run.engines} for name in names]


def diff(runs: Sequence[JudgedRun], rulings: Sequence[Ruling]) -> list[Row]:
    """Divergences first."""
    found = {(ruling.id, ruling.run, ruling.engine): ruling for ruling in rulings}
    rows = []
    for name, lineup in itertools.product(
        dict.fromkeys(each.id for each in rulings), lineups(runs)
    ):
        line = [found[name, run, lineup[run]] if run in lineup else None for run in runs]
        present = [ruling for ruling in line if ruling]
        if any(ruling.reps for ruling in present):
            rows.append(Row(name, line, *_compare(present)))
    return sorted(rows, key=lambda row: _ORDER.index(row.state))


def differences(sides: Mapping[str, Sequence[Rep]]) -> tuple[list[str], list[str]]:
    """What is known to differ between named groups of reps, and what only may matter."""
    known, doubts = [], []
    for aspect, read in _MATTERS.items():
        seen = {
            name: {str(v) for v in map(read, reps) if v is not None} for name, reps in sides.items()
        }
        told = {name: text.listed(sorted(found)) for name, found in seen.items() if found}
        if len(set(map(frozenset, filter(None, seen.values())))) > 1:
            known.append(f"{aspect} ({_each(told)})")
        elif told and len(told) < len(seen):
            doubts.append(
                f"{aspect} is not recorded in {text.listed(n for n in seen if n not in told)}"
            )
    return known, doubts


def _each(told: Mapping[str, str]) -> str:
    return "; ".join(f"{name}: {value}" for name, value in told.items())


def _compare(rulings: Sequence[Ruling]) -> tuple[State, str]:
    if len(rulings) < 2:
        return "not_comparable", f"Only {rulings[0].run.name} has this engine."
    absent = {each.run.name: why for each in rulings if (why := _why_absent(each))}
    able = [each for each in rulings if each.run.name not in absent]
    notes = [f"{name} {why}" for name, why in absent.items()]
    if len(able) < 2:
        return "not_comparable", _sentence(notes)
    pairs = [_pair(one, other) for one, other in itertools.combinations(able, 2)]
    state = min((state for state, _ in pairs), key=_ORDER.index)
    notes += [note for each, said in pairs if each == state for note in said]
    failed = [each.run.name for each in able if each.verdict == "not_reproduced"]
    if state == "diverge" and failed:
        notes.insert(0, f"not reproduced on {text.listed(failed)}")
    if absent and state == "agree":
        return "not_comparable", _sentence([*notes[: len(absent)], "the others agree"])
    if state == "agree":
        notes = differences({each.run.name: each.reps for each in able})[1]
    return state, _sentence(notes)


def _why_absent(ruling: Ruling) -> str | None:
    if ruling.verdict == "no_data":
        return "has no data"
    return (
        "ran under Wine, whose timings are not compared"
        if ruling.is_timing and ruling.run.wine
        else None
    )


def _pair(one: Ruling, other: Ruling) -> tuple[State, list[str]]:
    names = one.run.name, other.run.name
    known, doubts = differences({each.run.name: each.reps for each in (one, other)})
    known += _builds_differ(one, other)
    if known:
        return "not_comparable", [f"they differ in {', '.join(known)}"]
    if one.rate and other.rate:
        test = stats.compare_rates(one.rate, other.rate)
        if test.outcome in {"lower", "higher"}:
            return "diverge", [
                f"the rate is {test.outcome} on {names[0]} than on {names[1]} (p={test.p:.1g})"
            ]
        if test.outcome == "too few reps":
            return "not_comparable", ["too few reps to compare the rates"]
    if one.verdict == other.verdict:
        return "agree", []
    for each in (one, other):
        if each.verdict == "inconclusive":
            return "not_comparable", [f"{each.run.name} is inconclusive"]
    return "diverge", doubts


def _builds_differ(one: Ruling, other: Ruling) -> Iterator[str]:
    """Another build is the point of a diff on one OS, and a confounder across two."""
    builds = [{(b.version, b.hash) for b in each.run.builds(each.engine)} for each in (one, other)]
    on_engine = any(rep.trial.engine for rep in one.reps)
    if (
        on_engine
        and all(builds)
        and builds[0] != builds[1]
        and one.run.platform != other.run.platform
    ):
        yield "both OS and engine build"


def _sentence(notes: Sequence[str]) -> str:
    return "; ".join(dict.fromkeys(notes)) + "." * bool(notes)
