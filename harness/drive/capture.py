"""Collect a rep's events as they come, and read them only when asked."""

import asyncio
import time
from collections.abc import Callable
from typing import Any

from harness.errors import Fault
from harness.model.trace import Trace

_STATE = "RRBENCH_STATE\t"


class Capture:
    def __init__(self) -> None:
        self.ended_projects: set[str] = set()
        """Of the pipes that the engine has said are over."""
        self._lines: list[dict[str, Any] | None] = []
        self._newest_state: dict[object, tuple[int, int]] = {}
        """By task: the index and the length of its longest state line."""
        self._started = time.perf_counter_ns()
        self._trace = Trace()
        self._read = 0

    async def on_event(self, message: dict[str, Any]) -> None:
        """The one thing of ours that runs during a timed window."""
        self.keep(message)

    def add(self, event: str, body: dict[str, Any]) -> None:
        """An event that no engine sent."""
        self.keep({"type": "event", "event": event, "body": body})

    def keep(self, message: dict[str, Any]) -> None:
        received = time.perf_counter_ns() - self._started
        self._lines.append({"recv_ns": received, "t_epoch": time.time(), "msg": message})
        match message:
            case {"body": {"action": "end", "projectId": str(project)}}:
                self.ended_projects.add(project)
            case {"body": {"__id": str(task), "output": str(line)}} if line.startswith(_STATE):
                # Each state repeats the one before, so keeping all would grow with the square.
                index, length = self._newest_state.get(task, (None, 0))
                if len(line) > length and line.count("\n") <= 1:
                    self._newest_state[task] = len(self._lines) - 1, len(line)
                    if index is not None:
                        self._lines[index] = None

    @property
    def records(self) -> list[dict[str, Any]]:
        """The lines of the trace file."""
        return list(filter(None, self._lines))

    @property
    def trace(self) -> Trace:
        for line in self._lines[self._read :]:
            self._read += 1
            try:
                self._trace.add(line["msg"] if line else {})
            except ValueError as error:
                raise Fault(f"the output held {error}") from error
        return self._trace


async def until(condition: Callable[[], object], deadline_s: float, every_s: float = 0.005) -> bool:
    """Whether `condition` came true in time."""
    deadline = time.monotonic() + deadline_s
    while not condition():
        if time.monotonic() > deadline:
            return False
        await asyncio.sleep(every_s)
    return True
