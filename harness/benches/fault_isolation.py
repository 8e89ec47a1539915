"""Four pipes each hold a document while one exits with 134. What else goes down with it?"""

import asyncio
import contextlib
from collections.abc import Iterator

import psutil

from harness.benches.bench import Bench, Settings, Variant
from harness.drive import langchain
from harness.drive.capture import until
from harness.drive.pipes import Pipes, open_pipes
from harness.drive.rig import Rig
from harness.errors import Fault
from harness.model.evidence import Evidence
from harness.model.trace import Trace
from harness.model.trial import Cell, Trial
from provision.child import is_alive

NAME = "fault-isolation"
_CHAINS = "harness.benches.chains.crash"
_VICTIM, *_SIBLINGS = _HELD = [f"held{number}.txt" for number in range(4)]
_WORK = {"mode": "hold", "label": "fault", "holders": len(_HELD), "victim": _VICTIM}
_CRASH_CODE = 134


def _plan(_: Settings, cell: Cell) -> Iterator[Trial]:
    yield Trial(NAME, "engine", cell.os, cell.engine, m=len(_HELD))
    yield Trial(NAME, "langchain", cell.os, m=len(_HELD))
    yield Trial(NAME, "process_pool", cell.os, m=len(_HELD))


async def _pipes(rig: Rig) -> None:
    async with open_pipes(rig) as pipes:
        pool = await pipes.warm(range(len(_HELD)), **_WORK)
        rig.clock.enter("measured")
        sends = {
            name: asyncio.ensure_future(_finishes(pipes, pipe, name))
            for pipe, name in zip(pool, _HELD, strict=True)
        }
        try:
            await until(lambda: rig.capture.trace.crashes, rig.deadlines.document)
            await _release_after_crash(rig)
            # A send whose pipe has died never returns, so watch the processes too.
            holds = rig.capture.trace.holds
            await until(
                lambda: all(sends[hold.doc].done() or _is_gone(hold.pid) for hold in holds),
                rig.deadlines.document,
            )
            finished = [sends[name].result() for name in _SIBLINGS if sends[name].done()]
        finally:
            for send in sends.values():
                send.cancel()
        rig.metrics |= {"siblings_completed": sum(finished), "healthy_after_ok": False}
        with contextlib.suppress(Fault):
            rig.metrics["healthy_after_ok"] = bool(await pipes.warm([len(_HELD)], **_WORK))
        rig.metrics["server_survived_crash"] = _server_is_the_same(rig)
        await pipes.collect()


async def _finishes(pipes: Pipes, pipe: str, name: str) -> bool:
    try:
        return await pipes.send(pipe, name)
    except Fault:
        return False


async def _release_after_crash(rig: Rig) -> None:
    """The engine's status says "Completed" after a crash, so we look at the process itself."""
    crashes = rig.capture.trace.crashes
    rig.metrics["victim_gone"] = bool(crashes) and await until(
        lambda: _is_gone(crashes[0].pid), rig.deadlines.markers
    )
    (rig.scratch / "release").touch()


def _is_gone(pid: int) -> bool:
    try:
        return not is_alive(psutil.Process(pid))
    except psutil.NoSuchProcess:
        return True


def _server_is_the_same(rig: Rig) -> bool:
    from provision.server import ask_version  # Slow to import, and `plan` imports every bench.

    server = rig.server
    if server is None or (server.process and server.process.poll() is not None):
        return False
    return ask_version(server.uri) is not None


def _require_crash(evidence: Evidence, trace: Trace) -> None:
    evidence.require(len(trace.holds) >= len(_HELD), "not every pipe was seen holding a document")
    marked = [crash.code for crash in trace.crashes] == [_CRASH_CODE]
    evidence.require(marked, "the crash left no marker")
    evidence.require(evidence.number("victim_gone"), "the process that should crash lived on")
    evidence.metrics["crash_confirmed"] = True


def _assess_pipes(evidence: Evidence) -> None:
    evidence.metrics.setdefault("crash_confirmed", None)
    evidence.metrics.setdefault("siblings_completed", None)
    if evidence.trace:  # The earlier harness neither confirmed the crash nor ran a sibling.
        _require_crash(evidence, evidence.trace)
        siblings = evidence.number("siblings_completed")
        marked = sum(each.doc in _SIBLINGS and not each.error for each in evidence.trace.markers)
        evidence.require(marked >= siblings, "a sibling finished but left no marker")
        evidence.expect(siblings == len(_SIBLINGS), f"{siblings:g} of 3 siblings finished")
    evidence.expect(evidence.number("server_survived_crash"), "the server went down")
    evidence.expect(evidence.number("healthy_after_ok"), "a new pipe did not work afterwards")


async def _langchain(rig: Rig) -> None:
    experiment = "in_process" if rig.trial.variant == "langchain" else "on_process_pool"
    async with langchain.start(
        rig, f"{_CHAINS}:{experiment}", params=rig.work(**_WORK), docs=_HELD
    ) as run:
        await run.crash_or_finish()
        await _release_after_crash(rig)
        await run.finish(may_crash=True)
        rig.metrics["process_exit_code"] = run.process.returncode


def _assess_langchain(evidence: Evidence) -> None:
    if evidence.trace:
        _require_crash(evidence, evidence.trace)
        done = [str(marker.doc) for marker in evidence.trace.markers if not marker.error]
        evidence.metrics["healthy_completed"] = sum(doc.startswith("healthy") for doc in done)
        # A child that lives says what its caller got. One that died left only markers.
        evidence.metrics.setdefault("completed", sum(doc in _HELD for doc in done))
    completed, code = evidence.number("completed"), evidence.number("process_exit_code")
    evidence.require(code in {0, _CRASH_CODE}, f"LangChain exited with {code:g}, not by the crash")
    lost = f"{completed:g} of {len(_HELD)} documents finished; the caller exited with {code:g}"
    evidence.expect(completed >= len(_SIBLINGS), lost)


BENCH = Bench(
    NAME,
    axes=("engine",),
    settings=Settings,
    plan=_plan,
    variants={
        "engine": Variant(_pipes, _assess_pipes),
        "langchain": Variant(_langchain, _assess_langchain),
        "process_pool": Variant(_langchain, _assess_langchain),
    },
    figures=(
        "crash_confirmed",
        "siblings_completed",
        "server_survived_crash",
        "healthy_after_ok",
        "healthy_completed",
        "completed",
        "process_exit_code",
        "error_type",
    ),
)
