"""The geometry of wall time against M: a chart for each run and engine, all on one axis."""

import math
import statistics
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from harness.benches.concurrent_processing.timing import PoolTiming
from harness.report import axis

MOST_CHARTS, _MOST_MS = 18, 8
_MOST_LABELS = 5
"""More figures than this would overlap on a phone."""
_SPREAD = 0.8
"""How much of an M's band its marks are spread over, so that equal times don't hide each other."""


@dataclass(frozen=True)
class Point:
    x: float
    y: float
    """From the top."""
    m: int
    seconds: str


@dataclass(frozen=True)
class Curve:
    langchain: bool
    conn: str | None
    points: Sequence[Point]


@dataclass(frozen=True)
class Chart:
    where: str
    work: str
    ms: Sequence[axis.Tick]
    seconds: Sequence[axis.Tick]
    curves: Sequence[Curve]
    ideal: Sequence[Point]
    reach: float
    """How far the ideal's dash extends to each side of its M."""
    serial: Point | None
    labelled: bool
    ms_left_out: int


@dataclass(frozen=True)
class Scaling:
    charts: Sequence[Chart]
    left_out: int


def scaling(pools: Sequence[PoolTiming]) -> Scaling:
    """Pools that did different work never share a chart."""
    groups: dict[tuple[str, str], list[PoolTiming]] = defaultdict(list)
    for pool in (pool for pool in pools if pool.trial.m and _median(pool.walls)):
        where = f"{pool.subject.run.title} on {pool.subject.engine_title}"
        work = ", ".join(f"{key}={value}" for key, value in sorted(pool.trial.params.items()))
        groups[where, work].append(pool)
    shown = list(groups.items())[:MOST_CHARTS]
    time = axis.logarithmic(
        seconds
        for _, group in shown
        for pool in group
        for times in (pool.walls, pool.langchain, pool.serial, [pool.ideal_s])
        if (seconds := _median(times))
    )
    return Scaling([_chart(*key, group, time) for key, group in shown], len(groups) - len(shown))


def _chart(where: str, work: str, pools: Sequence[PoolTiming], time: axis.Axis) -> Chart:
    every = sorted({pool.trial.m or 0 for pool in pools})
    # Too many are thinned out evenly, so that the curve keeps its shape.
    ms = every[:: math.ceil(len(every) / _MOST_MS)]
    band = 100 / len(ms)

    def points(times: Mapping[int, float], shift: float = 0) -> list[Point]:
        xs = {m: round(band * (place + 0.5 + shift), 2) for place, m in enumerate(ms) if m in times}
        return [
            Point(x, round(100 - time.at(times[m]), 2), m, axis.label(times[m]))
            for m, x in xs.items()
        ]

    medians: dict[tuple[bool, str | None], dict[int, float]] = defaultdict(dict)
    for langchain in (False, True):
        for pool in pools:
            if seconds := _median(pool.langchain if langchain else pool.walls):
                medians[langchain, pool.trial.conn][pool.trial.m or 0] = seconds
    curves = [
        Curve(*key, points(times, _SPREAD * ((place + 0.5) / len(medians) - 0.5)))
        for place, (key, times) in enumerate(medians.items())
    ]
    loop = _median(pools[0].serial)
    return Chart(
        where,
        work,
        ms=[axis.Tick(point.x, axis.label(point.m)) for point in points(dict.fromkeys(ms, 1))],
        seconds=[axis.Tick(round(100 - tick.at, 2), tick.label) for tick in time.ticks],
        curves=curves,
        ideal=points({pool.trial.m or 0: pool.ideal_s for pool in pools if pool.ideal_s > 0}),
        reach=round(band * _SPREAD / 2, 2),
        serial=points({ms[0]: loop})[0] if loop else None,
        labelled=len(curves) * len(ms) <= _MOST_LABELS,
        ms_left_out=len(every) - len(ms),
    )


def _median(times: Sequence[float]) -> float | None:
    """`None` unless it has a place on a logarithmic axis."""
    middle = statistics.median(times) if times else 0
    return middle if middle > 0 else None
