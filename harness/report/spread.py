"""The geometry of the spread over reps. Each rep is drawn as a ratio to its trial's median."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from harness.benches.concurrent_processing.timing import PoolTiming
from harness.judge import stats
from harness.report import axis

MOST_STRIPS, MOST_DOTS = 60, 100
_OFFSETS_PX = (0, -4, 4, -2, 2)
"""Neighbours take turns, so that equal times don't hide each other."""


@dataclass(frozen=True)
class Strip:
    title: str
    n: int
    median: str
    interval: str | None
    band: tuple[float, float] | None
    """Where the interval starts, and its width."""
    dots: Sequence[tuple[float, int]]


@dataclass(frozen=True)
class Spread:
    by_run: dict[str, list[Strip]]
    ticks: Sequence[axis.Tick]
    single: int
    """Trials with one rep, which has no spread."""
    left_out: int


def spread(pools: Sequence[PoolTiming]) -> Spread:
    samples = list(_samples(pools))
    repeated = [sample for sample in samples if len(sample[2]) > 1]
    shown = [(*sample, stats.median(sample[2])) for sample in repeated[:MOST_STRIPS]]
    ratio = axis.around_one(
        end / middle.value for *_, middle in shown for end in (middle.least, middle.greatest)
    )
    by_run = defaultdict(list)
    for run, title, times, middle in shown:
        by_run[run].append(_strip(title, times, middle, ratio))
    single, left_out = len(samples) - len(repeated), len(repeated) - len(shown)
    return Spread(dict(by_run), ratio.ticks, single, left_out)


def _samples(pools: Sequence[PoolTiming]) -> Iterator[tuple[str, str, tuple[float, ...]]]:
    """Engines of one run are measured against the same LangChain reps, which are shown once."""
    sides = [(p, _title(p, p.subject.engine_title), p.walls) for p in pools]
    sides += [(p, _title(p, "LangChain"), p.langchain) for p in pools]
    sides += [(p, "serial loop", p.serial) for p in pools]
    found = (
        (pool.subject.run.title, title, tuple(sorted(time for time in times if time > 0)))
        for pool, title, times in sides
    )
    return (sample for sample in dict.fromkeys(found) if sample[2])


def _title(pool: PoolTiming, side: str) -> str:
    return " ".join(filter(None, [side, pool.trial.conn, f"M={pool.trial.m}"]))


def _strip(title: str, times: Sequence[float], middle: stats.Median, ratio: axis.Axis) -> Strip:
    count = min(len(times), MOST_DOTS)
    # Evenly spaced ranks, which keep the least and the greatest.
    drawn = (times[rank * (len(times) - 1) // (count - 1)] for rank in range(count))
    places = (ratio.at(time / middle.value) for time in drawn)
    band = interval = None
    if middle.interval:
        low, high = (ratio.at(end / middle.value) for end in middle.interval)
        band, interval = (low, round(high - low, 2)), "–".join(map(axis.label, middle.interval))
    dots = list(zip(places, itertools.cycle(_OFFSETS_PX)))
    return Strip(title, middle.n, axis.label(middle.value), interval, band, dots)
