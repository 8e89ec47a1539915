"""The tables of timings: ratios within one host first, then tests across runs."""

from collections.abc import Iterator, Sequence

from harness import text
from harness.judge import diff, stats
from harness.judge.likeness import differences
from harness.judge.summary import Summary
from harness.judge.timing import PoolTiming, pool_timings
from harness.report.table import Table

MIXED = "Raw seconds on different machines mix the OS with the hardware."


def within_hosts(summary: Summary) -> Table:
    rows = [
        [
            pool.run.title,
            _title(pool),
            str(len(pool.walls)),
            *(_ratio(pool.walls, other) for other in ([pool.ideal_s], pool.serial, pool.langchain)),
        ]
        for run in summary.runs
        for pool in pool_timings(run)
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


def _pairs(lineup: diff.Lineup) -> Iterator[tuple[PoolTiming, PoolTiming]]:
    """Each pool, with that of the first run that has its conn mode and M."""
    first: dict[tuple[str | None, int | None], PoolTiming] = {}
    for run, engine in lineup.items():
        for pool in pool_timings(run, [engine] if engine else []):
            base = first.setdefault((pool.trial.conn, pool.trial.m), pool)
            if base.run is not run:
                yield pool, base


def _test(pool: PoolTiming, base: PoolTiming) -> list[str]:
    if unlike := differences({each.run.name: each.reps for each in (base, pool)}).known:
        ratio, outcome = "–", f"not comparable: they differ in {text.listed(unlike)}"
    else:
        ratio, outcome = (
            _ratio(pool.walls, base.walls),
            str(stats.compare_times(pool.walls, base.walls)),
        )
    runs, sizes = f"{pool.run.name} ÷ {base.run.name}", f"{len(pool.walls)}, {len(base.walls)}"
    return [_title(pool), runs, ratio, sizes, outcome]


def _title(pool: PoolTiming) -> str:
    trial = pool.trial
    return " ".join(filter(None, [pool.run.engine_title(trial.engine), trial.conn, f"M={trial.m}"]))


def _ratio(first: Sequence[float], second: Sequence[float]) -> str:
    ratio = stats.ratio(first, second)
    return "–" if ratio is None else f"{text.figure(ratio, 3)}×"
