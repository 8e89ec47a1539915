"""One attempt at one rep: fresh folders, a fresh engine, and a record whatever happens."""

import asyncio
import contextlib
import dataclasses
import datetime
import shutil
import tempfile
import traceback
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from harness.benches.registry import BENCHES
from harness.drive.rig import Rig
from harness.errors import Fault
from harness.judge.status import Assessment, assess
from harness.model.clock import Clock
from harness.model.provenance import Setup
from harness.model.run import Attempt, TraceFile
from harness.model.trial import Trial
from harness.plan.selection import Selection
from harness.store import disk
from harness.store.folder import RunFolder
from harness.store.provenance import provenance_now
from harness.store.records import FORMAT, RESULTS_FILE, TRACE_FILE, AttemptRecord
from provision.engine import Bundle, Engine
from provision.errors import StartFailed, Unavailable
from provision.server import running

CUT_SHORT = "the run was stopped during this attempt"
_SPARE_PIPES = 1


@dataclass(frozen=True)
class Job:
    """A trial with all that it needs."""

    trial: Trial
    setup: Setup
    engine: Engine | None


@dataclass(frozen=True)
class Outcome:
    assessment: Assessment
    error: BaseException | None


def attempt(job: Job, rep: int, selection: Selection, folder: RunFolder, clock: Clock) -> Outcome:
    clock.enter("store")
    before, variables = clock.totals(), selection.variables
    record = AttemptRecord(
        format=FORMAT,
        trial=job.trial,
        rep=rep,
        attempt=folder.next_attempt(job.trial, rep),
        started=datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds"),
        setup=job.setup,
        provenance=dataclasses.replace(
            provenance_now(),
            engine=job.engine.build if job.engine else None,
            variables=variables.in_force,
        ),
        fault=CUT_SHORT,
    )
    folder.write_results(record)  # So that even a hard kill leaves this attempt counted.
    with _workspace(variables.scratch) as workspace:
        rig = Rig(
            job.trial, workspace / "data", workspace / "logs", clock, selection.matrix.deadlines
        )
        error = _drive(job, rig, variables.port)
        clock.enter("store")
        phases = {name: round(s - before[name], 3) for name, s in clock.totals().items()}
        rig.metrics["teardown_s"] = phases["teardown"]
        assessment = _judge(record, rig, error)
        with contextlib.suppress(OSError):  # The workspace's disk may be what failed.
            rig.log(f"{assessment.status}: {assessment.reason or 'as expected'}")
        folder.write_evidence(record, rig.capture.records, rig.logs)
    server = {"engine_pid": rig.server.pid, "engine_port": rig.server.port} if rig.server else {}
    ended = {
        "fault": assessment.reason if assessment.status == "invalid" else None,
        "status": assessment.status,
        "reason": assessment.reason,
        "metrics": assessment.metrics,
        "phases": {name: seconds for name, seconds in phases.items() if seconds},
        "provenance": dataclasses.replace(record.provenance, **server),  # type: ignore[arg-type]
    }
    folder.write_results(record.model_copy(update=ended))
    if isinstance(error, KeyboardInterrupt):
        raise error
    return Outcome(assessment, error)


@contextlib.contextmanager
def _workspace(parent: Path | None) -> Iterator[Path]:
    """New for each attempt, so that a file that Windows won't delete never meets another rep."""
    with disk.writing_to(parent or Path(tempfile.gettempdir())):
        if parent:
            parent.mkdir(parents=True, exist_ok=True)
        workspace = Path(tempfile.mkdtemp(prefix="rrmatrix-", dir=parent))
        for name in ("data", "logs"):
            (workspace / name).mkdir()
    try:
        yield workspace
    finally:
        shutil.rmtree(workspace, ignore_errors=True)


def _drive(job: Job, rig: Rig, port: int | None) -> BaseException | None:
    """Returns what went wrong, if anything did."""
    variant = BENCHES[job.trial.bench].variants[job.trial.variant]
    try:
        rig.log(f"{job.trial.title}, with {dict(job.trial.params)}")
        with _engine(job.engine, rig, port):
            rig.clock.enter("warm_up")
            asyncio.run(variant.run(rig))
    except (Fault, StartFailed, Unavailable, KeyboardInterrupt) as error:
        return error
    except Exception as error:  # A defect of ours, or of the disk, must not pass for a result.
        with contextlib.suppress(OSError):
            rig.log(traceback.format_exc())
        return Fault(f"{type(error).__name__}: {error}")
    return None


@contextlib.contextmanager
def _engine(engine: Engine | None, rig: Rig, port: int | None) -> Iterator[None]:
    """A new one each time: it starts in a second, and ending it ends its pipes at once."""
    with contextlib.ExitStack() as stack:
        if engine:
            rig.clock.enter("engine_start")
            rig.provider = engine.provider
            if isinstance(engine.home, Bundle):
                started = running(
                    engine.home,
                    log=rig.logs / "engine.log",
                    pipes=(rig.trial.m or 0) + _SPARE_PIPES,
                    deadline_s=rig.deadlines.start,
                    port=port,
                )
                rig.server = stack.enter_context(started)
            else:
                rig.server = engine.home
            rig.log(f"the engine is at {rig.server.uri}, with pid {rig.server.pid}")
        try:
            yield
        finally:
            rig.clock.enter("teardown")


def _judge(record: AttemptRecord, rig: Rig, error: BaseException | None) -> Assessment:
    fault = CUT_SHORT if isinstance(error, KeyboardInterrupt) else str(error) if error else None
    return assess(
        Attempt(
            record.trial,
            record.rep,
            RESULTS_FILE,
            setup=record.setup,
            metrics=rig.metrics,
            fault=fault,
            trace=TraceFile(TRACE_FILE, lambda: rig.capture.trace),
        )
    )
