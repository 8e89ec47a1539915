"""Take a node through the conditions on a running engine, and record what happens."""

import asyncio
import collections
import contextlib
import hashlib
import json
import os
import time
import uuid
from collections.abc import Coroutine, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args
from urllib.parse import quote

import psutil

from harness import limits, text
from harness.benches.audit import expect, schedule
from harness.benches.audit.record import Call, Condition, Ending, Pipe, Record, Reply
from harness.benches.audit.schedule import Group, Step
from harness.benches.audit.subjects import Subject
from harness.drive.pipes import call
from harness.errors import Fault
from harness.model.clock import Deadlines
from provision import node_folder, pipelines
from provision.client import connected
from provision.engine import Server

if TYPE_CHECKING:
    from rocketride import RocketRideClient

_LEAST_PATIENCE_S = 5
_PATIENCE = 20
"""Under a condition, a call has hung once it takes this many times the control's slowest."""
_EXIT_S = 5
_TERMINATE_S = 20
_IDLE_S = 900
_OPEN_TRIES = 5
_MEET_IN = {"open": ["open"], "write": ["write"], "close": ["closing", "close"]}


async def audit(
    subject: Subject, server: Server, auditor: str, scratch: Path, deadlines: Deadlines
) -> Record:
    """`auditor` is the name by which the engine knows that node of ours."""
    ends: dict[str, asyncio.Event] = collections.defaultdict(asyncio.Event)

    async def on_event(message: dict[str, Any]) -> None:
        if (body := message.get("body") or {}).get("action") == "end":
            ends[body["projectId"]].set()

    async with connected(server.uri, server.key, on_event) as client:
        monitor = client.add_monitor({"token": "*"}, ["task"])
        await call("subscribing to events", monitor, deadlines.start)
        asked = client.get_service("response")
        response: Any = await call("asking for the engine's lanes", asked, deadlines.start)
        record, plan = _prepare(subject, list(response["lanes"]))
        pipes: dict[Condition, Pipe] = {}
        deadline_s = subject.timeout_s or deadlines.document
        start_s = deadlines.first_start if record.has_requirements else deadlines.pipe
        for condition in get_args(Condition) if plan else ():
            folder = scratch / condition
            _lay_out(subject, folder)
            pipeline = _pipeline(subject, record, auditor, folder)
            run = _Run(client, ends[pipeline["project_id"]], folder, plan)
            before = _descendants(server)
            try:
                await run.play(pipeline, condition, start_s, deadline_s)
                await run.ask_why_it_ended()
            finally:
                await run.stop(_descendants(server) - before)
            pipes[condition] = pipe = run.result()
            if condition == "pinned":
                first = record.documents[0].name
                if pipe.ending != "finished" or any(x.error for x in pipe.calls if x.doc == first):
                    break  # The control has failed, so the conditions could show nothing.
                patience_s = max(_LEAST_PATIENCE_S, _PATIENCE * run.slowest_s)
                deadline_s = min(patience_s, schedule.WIDTH * deadline_s)
    return record.model_copy(update={"pipes": pipes})


def _prepare(subject: Subject, engine_lanes: list[str]) -> tuple[Record, list[Group]]:
    """What this engine can do of the subject. With an obstacle, there is nothing to send."""
    reference = "questions" not in engine_lanes
    cases = [case for case in subject.cases if not reference or case.lane in ("text", "tags")]
    outputs = [lane for lane in subject.outputs if lane in engine_lanes]
    lanes = [*(case.lane for case in subject.cases if case not in cases), *subject.outputs]
    left_out = [lane for lane in dict.fromkeys(lanes) if lane not in outputs]
    expected = {lane for case in cases for lane in case.expect or {}}
    lacking = (
        not cases
        or (subject.inputs != "generated" and len(cases) < len(subject.cases))
        or (subject.outputs and not outputs)
        or expected & set(left_out)
    )
    obstacle = subject.obstacle
    if reference and lacking and not obstacle:
        obstacle = (
            f"the reference engine lacks its lanes ({text.listed(left_out)}). "
            "Use a real engine: add --engine v3.2.1, or set ENGINE_DIR."
        )
    plan = [] if obstacle else schedule.groups(cases)
    requirements = subject.folder / "requirements.txt"
    lines = requirements.read_bytes().splitlines() if requirements.is_file() else []
    record = Record(
        node=subject.name,
        reference=reference,
        remembers=subject.remembers,
        has_requirements=any(line.partition(b"#")[0].strip() for line in lines),
        inputs=subject.inputs,
        outputs=outputs,
        left_out=left_out,
        obstacle=obstacle,
        documents=[each.document for group in plan for each in group.inputs],
    )
    return record, plan


def _lay_out(subject: Subject, folder: Path) -> None:
    """Each pipe gets a new copy of the node. The auditor's docstring lists the files."""
    service = subject.service
    home = folder.joinpath("code", *service.package.split("."))
    node_folder.write(node_folder.files(subject.folder), home)
    plan = {
        "provider": service.provider,
        "package": service.package,
        "module": service.module,
        "definition": service.definition,
        "beside": quote(os.fsencode(subject.folder.parent)),
    }
    (folder / "plan.json").write_text(json.dumps(plan), encoding="ascii")
    (folder / "events.jsonl").touch()


def _pipeline(subject: Subject, record: Record, auditor: str, folder: Path) -> Any:
    config = {**subject.config, "rrmatrix": quote(os.fsencode(folder))}
    pipeline = pipelines.webhook((auditor, config))
    lanes = {schedule.carrier(doc.lane) for doc in record.documents}
    pipeline["components"][-1]["input"] = [{"from": "in", "lane": lane} for lane in sorted(lanes)]
    if links := [{"from": "work", "lane": lane} for lane in record.outputs]:
        response = {"id": "out", "provider": "response", "config": {}, "input": links}
        pipeline["components"].append(response)
    return pipeline


class _Run:
    """One pipe process, from its start to its end."""

    def __init__(
        self, client: "RocketRideClient", ended: asyncio.Event, folder: Path, plan: Sequence[Group]
    ) -> None:
        self.slowest_s = 0.0
        self._client = client
        self._ended = ended
        self._folder = folder
        self._plan = plan
        self._inputs = {each.document.name: each for group in plan for each in group.inputs}
        self._chunks = {name: iter(each.chunks) for name, each in self._inputs.items()}
        self._open: dict[str, Any] = {}
        self._replies: dict[str, Reply] = {}
        self._token = f"tk_{uuid.uuid4().hex}"
        self._ending: Ending = "finished"
        self._waited_s = 0.0
        self._refusal: Fault | None = None
        self._exit_message = ""

    async def play(
        self, pipeline: Any, condition: Condition, start_s: float, deadline_s: float
    ) -> None:
        threads = schedule.WIDTH if condition == "overlapping" else 1
        use = self._client.use(pipeline=pipeline, token=self._token, threads=threads, ttl=_IDLE_S)
        await self._wait(call("starting a pipe", use, None), start_s)
        for number, step in enumerate(schedule.steps(condition, self._plan)):
            if self._ending != "finished":
                return
            started = time.monotonic()
            await self._wait(self._take(number, step), deadline_s)
            self.slowest_s = max(self.slowest_s, time.monotonic() - started)

    async def ask_why_it_ended(self) -> None:
        if self._ending == "exited":
            with contextlib.suppress(Fault):
                asked = self._client.get_task_status(self._token)
                status: Any = await call("asking for the pipe's status", asked, _EXIT_S)
                self._exit_message = f"{status.get('exitMessage') or ''!s:.200}"

    async def stop(self, processes: set[psutil.Process]) -> None:
        """End the pipe and what it started: the next must not meet their ports or file locks."""
        (self._folder / "stop").touch()
        if self._ending == "hung":
            await self._ends_soon()  # First it records where the node is stuck.
        # A forked child holds the pipe's output open, and so hides its end from the engine.
        for process in processes:
            with contextlib.suppress(psutil.Error):
                process.kill()  # psutil refuses a pid that has been reused.
        if not await self._ends_soon():
            with contextlib.suppress(Fault):  # A node that holds the GIL keeps the auditor asleep.
                await call("terminate", self._client.terminate(self._token), _TERMINATE_S)

    def result(self) -> Pipe:
        """It raises if the pipe stopped for a reason that is not the node's."""
        fields = _read_events(self._folder / "events.jsonl")
        calls: list[Call] = fields["calls"]
        ending = self._ending
        if ending != "finished" and not calls:
            cause = f". The engine says: {self._exit_message}" if self._exit_message else ""
            raise self._refusal or Fault(f"the pipe ended or hung before it loaded the node{cause}")
        if any(each.error for each in calls if each.doc is None):
            ending = "refused"
        elif ending == "hung" and all(each.left is not None for each in calls):
            raise Fault(f"the engine did not answer within {self._waited_s:g} s, outside the node")
        return Pipe(ending=ending, waited_s=self._waited_s, replies=self._replies, **fields)

    async def _wait(self, work: Coroutine[Any, Any, object], deadline_s: float) -> None:
        """A call into a pipe that has died is never answered, so watch for its end as well."""
        task, end = asyncio.create_task(work), asyncio.create_task(self._ended.wait())
        try:
            await asyncio.wait([task, end], timeout=deadline_s, return_when=asyncio.FIRST_COMPLETED)
            if task.done():
                task.result()
            elif end.done():
                self._ending = "exited"
            else:
                self._ending, self._waited_s = "hung", round(deadline_s, 1)
        except Fault as refusal:
            if not await self._ends_soon():
                raise
            self._ending, self._refusal = "exited", refusal
        finally:
            task.cancel()
            end.cancel()

    async def _ends_soon(self) -> bool:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_EXIT_S):
                await self._ended.wait()
        return self._ended.is_set()

    async def _take(self, number: int, step: Step) -> None:
        # A document whose `open` failed gets no further call.
        names = [name for name in step.threads if step.action == "open" or name in self._open]
        orders = {
            "number": number,
            "threads": {name: step.threads[name] for name in names},
            "meet_in": _MEET_IN[step.action],
            "lanes": {name: self._inputs[name].document.lane for name in names},
        }
        (self._folder / "step.json").write_text(json.dumps(orders), encoding="ascii")
        calls = [self._call(step, name, first=number == 0) for name in names]
        await call(f"sending {text.listed(names)}", asyncio.gather(*calls), None)

    async def _call(self, step: Step, name: str, *, first: bool) -> None:
        if step.action == "write":
            await self._open[name].write(next(self._chunks[name]))
        elif step.action == "close":
            self._replies[name] = self._kept(name, await self._open.pop(name).close())
        else:
            await self._begin(name, _OPEN_TRIES if first else 1)

    async def _begin(self, name: str, tries: int) -> None:
        """A pipe says that it runs up to a second before it listens."""
        from rocketride.core.exceptions import PipeException

        each = self._inputs[name]
        about = {"name": name, "size": max(1, sum(map(len, each.chunks)))}
        for tries_left in reversed(range(tries)):
            pipe = await self._client.pipe(self._token, about, each.mime_type)
            try:
                await pipe.open()
            except PipeException:
                if not tries_left:
                    raise
            else:
                break
        if pipe.pipe_id is None:  # The engine reports success even so.
            self._replies[name] = Reply(body={})
        else:
            self._open[name] = pipe

    def _kept(self, name: str, body: dict[str, Any]) -> Reply:
        """Of a very large reply: its tokens and a hash for each lane."""
        # A lone surrogate could not be stored.
        body = json.loads(json.dumps(body, ensure_ascii=False).encode(errors="replace"))
        if isinstance(error := body.get("error"), dict):  # Its other fields name our own files.
            body = {**body, "error": str(error.get("message"))[:500]}
        if len(json.dumps(body)) <= limits.AUDIT_REPLY_BYTES // len(self._inputs):
            return Reply(body=body)
        tokens = [each.document.token for each in self._inputs.values()]
        brief = {}
        for key, value in list(body.items())[:20]:
            written = json.dumps(value, sort_keys=True)
            found = [token for token in tokens if token in written.casefold()]
            digest = hashlib.sha256(written.encode()).hexdigest()[:16]
            brief[key[:100]] = value if len(written) < 200 else " ".join([digest, *found])
        return Reply(body=brief, unmet=expect.unmet(self._inputs[name].document.expect, body))


def _read_events(path: Path) -> dict[str, Any]:
    calls: dict[int, dict[str, Any]] = {}
    fields: dict[str, Any] = {"caught": {}}
    *lines, _ = path.read_bytes().split(b"\n")  # The pipe may have died within the last.
    for position, event in enumerate(map(json.loads, lines)):
        if "entered" in event:
            calls[event["entered"]] = {**event, "entered": position}
        elif "left" in event:
            calls[event["left"]] |= {"left": position, "error": event["error"]}
        elif "stuck" in event:
            calls[event["stuck"]]["stuck_at"] = event["place"]
        elif "caught" in event:
            fields["caught"][event["doc"]] = event["caught"]
        else:
            fields |= event
    return {**fields, "calls": [Call(**each) for each in calls.values()]}


def _descendants(server: Server) -> set[psutil.Process]:
    """What a node starts is an orphan once its pipe exits, so it must be noted before then."""
    try:
        return set(psutil.Process(server.pid).children(recursive=True)) if server.pid else set()
    except psutil.Error:
        return set()
