"""One workflow as a pipe and as a LangChain program: how much is there to write?"""

from collections.abc import Iterator
from pathlib import Path

from harness import code_size, shipped
from harness.benches.declaration import Bench
from harness.drive.rig import Rig
from harness.errors import BadInput, Fault
from harness.model.bench import Settings, Variant, amount
from harness.model.evidence import Evidence
from harness.model.section import MatrixPath
from harness.model.trial import Cell, Trial

NAME = "lines-of-code"


class LinesOfCode(Settings):
    builds: MatrixPath | None = None
    """A folder with the published builds. Without it, our own pair is counted."""


def _plan(settings: LinesOfCode, cell: Cell) -> Iterator[Trial]:
    if settings.builds:
        params = {"builds": str(settings.builds)}
        yield Trial(NAME, "engine", cell.os, case="published", params=params)
    else:
        yield Trial(NAME, "engine", cell.os, case="sample")


async def _count(rig: Rig) -> None:
    rig.clock.enter("measured")
    folder = Path(str(rig.trial.params.get("builds", shipped.SAMPLES / "builds")))
    try:
        rig.metrics |= code_size.measure(folder)
    except BadInput as error:
        raise Fault(str(error)) from error


def _assess(evidence: Evidence) -> None:
    evidence.require(evidence.number("builds"), "no build was counted")


BENCH = Bench(
    NAME,
    axes=(),
    settings=LinesOfCode,
    plan=_plan,
    variants={"engine": Variant(_count, _assess, "subject", deterministic=True)},
    figures=(
        "rocketride_lines",
        "langchain_lines",
        "line_ratio",
        "median_line_ratio",
        "code_line_ratio",
        "char_ratio",
    ),
    metrics={
        "builds": amount("Pairs of builds"),
        "rocketride_lines": amount("Lines, RocketRide"),
        "langchain_lines": amount("Lines, LangChain"),
        "rocketride_chars": amount("Characters, RocketRide"),
        "langchain_chars": amount("Characters, LangChain"),
        "rocketride_code_lines": amount("Lines of code, RocketRide"),
        "langchain_code_lines": amount("Lines of code, LangChain"),
        "line_ratio": amount("Median ratio of lines", "×"),
        "median_line_ratio": amount("Ratio of the median lines", "×"),
        "code_line_ratio": amount("Ratio of the lines of code", "×"),
        "char_ratio": amount("Ratio of the characters", "×"),
    },
    title="code size",
    inputs=lambda settings, trial: [settings.builds] if settings.builds else [],
    is_published=lambda trial: trial.case == "published",
)
