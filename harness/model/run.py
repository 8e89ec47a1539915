"""A run as it was loaded: what was planned, and every attempt at it. Nothing here is judged."""

import datetime
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from harness.errors import FaultKind
from harness.model.claim import Claim
from harness.model.evidence import Metrics
from harness.model.provenance import Provenance, Setup
from harness.model.trace import Trace
from harness.model.trial import Trial

NoticeKind = Literal["damaged", "missing", "copy", "left_out", "merged"]


@dataclass(frozen=True)
class TraceFile:
    path: str
    read: Callable[[], Trace]
    """Raises `Fault` if it is corrupt."""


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
    seen: Metrics = field(default_factory=dict)
    """Failures that it had shown before it became invalid."""
    fault: str | None = None
    fault_kind: FaultKind = FaultKind.OTHER
    traces: Sequence[TraceFile] = ()
    """A gzipped and a plain one may lie side by side."""
    imported: bool = False
    status: str | None = None
    """As judged when it ended, by rrmatrix or by the earlier harness."""
    started: datetime.datetime | None = None
    seconds: float | None = None
    fingerprint: int | None = None
    """The same for an attempt and its copies."""
    moved: bool = False
    """Whether it was written to a folder of another name."""
    units: Mapping[str, str] = field(default_factory=dict)
    """Of its bench's own metrics, as declared when it ran."""
    no_race: str | None = None
    """Why, by its bench as declared when it ran, no race decides it."""


@dataclass(frozen=True)
class Stop:
    """Why a trial that could stop early was not repeated further."""

    why: Literal["settled", "budget", "ceiling"]
    reps: int
    """Every rep up to this one was begun, so each is expected."""
    reason: str = ""


@dataclass(frozen=True)
class Series:
    """The reps of one trial in one folder."""

    trial: Trial
    setup: Setup
    """What its reps must have been made with to count."""
    reps: int
    """How many are expected. After an early stop, that is fewer than were planned."""
    path: str
    attempts: Sequence[Attempt]
    part: str = ""
    """Which folder it came from, in a run that merges several."""
    unavailable: str | None = None
    lost_failures: Mapping[str, str] = field(default_factory=dict)
    """By claim: the results.json of an attempt that refuted it, and is gone or was replaced."""
    copied: frozenset[int] = frozenset()
    """Reps that another folder of the run holds too, and that are counted there."""
    sequential: bool = False
    """Its results had a say in how many reps it got, so a fixed-sample test is not valid."""
    stop: Stop | None = None

    def counts(self, attempt: Attempt) -> bool:
        """Not if it was made with another node, engine build or parameters."""
        setup = attempt.setup
        return setup is None or (attempt.trial == self.trial and setup.satisfies(self.setup))

    @property
    def stopped_early(self) -> bool:
        return self.stop is not None and self.stop.why != "ceiling"

    @property
    def unreached(self) -> bool:
        """The budget ran out before its first rep."""
        return self.stop is not None and (self.stop.why, self.stop.reps) == ("budget", 0)


@dataclass(frozen=True)
class Notice:
    """Something about a run's files that its reader must be told."""

    kind: NoticeKind
    text: str
    files: Sequence[str]


@dataclass(frozen=True)
class Run:
    name: str
    os: str | None
    series: Sequence[Series]
    claims: Sequence[Mapping[str, Claim] | None] = ()
    """Those that each of its folders was run under. `None` where a folder does not say."""
    phases: Mapping[str, float] = field(default_factory=dict)
    notices: Sequence[Notice] = ()

    @property
    def lacks_files(self) -> bool:
        """Other than those that a budget left no time to write."""
        unreached = {series.path for series in self.series if series.unreached}
        lost = (each.files for each in self.notices if each.kind == "missing")
        return self.has("damaged") or not all(map(unreached.issuperset, lost))

    def has(self, kind: NoticeKind) -> bool:
        return any(notice.kind == kind for notice in self.notices)
