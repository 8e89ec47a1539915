"""What does a process for each pipe cost? The same work on threads and on processes, both sides."""

from pathlib import Path

from harness.benches.cost import evidence, settings
from harness.benches.declaration import Bench
from harness.imports import lazy
from harness.model.bench import Variant

_ON_ENGINE = lazy(f"{__name__}.drive:on_engine")
_ON_LANGCHAIN = lazy(f"{__name__}.drive:on_langchain")

BENCH = Bench(
    settings.NAME,
    axes=("engine", "m"),
    settings=settings.Cost,
    plan=settings.plan,
    variants={
        name: Variant(_ON_ENGINE if side.engine else _ON_LANGCHAIN, evidence.assess)
        for name, side in settings.SIDES.items()
    },
    figures=evidence.FIGURES,
    metrics=evidence.METRICS,
    sections=lazy(f"{__name__}.sections:sections"),
    headlines=lazy(f"{__name__}.sections:headlines"),
    inputs=settings.inputs,
    variables=settings.variables,
    node=Path(__file__).with_name("cost_node"),
    title="what isolation costs",
    optional=True,
)
