"""Where the time went, as ratios taken within one host. Wine's timings are left out."""

import math
import statistics
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from harness import text
from harness.benches.concurrent_processing.experiment import NAME
from harness.judge.finding import Finding, Kind
from harness.judge.reps import Rep, Subject, by_trial, on_same_host, values
from harness.model.trial import Trial

OUTSIDE = Kind("time-outside-node", "Most time was outside the node", explains=("wall_s",))
INSIDE = Kind("time-inside-node", "Most time was inside the node")


@dataclass(frozen=True)
class PoolTiming:
    """The wall times of one warm-pool trial, and of what it is measured against."""

    subject: Subject
    trial: Trial
    reps: Sequence[Rep]
    walls: Sequence[float]
    ideal_s: float
    """The waits alone, spread evenly over M pipes."""
    serial: Sequence[float]
    langchain: Sequence[float]
    """Under the same conn mode and concurrency."""


def pool_timings(subjects: Iterable[Subject]) -> Iterator[PoolTiming]:
    for subject in subjects:
        loops, chains = _timed(subject, "seq"), _timed(subject, "langchain")
        for trial, reps in by_trial(_timed(subject, "engine")).items():
            alike = [r for r in chains if (r.trial.conn, r.trial.m) == (trial.conn, trial.m)]
            rounds = math.ceil((reps[0].value("docs") or 0) / (reps[0].value("m") or 1))
            yield PoolTiming(
                subject,
                trial,
                reps,
                values(reps, "wall_s"),
                rounds * (reps[0].value("io_s") or 0),
                values(on_same_host(reps, loops), "wall_s"),
                values(on_same_host(reps, alike), "wall_s"),
            )


def diagnose(subject: Subject) -> Iterator[Finding]:
    reps = [
        rep
        for rep in _timed(subject, "engine")
        if (rep.value("p50_ms") or 0) > 0.001 and rep.value("node_ms") is not None
    ]
    if reps:
        inside, whole = values(reps, "node_ms"), values(reps, "p50_ms")
        outside = [round(100 * max(0, 1 - a / b)) for a, b in zip(inside, whole, strict=True)]
        words = (
            f"On {subject.engine_title}, {text.span(outside)}% of a document's time is outside "
            f"the node: {text.span(map(round, inside))} ms inside it, of "
            f"{text.span(map(round, whole))} ms, in {text.count(len(reps), 'traced rep')}."
        )
        kind = OUTSIDE if statistics.median(outside) > 50 else INSIDE
        yield Finding(kind, subject, words, [rep.trace_path for rep in reps])


def _timed(subject: Subject, variant: str) -> list[Rep]:
    """A failed document skips its wait, so only reps that did all their work are timed."""
    reps = [] if subject.run.wine else subject.valid_reps(NAME, variant)
    return [rep for rep in reps if rep.status == "ok" and rep.value("wall_s")]
