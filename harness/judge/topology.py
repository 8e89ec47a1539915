"""Which processes and threads did a trace's documents."""

import itertools
import re
import statistics
from dataclasses import dataclass

from harness.model.markers import Marker
from harness.model.trace import Trace

_CREATED_IN = re.compile(r"created in thread id (\d{1,20})")


@dataclass(frozen=True)
class Topology:
    markers: int
    pipes: int
    max_tids: int
    rotating_pipes: int
    """Pipes that showed more than one thread."""
    shared_processes: int
    """Processes in which several tasks ran."""
    errors: int
    foreign_tasks: int
    foreign_markers: int
    repeats: int
    """How often a pipe ran two documents in a row on one thread."""
    off_thread: int
    """Documents that ran on another thread than their shared connection's."""
    off_thread_errors: int
    node_ms: float | None
    """A document's median time inside the node."""


def topology(trace: Trace) -> Topology:
    markers, pipes = trace.markers, trace.pipes.values()
    threads = [len({marker.tid for marker in pipe}) for pipe in pipes]
    strays = [marker for marker in markers if _owner(marker) not in {None, marker.tid}]
    node_s = statistics.median(marker.node_s for marker in markers) if markers else None
    return Topology(
        markers=len(markers),
        pipes=len(threads),
        max_tids=max(threads, default=0),
        rotating_pipes=sum(count > 1 for count in threads),
        shared_processes=sum(len({marker.task for marker in pipe}) > 1 for pipe in pipes),
        errors=len(trace.errors),
        foreign_tasks=len(trace.foreign_tasks),
        foreign_markers=trace.foreign_markers,
        repeats=sum(a.tid == b.tid for pipe in pipes for a, b in itertools.pairwise(pipe)),
        off_thread=len(strays),
        off_thread_errors=sum(marker.error is not None for marker in strays),
        node_ms=None if node_s is None else round(1000 * node_s, 2),
    )


def _owner(marker: Marker) -> int | None:
    """The earlier harness's markers name no owner, but SQLite's error does."""
    named = _CREATED_IN.search(marker.error or "")
    return marker.owner or (int(named[1]) if named else None)
