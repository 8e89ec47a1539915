"""Where the time went, as ratios taken within one host. Wine's timings are left out."""

import math
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from harness import text
from harness.judge.finding import Finding
from harness.judge.reps import JudgedRun, Rep, by_trial, on_same_host, values
from harness.judge.threads import BENCH
from harness.model.trial import Trial


@dataclass(frozen=True)
class PoolTiming:
    """The wall times of one warm-pool trial, and of what it is measured against."""

    run: JudgedRun
    trial: Trial
    reps: Sequence[Rep]
    walls: Sequence[float]
    ideal_s: float
    """The waits alone, spread evenly over M pipes."""
    serial: Sequence[float]
    langchain: Sequence[float]
    """Under the same conn mode and concurrency."""


def pool_timings(run: JudgedRun, engines: Sequence[str] | None = None) -> Iterator[PoolTiming]:
    """A failed document skips its wait, so only reps without errors are timed."""
    if run.wine:
        return
    loops, chains = (
        _clean(run.valid_reps(BENCH, variant, None)) for variant in ("seq", "langchain")
    )
    for engine in run.engines if engines is None else engines:
        for trial, reps in by_trial(_clean(run.valid_reps(BENCH, "engine", engine))).items():
            alike = [
                rep for rep in chains if (rep.trial.conn, rep.trial.m) == (trial.conn, trial.m)
            ]
            rounds = math.ceil((reps[0].value("docs") or 0) / (reps[0].value("m") or 1))
            yield PoolTiming(
                run,
                trial,
                reps,
                values(reps, "wall_s"),
                rounds * (reps[0].value("io_s") or 0),
                values(on_same_host(reps, loops), "wall_s"),
                values(on_same_host(reps, alike), "wall_s"),
            )


def within(run: JudgedRun) -> Iterator[Finding]:
    for engine in [] if run.wine else run.engines:
        clean = _clean(run.valid_reps(BENCH, "engine", engine))
        reps = [
            rep
            for rep in clean
            if (rep.value("p50_ms") or 0) > 0.001 and rep.value("node_ms") is not None
        ]
        if not reps:
            continue
        inside, whole = values(reps, "node_ms"), values(reps, "p50_ms")
        outside = [round(100 * max(0, 1 - a / b)) for a, b in zip(inside, whole, strict=True)]
        words = f"On {run.engine_title(engine)}, {text.span(outside)}% of a document's time is "
        words += f"outside the node: {text.span(map(round, inside))} ms inside it, of "
        words += f"{text.span(map(round, whole))} ms, in {text.count(len(reps), 'traced rep')}."
        kind = "time-outside-node" if statistics.median(outside) > 50 else "time-inside-node"
        yield Finding(kind, run.name, words, [rep.trace_path for rep in reps])


def _clean(reps: Sequence[Rep]) -> list[Rep]:
    return [rep for rep in reps if rep.value("wall_s") and not rep.value("node_errors")]
