"""One attempt at one rep: fresh folders, a fresh engine, and a record whatever happens."""

import contextlib
import dataclasses
import datetime
import errno
import io
import traceback
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from pydantic import ConfigDict, TypeAdapter, ValidationError

from harness.benches.declaration import Bench
from harness.drive.children import Children
from harness.drive.pipes import TERMINATE_S
from harness.drive.rig import Rig
from harness.errors import CUT_SHORT, Error, Fault
from harness.judge.settling import why_no_race
from harness.judge.status import Assessment, assess
from harness.model.clock import Clock
from harness.model.evidence import Metrics, as_number
from harness.model.provenance import Setup
from harness.model.run import Attempt, TraceFile
from harness.model.trial import Trial
from harness.plan.selection import Selection
from harness.runner import stopping
from harness.runner.provenance import provenance_now
from harness.store import trace_file
from harness.store.folder import RunFolder
from harness.store.records import FORMAT, RESULTS_FILE, TRACE_FILE, AttemptRecord
from provision import nodes, ready, scratch
from provision.engine import Bundle, Engine, Server
from provision.errors import StartFailed, Unavailable
from provision.server import running

_SPARE_PIPES = 1
_OWN_GRACE_S = 1
_STORABLE = TypeAdapter(Metrics, config=ConfigDict(allow_inf_nan=False))


@dataclass(frozen=True)
class Job:
    """A trial with all that it needs."""

    trial: Trial
    bench: Bench
    setup: Setup
    engine: Engine | None
    children: Children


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
        units={name: metric.unit for name, metric in job.bench.metrics.items() if metric.unit},
        no_race=why_no_race(job.trial, job.bench, job.setup),
    )
    folder.write_results(record)  # So that even a hard kill leaves this attempt counted.
    try:
        with _workspace(variables.scratch) as workspace:
            data, logs = workspace / "data", workspace / "logs"
            rig = Rig(job.trial, data, logs, clock, selection.matrix.deadlines, job.children)
            rig.settings = selection.settings[job.bench.name]
            error = _drive(job, rig, variables.port)
            clock.enter("store")
            phases = {name: round(s - before[name], 3) for name, s in clock.totals().items()}
            rig.metrics["teardown_s"] = phases["teardown"]
            trace = folder.packed(rig.capture.records)
            assessment = _judge(record, job.bench, rig, error, folder, trace)
            with contextlib.suppress(OSError):  # The workspace's disk may be what failed.
                rig.log(f"{assessment.status}: {assessment.reason or 'as expected'}")
            folder.write_evidence(record, trace, rig.logs)
    except Error as unwritable:  # If not even its reason can be stored, that ends the run.
        outcome = Outcome(Assessment("invalid", str(unwritable)), unwritable)
    else:
        outcome = Outcome(assessment, error)
        record = _with_what_ran(record, rig.server, phases)
    folder.write_results(_with_assessment(record, outcome.assessment))
    if isinstance(outcome.error, KeyboardInterrupt):
        raise outcome.error
    return outcome


def _with_what_ran(
    record: AttemptRecord, server: Server | None, phases: Mapping[str, float]
) -> AttemptRecord:
    provenance = record.provenance
    if server:
        provenance = dataclasses.replace(provenance, engine_pid=server.pid, engine_port=server.port)
    spent = {name: seconds for name, seconds in phases.items() if seconds}
    return record.model_copy(update={"provenance": provenance, "phases": spent})


def _with_assessment(record: AttemptRecord, assessment: Assessment) -> AttemptRecord:
    ended = {
        "fault": assessment.reason if assessment.status == "invalid" else None,
        "status": assessment.status,
        "reason": assessment.reason,
        "metrics": assessment.metrics,
        "seen": assessment.seen,
    }
    return record.model_copy(update=ended)


@contextlib.contextmanager
def _workspace(parent: Path | None) -> Iterator[Path]:
    """New for each attempt, so that a file that Windows won't delete never meets another rep."""
    with contextlib.ExitStack() as stack:
        try:
            workspace = stack.enter_context(scratch.folder(parent))
            for name in ("data", "logs"):
                (workspace / name).mkdir()
        except OSError as error:
            raise Error(
                f"can't make a database folder in {parent or 'the temp folder'}: "
                f"{error.strerror}. Free some space there, or set BENCH_DB_DIR to another folder."
            ) from error
        yield workspace


def _drive(job: Job, rig: Rig, port: int | None) -> BaseException | None:
    """Returns what went wrong, if anything did."""
    variant = job.bench.variants[job.trial.variant]
    attached = job.engine and isinstance(job.engine.home, Server)
    try:
        rig.log(f"{job.trial.title}, with {dict(job.trial.params)}")
        with _engine(job.engine, job.bench.node, rig, port):
            rig.clock.enter("warm_up")
            # An engine of our own is killed whole. Another's must be asked to end our pipes.
            stopping.run(variant.run(rig), TERMINATE_S if attached else _OWN_GRACE_S)
    except (Fault, StartFailed, Unavailable, KeyboardInterrupt) as error:
        return error
    except Exception as error:  # A defect of ours, or of the disk, must not pass for a result.
        with contextlib.suppress(OSError):
            rig.log(traceback.format_exc())
        full = isinstance(error, OSError) and error.errno == errno.ENOSPC
        fix = ". Free some space, or set BENCH_DB_DIR to a folder on another disk." if full else ""
        return Fault(f"{type(error).__name__}: {error}{fix}")
    return None


@contextlib.contextmanager
def _engine(engine: Engine | None, node: Path | None, rig: Rig, port: int | None) -> Iterator[None]:
    """A new one each time: it starts in a second, and ending it ends its pipes at once."""
    with contextlib.ExitStack() as stack:
        if engine:
            rig.clock.enter("engine_start")
            rig.provider = _provider(engine, node) if node else engine.provider
            rig.own_node = node is not None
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


def _provider(engine: Engine, node: Path) -> str:
    if isinstance(engine.home, Bundle):
        return nodes.install(node, engine.home.folder)
    return ready.attach(engine.home, node).provider


def _judge(
    record: AttemptRecord,
    bench: Bench,
    rig: Rig,
    error: BaseException | None,
    folder: RunFolder,
    packed: bytes,
) -> Assessment:
    fault = CUT_SHORT if isinstance(error, KeyboardInterrupt) else str(error) if error else None
    made = Attempt(
        record.trial,
        record.rep,
        RESULTS_FILE,
        setup=record.setup,
        metrics=rig.metrics,
        fault=fault,
        traces=[TraceFile(TRACE_FILE, lambda: rig.capture.trace)],
    )
    assessment = assess(made, bench)
    try:
        _STORABLE.validate_python(assessment.metrics)
    except ValidationError as error:
        name = error.errors()[0]["loc"][0]
        kinds = "a finite number, a text, or a list of only numbers or only texts"
        return Assessment("invalid", f"the metric {name} can't be stored: make it {kinds}")
    if assessment.status == "invalid":
        return assessment
    # A report judges the stored evidence, in which redaction may have made two values alike.
    file = TraceFile(TRACE_FILE, lambda: trace_file.read(io.BytesIO(packed), TRACE_FILE))
    stored = dataclasses.replace(made, metrics=folder.redacted(assessment.metrics), traces=[file])
    later = assess(stored, bench)
    if _result(later) == _result(assessment):
        return assessment
    why = (
        "its result depends on a home folder, a login or a token, which rrmatrix does not store. "
        f"It was: {assessment.reason or 'as expected'}"
    )
    reason = later.reason if later.status == "invalid" else why
    return Assessment("invalid", reason, seen=assessment.metrics)


def _result(assessment: Assessment) -> tuple[str, Mapping[str, float | None]]:
    return assessment.status, {name: as_number(each) for name, each in assessment.metrics.items()}
