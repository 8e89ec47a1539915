"""Apply a profile, the variables and the filters to a matrix."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from harness import limits, shipped, text
from harness.benches.registry import BENCHES, settings_of
from harness.errors import BadInput, suggest
from harness.model.section import fold, os_word
from harness.model.trial import Cell, Trial
from harness.plan import cells, matrix_file
from harness.plan.schema import Matrix, Profile
from harness.plan.selectors import Selectors
from harness.plan.variables import Variables
from provision.engine import EngineSpec

_Benches = Mapping[Cell, Sequence[str]]


@dataclass(frozen=True)
class Selection:
    cells: Mapping[Cell, tuple[Trial, ...]]
    engines: Mapping[str, EngineSpec]
    reps: int
    profile: str | None
    matrix: Matrix
    variables: Variables

    @property
    def trials(self) -> list[Trial]:
        return list(dict.fromkeys(trial for trials in self.cells.values() for trial in trials))

    def benches(self, cell: Cell) -> list[str]:
        return list(dict.fromkeys(trial.bench for trial in self.cells[cell]))

    def describe(self) -> str:
        scope = f"The profile {self.profile}" if self.profile else "The matrix"
        cells, trials = text.count(len(self.cells), "cell"), text.count(len(self.trials), "trial")
        return f"{scope} gives {cells} with {trials}, at {text.count(self.reps, 'rep')} each."


def load_matrix(given: Path | None) -> Matrix:
    here = Path("matrix.yaml")
    own = here.is_file() and not here.samefile(shipped.MATRIX)
    return matrix_file.load(given or (here if own else shipped.MATRIX))


def select(selectors: Selectors, *, only_os: str | None = None) -> Selection:
    matrix, variables = load_matrix(selectors.matrix), Variables.read()
    specs = {name: engine.spec(name) for name, engine in matrix.engines.items()}

    def expand(name: str | None) -> _Benches:
        profile = _profile(matrix, name)
        points = variables.points_for(cells.combinations(matrix, profile), specs)
        return cells.cells_for(points, profile.bench or BENCHES)

    name = selectors.profile
    implied = name is None and selectors.matrix is None and "quick" in matrix.profiles
    if implied and _stray_filter(selectors, expand("quick")) is None:
        name = "quick"
    profile = _profile(matrix, name)
    chosen = _filtered(expand(name), selectors, name, only_os)
    settings = settings_of(matrix.benches, profile.benches)
    if variables.isolation_pipes:
        resized = {"pipes": variables.isolation_pipes}
        settings["data-isolation"] = settings["data-isolation"].model_copy(update=resized)
    planned = {
        cell: tuple(
            trial for bench in benches for trial in BENCHES[bench].trials(settings[bench], cell)
        )
        for cell, benches in chosen.items()
    }
    planned = {cell: trials for cell, trials in planned.items() if trials}
    if not planned:
        raise BadInput("the benches' `variants` leave nothing to run. Name more of them.")
    reps = selectors.reps
    if reps is not None and not 1 <= reps <= limits.REPS:
        raise BadInput(f"--reps is {reps}. Give a number from 1 to {limits.REPS}.")
    return Selection(
        planned,
        {spec.name: spec for spec in map(variables.engine_for, specs.values())},
        reps or variables.reps or profile.reps or matrix.reps,
        name,
        matrix,
        variables,
    )


def _profile(matrix: Matrix, name: str | None) -> Profile:
    if name is not None and name not in matrix.profiles:
        raise BadInput(f"the matrix has no profile {name!r}. {suggest(name, matrix.profiles)}")
    return matrix.profiles[name] if name else Profile()


def _values(cell: Cell, benches: Sequence[str], name: str) -> list[str]:
    """What a cell shows to a filter: nothing, on an axis that it does not depend on."""
    if name == "bench":
        return list(benches)
    value = cell.id if name == "cell" else getattr(cell, name)
    return [] if value is None else [str(value)]


def _word(name: str, value: str) -> str:
    return os_word(value) if name == "os" else fold(value)


def _stray_filter(selectors: Selectors, among: _Benches) -> str | None:
    """Says which filter names a value that no cell has."""
    for name, wanted in selectors.filters:
        known = {value for cell, benches in among.items() for value in _values(cell, benches, name)}
        for value in wanted:
            if _word(name, value) not in map(fold, known):
                return f"--{name} {value} matches no cell. {suggest(value, known)}"
    return None


def _filtered(
    among: _Benches, selectors: Selectors, profile: str | None, only_os: str | None
) -> _Benches:
    scope = f"in the profile {profile!r}" if profile else "in the matrix"
    if stray := _stray_filter(selectors, among):
        raise BadInput(f"{scope}, {stray}")
    wanted = {name: {_word(name, value) for value in values} for name, values in selectors.filters}

    def passes(cell: Cell, bench: str) -> bool:
        shown = ((name, _values(cell, [bench], name)) for name in wanted)
        return all(fold(value) in wanted[name] for name, values in shown for value in values)

    kept = {
        cell: [each for each in benches if passes(cell, each)] for cell, benches in among.items()
    }
    kept = {cell: benches for cell, benches in kept.items() if benches}
    if not kept:
        raise BadInput(f"{scope}, no cell passes all the filters. `rrmatrix plan` lists the cells.")
    here = {cell: benches for cell, benches in kept.items() if only_os in {None, cell.os}}
    if not here:
        raise BadInput(
            f"none of the selected cells is for {only_os}. Run them on their own OS, or add "
            f"{only_os} to the matrix."
        )
    return here
