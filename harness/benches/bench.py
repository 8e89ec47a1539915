"""What a bench module provides."""

from collections.abc import Callable, Coroutine, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from harness.drive.rig import Rig
from harness.model.evidence import Evidence
from harness.model.section import OneOrMore, Section
from harness.model.trial import Cell, Trial


class Settings(Section):
    """A bench's parameters, under `benches:` in the matrix file."""

    variants: OneOrMore[str] = ()
    """By default, all."""


@dataclass(frozen=True)
class Variant:
    run: Callable[[Rig], Coroutine[Any, Any, None]]
    """Does one rep, and records what happened. It judges nothing."""
    assess: Callable[[Evidence], None]
    """Judges the record of one rep, ours or imported. It runs nothing."""


@dataclass(frozen=True)
class Bench:
    name: str
    axes: tuple[Literal["engine", "conn", "m"], ...]
    """What it depends on, beside the OS."""
    settings: type[Settings]
    plan: Callable[[Any, Cell], Iterable[Trial]]
    """Its trials in one cell, given its settings. A trial that names an engine is given one."""
    variants: Mapping[str, Variant]
    figures: tuple[str, ...]
    """The metrics that a report shows, in order."""

    def trials(self, settings: Settings, cell: Cell) -> list[Trial]:
        wanted = settings.variants or self.variants
        return [trial for trial in self.plan(settings, cell) if trial.variant in wanted]
