"""Read runs for a history, one at a time: of each, only its verdicts and ratios are kept."""

import dataclasses
import statistics
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from harness import limits
from harness.benches.concurrent_processing.speed import pool_timings
from harness.errors import BadInput
from harness.judge import history
from harness.judge.history import Against, History, Outcome, Point, Ratio, RatioKey
from harness.judge.reps import Subject
from harness.judge.summary import JudgingRules, summarise
from harness.model.run import Run
from harness.plan import matrix_file
from harness.runner.reporting import judging_rules
from harness.store.load import load_runs


def read_history(
    sources: Sequence[Path], matrix: Path | None = None, *, skip_unreadable: bool = False
) -> History:
    """Each run is judged by its own claims, as in its report, unless `matrix` is given."""
    if len(sources) > limits.HISTORY_RUNS:
        raise BadInput(
            f"{len(sources)} runs are past the limit of {limits.HISTORY_RUNS}. Give the newest."
        )
    rules = judging_rules(matrix_file.load(matrix) if matrix else None)
    points: list[Point] = []
    notes: list[str] = []
    taken: Counter[str] = Counter()
    unread = 0
    for source in {source.resolve(): source for source in sources}.values():
        try:
            runs = load_runs([source])
        except BadInput:
            if not skip_unreadable:
                raise
            notes.append(f"The run {source.name} could not be read, and is left out.")
            unread += 1
            continue
        for run in runs:
            name = run.name if len(runs) == 1 else f"{source.resolve().name}/{run.name}"
            taken[name] += 1
            name = name if taken[name] == 1 else f"{name} ({taken[name]})"
            points += _points(dataclasses.replace(run, name=name), rules, notes)
    if not points:
        raise BadInput("no run holds a rep with a date. Give runs in which something ran.")
    undated = taken.total() - len({point.run for point in points})
    return History(history.tracks(points), notes, unread + undated)


def _points(run: Run, rules: JudgingRules, notes: list[str]) -> Iterator[Point]:
    summary = summarise([run], rules)
    (judged,) = summary.runs
    if not judged.dates:
        notes.append(f"The run {run.name} holds no rep with a date, and is left out.")
        notes += [f"In {run.name}: {cause.rstrip('.')}." for cause in summary.gaps[:1]]
        return
    notes += [f"In {run.name}: {each.text}." for each in run.notices if each.kind == "merged"]
    for subject in judged.subjects:
        rulings = (each for each in summary.rulings if each.subject is subject and each.reps)
        yield Point(
            run.name,
            judged.dates[0],
            history.kind_of(subject),
            subject.engine,
            subject.labels,
            {ruling.id: Outcome.of(ruling) for ruling in rulings},
            dict(_ratios(subject)),
            history.facts_of(subject),
        )


def _ratios(subject: Subject) -> Iterator[tuple[RatioKey, Ratio]]:
    for pool in pool_timings([subject]):
        start_up_s = statistics.median(pool.starts) if pool.starts else None
        others: dict[Against, Sequence[float]] = {
            "serial_loop": pool.serial,
            "threads": pool.langchain,
            "waits": [pool.ideal_s],
        }
        for against, times in others.items():
            if times and (below := statistics.median(times)) > 0:
                key = RatioKey(against, pool.trial.m or 0, pool.trial.conn or "")
                yield key, Ratio([wall / below for wall in pool.walls], start_up_s)
