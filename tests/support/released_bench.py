"""The example of the first release's manual, which must keep working unchanged."""

from collections.abc import Iterator

from harness.benches.bench import Bench, Settings, Variant

from harness.drive.pipes import open_pipes
from harness.drive.rig import Rig
from harness.model.evidence import Evidence
from harness.model.section import Docs
from harness.model.trial import Cell, Trial


class Latency(Settings):
    docs: Docs = 20


def _plan(settings: Latency, cell: Cell) -> Iterator[Trial]:
    params = {"docs": settings.docs, "io_s": 0.0}
    yield Trial("latency", "engine", cell.os, cell.engine, m=1, params=params)


async def _run(rig: Rig) -> None:
    async with open_pipes(rig) as pipes:
        pool = await pipes.warm([0])
        await pipes.feed(pool, rig.docs)
        await pipes.collect()


def _assess(evidence: Evidence) -> None:
    evidence.require_all_markers(evidence.number("docs") + 1)  # Or the rep is `invalid`.
    evidence.expect(not evidence.number("node_errors"), "a document failed")  # Or it is `check`.


BENCH = Bench(
    "latency",
    axes=("engine",),
    settings=Latency,
    plan=_plan,
    variants={"engine": Variant(_run, _assess)},
    figures=("p50_ms", "p99_ms"),
)
