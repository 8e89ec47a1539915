"""What does a process for each pipe cost? The same work on threads and on processes, both sides."""

from pathlib import Path

from harness.benches.cost import drive, evidence, sections, settings
from harness.benches.declaration import Bench
from harness.model.bench import Variant

BENCH = Bench(
    settings.NAME,
    axes=("engine", "m"),
    settings=settings.Cost,
    plan=settings.plan,
    variants={
        name: Variant(drive.on_engine if side.engine else drive.on_langchain, evidence.assess)
        for name, side in settings.SIDES.items()
    },
    figures=evidence.FIGURES,
    metrics=evidence.METRICS,
    sections=sections.sections,
    headlines=sections.headlines,
    inputs=settings.inputs,
    node=Path(__file__).with_name("cost_node"),
    title="what isolation costs",
    optional=True,
)
