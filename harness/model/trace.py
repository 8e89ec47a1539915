"""What an engine's events, or a LangChain child's output, say about one rep."""

import dataclasses
from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import Any

from harness.model.markers import Crash, Failure, Hold, Marker, State, parse


class Trace:
    """Built one event at a time, so that a file can be streamed."""

    def __init__(self) -> None:
        self.errors: list[str] = []
        self.holds: list[Hold] = []
        self.crashes: list[Crash] = []
        self.states: dict[int, State] = {}
        """The final state of each process."""
        self.size = 0
        """How many things it holds."""
        self._markers: list[tuple[str, Marker]] = []
        self._unclaimed: dict[str, list[str]] = defaultdict(list)
        self._tasks: set[str] = set()
        self._begun: set[str] = set()

    def add(self, message: Mapping[str, Any]) -> None:
        """Take in one event. Raises `ValueError` if it is malformed."""
        try:
            body = message.get("body") or {}
            task = str(body.get("__id") or "")
            tasks = {task, *(str(other["id"]) for other in body.get("tasks") or [])}
            self.size += len(tasks - self._tasks)
            self._tasks |= tasks
            if body.get("action") == "begin":
                self._begun.add(task)
            if message.get("event") == "output":
                for line in body.get("output", "").splitlines():
                    self._read(task, line)
        except (AttributeError, KeyError, TypeError) as error:
            raise ValueError("an event of an unknown shape") from error

    def _read(self, task: str, line: str) -> None:
        record = parse(line)
        self.size += record is not None
        match record:
            case Marker() if self._unclaimed[task]:
                failed = dataclasses.replace(record, error=self._unclaimed[task].pop())
                self._markers.append((task, failed))
            case Marker():
                self._markers.append((task, record))
            case Failure():
                self.errors.append(record.message)
                self._unclaimed[task].append(record.message)
            case State() if record.n >= self.states.get(record.pid, record).n:
                self.states[record.pid] = record
            case Hold():
                self.holds.append(record)
            case Crash():
                self.crashes.append(record)

    @property
    def foreign_tasks(self) -> set[str]:
        """Tasks that were alive but did not begin here. A trace with no `begin` can't tell."""
        return self._tasks - self._begun - {""} if self._begun else set()

    @property
    def markers(self) -> list[Marker]:
        """Those of this rep: from tasks that began here, and under the commonest label."""
        foreign = self.foreign_tasks
        own = [marker for task, marker in self._markers if task not in foreign]
        label = Counter(marker.label for marker in own).most_common(1)
        return [marker for marker in own if marker.label == label[0][0]]

    @property
    def foreign_markers(self) -> int:
        return len(self._markers) - len(self.markers)

    @property
    def pipes(self) -> dict[int, list[Marker]]:
        """Each process's markers in the order of their start. A pipe is a pid."""
        pipes = defaultdict(list)
        for marker in sorted(self.markers, key=lambda marker: marker.start):
            pipes[marker.pid].append(marker)
        return dict(pipes)
