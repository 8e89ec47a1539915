"""The geometry of one rep's timeline: a row for each pipe, and in it a lane for each OS thread."""

import dataclasses
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from harness import text
from harness.model.markers import Marker
from harness.model.trace import Trace
from harness.report import axis

LANES = 5
"""Any later thread of a pipe shares the last lane."""
MOST_PIPES, MOST_DOCUMENTS = 32, 400
_LANE_PX, _PAD_PX, _GAP_PX = 11, 2, 3
_NARROWEST = 1.8
"""Percent of the axis: about four pixels on a phone."""


@dataclass(frozen=True)
class Bar:
    x: float
    width: float
    y: float
    thread: int
    """From 1, in the order in which the pipe first used its threads."""
    failed: bool


@dataclass(frozen=True)
class Row:
    number: int
    pid: int
    top: int
    height: int
    warm_up: Bar | None
    bars: Sequence[Bar]
    threads: int
    errors: int
    crashed: bool


@dataclass(frozen=True)
class Timeline:
    rows: Sequence[Row]
    height: int
    ticks: Sequence[axis.Tick]
    notes: Sequence[str]
    """Where the drawing departs from the trace."""


def timeline(trace: Trace, *, warmed: bool, timed: bool) -> Timeline:
    """If `warmed`, a pipe's first document is its warm-up. Unless `timed`, only order is drawn."""
    pipes = list(trace.pipes.values())
    if not timed:
        pipes = [_evenly_spaced(pipe) for pipe in pipes]
    by_interest = sorted(range(len(pipes)), key=lambda index: _dullness(pipes[index]))
    shown = sorted(by_interest[:MOST_PIPES])
    most = MOST_DOCUMENTS // max(1, len(shown))
    measured = [marker for index in shown for marker in pipes[index][warmed:most]]
    zero = min((marker.start for marker in measured), default=0)
    time = axis.linear(max((m.start - zero + max(0, m.node_s) for m in measured), default=0))
    crashed = {crash.pid for crash in trace.crashes}

    rows, top = [], 0
    for index in shown:
        pipe = pipes[index]
        tids = dict.fromkeys(marker.tid for marker in pipe)
        lanes = {tid: min(number, LANES) for number, tid in enumerate(tids, 1)}
        bars = [_bar(marker, lanes[marker.tid], top, zero, time) for marker in pipe[:most]]
        row = Row(
            number=index + 1,
            pid=pipe[0].pid,
            top=top,
            height=_LANE_PX * max(lanes.values()) + 2 * _PAD_PX,
            warm_up=bars[0] if warmed else None,
            bars=bars[warmed:],
            threads=len(tids),
            errors=sum(marker.error is not None for marker in pipe),
            crashed=pipe[0].pid in crashed,
        )
        rows.append(row)
        top += row.height + _GAP_PX

    notes = list(_of_scale(measured, time)) if timed else ["Order only: Wine's times are left out."]
    if len(shown) < len(pipes):
        notes.append(
            f"{len(shown)} of {len(pipes)} pipes are drawn, those that fail or rotate first."
        )
    if any(len(pipes[index]) > most for index in shown):
        notes.append(f"Only a pipe's first {most} documents are drawn. The counts are of all.")
    return Timeline(rows, top, time.ticks if timed and measured else [], notes)


def _bar(marker: Marker, thread: int, top: int, zero: float, time: axis.Axis) -> Bar:
    width = max(_NARROWEST, time.at(marker.node_s))
    x = round(min(time.at(marker.start - zero), 100 - width), 2)
    y = top + _PAD_PX + _LANE_PX * (thread - 0.5)
    return Bar(x, width, y, thread, marker.error is not None)


def _evenly_spaced(pipe: Sequence[Marker]) -> list[Marker]:
    return [dataclasses.replace(each, start=place, node_s=0.8) for place, each in enumerate(pipe)]


def _dullness(pipe: Sequence[Marker]) -> tuple[bool, bool]:
    return all(marker.error is None for marker in pipe), len({marker.tid for marker in pipe}) == 1


def _of_scale(measured: Sequence[Marker], time: axis.Axis) -> Iterator[str]:
    if widened := [marker.node_s for marker in measured if time.at(marker.node_s) < _NARROWEST]:
        yield (
            f"Widened to be seen: {len(widened)} of {text.count(len(measured), 'bar')}, which "
            f"took at most {axis.label(1000 * max(0, *widened))} ms."
        )
