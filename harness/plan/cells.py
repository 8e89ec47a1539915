"""Expand the axes into combinations, and those into the cells that the benches need."""

import itertools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from harness import limits
from harness.benches.registry import BENCHES
from harness.errors import BadInput
from harness.model.section import folder_key
from harness.model.trial import Cell
from harness.plan.schema import AXES, Matrix, Pattern

_Values = Mapping[str, Sequence[Any]]
_Entry = tuple[Any, ...]
"""One value for each of `AXES`, where `None` stands for any."""


def combinations(matrix: Matrix, profile: Pattern) -> list[Cell]:
    """Every point of the matrix, with a value on each axis."""
    axes = _axes(matrix, profile)
    _refuse_too_many(math.prod(map(len, axes.values())))
    excluded = set(_entries(matrix.matrix.exclude))
    product = itertools.product(*axes.values())
    points = dict.fromkeys(each for each in product if excluded.isdisjoint(_entries_fitting(each)))
    # As in GitHub Actions, an entry that fits one of these combinations adds no other.
    present = {entry for point in points for entry in _entries_fitting(point)}
    for entry in dict.fromkeys(_entries(matrix.matrix.include)):
        if entry not in present and _is_within(entry, profile):
            choices = ([v] if v else axes[axis] for axis, v in zip(AXES, entry, strict=True))
            points |= dict.fromkeys(itertools.product(*choices))
            _refuse_too_many(len(points))
    return list(itertools.starmap(Cell, points))


def cells_for(points: Sequence[Cell], benches: Iterable[str]) -> dict[Cell, list[str]]:
    """Each bench sees the points without the axes that it does not depend on."""
    cells: dict[Cell, list[str]] = {}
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
    spaces = [
        {axis: set(values) for axis, values in _axes(matrix, profile).items()}
        for profile in (Pattern(), *matrix.profiles.values())
    ]
    for index, pattern in enumerate(matrix.matrix.exclude):
        given = pattern.given.items()
        if not any(all(space[axis] & set(values) for axis, values in given) for space in spaces):
            yield index


def _axes(matrix: Matrix, profile: Pattern) -> _Values:
    return {axis: getattr(profile, axis) or getattr(matrix.matrix, axis) for axis in AXES}


def _entries(patterns: Iterable[Pattern]) -> Iterator[_Entry]:
    """A pattern with lists in it stands for one entry for each choice from them."""
    for pattern in patterns:
        yield from itertools.product(*(pattern.given.get(axis, [None]) for axis in AXES))


def _entries_fitting(point: _Entry) -> Iterator[_Entry]:
    """The 16 entries that match a point. Looking these up is quicker than scanning long lists."""
    return itertools.product(*((value, None) for value in point))


def _is_within(entry: _Entry, profile: Pattern) -> bool:
    values = dict(zip(AXES, entry, strict=True))
    return all(values[axis] in {None, *allowed} for axis, allowed in profile.given.items())


def _refuse_too_many(count: int) -> None:
    if count > limits.CELLS:
        raise BadInput(
            f"the matrix has {count} combinations, past the limit of {limits.CELLS}. "
            "Shorten its axes or its `include`."
        )


def _refuse_clashing_ids(cells: Iterable[Cell]) -> None:
    seen: dict[str, Cell] = {}
    for cell in cells:
        other = seen.setdefault(folder_key(cell.id), cell)
        if other != cell:
            raise BadInput(
                f"the cells {other.id} and {cell.id} would share a folder. "
                f"Rename the engine {cell.engine or other.engine!r}."
            )
