"""What an engine's events, or a LangChain child's output, say about one rep."""

import dataclasses
from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import Any

from harness.model.markers import Crash, Failure, Hold, Marker, Record, State, records_in

_CHARACTERS_A_RECORD = 400


class Trace:
    """Built one event at a time, so that a file can be streamed."""

    def __init__(self) -> None:
        self.errors: list[str] = []
        self.holds: list[Hold] = []
        self.crashes: list[Crash] = []
        self.states: dict[int, State] = {}
        """The final state of each process."""
        self.size = 0
        """How many things it has taken in. One that keeps a long text counts as several."""
        self._markers: list[tuple[str, Marker]] = []
        self._unclaimed: dict[str, list[str]] = defaultdict(list)
        self._tasks: dict[str, str] = {}
        self._begun: set[str] = set()

    def add(self, message: Mapping[str, Any]) -> None:
        """Take in one event. Raises `ValueError` if it is malformed."""
        try:
            body = message.get("body") or {}
            task = self._meet(str(body.get("__id") or ""))
            for other in body.get("tasks") or ():
                self._meet(str(other["id"]))
            if body.get("action") == "begin":
                self._begun.add(task)
            if message.get("event") == "output":
                self._read(task, body.get("output", ""))
        except (AttributeError, KeyError, TypeError) as error:
            raise ValueError("an event of an unknown shape") from error

    def _meet(self, task: str) -> str:
        """Returns the one copy of its id, which all its markers share."""
        if task not in self._tasks:
            self.size += 1 + _weight(task)
        return self._tasks.setdefault(task, task)

    def _read(self, task: str, output: object) -> None:
        if not isinstance(output, str):
            raise TypeError(output)
        for record in records_in(output):
            self.size += 1 + _weight(repr(record))
            self._keep(task, record)

    def _keep(self, task: str, record: Record) -> None:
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
                self.size -= _weight(repr(self.states.get(record.pid)))
                self.states[record.pid] = record
            case Hold():
                self.holds.append(record)
            case Crash():
                self.crashes.append(record)

    @property
    def foreign_tasks(self) -> set[str]:
        """Tasks that were alive but did not begin here. A trace with no `begin` can't tell."""
        return self._tasks.keys() - self._begun - {""} if self._begun else set()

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


def _weight(text: str) -> int:
    return len(text) // _CHARACTERS_A_RECORD
