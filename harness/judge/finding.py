"""What a diagnosis finds, and the kinds of finding that are no bench's own."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # Every bench imports this, and planning needs no judge.
    from harness.judge.reps import JudgedRun, Rep, Subject


@dataclass(frozen=True)
class Kind:
    id: str
    title: str
    fault: bool = False
    """A fault of the harness or the experiment, which says nothing about an engine."""
    explains: tuple[str, ...] = ()
    """It is a cause of a failed check of these metrics."""
    is_change: bool = False
    """Against a baseline, it fails `--fail-on-change`."""


@dataclass(frozen=True)
class Finding:
    kind: Kind
    about: Subject | JudgedRun | None
    """`None` if it is about several runs."""
    text: str
    files: Sequence[str] = ()
    """Where its evidence is, relative to the run."""
    advice: str = ""
    """What to do about it."""

    @property
    def run(self) -> JudgedRun | None:
        from harness.judge.reps import Subject

        return self.about.run if isinstance(self.about, Subject) else self.about


@dataclass(frozen=True, kw_only=True)
class Diagnosis:
    """How a bench explains its results."""

    diagnose: Callable[[JudgedRun, Sequence[JudgedRun]], Iterable[Finding]] = lambda *_: ()
    """Its findings about one run, given all the runs of the report."""
    compare: Callable[[Subject, Subject], Iterable[Finding]] = lambda *_: ()
    """Its findings about two subjects that are compared: the earlier one, and then the later."""


def paths(reps: Iterable[Rep]) -> list[str]:
    return list(dict.fromkeys(rep.path for rep in reps))


SAME_BUILD = Kind("same-build", "The same engine build")
BUILD_MISMATCH = Kind("build-mismatch", "Different engine builds")
NOT_COMPARABLE = Kind("not-comparable", "Different work")
PYTHON_DIFFERS = Kind("python-differs", "Different Pythons")
CLAIM_DIFFERS = Kind("claim-differs", "A claim with several definitions")
WHO_ANSWERED = Kind("who-answered", "Which engine and node answered")
MERGED = Kind("merged-folders", "Several folders in one run")
LEFT_OUT = Kind("left-out", "Files that were not used")
NO_PLUGIN = Kind("unknown-bench", "A bench that is not loaded")

MISSING = Kind("missing-evidence", "Missing evidence", fault=True)
DAMAGED = Kind("damaged-file", "A damaged file", fault=True)
COPIES = Kind("copied-reps", "Copied reps", fault=True)
MISMATCH = Kind("trace-mismatch", "A trace that is not its rep's", fault=True)
UNAVAILABLE = Kind("engine-unavailable", "An engine that did not start", fault=True)
FAILED_ATTEMPTS = Kind("failed-attempts", "Attempts that did not count", fault=True)
OTHER_SETUP = Kind("other-setup", "Attempts with another setup", fault=True)
FOREIGN_TASKS = Kind("foreign-tasks", "Other work on the engine", fault=True)
CONTROL_PASSED = Kind("control-passed", "A control that did not fail", fault=True)
