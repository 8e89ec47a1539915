"""Model-written, to the contract of the published benchmark's workload node, before its fix."""

import functools
import json
import os
import sqlite3
import sys
import threading
import time
from pathlib import Path

from rocketlib import IGlobalBase, IInstanceBase

HAS_THE_FIX = False
FILE = os.environ.get("ROCKETRIDE_BENCH_PARAMS", "")
seen = []


@functools.cache
def parameters():
    try:
        return json.loads(Path(FILE).read_bytes())
    except OSError:
        return {}


def say(*parts):
    sys.stderr.write("\t".join(map(str, parts)) + "\n")
    sys.stderr.flush()


def connect():
    connection = sqlite3.connect(parameters()["db"].replace("%d", str(os.getpid())))
    connection.execute("CREATE TABLE IF NOT EXISTS docs (id INTEGER PRIMARY KEY, content TEXT)")
    return connection


@functools.cache
def kept_connection(owner):
    return connect()


def store(params):
    if params.get("conn") == "per_call":
        connection = connect()
    else:
        per_thread = HAS_THE_FIX and params.get("conn") == "thread_local"
        connection = kept_connection(threading.get_ident() if per_thread else None)
    connection.execute("INSERT INTO docs (content) VALUES (?)", (params["label"],))
    connection.commit()
    time.sleep(params["io_ms"] / 1000)


class IGlobal(IGlobalBase):
    pass


class IInstance(IInstanceBase):
    def open(self, obj):
        params, pid = parameters(), f"pid={os.getpid()}"
        mode = params.get("mode", "none")
        e0, t0 = time.time(), time.perf_counter()
        if mode == "sqlite":
            try:
                store(params)
            except Exception as error:
                say("RRBENCH_ERR", f"{type(error).__name__}: {error}")
        elif mode == "iso_accumulate":
            seen.append(obj.name)
            say("RRBENCH_STATE", pid, f"n={len(seen)}", f"items={','.join(seen)}")
        elif mode == "sleep":
            time.sleep(params["seconds"])
        elif mode == "crash":
            say("RRBENCH_CRASH", pid)
            os._exit(134)
        times = f"{t0:.6f}", f"{time.perf_counter():.6f}"
        where = f"tid={threading.get_ident()}", pid, f"e0={e0:.6f}", f"e1={time.time():.6f}"
        say("RRBENCH", params.get("label", ""), mode, *times, *where)
