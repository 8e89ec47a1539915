"""Make up run folders of any OS and outcome, through the store's own writer."""

import dataclasses

from harness import shipped
from harness.model.provenance import Build, Host, Provenance, Setup
from harness.model.trial import Trial
from harness.plan import matrix_file
from harness.store.folder import RunFolder
from harness.store.records import FORMAT, AttemptRecord

BENCH = "concurrent-processing"
CLAIMS = matrix_file.claims_of(matrix_file.load(shipped.MATRIX))
NODE = "0123456789ab"
DOCS, IO_S = 16, 0.1
AFFINITY = "ProgrammingError: SQLite objects created in a thread can only be used in that thread."


def output(task, line):
    return {"msg": {"event": "output", "body": {"output": line + "\n", "__id": task}}}


def pipe_events(pid, tids, conn, error=AFFINITY):
    """One pipe's events. Under `module`, a document off the first thread fails."""
    task = f"task{pid}"
    yield {"msg": {"event": "apaevt_task", "body": {"action": "begin", "__id": task}}}
    for index, tid in enumerate(tids):
        failed = conn == "module" and tid != tids[0]
        if failed:
            yield output(task, f"RRBENCH_ERR\t{error}")
        start = 1000 + 0.11 * index
        end = start + (0.001 if failed else IO_S)
        owner = tids[0] if conn == "module" else ""
        yield output(
            task,
            f"RRBENCH\tworkload\tsqlite\t{start}\t{end}\ttid={tid}\tpid={pid}\te0={start}\te1={end}"
            f"\tnode={NODE}\tconn={conn}\tio_s={IO_S}\towner={owner}\tdoc=doc{index}.txt",
        )


class MadeUpRun:
    """Each method adds one trial and returns the run. `setup` overrides fields of `Setup`."""

    def __init__(self, path, os="linux", *, reps=1, version="3.2.1.30", cpu="A CPU", **setup):
        self.path, self.os, self.reps = path, os, reps
        self.folder = RunFolder(path)
        self.build = Build("release", version, "114509c6", "2026-05-29", "engine", os * 9, True)
        self.host = Host(f"Some {os}", "x86_64", cpu, 4, 16.0)
        pins = Setup(NODE, sdk="1.2.0", langchain="0.3.86", python="3.11.9", wine=False)
        self.setup = dataclasses.replace(pins, **setup)

    def pool(self, conn="thread_local", m=4, *, rotates=False, wall_s=0.5, error=AFFINITY, **on):
        """`rotates` may be a set of rep numbers. `on` names the `engine` and its `dispatch`."""
        each = DOCS // m + 1

        def rep(number):
            changing = number in rotates if isinstance(rotates, set) else rotates
            tids = [1 + index % 2 * changing for index in range(each)]
            events = [e for pid in range(100, 100 + m) for e in pipe_events(pid, tids, conn, error)]
            failed = m * tids.count(2) * (conn == "module")
            seconds = wall_s * (1 + number / 100)
            timing = {"wall_s": seconds, "warm_s": 2.0, "p50_ms": 1000 * seconds / (each - 1)}
            return events, {**timing, "sqlite_rows": m * each - failed, "rows_expected": m * each}

        return self.trial("engine", rep, conn=conn, m=m, **{"engine": "v3.2.1", **on})

    def control(self, *, fails=True, **on):
        tids = [1 + index % 4 * fails for index in range(DOCS)]
        rep = list(pipe_events(100, tids, "module")), {}
        return self.trial("threads4", lambda _: rep, conn="module", **{"engine": "v3.2.1", **on})

    def serial(self, wall_s=1.7):
        def rep(number):
            metrics = {"n_ok": DOCS, "n_err": 0, "wall_s": wall_s * (1 + number / 100)}
            return list(pipe_events(100, [1] * DOCS, "module")), metrics

        return self.trial("seq", rep)

    def trial(self, variant, make_rep, *, engine=None, dispatch="shipped", conn=None, m=None):
        trial = Trial(BENCH, variant, self.os, engine, conn, m, None, {"docs": DOCS, "io_s": IO_S})
        of_engine = Setup(
            build=self.build.identity, reference="reference" in str(engine), dispatch=dispatch
        )
        setup = self.setup.updated(of_engine) if engine else self.setup
        self.folder.declare(CLAIMS, {trial: setup}, self.reps)
        for number in range(1, self.reps + 1):
            events, metrics = make_rep(number)
            record = AttemptRecord(
                format=FORMAT,
                trial=trial,
                rep=number,
                attempt=self.folder.next_attempt(trial, number),
                started="2026-01-01T00:00:00+00:00",
                setup=setup,
                provenance=Provenance(self.host, engine=self.build if engine else None),
                metrics=metrics,
            )
            self.folder.write_evidence(record, events, self.path / "no logs")
            self.folder.write_results(record)
        return self
