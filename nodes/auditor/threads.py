"""Interleave the threads that run a node, line by line, so that no race is left to chance."""

import collections
import contextlib
import sys
import threading
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any

from .journal import prevents_default

Position = tuple[int, ...]
"""The line numbers down a thread's stack. A lesser position comes earlier in the hook."""

_ARRIVAL_S = 1.0
_PATIENCE_S = 0.05
"""A thread that takes longer over one line is asleep, or waits for a lock that another holds."""
_POLLS = 5
_TIMEOUTS = 20
_VISITS = 2
_LINES = 20_000


class Progress:
    """How far a document has come, for another that is held until it has come far enough."""

    def __init__(self) -> None:
        self.lines = 0
        self.busy = False
        """Whether it is inside a hook."""
        self.stopped = threading.Event()
        """It is being held, or has ended."""
        self.ended = threading.Event()

    def wait_until(self, event: threading.Event, usual_s: float) -> None:
        """Give up if it is stuck: it may be waiting for a lock that the caller holds."""
        patience_s = _PATIENCE_S + 1.5 * usual_s
        seen, waited_s = None, 0.0
        while not event.wait(patience_s / _POLLS):
            now = self.busy, self.lines
            waited_s = waited_s + patience_s / _POLLS if now == seen else 0
            seen = now
            if waited_s >= patience_s + (0 if self.busy else _ARRIVAL_S):
                return


class Lockstep:
    """Lets threads take each line together: all have set a shared value before any reads it."""

    def __init__(self, size: int) -> None:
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
        if self._timeouts >= _TIMEOUTS:
            return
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


class Tracer:
    """Follows one hook through the node's own code, and through no library."""

    def __init__(
        self, is_own: Callable[[FrameType], bool], before_line: Callable[[Position], None]
    ) -> None:
        self.caught: BaseException | None = None
        """The last exception that the node handled itself."""
        self._is_own = is_own
        self._before_line = before_line
        self._lines: list[int] = []
        self._visits: collections.Counter[tuple[object, int]] = collections.Counter()
        self._budget = _LINES

    def run(self, call: Callable[[], Any]) -> Any:
        outer = sys.gettrace()
        sys.settrace(self._on_event)
        try:
            return call()
        except BaseException as error:
            if error is self.caught:
                self.caught = None
            raise
        finally:
            sys.settrace(outer)

    def _on_event(self, frame: FrameType, event: str, argument: Any) -> Any:
        if event == "call":
            if not self._is_own(frame):
                return None
            self._lines.append(0)
        elif event == "return":
            self._lines.pop()
        elif event == "line":
            self._on_line(frame)
        elif event == "exception" and _is_trouble(argument[1]):
            self.caught = argument[1].with_traceback(argument[2])
        frame.f_trace_lines = self._budget > 0
        return self._on_event

    def _on_line(self, frame: FrameType) -> None:
        self._budget -= 1
        self._lines[-1] = frame.f_lineno
        # Later turns of a loop run free, so that a long document costs no more than a short one.
        self._visits[frame.f_code, frame.f_lineno] += 1
        if self._visits[frame.f_code, frame.f_lineno] <= _VISITS:
            self._before_line(tuple(self._lines))


def _is_trouble(error: BaseException) -> bool:
    ordinary = StopIteration, StopAsyncIteration, GeneratorExit
    return not (isinstance(error, ordinary) or prevents_default(error))
