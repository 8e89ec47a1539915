"""Four pipes each hold a document while one exits with 134. What else goes down with it?"""

import asyncio
import contextlib
import functools
import multiprocessing
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ProcessPoolExecutor

import psutil

from harness import text
from harness.benches import delivery
from harness.benches.declaration import Bench
from harness.drive import langchain
from harness.drive.capture import until
from harness.drive.pipes import open_pipes
from harness.drive.rig import Rig, warm_up_doc
from harness.drive.workload import Params, new_work, process_alone
from harness.errors import ENGINE_SILENT, Fault
from harness.judge.finding import MISSING, Finding, paths
from harness.judge.reps import JudgedRun
from harness.model.bench import Metric, Settings, Variant, amount
from harness.model.evidence import Evidence
from harness.model.trace import Trace
from harness.model.trial import Cell, Trial
from provision.child import is_alive

NAME = "fault-isolation"
_VICTIM, *_SIBLINGS = _HELD = [f"held{number}.txt" for number in range(4)]
_WORK = {"mode": "hold", "label": "fault", "holders": len(_HELD), "victim": _VICTIM}
_CRASH_CODE = 134
_LIVED_ON = "the process that should crash lived on"


def _plan(_: Settings, cell: Cell) -> Iterator[Trial]:
    yield Trial(NAME, "engine", cell.os, cell.engine, m=len(_HELD))
    yield Trial(NAME, "langchain", cell.os, m=len(_HELD))
    yield Trial(NAME, "process_pool", cell.os, m=len(_HELD))


async def _pipes(rig: Rig) -> None:
    async with open_pipes(rig) as pipes:
        pool = await pipes.warm(range(len(_HELD)), **_WORK)
        gone = {name: _watch(pipes.pids[pipe]) for pipe, name in zip(pool, _HELD, strict=True)}
        rig.clock.enter("measured")
        sends = {
            name: asyncio.ensure_future(pipes.send(pipe, name))
            for pipe, name in zip(pool, _HELD, strict=True)
        }
        try:
            await _await_crash(rig, sends, gone[_VICTIM])
            # A send whose pipe has died never returns, so watch the processes too.
            await until(
                lambda: all(sends[name].done() or gone[name]() for name in _SIBLINGS),
                rig.deadlines.document,
            )
            finished = [name for name in _SIBLINGS if _succeeded(sends[name])]
        finally:
            for send in sends.values():
                send.cancel()
            await asyncio.gather(*sends.values(), return_exceptions=True)
        rig.metrics["healthy_after_ok"] = False
        with contextlib.suppress(Fault):
            rig.metrics["healthy_after_ok"] = bool(await pipes.warm([len(_HELD)], **_WORK))
        # Asked last, because an engine may take the others down a moment after the crash.
        rig.metrics["siblings_completed"] = sum(not gone[name]() for name in finished)
        rig.metrics["server_survived_crash"] = _server_is_the_same(rig)
        await pipes.collect()


async def _await_crash(
    rig: Rig, sends: Mapping[str, "asyncio.Future[bool]"], victim_gone: Callable[[], bool]
) -> None:
    """Go by the node's files and its process: an engine that dies with it relays no marker."""

    def held() -> list[str]:
        return [name for name in _HELD if (rig.scratch / name).exists()]

    def answered() -> list[str]:
        return [name for name in _HELD if sends[name].done()]

    await until(lambda: held() == _HELD or answered(), rig.deadlines.document)
    if held() != _HELD:
        errors = [error for name in answered() if (error := sends[name].exception())]
        skipped = [name for name in answered() if not errors and name not in held()]
        rig.metrics["answered_unheld"] = skipped
        why = f"{text.listed(skipped)} was answered for, but never reached the node"
        late = f"{ENGINE_SILENT}: not every pipe got its document"
        raise errors[0] if errors else Fault(why if skipped else late)
    rig.metrics["all_held"] = True
    rig.metrics["victim_gone"] = await until(victim_gone, rig.deadlines.markers)
    await until(lambda: rig.capture.trace.crashes or answered(), rig.deadlines.markers)
    (rig.scratch / "release").touch()


def _succeeded(send: "asyncio.Future[bool]") -> bool:
    return send.done() and send.exception() is None and send.result()


async def _release_after_crash(rig: Rig) -> None:
    """The engine's status says "Completed" after a crash, so we look at the process itself."""
    crashes = rig.capture.trace.crashes
    rig.metrics["victim_gone"] = bool(crashes) and await until(
        _watch(crashes[0].pid), rig.deadlines.markers
    )
    (rig.scratch / "release").touch()


def _watch(pid: int) -> Callable[[], bool]:
    """Tells whether the process that has this pid now is gone. Windows soon reuses a pid."""
    try:
        process = psutil.Process(pid)
    except psutil.NoSuchProcess:
        return lambda: True
    return lambda: not is_alive(process)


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
    evidence.require(evidence.number("victim_gone"), _LIVED_ON)
    evidence.metrics["crash_confirmed"] = True


def _assess_pipes(evidence: Evidence) -> None:
    evidence.metrics.setdefault("crash_confirmed", None)
    evidence.metrics.setdefault("siblings_completed", None)
    if trace := evidence.trace:  # The earlier harness neither confirmed a crash nor ran a sibling.
        delivery.record(evidence, _delivery(evidence, trace))
        siblings = evidence.number("siblings_completed")
        survived = map(evidence.number, ("server_survived_crash", "healthy_after_ok"))
        if evidence.has("all_held") and not (siblings == len(_SIBLINGS) and all(survived)):
            # Something went down with the victim, and may have taken the markers with it.
            is_gone = bool(evidence.number("victim_gone"))
            # A process that several pipes share is a finding, even if it hangs as it exits.
            evidence.require(is_gone or evidence.number("shared_processes"), _LIVED_ON)
            evidence.metrics["crash_confirmed"] = is_gone
        else:
            _require_crash(evidence, trace)
            marked = {each.doc for each in trace.markers if not each.error} & set(_SIBLINGS)
            evidence.require(len(marked) >= siblings, "a sibling finished but left no marker")
            warmed = {str(each.doc) for each in trace.markers}
            every = set(map(warm_up_doc, range(len(_HELD))))
            evidence.require(every <= warmed, "a warm-up document left no marker")
        evidence.expect(siblings == len(_SIBLINGS), f"{siblings:g} of 3 siblings finished")
    evidence.expect(evidence.number("server_survived_crash"), "the server went down")
    evidence.expect(evidence.number("healthy_after_ok"), "a new pipe did not work afterwards")


def _delivery(evidence: Evidence, trace: Trace) -> delivery.Delivery:
    warm_ups = [marker for marker in trace.markers if delivery.is_warm_up(str(marker.doc))]
    arrivals = Counter([*(str(each.doc) for each in warm_ups), *(hold.doc for hold in trace.holds)])
    pids = {marker.doc: marker.pid for marker in warm_ups}
    homes = {name: pids.get(warm_up_doc(pipe)) for pipe, name in enumerate(_HELD)}
    return delivery.Delivery(
        lost=delivery.recorded_names(evidence, "answered_unheld"),
        duplicated={name for name, times in arrivals.items() if times > 1},
        leaked={hold.doc for hold in trace.holds if homes.get(hold.doc) not in {None, hold.pid}},
    )


async def _langchain(rig: Rig) -> None:
    experiment = _in_process if rig.trial.variant == "langchain" else _on_process_pool
    async with langchain.start(rig, experiment, params=rig.work(**_WORK), docs=_HELD) as run:
        await run.crash_or_finish()
        await _release_after_crash(rig)
        await run.finish(may_crash=True)
        rig.metrics["process_exit_code"] = run.process.returncode


def _in_process(params: Params, docs: list[str]) -> Params:
    return _healthy_then_crash(new_work(params).process, docs)


def _on_process_pool(params: Params, docs: list[str]) -> Params:
    process = functools.partial(process_alone, params)
    with ProcessPoolExecutor(len(docs), multiprocessing.get_context("spawn")) as workers:
        return _healthy_then_crash(lambda name: workers.submit(process, name).result(), docs)


def _healthy_then_crash(process: Callable[[str], bool], docs: list[str]) -> Params:
    from langchain_core.runnables import RunnableLambda

    chain = RunnableLambda(process)
    chain.batch([f"healthy-{name}" for name in docs], {"max_concurrency": len(docs)})
    outcomes = chain.batch(docs, {"max_concurrency": len(docs)}, return_exceptions=True)
    errors = [type(outcome).__name__ for outcome in outcomes if isinstance(outcome, Exception)]
    return {"completed": outcomes.count(True), "error_type": errors[0] if errors else None}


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


def _diagnose(run: JudgedRun, _: object) -> Iterator[Finding]:
    crashes = (rep for subject in run.subjects for rep in subject.valid_reps(NAME, "engine"))
    if untested := [rep for rep in crashes if rep.value("siblings_completed") is None]:
        words = (
            f"{text.count(len(untested), 'rep')} of fault-isolation never tested a sibling: no "
            "other pipe held a document during the crash, and the crash was not confirmed."
        )
        advice = (
            "RocketRide's own scripts only partly test surviving a crash. For the full test, "
            "run `rrmatrix run --profile published` on the OS where they ran."
        )
        yield Finding(MISSING, run, words, paths(untested), advice)


BENCH = Bench(
    NAME,
    axes=("engine",),
    settings=Settings,
    plan=_plan,
    variants={
        "engine": Variant(_pipes, _assess_pipes, "subject"),
        "langchain": Variant(_langchain, _assess_langchain, "control"),
        "process_pool": Variant(_langchain, _assess_langchain, "peer"),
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
    metrics={
        **delivery.METRICS,
        "all_held": Metric("Every pipe held a document", kind=bool),
        "answered_unheld": Metric("Answered for without reaching the node", kind=list),
        "victim_gone": Metric("The crashing process was gone", kind=bool),
        "crash_confirmed": Metric("Crash confirmed", kind=bool),
        "siblings_completed": amount("Other pipes that finished"),
        "server_survived_crash": Metric("The server survived", kind=bool),
        "healthy_after_ok": Metric("A new pipe worked", kind=bool),
        "healthy_completed": amount("Documents finished without a crash", from_trace=True),
        "completed": amount("Documents finished despite the crash"),
        "process_exit_code": Metric("The caller's exit code"),
        "error_type": Metric("Error", kind=str),
    },
    title="surviving a crash",
    races_only_by_dispatch=True,
    is_published=lambda _: True,
    diagnose=_diagnose,
)
