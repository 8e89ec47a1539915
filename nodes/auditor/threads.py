"""Run each hook on the thread that the harness chose, and several hooks line by line together."""

import collections
import contextlib
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from types import FrameType
from typing import Any

from .journal import Journal, prevents_default

Position = tuple[int, ...]
"""The line numbers down a thread's stack. A lesser position comes earlier in the hook."""

_ARRIVAL_S = 2.0
_PATIENCE_S = 0.05
"""A thread that takes longer over one line is asleep, or waits for a lock that another holds."""
_TIMEOUTS = 20
_VISITS = 2
_LINES = 20_000


class Threads:
    def __init__(self, journal: Journal, root_package: str) -> None:
        self._journal = journal
        self._root = root_package
        # A random name, so that a node that prints it differs between the two controls.
        name = f"audit-{id(self):x}"
        self._workers: dict[int, ThreadPoolExecutor] = collections.defaultdict(
            lambda: ThreadPoolExecutor(1, name)
        )
        self._locksteps: dict[tuple[int, str], Lockstep] = {}
        self._lock = threading.Lock()

    def run(self, step: dict[str, Any], doc: str, hook: str, call: Callable[[], Any]) -> Any:
        """The engine's own thread waits meanwhile, so nothing here leans on how it dispatches."""
        size = len(step["threads"])
        meeting = next((start for start in step["meet_in"] if hook.startswith(start)), None)
        with self._lock:
            worker = self._workers[step["threads"][doc]]
            lockstep = Lockstep(1)
            if meeting and size > 1:
                lockstep = self._locksteps.setdefault((step["number"], meeting), Lockstep(size))

        def traced() -> Any:
            tracer = _Tracer(self._root, lockstep)
            with lockstep.joined():
                sys.settrace(tracer)
                try:
                    return call()
                finally:
                    sys.settrace(None)
                    if tracer.caught and tracer.caught is not sys.exception():
                        self._journal.write(caught=self._journal.describe(tracer.caught), doc=doc)

        return worker.submit(self._journal.call, hook, doc, traced).result()


class Lockstep:
    """Lets threads take each line together: all have set a shared value before any reads it."""

    def __init__(self, size: int) -> None:
        self.active = size > 1
        self._absent = size
        self._timeouts = 0
        self._changed = threading.Condition()
        self._running: set[int] = set()
        self._waiting: dict[int, Position] = {}

    @contextlib.contextmanager
    def joined(self) -> Iterator[None]:
        with self._changed:
            self._running.add(threading.get_ident())
            self._absent -= 1
            self._changed.notify_all()
            self._changed.wait_for(lambda: self._absent <= 0, _ARRIVAL_S)
        try:
            yield
        finally:
            with self._changed:
                self._running.discard(threading.get_ident())
                self._changed.notify_all()

    def pause(self, position: Position) -> None:
        """Wait until no thread is at an earlier position, so that branches meet again."""
        me = threading.get_ident()
        with self._changed:
            self._running.discard(me)
            self._waiting[me] = position
            while me in self._waiting:
                if not self._running:
                    first = min(self._waiting.values())
                    self._running = {each for each, at in self._waiting.items() if at == first}
                    for each in self._running:
                        del self._waiting[each]
                    self._changed.notify_all()
                elif not self._changed.wait(_PATIENCE_S) and me in self._waiting:
                    self._running.clear()
                    self._timeouts += 1
                    self.active = self._timeouts < _TIMEOUTS


class _Tracer:
    """Follows one hook through the node's own code, and through no library."""

    def __init__(self, root_package: str, lockstep: Lockstep) -> None:
        self.caught: BaseException | None = None
        """The last exception that passed through the node's code."""
        self._root = root_package
        self._lockstep = lockstep
        self._lines: list[int] = []
        self._visits: collections.Counter[tuple[object, int]] = collections.Counter()
        self._budget = _LINES

    def __call__(self, frame: FrameType, event: str, argument: Any) -> "_Tracer | None":
        if event == "call":
            module = str(frame.f_globals.get("__name__"))
            if module.partition(".")[0] != self._root or module.startswith(f"{__package__}."):
                return None
            self._lines.append(0)
        elif event == "return":
            self._lines.pop()
        elif event == "line":
            self._before_line(frame)
        elif event == "exception" and _is_trouble(argument[1]):
            self.caught = argument[1].with_traceback(argument[2])
        frame.f_trace_lines = self._lockstep.active and self._budget > 0
        return self

    def _before_line(self, frame: FrameType) -> None:
        self._budget -= 1
        self._lines[-1] = frame.f_lineno
        # Later turns of a loop run free, so that a long document costs no more than a short one.
        self._visits[frame.f_code, frame.f_lineno] += 1
        if self._visits[frame.f_code, frame.f_lineno] <= _VISITS:
            self._lockstep.pause(tuple(self._lines))


def _is_trouble(error: BaseException) -> bool:
    ordinary = StopIteration, StopAsyncIteration, GeneratorExit
    return not (isinstance(error, ordinary) or prevents_default(error))
