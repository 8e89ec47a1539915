"""Expand the axes into combinations, and those into the cells that the benches need."""

import itertools
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from harness import limits
from harness.benches.registry import BENCHES
from harness.errors import BadInput
from harness.model.trial import Cell
from harness.plan.schema import AXES, Matrix, Pattern

Values = Mapping[str, Sequence[Any]]


def combinations(matrix: Matrix, profile: Pattern) -> list[Cell]:
    """Every point of the matrix, with a value on each axis."""
    axes = _axes(matrix, profile)
    excluded = {cell for pattern in matrix.matrix.exclude for cell in _matches(pattern, axes)}
    points = dict.fromkeys(cell for cell in _product(axes) if cell not in excluded)
    for pattern in matrix.matrix.include:
        # As in GitHub Actions, an entry that fits a combination already there adds no other.
        for entry in _entries(pattern):
            if not any(_fits(cell, entry) for cell in points):
                points |= dict.fromkeys(_product({**axes, **entry}))
                _refuse_too_many(len(points))
    return [cell for cell in points if _fits(cell, _given(profile))]


def cells_for(points: Iterable[Cell], benches: Iterable[str]) -> dict[Cell, list[str]]:
    """Each bench sees the points without the axes that it does not depend on."""
    cells: dict[Cell, list[str]] = {}
    points = list(points)
    for name in benches:
        axes = BENCHES[name].axes
        seen = (Cell(point.os, **{axis: getattr(point, axis) for axis in axes}) for point in points)
        for cell in dict.fromkeys(seen):
            cells.setdefault(cell, []).append(name)
    _refuse_clashing_ids(cells)
    oses = list(dict.fromkeys(point.os for point in points))
    return dict(sorted(cells.items(), key=lambda entry: oses.index(entry[0].os)))


def idle_excludes(matrix: Matrix) -> Iterator[int]:
    """The entries of `exclude` that match nothing, under any profile."""
    spaces = [_axes(matrix, profile) for profile in (Pattern(), *matrix.profiles.values())]
    for index, pattern in enumerate(matrix.matrix.exclude):
        given = _given(pattern)
        overlaps = ([set(given[axis]) & set(axes[axis]) for axis in given] for axes in spaces)
        if not given or not any(map(all, overlaps)):
            yield index


def _axes(matrix: Matrix, profile: Pattern) -> Values:
    return {axis: getattr(profile, axis) or getattr(matrix.matrix, axis) for axis in AXES}


def _given(pattern: Pattern) -> Values:
    return {axis: getattr(pattern, axis) for axis in AXES if getattr(pattern, axis)}


def _entries(pattern: Pattern) -> Iterator[Values]:
    """A pattern with lists in it stands for one entry for each choice from them."""
    given = _given(pattern)
    _refuse_too_many(math.prod(map(len, given.values())))
    for choice in itertools.product(*given.values()):
        yield {axis: [value] for axis, value in zip(given, choice, strict=True)}


def _matches(pattern: Pattern, axes: Values) -> Iterator[Cell]:
    return _product({**axes, **_given(pattern)})


def _fits(cell: Cell, values: Values) -> bool:
    return all(getattr(cell, axis) in allowed for axis, allowed in values.items())


def _product(axes: Values) -> Iterator[Cell]:
    _refuse_too_many(math.prod(map(len, axes.values())))
    return itertools.starmap(Cell, itertools.product(*(axes[axis] for axis in AXES)))


def _refuse_too_many(count: int) -> None:
    if count > limits.CELLS:
        raise BadInput(
            f"the matrix has {count} cells, past the limit of {limits.CELLS}. Shorten its axes."
        )


def _refuse_clashing_ids(cells: Iterable[Cell]) -> None:
    """Ids that differ only in case or punctuation would share a venv folder."""
    seen: dict[str, Cell] = {}
    for cell in cells:
        other = seen.setdefault(re.sub(r"[\W_]+", "-", cell.id.casefold()), cell)
        if other != cell:
            raise BadInput(
                f"the cells {other.id} and {cell.id} would share a folder. "
                f"Rename the engine {cell.engine or other.engine!r}."
            )
