"""Which reps get a timeline: one for each engine-side trial, the most telling first."""

from collections.abc import Iterator
from dataclasses import dataclass

from harness import text
from harness.benches.concurrent_processing.experiment import NAME as BENCH
from harness.errors import BadInput, Fault
from harness.judge.reps import JudgedRun, Rep, Subject, by_trial
from harness.judge.summary import Summary
from harness.report.parts import Entry
from harness.report.render import plain
from harness.report.timeline import Timeline, timeline

MOST = 24
_FEWEST_OPEN, _MOST_OPEN = 3, 6
_LONGEST_ERROR = 240
_MOST_MARKERS = 20_000
"""A longer trace would take seconds to read again."""


@dataclass(frozen=True)
class Exhibit:
    where: str
    what: str
    outcome: Entry
    file: str
    timeline: Timeline
    error: str | None
    """The first, as an example."""


@dataclass(frozen=True)
class Gallery:
    opened: list[Exhibit]
    folded: list[Exhibit]
    left_out: int


def gallery(summary: Summary) -> Gallery:
    """Engines take turns, so that a steady one stands beside one that rotates."""
    picks = [
        (turn, run, rep)
        for run in summary.runs
        for subject in run.subjects
        for turn, rep in enumerate(_telling_reps(subject))
    ]
    picks.sort(key=lambda pick: (pick[0], bool(pick[2].series.setup.reference), _dullness(pick[2])))
    opened = min(_MOST_OPEN, max(_FEWEST_OPEN, sum(turn == 0 for turn, _, _ in picks)))
    first, rest = (
        [
            exhibit
            for _, run, rep in sorted(part, key=lambda pick: summary.runs.index(pick[1]))
            for exhibit in _exhibit(run, rep)
        ]
        for part in (picks[:opened], picks[opened:MOST])
    )
    return Gallery(first, rest, len(picks) - len(first) - len(rest))


def _telling_reps(subject: Subject) -> list[Rep]:
    traced = [rep for rep in subject.engine_reps if rep.topology]
    trials = by_trial([rep for rep in traced if rep.value("markers")])
    return sorted((min(reps, key=_dullness) for reps in trials.values()), key=_dullness)


def _dullness(rep: Rep) -> tuple[bool, ...]:
    """The control asks for four threads, so its rotation and its errors are no news."""
    return (
        rep.trial.variant != "engine",
        not (rep.topology and rep.topology.errors),
        not (rep.topology and rep.topology.rotating_pipes),
        rep.trial.bench != BENCH,
        rep.trial.conn != "module",
    )


def _exhibit(run: JudgedRun, rep: Rep) -> Iterator[Exhibit]:
    trial, seen, file = rep.trial, rep.topology, rep.assessment.trace
    if not (seen and file) or seen.markers > _MOST_MARKERS:
        return
    try:
        trace = file.read()
    except (Fault, BadInput):  # It changed after it was judged, or the limit on reading is spent.
        return
    pool = trial.variant == "engine"
    control, m = "" if pool else f"{trial.variant} control", f"M={trial.m}" if trial.m else ""
    names = trial.bench, control, trial.conn, m, trial.case, f"rep {rep.number}"
    words = f"{seen.rotating_pipes} of {text.count(seen.pipes, 'pipe')} changed thread"
    words += ("" if pool else " (by design)") + f", {text.count(seen.errors, 'error')}"
    yield Exhibit(
        where=f"{run.title} on {run.subject(trial.engine).engine_title}",
        what=", ".join(filter(None, names)),
        outcome=Entry(words, "bad" if pool and seen.errors else None),
        file=file.path,
        timeline=timeline(trace, warmed=pool, timed=not run.wine),
        error=plain(trace.errors[0])[:_LONGEST_ERROR] if trace.errors else None,
    )
