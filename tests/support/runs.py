"""Make up run folders of any OS and outcome, through the store's own writer."""

import dataclasses
import zlib

from harness import shipped
from harness.drive.rig import doc_name, warm_up_doc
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


def docs_of(pipe, m):
    return [warm_up_doc(pipe), *map(doc_name, range(pipe, DOCS, m))]


def pipe_events(pid, tids, conn, error=AFFINITY, *, docs=None, every_s=0.11, since=1000):
    """One pipe's events. Under `module`, a document off the first thread fails."""
    task = f"task{pid}"
    yield {"msg": {"event": "apaevt_task", "body": {"action": "begin", "__id": task}}}
    for index, tid in enumerate(tids):
        failed = conn == "module" and tid != tids[0]
        if failed:
            yield output(task, f"RRBENCH_ERR\t{error}")
        start = since + every_s * index
        end = start + (0.001 if failed else IO_S)
        owner = tids[0] if conn == "module" else ""
        yield output(
            task,
            f"RRBENCH\tworkload\tsqlite\t{start}\t{end}\ttid={tid}\tpid={pid}\te0={start}\te1={end}"
            f"\tnode={NODE}\tconn={conn}\tio_s={IO_S}\towner={owner}"
            f"\tdoc={docs[index] if docs else doc_name(index)}",
        )


class MadeUpRun:
    """Each method adds one trial and returns the run. `setup` overrides fields of `Setup`."""

    def __init__(
        self, path, os="linux", *, reps=1, version="3.2.1.30", cpu="A CPU", venv=None, **setup
    ):
        self.path, self.os, self.reps, self.venv = path, os, reps, venv
        self.folder = RunFolder(path)
        self.claims = CLAIMS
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
            events = [
                event
                for pipe in range(m)
                for event in pipe_events(100 + pipe, tids, conn, error, docs=docs_of(pipe, m))
            ]
            failed = m * tids.count(2) * (conn == "module")
            seconds = wall_s * (1 + number / 100)
            timing = {"wall_s": seconds, "warm_s": 2.0, "p50_ms": 1000 * seconds / (each - 1)}
            return events, {**timing, "sqlite_rows": m * each - failed, "rows_expected": m * each}

        return self.trial("engine", rep, conn=conn, m=m, **{"engine": "v3.2.1", **on})

    def control(self, *, fails=True, **on):
        tids = [1 + index % 4 * fails for index in range(DOCS)]
        rep = list(pipe_events(100, tids, "module")), {}
        return self.trial("threads4", lambda _: rep, conn="module", **{"engine": "v3.2.1", **on})

    def serial(self, wall_s=1.7, *, variant="seq", every_s=0.11, fails=False):
        """With `every_s` under `IO_S`, its documents overlap."""

        def rep(number):
            failed = (DOCS - 1) * fails
            metrics = {
                "n_ok": DOCS - failed,
                "n_err": failed,
                "wall_s": wall_s * (1 + number / 100),
            }
            tids = [1, *[1 + fails] * (DOCS - 1)]
            return list(pipe_events(100, tids, "module", every_s=every_s)), metrics

        return self.trial(variant, rep)

    def idioms(self):
        """All three, as published."""
        _, _, _, *events = pipe_events(100, [1, *[2] * DOCS], "module")
        crashed = [output("task100", f"RRBENCH_ERR\t{AFFINITY}"), *events]
        self.trial(
            "batch_shared", lambda n: (crashed, {"n_ok": 0, "n_err": DOCS, "wall_s": n / 99})
        )
        return self.serial().serial(variant="abatch_blocking")

    def trial(self, variant, make_rep, *, engine=None, dispatch="shipped", conn=None, m=None):
        params = {"docs": DOCS, "io_s": IO_S}
        trial = Trial(BENCH, variant, self.os, engine, conn, m, None, params, self.venv)
        of_engine = Setup(
            build=self.build.identity, reference="reference" in str(engine), dispatch=dispatch
        )
        setup = self.setup.updated(of_engine) if engine else self.setup
        self.folder.declare(self.claims, {trial: setup}, self.reps)
        # The port keeps two made-up runs from being copies of each other.
        build, port = self.build if engine else None, zlib.crc32(self.path.name.encode()) % 65536
        for number in range(1, self.reps + 1):
            events, metrics = make_rep(number)
            record = AttemptRecord(
                format=FORMAT,
                trial=trial,
                rep=number,
                attempt=self.folder.next_attempt(trial, number),
                started="2026-01-01T00:00:00+00:00",
                setup=setup,
                provenance=Provenance(self.host, engine=build, engine_port=port),
                metrics=metrics,
            )
            self.folder.write_evidence(record, self.folder.packed(events), self.path / "no logs")
            self.folder.write_results(record)
        return self
