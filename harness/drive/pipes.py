"""Pipes on an engine, through the real SDK, with a deadline on every call."""

import asyncio
import contextlib
import statistics
import time
import uuid
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Coroutine, Iterable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

import psutil

from harness.drive.capture import until
from harness.drive.rig import Rig, database, warm_up_doc
from harness.errors import ENGINE_GONE, ENGINE_SILENT, Fault
from harness.model.trace import OWN_PROJECT
from provision import pipelines
from provision.client import connected

if TYPE_CHECKING:
    from rocketride import RocketRideClient

_T = TypeVar("_T")
_WARM_UP_TRIES = 5
_LINGER_S = 0.1
TERMINATE_S = 20
_ABANDONED_S = 900


class Refused(Fault):
    """The engine answered with an error."""


class Pipes:
    """A pipe is known by its task's token."""

    def __init__(self, rig: Rig, client: "RocketRideClient") -> None:
        self.client = client
        self.pids: dict[str, int] = {}
        """The process that last answered for each pipe."""
        self._received: list[str] = []
        self._resent: list[str] = []
        self._dropped: list[str] = []
        self._rig = rig
        self._tokens: list[str] = []

    @property
    def receipts(self) -> int:
        """How many documents the node has said that it got."""
        return len(self._received)

    async def start(self, pipeline: Any, *, threads: int = 1) -> str:
        # An attached engine outlives us, so set a TTL in case we are killed.
        ttl = 0 if self._rig.server and self._rig.server.process else _ABANDONED_S
        # It may serve others too, so the trace must say which pipes are ours.
        project = {"projectId": pipeline.setdefault("project_id", str(uuid.uuid4()))}
        self._rig.capture.keep({"type": "event", "event": OWN_PROJECT, "body": project})
        started = self.client.use(pipeline=pipeline, threads=threads, ttl=ttl)
        reply = await call("starting a pipe", started, self._rig.deadlines.pipe)
        self._tokens.append(reply["token"])
        return self._tokens[-1]

    async def send(self, pipe: str, name: str) -> bool:
        """Whether the node got the document. The engine reports success even when it did not."""
        sent = self.client.send(pipe, f"text of {name}", objinfo={"name": name})
        try:
            reply: Any = await call(f"sending {name}", sent, self._rig.deadlines.document)
        except Refused as refusal:
            if not self.client.is_connected():
                raise Fault(f"sending {name}: {ENGINE_GONE}") from refusal
            self._rig.log(str(refusal))  # A refusal is the engine's answer, not our fault.
            return False
        received = (
            "objectId" if self._rig.own_node else "workload"
        ) in reply and "error" not in reply
        if received:
            self._received.append(name)
        elif "error" not in reply:
            self._dropped.append(name)
        if self._dropped and self._received:  # A node that never ran may have failed to load.
            self._rig.metrics["dropped"] = self._dropped
        if "workload" in reply:
            self.pids[pipe] = reply["workload"]["pid"]
        return received

    async def warm(self, numbers: Iterable[int], **work: object) -> list[str]:
        """Start a pipe for each number, and put one document through each."""
        self._rig.clock.enter("warm_up")
        # Starts are bound by the CPU and queue on one lock, so more at once only risk deadlines.
        slots = asyncio.Semaphore(2 * (psutil.cpu_count() or 1))

        async def one(number: int) -> str:
            config = self._rig.work(database=database(number), **work)
            async with slots:
                pipe = await self.start(pipelines.webhook((self._rig.provider, config)))
            await self._first_send(pipe, warm_up_doc(number))
            return pipe

        return await _together(map(one, numbers))

    async def feed(self, pool: Sequence[str], docs: Sequence[str]) -> None:
        """The timed window: document i goes to pipe i % M, and each pipe has one at a time."""
        latencies: list[float] = []

        async def lane(number: int) -> None:
            for name in docs[number :: len(pool)]:
                sent = time.perf_counter()
                await self.send(pool[number], name)
                latencies.append(round(1000 * (time.perf_counter() - sent), 2))

        self._rig.metrics["warm_s"] = self._rig.clock.enter("measured")
        await _together(map(lane, range(len(pool))))
        self._rig.metrics |= {
            "wall_s": self._rig.clock.enter("teardown"),
            "p50_ms": round(statistics.median(latencies), 2),
            "p99_ms": sorted(latencies)[len(latencies) * 99 // 100],
            "latencies_ms": latencies,
        }

    async def collect(self) -> bool:
        """Wait for a marker for each receipt, since output can trail the replies by seconds."""
        self._rig.metrics["receipts"] = self.receipts
        expected = Counter(name.encode("unicode_escape").decode() for name in self._received)

        def all_arrived() -> bool:
            return expected <= Counter(marker.doc for marker in self._rig.capture.trace.markers)

        await until(
            lambda: all_arrived() or not self.client.is_connected(), self._rig.deadlines.markers
        )
        await asyncio.sleep(_LINGER_S)  # A repeat of the last document comes after its reply.
        return all_arrived()

    async def until_markers(self, expected: int, deadline_s: float) -> None:
        capture = self._rig.capture
        await until(
            lambda: len(capture.trace.markers) >= expected or not self.client.is_connected(),
            deadline_s,
        )

    async def terminate(self) -> None:
        """All together, since each takes a real engine five seconds."""
        ends = [call("terminate", self.client.terminate(t), TERMINATE_S) for t in self._tokens]
        await asyncio.gather(*ends, return_exceptions=True)

    async def _first_send(self, pipe: str, name: str) -> None:
        """A pipe says that it runs up to a second before it listens."""
        for _ in range(_WARM_UP_TRIES):
            if await self.send(pipe, name):
                return
            self._resent.append(name)
            self._rig.metrics["resent"] = self._resent
        raise Fault(f"the node did not take {name} in {_WARM_UP_TRIES} tries")


@contextlib.asynccontextmanager
async def open_pipes(rig: Rig) -> AsyncIterator[Pipes]:
    """Connect to the rig's engine, with its events going to the rig's capture."""
    if rig.server is None:
        raise Fault(f"{rig.trial.title} needs an engine, but its trial names none")
    async with contextlib.AsyncExitStack() as stack:
        connection = connected(rig.server.uri, rig.server.key, rig.capture.on_event)
        client = await call("connecting", stack.enter_async_context(connection), None)
        # Not `summary` or `flow`: they would chatter through the timed window.
        monitor = client.add_monitor({"token": "*"}, ["task", "output"])
        await call("subscribing to events", monitor, rig.deadlines.document)
        pipes = Pipes(rig, client)
        try:
            yield pipes
        finally:
            rig.clock.enter("teardown")
            if rig.server.process is None:  # An engine of our own ends whole, and much sooner.
                await pipes.terminate()


async def call(doing: str, request: Awaitable[_T], deadline_s: float | None) -> _T:
    try:
        async with asyncio.timeout(deadline_s):  # Python 3.11's `wait_for` can lose a Ctrl-C.
            return await request
    except TimeoutError as error:
        limit = f"within {deadline_s:g} s" if deadline_s else "in time"
        raise Fault(f"{doing}: {ENGINE_SILENT} {limit}") from error
    except (AttributeError, ConnectionError) as error:  # The SDK's two words for a lost socket.
        raise Fault(f"{doing}: {ENGINE_GONE}") from error
    except Exception as error:
        said = str(error).strip().partition("\n")[0]
        kind = Refused if isinstance(error, RuntimeError) else Fault
        raise kind(f"{doing}: {type(error).__name__}: {said}") from error


async def _together(steps: Iterable[Coroutine[Any, Any, _T]]) -> list[_T]:
    """Run all at once. The first fault cancels the rest."""
    try:
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(step) for step in steps]
    except* Fault as faults:
        raise faults.exceptions[0] from None
    return [task.result() for task in tasks]
