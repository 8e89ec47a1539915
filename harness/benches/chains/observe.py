"""Run a sample program unchanged, and watch whether it fails and whether its waits overlap."""

import contextlib
import runpy
import sqlite3
import sys
import threading
import time

from harness.benches.chains.concurrent import Params


def program(path: str, docs: list[str]) -> Params:
    waiting: set[int] = set()
    at_once = [0]
    sleep = time.sleep

    def watched_sleep(seconds: float, /) -> None:
        waiting.add(threading.get_ident())
        at_once.append(len(waiting))
        sleep(seconds)
        waiting.discard(threading.get_ident())

    time.sleep = watched_sleep  # type: ignore[assignment]
    sys.argv = [path, *docs]
    error_type = None
    try:
        runpy.run_path(path, run_name="__main__")
    except sqlite3.ProgrammingError as error:  # Any other error is ours, and ends the child.
        error_type = f"sqlite3.{type(error).__name__}"
    with contextlib.closing(sqlite3.connect("docs.db")) as connection:
        (rows,) = connection.execute("SELECT count(*) FROM docs").fetchone()
    return {"error_type": error_type, "most_at_once": max(at_once), "sqlite_rows": rows}
