"""A table for each bench: its metrics, with runs side by side."""

import dataclasses
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

from harness import text
from harness.benches.registry import BENCHES
from harness.judge import diff, stats
from harness.judge.diff import differences
from harness.judge.reps import JudgedRun, Rep, by_trial, values
from harness.judge.summary import Summary
from harness.model.trial import Trial
from harness.report.parts import Table
from harness.report.ratios import MIXED

_MEDIANS = (
    "Median (least–greatest; 95% interval of the median), of all the reps unless n is given. "
    "Under 6 there are too few reps for an interval."
)
_TIMES = ("_s", "_ms")
_Sides = dict[JudgedRun, list[Rep]]


def per_bench(summary: Summary) -> list[Table]:
    """Trials share a row only if their conn mode, M and parameters are the same."""
    by_name = len(diff.lineups(summary.runs)) > 1
    trials: dict[Trial, _Sides] = defaultdict(dict)
    for run in summary.runs:
        for trial, reps in by_trial(run.reps).items():
            engine = trial.engine if by_name else trial.engine and "any"
            trials[dataclasses.replace(trial, os=None, engine=engine)][run] = reps
    rows: dict[str, list[list[str]]] = defaultdict(list)
    for trial, sides in trials.items():
        rows[trial.bench] += _rows(trial, sides, summary.runs)
    header = ["Trial", "Metric", *(run.title for run in summary.runs)]
    note = _MEDIANS + f" {MIXED}" * (len(summary.runs) > 1)
    return [Table(bench, header, lines, note) for bench, lines in rows.items()]


def _rows(trial: Trial, sides: _Sides, runs: Sequence[JudgedRun]) -> Iterator[list[str]]:
    engines = dict.fromkeys(
        run.subject(reps[0].trial.engine).engine_title for run, reps in sides.items()
    )
    title = dataclasses.replace(trial, bench="", engine=trial.engine and " / ".join(engines)).title
    title += f", with {trial.written_params}" * bool(trial.params)
    if unlike := differences({run.name: reps for run, reps in sides.items()}):
        title += f" (the runs differ in {text.listed(unlike)})"
    columns = [sides.get(run, []) for run in runs]
    yield [title, "reps", *map(_statuses, columns)]
    for metric in BENCHES[trial.bench].figures if trial.bench in BENCHES else ():
        shown = [_figure(reps, metric) for reps in columns]
        if set(shown) != {"–"}:
            yield ["", metric, *shown]


def _statuses(reps: Sequence[Rep]) -> str:
    now = _tally(rep.status if rep.attempt else "missing" for rep in reps)
    then = _tally(
        filter(None, (rep.attempt.status for rep in reps if rep.attempt and rep.imported))
    )
    return (now or "–") + (f" (recorded as {then})" if then and then != now else "")


def _tally(statuses: Iterable[str]) -> str:
    return ", ".join(f"{count} {status}" for status, count in sorted(Counter(statuses).items()))


def _figure(reps: Sequence[Rep], metric: str) -> str:
    found = [value for rep in reps if (value := rep.metrics.get(metric)) is not None]
    if not found:
        return "–"
    if reps[0].series.setup.wine and metric.endswith(_TIMES):
        return "left out (Wine)"
    if all(isinstance(value, bool) for value in found):
        return f"yes in {found.count(True)}/{len(found)}"
    if numbers := values(reps, metric):
        return str(stats.median(numbers)) + f", n={len(numbers)}" * (len(numbers) < len(reps))
    words = (word for value in found for word in (value if isinstance(value, list) else [value]))
    return "; ".join(dict.fromkeys(map(str, words)))
