"""An attempt's status and metrics: the one piece of code that decides them, for any run."""

import re
from dataclasses import dataclass, field
from typing import Literal

from harness import text
from harness.benches.registry import BENCHES
from harness.errors import Fault
from harness.judge.topology import Topology, topology
from harness.model.evidence import Evidence, Metrics
from harness.model.run import Attempt
from harness.model.trace import Trace

Status = Literal["ok", "check", "invalid"]

CONTRADICTION = "contradicts"
# A trace and a results.json both state these, so each checks the other.
_COUNTED = ("markers", "marker_pids", "node_errors", "docs_lost", "docs_duplicated_or_leaked")
_DISK_TROUBLE = re.compile(
    "disk is full|disk I/O error|readonly database|unable to open database|No space left"
)


@dataclass(frozen=True)
class Assessment:
    status: Status
    reason: str | None = None
    metrics: Metrics = field(default_factory=dict)
    """Empty for an invalid attempt: a number that can't be trusted is not shown."""
    topology: Topology | None = None


def assess(attempt: Attempt) -> Assessment:
    try:
        evidence, threads = _examine(attempt)
    except Fault as fault:
        return Assessment("invalid", str(fault))
    status: Status = "check" if evidence.troubles else "ok"
    return Assessment(status, "; ".join(evidence.troubles) or None, evidence.metrics, threads)


def _examine(attempt: Attempt) -> tuple[Evidence, Topology | None]:
    trial = attempt.trial
    if attempt.fault:
        raise Fault(attempt.fault)
    variant = BENCHES[trial.bench].variants.get(trial.variant) if trial.bench in BENCHES else None
    if variant is None:
        raise Fault(f"this rrmatrix has no bench {trial.bench} with a variant {trial.variant}")
    if attempt.trace is None and not attempt.imported:
        raise Fault(f"the trace beside {attempt.path} is missing")
    trace = attempt.trace.read() if attempt.trace else None
    evidence = Evidence(trial, dict(attempt.metrics), trace)
    threads = topology(trace) if trace else None
    if trace and threads:
        evidence.metrics |= _counts(threads)
        _require_the_right_work(attempt, trace, evidence)
        _require_the_dispatch(attempt, threads, evidence)
    elif trial.engine:
        evidence.metrics = dict.fromkeys(("max_tids", "rotating_pipes")) | evidence.metrics
    try:
        variant.assess(evidence)
    finally:  # A contradiction is the better reason, where there is another too.
        _require_agreement(attempt, evidence)
    return evidence, threads


def _counts(threads: Topology) -> Metrics:
    return {
        "markers": threads.markers,
        "marker_pids": threads.pipes,
        "node_errors": threads.errors,
        "max_tids": threads.max_tids,
        "rotating_pipes": threads.rotating_pipes,
        "node_ms": threads.node_ms,
    }


def _require_the_right_work(attempt: Attempt, trace: Trace, evidence: Evidence) -> None:
    """The parity gate: each side's markers must show the one source and the trial's parameters."""
    for error in filter(_DISK_TROUBLE.search, trace.errors):
        raise Fault(f"the database folder failed: {error[:200]}")
    if attempt.imported or attempt.setup is None:
        return
    markers, trial, current = trace.markers, attempt.trial, attempt.setup.node_hash
    stale = {str(marker.node) for marker in markers} - {current}
    evidence.require(
        not stale,
        f"parity: a stale or changed node answered ({text.listed(sorted(stale))}, not {current}). "
        "Delete it from the bundle's nodes/ folder.",
    )
    for name, due in {"conn": trial.conn, "io_s": trial.params.get("io_s")}.items():
        done = sorted(
            {str(getattr(marker, name)) for marker in markers if getattr(marker, name) != due}
        )
        evidence.require(
            due is None or not done,
            f"parity: the work ran with {name} {text.listed(done)}, not {due}",
        )


def _require_the_dispatch(attempt: Attempt, threads: Topology, evidence: Evidence) -> None:
    """Dispatch governs `send()` alone, so the filesys control is exempt."""
    dispatch = attempt.setup and attempt.setup.dispatch
    if attempt.trial.variant == "engine":
        failed = f"the {dispatch} dispatch did not take effect"
        changed = f"{failed}: {text.count(threads.rotating_pipes, 'pipe')} changed thread"
        stayed = f"{failed}: {text.count(threads.repeats, 'document')} stayed on the same thread"
        evidence.require(dispatch != "pinned" or not threads.rotating_pipes, changed)
        evidence.require(dispatch != "rotating" or not threads.repeats, stayed)


def _require_agreement(attempt: Attempt, evidence: Evidence) -> None:
    for name in _COUNTED:
        stated, counted = attempt.metrics.get(name), evidence.metrics.get(name)
        evidence.require(
            stated is None or stated == counted,
            f"its trace {CONTRADICTION} {attempt.path}: {name} is {counted}, not {stated}",
        )
