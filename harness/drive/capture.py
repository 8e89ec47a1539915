"""Collect a rep's events as they come, and read them only when asked."""

import asyncio
import time
from collections.abc import Callable
from typing import Any

from harness.errors import Fault
from harness.model.trace import Trace


class Capture:
    def __init__(self) -> None:
        self.records: list[dict[str, Any]] = []
        """The lines of the trace file."""
        self._started = time.perf_counter_ns()
        self._trace = Trace()
        self._read = 0

    async def on_event(self, message: dict[str, Any]) -> None:
        """The one thing of ours that runs during a timed window."""
        self.keep(message)

    def keep(self, message: dict[str, Any]) -> None:
        received = time.perf_counter_ns() - self._started
        self.records.append({"recv_ns": received, "t_epoch": time.time(), "msg": message})

    @property
    def trace(self) -> Trace:
        for record in self.records[self._read :]:
            self._read += 1
            try:
                self._trace.add(record["msg"])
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
