"""Make up folders in the earlier harness's format."""

import gzip
import json

from tests.support.runs import output

DOCS = 8
MACHINES = {
    "windows": "Windows-10-10.0.26200-SP0",
    "macos": "macOS-26.5.1-arm64-arm-64bit",
    "linux": "Linux-6.1.0-x86_64-with-glibc2.35",
}
AFFINITY = (
    "ProgrammingError: SQLite objects created in a thread can only be used in that same thread. "
    "The object was created in thread id 1 and this is thread id 2."
)


def marker(pid, tid, label="workload", start=10.0):
    end = start + 0.1
    return f"RRBENCH\t{label}\tsqlite\t{start}\t{end}\ttid={tid}\tpid={pid}\te0={start}\te1={end}"


def begin(task):
    return {"msg": {"event": "apaevt_task", "body": {"action": "begin", "__id": task}}}


def running(*tasks):
    body = {"action": "running", "tasks": [{"id": task} for task in tasks]}
    return {"msg": {"event": "apaevt_task", "body": body}}


def pool_events(m, *, rotating=0, every_s=0.125):
    """The first `rotating` pipes run their last document on a second thread."""
    for pipe in range(m):
        yield begin(f"task{pipe}")
        tids = [1] * (DOCS // m) + [2 if pipe < rotating else 1]
        for index, tid in enumerate(tids):
            yield output(f"task{pipe}", marker(100 + pipe, tid, start=10.0 + index * every_s))


def as_lines(events):
    return "".join(json.dumps(event) + "\n" for event in events)


def write_json(path, document):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(document, indent=2), encoding="utf-8", newline="\n")


def read_json(path):
    return json.loads(path.read_text(encoding="utf-8"))


def write_trace(path, events):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(gzip.compress(as_lines(events).encode()))


def _provenance(os):
    return {
        "engine_version": "Version: 3.2.1.30 hash: 114509c6 stamp: 2026-05-29T19:19:06Z",
        "engine_sha256": "ab" * 32,
        "machine": MACHINES[os],
        "arch": "x86_64",
        "cpu_brand": "A CPU",
        "logical_cores": 4,
        "total_ram_gib": 16.0,
        "python": "3.11.9",
    }


def _cell(m, rep, leftover=0):
    return {
        "M": m,
        "wall_s": round(1 / m + rep / 100, 3),
        "warm_s": 2.0,
        "p50_ms": 110.0,
        "p99_ms": 150.0,
        "markers": DOCS + m,
        "marker_pids": m,
        "node_errors": 0,
        "sqlite_rows": DOCS + m + leftover,
        "rows_expected": DOCS + m,
        "status": "check" if leftover else "ok",
    }


def concurrent_processing(os="linux", rep=1, *, leftover=False):
    """M=2 and M=4, the control, and two of LangChain's idioms."""
    return {
        "provenance": _provenance(os),
        "langchain_provenance": {"lc_version": "0.3.86"},
        "params": {"n_docs": DOCS, "io_s": 0.1},
        "parity_gate": "PASS",
        "rocketride": [_cell(2, rep), _cell(4, rep, (DOCS + 2) * leftover)],
        "rr_appendix_threads4": {"markers": 32, "node_errors": 31, "distinct_tids": 4},
        "langchain": {
            "batch_shared": {"wall_s": 0.05, "n_ok": 0, "n_err": DOCS, "status": "crash"},
            "seq": {"wall_s": 0.9, "n_ok": DOCS, "n_err": 0, "status": "ok"},
        },
    }


def other_benches(os="linux"):
    """By the folder that holds each results.json."""
    pool = {"M": 2, "n_docs": DOCS, "docs_lost": 0, "docs_duplicated_or_leaked": 0, "status": "ok"}
    counter = {"max_concurrency": 2, "gap_iters": 20000, "expected": DOCS, "items_len": DOCS}
    crashed = {"tasks": 4, "healthy_completed": 4, "completed": 0, "process_exit_code": 134}
    build = {
        "rocketride": {"pipe_lines": 100, "chars": 5000},
        "langchain": {"loc_total": 600, "sloc": 500, "chars": 18000},
    }
    documents = {
        "data-isolation/run-01": {
            "rocketride": pool,
            "langchain": [{**counter, "observed_counter": 5}],
        },
        "fault-isolation/run-01": {
            "rocketride": {"server_survived_crash": True, "healthy_after_ok": True},
            "in_process_baseline": crashed,
            "verdict_metrics": {"rr_isolation_holds": True},
        },
        "authoring-effort": {
            "rocketride": {"imperative_lines": 0, "validate": {"ran": True, "ok": True}},
            "langchain": [{"file": "lc/concurrent_percall.py", "imperative_lines": 17}],
        },
    }
    with_origin = {key: {"provenance": _provenance(os), **each} for key, each in documents.items()}
    return {**with_origin, "lines-of-code": {"builds": [build]}}


def earlier_run(path, os="linux", *, reps=(1,), leftover=False, rotating=0, all_benches=False):
    """Only the first rep has traces, as in the recorded runs."""
    for rep in reps:
        folder = path / "concurrent-processing" / f"run-{rep:02}"
        write_json(folder / "results.json", concurrent_processing(os, rep, leftover=leftover))
        for m in (2, 4) if rep == reps[0] else ():
            write_trace(folder / "trace" / f"rr.m{m}.jsonl.gz", pool_events(m, rotating=rotating))
    for folder, document in other_benches(os).items() if all_benches else ():
        write_json(path / folder / "results.json", document)
    return path
