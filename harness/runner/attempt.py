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

from harness import shipped
from harness.benches.declaration import Bench
from harness.drive import sampler
from harness.drive.capture import Capture
from harness.drive.children import Children
from harness.drive.pipes import TERMINATE_S
from harness.drive.rig import Rig
from harness.errors import Error, Fault, FaultKind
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
from harness.store.load import load_selected
from harness.store.records import FORMAT, RESULTS_FILE, TRACE_FILE, AttemptRecord
from provision import launcher, nodes, ready, scratch
from provision.engine import Bundle, Engine, Server
from provision.errors import StartFailed, Unavailable
from provision.server import running

_CUT_SHORT = "the run was stopped during this attempt"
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
class AttemptResult:
    assessment: Assessment
    error: BaseException | None


def attempt(
    job: Job, rep: int, selection: Selection, folder: RunFolder, clock: Clock
) -> AttemptResult:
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
        fault=_CUT_SHORT,
        fault_kind=FaultKind.CUT_SHORT,
        units={name: metric.unit for name, metric in job.bench.metrics.items() if metric.unit},
        no_race=why_no_race(job.trial, job.bench, job.setup),
    )
    folder.write_results(record)  # So that even a hard kill leaves this attempt counted.
    try:
        with _workspace(variables.scratch) as workspace:
            data, logs = workspace / "data", workspace / "logs"
            rig = Rig(job.trial, data, logs, clock, selection.matrix.deadlines, job.children)
            rig.engine, rig.settings = job.engine, selection.settings[job.bench.name]
            error = _drive(job, rig, variables.port)
            rig.metrics["teardown_s"] = round(clock.totals()["teardown"] - before["teardown"], 3)
            is_stalled = not error and _looks_stalled(job, rig, record)
            if is_stalled and not _has_control(job, rep, selection, folder):
                error = _control(job, rig, record, variables.port)
            clock.enter("store")
            phases = {name: round(s - before[name], 3) for name, s in clock.totals().items()}
            trace = folder.packed(rig.capture.records)
            assessment = _judge(_as_made(record, rig, error), job.bench, folder, trace)
            with contextlib.suppress(OSError):  # The workspace's disk may be what failed.
                rig.log(f"{assessment.status}: {assessment.reason or 'as expected'}")
            folder.write_evidence(record, trace, rig.logs)
    except Error as unwritable:  # If not even its reason can be stored, that ends the run.
        result = AttemptResult(Assessment("invalid", str(unwritable)), unwritable)
    else:
        result = AttemptResult(assessment, error)
        record = _with_what_ran(record, rig.server, phases)
    folder.write_results(_with_assessment(record, result.assessment))
    if isinstance(result.error, KeyboardInterrupt):
        raise result.error
    return result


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
        "fault_kind": assessment.kind if assessment.status == "invalid" else None,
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
            for name in ("data", "control", "logs"):
                (workspace / name).mkdir()
        except OSError as error:
            raise Error(
                f"can't make a database folder in {parent or 'the temp folder'}: "
                f"{error.strerror}. Free some space there, or set BENCH_DB_DIR to another folder."
            ) from error
        yield workspace


def _drive(job: Job, rig: Rig, port: int | None, log: str = "engine.log") -> BaseException | None:
    """Returns what went wrong, if anything did."""
    attached = job.engine and not job.engine.is_ours
    try:
        rig.log(f"{job.trial.title}, with {dict(job.trial.params)}")
        with _engine(job, rig, port, rig.logs / log):
            rig.clock.enter("warm_up")
            # An engine of our own is killed whole. Another's must be asked to end our pipes.
            stopping.run(_run_variant(job, rig), TERMINATE_S if attached else _OWN_GRACE_S)
    except (Fault, StartFailed, Unavailable, KeyboardInterrupt) as error:
        return error
    except Exception as error:  # A defect of ours, or of the disk, must not pass for a result.
        with contextlib.suppress(OSError):
            rig.log(traceback.format_exc())
        full = isinstance(error, OSError) and error.errno == errno.ENOSPC
        fix = ". Free some space, or set BENCH_DB_DIR to a folder on another disk." if full else ""
        return Fault(f"{type(error).__name__}: {error}{fix}")
    return None


async def _run_variant(job: Job, rig: Rig) -> None:
    await job.bench.variants[job.trial.variant].run(rig)
    await sampler.probe_if_not_yet(rig)


@contextlib.contextmanager
def _engine(job: Job, rig: Rig, port: int | None, log: Path) -> Iterator[None]:
    """A new one each time: it starts in a second, and ending it ends its pipes at once."""
    engine, node, variant = rig.engine, job.bench.node, job.bench.variants[job.trial.variant]
    with contextlib.ExitStack() as stack:
        if engine:
            rig.clock.enter("engine_start")
            rig.own_node = node is not None
            rig.workload = rig.own_node and variant.takes_workload
            sampler.choose(rig, timed=variant.timed)
            if isinstance(engine.home, Bundle):
                rig.server = stack.enter_context(_started(engine.home, job, rig, port, log))
            else:
                rig.provider = (ready.attach(engine.home, node) if node else engine).provider
                rig.server = engine.home
            rig.log(f"the engine is at {rig.server.uri}, with pid {rig.server.pid}")
        try:
            yield
        finally:
            rig.clock.enter("teardown")


@contextlib.contextmanager
def _started(bundle: Bundle, job: Job, rig: Rig, port: int | None, log: Path) -> Iterator[Server]:
    if rig.workload:
        env = {**bundle.env, "ROCKETRIDE_BENCH_PARAMS": str(rig.params_file)}
        bundle = dataclasses.replace(bundle, env=env)
    with contextlib.ExitStack() as stack:
        node = job.bench.node or shipped.NODE
        rig.provider = stack.enter_context(nodes.installed(node, bundle.folder))
        if not bundle.build.is_reference:
            rig.dispatcher = stack.enter_context(nodes.installed(shipped.DISPATCHER, bundle.folder))
        yield stack.enter_context(
            running(
                bundle,
                log=log,
                pipes=(job.trial.m or 0) + _SPARE_PIPES,
                deadline_s=rig.deadlines.start,
                port=port,
                changes=[launcher.SAMPLER_OFF] if rig.metrics.get("sampler_off") else [],
                passed_on=job.bench.variables(rig.settings, job.trial),
            )
        )


def _looks_stalled(job: Job, rig: Rig, record: AttemptRecord) -> bool:
    """Whether this sound rep looks stalled by the sampler, and can be repeated without it."""
    if not (job.engine and job.engine.is_ours and sampler.CONTROL in job.bench.metrics):
        return False
    found = assess(_as_made(record, rig), job.bench)
    return found.status == "ok" and sampler.shows_a_stall(found.metrics, job.trial.m or 1)


def _has_control(job: Job, rep: int, selection: Selection, folder: RunFolder) -> bool:
    """One for each engine is enough for a round. Under nox, another process may have made it."""
    trials = [trial for trial in selection.trials if trial.engine == job.trial.engine]
    return any(
        (each.rep, each.setup) == (rep, job.setup) and sampler.CONTROL in each.metrics
        for series in load_selected(folder.path, trials).series
        for each in series.attempts
    )


def _control(job: Job, rig: Rig, record: AttemptRecord, port: int | None) -> BaseException | None:
    """Repeat the rep on an engine without its sampler. Only an interruption spoils the rep."""
    assert job.engine
    rig.log("the pool was slow, so it is repeated with the engine's resource sampler off")
    again = dataclasses.replace(
        rig,
        engine=dataclasses.replace(job.engine, sampler="off"),
        scratch=rig.scratch.with_name("control"),
        metrics={},
        capture=Capture(),
    )
    error = _drive(job, again, port, "control-engine.log")
    found = assess(_as_made(record, again, error), job.bench)
    if found.status == "ok" and found.metrics.get("server_lag_ms"):  # Or it was not confirmed.
        rig.metrics[sampler.CONTROL] = found.metrics["wall_s"]
    else:
        rig.log(f"that control gave no time: {found.reason or 'the engine did not confirm it'}")
    return error if isinstance(error, KeyboardInterrupt) else None


def _as_made(record: AttemptRecord, rig: Rig, error: BaseException | None = None) -> Attempt:
    fault = str(error) if error else None
    kind = error.kind if isinstance(error, Fault) else FaultKind.OTHER
    if isinstance(error, KeyboardInterrupt):
        fault, kind = _CUT_SHORT, FaultKind.CUT_SHORT
    return Attempt(
        record.trial,
        record.rep,
        RESULTS_FILE,
        setup=record.setup,
        metrics=rig.metrics,
        fault=fault,
        fault_kind=kind,
        traces=[TraceFile(TRACE_FILE, lambda: rig.capture.trace)],
    )


def _judge(made: Attempt, bench: Bench, folder: RunFolder, packed: bytes) -> Assessment:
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
