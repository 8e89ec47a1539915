"""The three ways to hold a SQLite connection. `authoring-effort` counts these classes' lines."""

import contextlib
import sqlite3
import threading
from collections.abc import Callable, Iterator

Connect = Callable[[], sqlite3.Connection]


class Module:
    """One connection for the process, opened by whichever thread needs it first."""

    def __init__(self, connect: Connect) -> None:
        self._connect = connect
        self._opening = threading.Lock()
        self._connection: sqlite3.Connection | None = None
        self.owner: int | None = None

    @contextlib.contextmanager
    def borrow(self) -> Iterator[sqlite3.Connection]:
        with self._opening:
            if self._connection is None:
                self._connection, self.owner = self._connect(), threading.get_ident()
        yield self._connection


class ThreadLocal:
    """One connection for each thread."""

    def __init__(self, connect: Connect) -> None:
        self._connect = connect
        self._local = threading.local()

    @contextlib.contextmanager
    def borrow(self) -> Iterator[sqlite3.Connection]:
        if not hasattr(self._local, "connection"):
            self._local.connection = self._connect()
        yield self._local.connection


class PerCall:
    """A new connection for each document."""

    def __init__(self, connect: Connect) -> None:
        self._connect = connect

    def borrow(self) -> contextlib.closing[sqlite3.Connection]:
        return contextlib.closing(self._connect())


MODES: dict[str, type[Module | ThreadLocal | PerCall]] = {
    "module": Module,
    "thread_local": ThreadLocal,
    "per_call": PerCall,
}
