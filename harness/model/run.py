"""A run as it was loaded: what was planned, and every attempt at it. Nothing here is judged."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from harness.model.claim import Claim
from harness.model.evidence import Metrics
from harness.model.provenance import Provenance, Setup
from harness.model.trace import Trace
from harness.model.trial import Trial


@dataclass(frozen=True)
class TraceFile:
    path: str
    read: Callable[[], Trace]
    """Streams the file again at each call. Raises `Fault` if it is corrupt."""


@dataclass(frozen=True)
class Attempt:
    trial: Trial
    rep: int
    path: str
    """Its results.json, relative to the run."""
    number: int = 1
    setup: Setup | None = None
    """`None` if the attempt can't be read."""
    provenance: Provenance = field(default_factory=Provenance)
    metrics: Metrics = field(default_factory=dict)
    fault: str | None = None
    trace: TraceFile | None = None
    imported: bool = False
    recorded_status: str | None = None
    """What the earlier harness made of it."""


@dataclass(frozen=True)
class Series:
    """The reps of one trial in one folder."""

    trial: Trial
    setup: Setup
    """What its reps must have been made with to count."""
    reps: int
    path: str
    attempts: Sequence[Attempt]
    part: str = ""
    """Which folder it came from, in a run that merges several."""
    unavailable: str | None = None


@dataclass(frozen=True)
class Run:
    name: str
    os: str | None
    series: Sequence[Series]
    claims: Mapping[str, Claim] | None = None
    """Those that it was run under."""
    phases: Mapping[str, float] = field(default_factory=dict)
    damaged: Sequence[tuple[str, str]] = ()
    """Files outside any rep that could not be read, and why."""
