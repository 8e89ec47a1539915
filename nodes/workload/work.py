"""The per-document work: one source for the engine's side and for LangChain's."""

import os
import sqlite3
import threading
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple, Self
from urllib.parse import unquote_to_bytes

from . import connections, markers

CRASH_CODE = 134
_HOLD_LIMIT_S = 600

# What `iso_accumulate` has seen. It is the process's, so pipes that share one would share it.
_seen: list[str] = []


class Params(NamedTuple):
    mode: str = "sqlite"
    """`sqlite`, `iso_accumulate` or `hold`."""
    label: str = "workload"
    conn: str = "thread_local"
    io_s: float = 0.1
    folder: str = ""
    """Percent-encoded, since the engine rewrites `${…}` and may not encode a non-ASCII path."""
    database: str = ""
    holders: int = 0
    """`hold`: how many documents must be held before the victim exits."""
    victim: str = ""
    """`hold`: the document whose process exits."""
    arrivals: bool = False
    """Leave a file for each document, as a witness that does not pass through the engine."""

    @classmethod
    def read(cls, config: Mapping[str, Any]) -> Self:
        params = cls(**{key: config[key] for key in cls._fields if key in config})
        if params.conn not in connections.MODES:
            raise ValueError(f"conn is {params.conn!r}; use one of {', '.join(connections.MODES)}")
        return params


class Work:
    def __init__(self, params: Params, database: Callable[[], str] | None = None) -> None:
        """`database` names the calling thread's file, where one process stands for M pipes."""
        steps = {"sqlite": self._store, "iso_accumulate": _seen.append, "hold": self._hold}
        if params.mode not in steps:
            raise ValueError(f"mode is {params.mode!r}; use one of {', '.join(steps)}")
        self._step = steps[params.mode]
        self._params = params
        self._folder = Path(os.fsdecode(unquote_to_bytes(params.folder)))
        self._database = database or (lambda: params.database or f"{os.getpid()}.db")
        self.connections = connections.MODES[params.conn](self._connect)

    def process(self, name: str) -> bool:
        """Do one document's work and emit its marker. A failure is reported, not raised."""
        params, failure = self._params, []
        if params.arrivals:
            (self._folder / f"{Path(name).name}.arrived").touch()
        e0, t0 = time.time(), time.perf_counter()
        try:
            self._step(name)
        except Exception as error:
            failure = [markers.line("RRBENCH_ERR", f"{type(error).__name__}: {error}")]
        t1, e1 = time.perf_counter(), time.time()
        marker = markers.line(
            "RRBENCH",
            params.label,
            params.mode,
            f"{t0:.6f}",
            f"{t1:.6f}",
            tid=threading.get_ident(),
            pid=os.getpid(),
            e0=f"{e0:.6f}",
            e1=f"{e1:.6f}",
            node=markers.NODE_HASH,
            conn=params.conn,
            io_s=float(params.io_s),
            owner=getattr(self.connections, "owner", None) or "",
            doc=name,
        )
        markers.emit(*failure, marker)
        return not failure

    def report_state(self) -> None:
        if seen := list(_seen):
            state = markers.line(
                "RRBENCH_STATE", pid=os.getpid(), n=len(seen), items=",".join(seen)
            )
            markers.emit(state)

    def _connect(self) -> sqlite3.Connection:
        # With no folder given, SQLite keeps a temporary file rather than litter the bundle.
        connection = sqlite3.connect(self._folder / self._database() if self._params.folder else "")
        connection.execute("CREATE TABLE IF NOT EXISTS docs (name TEXT)")
        return connection

    def _store(self, name: str) -> None:
        with self.connections.borrow() as connection:
            connection.execute("INSERT INTO docs VALUES (?)", (name,))
            connection.execute("SELECT count(*) FROM docs").fetchone()
            connection.commit()
        time.sleep(self._params.io_s)

    def _hold(self, name: str) -> None:
        """Keep the document until the harness says so. The victim exits once all hold one."""
        if not name.startswith("held"):
            return
        markers.emit(markers.line("RRBENCH_HOLD", pid=os.getpid(), doc=name))
        (self._folder / name).touch()
        _wait_until(lambda: len(list(self._folder.glob("held?.txt"))) >= self._params.holders)
        if name == self._params.victim:
            markers.emit(markers.line("RRBENCH_CRASH", pid=os.getpid(), code=CRASH_CODE))
            os._exit(CRASH_CODE)
        _wait_until((self._folder / "release").exists)


def _wait_until(condition: Callable[[], bool]) -> None:
    deadline = time.monotonic() + _HOLD_LIMIT_S
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError("the document was never released")
        time.sleep(0.01)
