"""Documents that each need a SQLite write and a wait, over M warm pipes or M LangChain threads."""

import contextlib
import functools
import sqlite3
from collections.abc import Iterator
from typing import Annotated

from pydantic import Field

from harness.benches.bench import Bench, Settings, Variant
from harness.drive import langchain
from harness.drive.pipes import open_pipes
from harness.drive.rig import Rig, database, warm_up_doc
from harness.errors import Fault
from harness.model.evidence import Evidence
from harness.model.section import Docs
from harness.model.trial import Cell, Trial
from provision import pipelines

NAME = "concurrent-processing"
_CHAINS = "harness.benches.chains.concurrent"
_IDIOMS = ("batch_shared", "abatch_blocking", "seq")
_CONTROL_THREADS = 4


class ConcurrentProcessing(Settings):
    docs: Docs = 64
    io_s: Annotated[float, Field(gt=0, le=10)] = 0.1
    """The wait after each document's commit, in seconds."""
    control_docs: Docs = 32
    """The files of the `threads4` control."""


def _plan(settings: ConcurrentProcessing, cell: Cell) -> Iterator[Trial]:
    work = {"docs": settings.docs, "io_s": settings.io_s}
    trial = functools.partial(Trial, NAME, os=cell.os, params=work)
    yield trial("engine", engine=cell.engine, conn=cell.conn, m=cell.m)
    yield trial("langchain", conn=cell.conn, m=cell.m)
    files = {**work, "docs": settings.control_docs}
    yield trial("threads4", engine=cell.engine, conn="module", params=files)
    yield from map(trial, _IDIOMS)


async def _warm_pool(rig: Rig) -> None:
    async with open_pipes(rig) as pipes:
        pool = await pipes.warm(range(rig.trial.m or 1))
        await pipes.feed(pool, rig.docs)
        await pipes.collect()
    _count_rows(rig)


async def _langchain_pool(rig: Rig) -> None:
    lanes = range(rig.trial.m or 1)
    await langchain.run(
        rig,
        f"{_CHAINS}:pool",
        params=rig.work(),
        docs=rig.docs,
        warm_ups=[warm_up_doc(lane) for lane in lanes],
        databases=[database(lane) for lane in lanes],
    )
    _count_rows(rig)


def _count_rows(rig: Rig) -> None:
    rows = 0
    # A full disk leaves empty files, and then the trace holds the better reason.
    for path in (path for path in rig.scratch.glob("*.db") if path.stat().st_size):
        with contextlib.closing(sqlite3.connect(path)) as connection:
            try:
                rows += connection.execute("SELECT count(*) FROM docs").fetchone()[0]
            except sqlite3.Error as error:
                raise Fault(f"can't count the rows in {path.name}: {error}") from error
    rig.metrics |= {"sqlite_rows": rows, "rows_expected": len(rig.docs) + (rig.trial.m or 0)}


def _assess_pool(evidence: Evidence) -> None:
    due, rows = evidence.number("rows_expected"), evidence.number("sqlite_rows")
    evidence.require_all_markers(due)
    # The earlier harness shared one folder between cells, and Windows kept its files.
    leftover = rows - due if rows - due == evidence.metrics.get("previous_cell_rows") else 0
    evidence.metrics |= {"leftover_rows": leftover, "own_rows": rows - leftover}
    _expect_no_errors(evidence)
    evidence.expect(rows - leftover == due, f"{rows:g} rows where {due:g} were due")
    if evidence.trial.engine:
        pids, m = evidence.number("marker_pids"), evidence.trial.m
        evidence.expect(pids == m, f"{m} pipes ran in {pids:g} processes")


async def _threads4(rig: Rig) -> None:
    folder = rig.scratch / "scanned" / "input"
    folder.mkdir(parents=True)
    for name in rig.docs:
        (folder / name).write_text(f"text of {name}", encoding="utf-8")
    async with open_pipes(rig) as pipes:
        rig.clock.enter("warm_up")
        pipeline = pipelines.filesys(folder, (rig.provider, rig.work(label="appx")))
        try:
            await pipes.start(pipeline, threads=_CONTROL_THREADS)
        except Fault:
            # `use` also raises when the task has run to its end between two of its polls.
            await pipes.until_markers(1, rig.deadlines.markers)
            if not rig.capture.trace.markers:
                raise
        rig.clock.enter("measured")
        await pipes.until_markers(len(rig.docs), rig.deadlines.document)


def _assess_control(evidence: Evidence) -> None:
    evidence.require_all_markers(evidence.number("docs"))
    _expect_no_errors(evidence)


def _expect_no_errors(evidence: Evidence) -> None:
    errors, markers = evidence.number("node_errors"), evidence.number("markers")
    evidence.expect(not errors, f"{errors:g} of {markers:g} documents raised an error")


async def _idiom(rig: Rig) -> None:
    params = rig.work(conn="module")
    await langchain.run(rig, f"{_CHAINS}:{rig.trial.variant}", params=params, docs=rig.docs)


def _assess_idiom(evidence: Evidence) -> None:
    docs, done, failed = map(evidence.number, ("docs", "n_ok", "n_err"))
    evidence.require(done + failed == docs, f"{done + failed:g} of {docs:g} documents are counted")
    if evidence.trace:
        evidence.require_all_markers(docs)
        evidence.require(evidence.number("node_errors") == failed, "its markers and counts differ")
    wall_s = evidence.number("wall_s")
    evidence.require(wall_s > 0, "it took no time")
    # How many documents were waiting at once, on average.
    evidence.metrics["overlap"] = round(done * evidence.number("io_s") / wall_s, 2)
    evidence.expect(not failed, f"{failed:g} of {docs:g} documents raised an error")


BENCH = Bench(
    NAME,
    axes=("engine", "conn", "m"),
    settings=ConcurrentProcessing,
    plan=_plan,
    variants={
        "engine": Variant(_warm_pool, _assess_pool),
        "langchain": Variant(_langchain_pool, _assess_pool),
        "threads4": Variant(_threads4, _assess_control),
        **dict.fromkeys(_IDIOMS, Variant(_idiom, _assess_idiom)),
    },
    figures=("wall_s", "warm_s", "p50_ms", "node_errors", "n_ok", "sqlite_rows", "rotating_pipes"),
)
