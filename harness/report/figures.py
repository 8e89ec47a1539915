"""The tables of figures: timings as ratios, then each bench's metrics with runs side by side."""

import dataclasses
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from harness import text
from harness.benches.registry import BENCHES
from harness.judge import diff, stats
from harness.judge.reps import JudgedRun, Rep, by_trial, values
from harness.judge.summary import Summary
from harness.judge.timing import PoolTiming, pool_timings
from harness.model.trial import Trial
from harness.report.table import Table

_MEDIANS = (
    "Median (least–greatest; 95% interval of the median). An interval needs 6 reps: where there "
    "is none, there are too few reps."
)
_MIXED = "Raw seconds on different machines mix the OS with the hardware."
_TIMES = ("_s", "_ms")


def ratios(summary: Summary) -> Table:
    rows = [
        [
            pool.run.title,
            _pool_title(pool),
            str(len(pool.walls)),
            *(_times(pool.walls, other) for other in ([pool.ideal_s], pool.serial, pool.langchain)),
        ]
        for run in summary.runs
        for pool in pool_timings(run)
    ]
    header = ["Run", "Warm pool", "n", "÷ ideal", "÷ serial loop", "÷ LangChain at the same M"]
    note = "Median wall time against others on the same host: below 1× is faster. The ideal is the "
    note += "waits alone. Reps with errors, and runs under Wine, are left out."
    return Table("Wall time, as ratios within one host", header, rows, note)


def timing_tests(summary: Summary) -> Table:
    rows = []
    for lineup in diff.lineups(summary.runs):
        first: dict[tuple[object, ...], PoolTiming] = {}
        for run, engine in lineup.items():
            for pool in (each for each in pool_timings(run) if each.trial.engine == engine):
                base = first.setdefault((pool.trial.conn, pool.trial.m), pool)
                if base.run is not run:
                    known, _ = diff.differences({base.run.name: base.reps, run.name: pool.reps})
                    said = [f"not comparable: they differ in {text.listed(known)}"] if known else []
                    rows.append(
                        [
                            _pool_title(pool),
                            f"{run.name} ÷ {base.run.name}",
                            *_test(pool, base, said),
                        ]
                    )
    header = ["Warm pool", "Runs", "Ratio", "n", "Mann-Whitney"]
    note = f"{_MIXED} A difference counts at p<{stats.ALPHA} and a ratio past {stats.MIN_EFFECT}×."
    return Table("Wall time across runs", header, rows, note)


def _test(pool: PoolTiming, base: PoolTiming, objections: list[str]) -> list[str]:
    sizes = f"{len(pool.walls)}, {len(base.walls)}"
    if objections:
        return ["–", sizes, *objections]
    return [_times(pool.walls, base.walls), sizes, str(stats.compare_times(pool.walls, base.walls))]


def _pool_title(pool: PoolTiming) -> str:
    trial = pool.trial
    return " ".join(filter(None, [pool.run.engine_title(trial.engine), trial.conn, f"M={trial.m}"]))


def _times(first: Sequence[float], second: Sequence[float]) -> str:
    ratio = stats.ratio(first, second)
    return "–" if ratio is None else f"{text.figure(ratio, 3)}×"


def per_bench(summary: Summary) -> list[Table]:
    """Trials share a row only if their conn mode, M and parameters are the same."""
    by_name = len(diff.lineups(summary.runs)) > 1
    rows: dict[str, dict[Trial, dict[JudgedRun, list[Rep]]]] = defaultdict(
        lambda: defaultdict(dict)
    )
    for run in summary.runs:
        for trial, reps in by_trial(run.reps).items():
            engine = trial.engine if by_name else trial.engine and "any"
            rows[trial.bench][dataclasses.replace(trial, os=None, engine=engine)][run] = reps
    header = ["Trial", "Metric", *(run.title for run in summary.runs)]
    note = _MEDIANS + f" {_MIXED}" * (len(summary.runs) > 1)
    return [
        Table(
            bench, header, [row for sides in trials.values() for row in _rows(summary, sides)], note
        )
        for bench, trials in rows.items()
    ]


def _rows(summary: Summary, sides: dict[JudgedRun, list[Rep]]) -> Iterator[list[str]]:
    trial = next(iter(sides.values()))[0].trial
    engines = (
        run.engine_title(reps[0].trial.engine) for run, reps in sides.items() if trial.engine
    )
    named = dataclasses.replace(trial, bench="", engine=" / ".join(dict.fromkeys(engines)))
    known, _ = diff.differences({run.name: reps for run, reps in sides.items()})
    title = named.title + (f" (the runs differ in {text.listed(known)})" if known else "")
    columns = [sides.get(run, []) for run in summary.runs]
    yield [title, "reps", *map(_statuses, columns)]
    if trial.params:
        yield ["", "parameters", *(_params(trial) if reps else "–" for reps in columns)]
    for metric in BENCHES[trial.bench].figures if trial.bench in BENCHES else ():
        shown = [_figure(reps, metric) for reps in columns]
        if set(shown) != {"–"}:
            yield ["", metric, *shown]


def _params(trial: Trial) -> str:
    return ", ".join(f"{key}={value}" for key, value in trial.params.items())


def _statuses(reps: Sequence[Rep]) -> str:
    def counts(statuses: list[str]) -> str:
        return ", ".join(f"{n} {status}" for status, n in sorted(Counter(statuses).items()))

    now = counts([rep.status if rep.attempt else "missing" for rep in reps])
    then = counts([s for rep in reps if rep.attempt and (s := rep.attempt.recorded_status)])
    return (now or "–") + (f" (recorded as {then})" if then and then != now else "")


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
    return "; ".join(dict.fromkeys(map(str, words)))[:600]
