"""The tables of timings: ratios within one host first, then tests across runs."""

from collections.abc import Iterator, Sequence

from harness import text
from harness.benches.concurrent_processing.timing import PoolTiming, pool_timings
from harness.judge import diff, stats
from harness.judge.diff import differences
from harness.judge.reps import Subject
from harness.judge.summary import Summary
from harness.report.parts import Table

MIXED = "Raw seconds on different machines mix the OS with the hardware."


def within_hosts(summary: Summary) -> Table:
    rows = [
        [
            pool.subject.run.title,
            _title(pool),
            str(len(pool.walls)),
            *(_ratio(pool.walls, other) for other in ([pool.ideal_s], pool.serial, pool.langchain)),
        ]
        for run in summary.runs
        for pool in pool_timings(run.subjects)
    ]
    header = ["Run", "Warm pool", "n", "÷ ideal", "÷ serial loop", "÷ LangChain at the same M"]
    note = (
        "Median wall time against others on the same host: below 1× is faster. The ideal is the "
        "waits alone. Reps with errors, and runs under Wine, are left out."
    )
    return Table("Wall time, as ratios within one host", header, rows, note)


def across_runs(summary: Summary) -> Table:
    rows = [
        _test(pool, base) for lineup in diff.lineups(summary.runs) for pool, base in _pairs(lineup)
    ]
    note = f"{MIXED} A difference counts at p<{stats.ALPHA} and a ratio past {stats.MIN_EFFECT}×."
    return Table(
        "Wall time across runs", ["Warm pool", "Runs", "Ratio", "n", "Mann-Whitney"], rows, note
    )


def _pairs(lineup: Sequence[Subject]) -> Iterator[tuple[PoolTiming, PoolTiming]]:
    """Each pool, with that of the first run that has its conn mode and M."""
    first: dict[tuple[str | None, int | None], PoolTiming] = {}
    for pool in pool_timings(lineup):
        base = first.setdefault((pool.trial.conn, pool.trial.m), pool)
        if base.subject is not pool.subject:
            yield pool, base


def _test(pool: PoolTiming, base: PoolTiming) -> list[str]:
    if unlike := differences({each.subject.run.name: each.reps for each in (base, pool)}):
        ratio, outcome = "–", f"not comparable: they differ in {text.listed(unlike)}"
    else:
        ratio, outcome = (
            _ratio(pool.walls, base.walls),
            str(stats.compare_times(pool.walls, base.walls)),
        )
    runs, sizes = (
        f"{pool.subject.run.name} ÷ {base.subject.run.name}",
        f"{len(pool.walls)}, {len(base.walls)}",
    )
    return [_title(pool), runs, ratio, sizes, outcome]


def _title(pool: PoolTiming) -> str:
    trial = pool.trial
    return " ".join(filter(None, [pool.subject.engine_title, trial.conn, f"M={trial.m}"]))


def _ratio(first: Sequence[float], second: Sequence[float]) -> str:
    ratio = stats.ratio(first, second)
    return "–" if ratio is None else f"{text.figure(ratio, 3)}×"
