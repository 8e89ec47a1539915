"""Apply a profile, the variables and the filters to a matrix."""

import dataclasses
import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from harness import limits, shipped, text
from harness.benches.audit import bench as audit
from harness.benches.audit.subjects import as_structure
from harness.benches.declaration import Bench, Benches
from harness.benches.registry import settings_of
from harness.errors import BadInput, suggest
from harness.model.bench import Settings
from harness.model.clock import budget_seconds, duration
from harness.model.section import fold, os_word
from harness.model.trial import Cell, Trial
from harness.plan import cells, matrix_file
from harness.plan.pins import Pins, pins_for
from harness.plan.schema import AXES, Matrix, Profile
from harness.plan.selectors import Audit, Selectors
from harness.plan.variables import Variables
from harness.store.records import why_not_storable
from harness.store.redact import redact
from provision.engine import EngineSpec

_Benches = Mapping[Cell, Sequence[str]]
_Trials = Mapping[Cell, tuple[Trial, ...]]
_AUDIT_ENGINE = "reference-pool"
_CHANGE_AXES = ("ENGINE_DIR", "ROCKETRIDE_URI", "RR_ENGINE_VERSION", "BENCH_MS")


@dataclass(frozen=True)
class Selection:
    cells: _Trials
    engines: Mapping[str, EngineSpec]
    reps: int
    profile: str | None
    matrix: Matrix
    variables: Variables
    settings: Mapping[str, Settings]
    warnings: Sequence[str] = ()
    until_settled: bool = False
    budget_s: float | None = None

    @property
    def sequential(self) -> bool:
        """Whether `reps` is only a ceiling."""
        return self.until_settled or self.budget_s is not None

    @property
    def trials(self) -> list[Trial]:
        return list(dict.fromkeys(trial for trials in self.cells.values() for trial in trials))

    @property
    def engines_by_os(self) -> list[tuple[str, str]]:
        """Each OS with each of its engines."""
        return list(dict.fromkeys((cell.os, cell.engine) for cell in self.cells if cell.engine))

    def pins(self, cell: Cell) -> Pins:
        return pins_for(self.matrix, cell.venv, self.engines.get(cell.engine or ""))

    def without(self, left_out: Collection[Cell]) -> "Selection":
        kept = {cell: trials for cell, trials in self.cells.items() if cell not in left_out}
        return dataclasses.replace(self, cells=kept)

    def bench(self, trial: Trial) -> Bench:
        return self.matrix.known_benches[trial.bench]

    def benches(self, cell: Cell) -> list[str]:
        return list(dict.fromkeys(trial.bench for trial in self.cells[cell]))

    def announcements(self) -> list[str]:
        return [*self.variables.announcements(), *(f"Warning: {each}" for each in self.warnings)]

    def describe(self) -> str:
        scope = f"The profile {self.profile}" if self.profile else "The matrix"
        cells, trials = text.count(len(self.cells), "cell"), text.count(len(self.trials), "trial")
        reps = f"{'up to ' if self.sequential else ''}{text.count(self.reps, 'rep')} each"
        if self.until_settled:
            reps += ", until settled"
        if self.budget_s:
            reps += f", within {duration(self.budget_s)}"
        return f"{scope} gives {cells} with {trials}, at {reps}."


def load_matrix(given: Path | None) -> Matrix:
    here = Path("matrix.yaml")
    own = here.is_file() and not here.samefile(shipped.MATRIX)
    return matrix_file.load(given or (here if own else shipped.MATRIX))


def select(
    selectors: Selectors, *, only_os: str | None = None, builds: Path | None = None
) -> Selection:
    """`builds` are the published builds, for `lines-of-code` if the matrix names none."""
    matrix, variables = load_matrix(selectors.matrix), Variables.read()
    if selectors.audit:
        matrix = matrix.model_copy(update={"nodes": _nodes(selectors.audit, matrix)})
    scope = _scope_for(selectors, _counting_published(matrix) if builds else matrix, variables)
    chosen = scope.filtered(selectors)
    if only_os:
        chosen = _for_os(chosen, only_os)
    settings = _settings(matrix, scope.profile, variables, builds)
    if any("audit" in benches for benches in chosen.values()):
        settings["audit"] = audit.Audit(**dict(settings["audit"])).of(matrix.nodes)
    selection = Selection(
        cells=_trials(chosen, matrix.known_benches, settings),
        engines={spec.name: spec for spec in map(variables.engine_for, matrix.specs.values())},
        reps=_given_reps(selectors) or variables.reps or scope.profile.reps or matrix.reps,
        profile=scope.name,
        matrix=matrix,
        variables=variables,
        settings=settings,
        warnings=tuple(cells.warnings(matrix, scope.axes)),
        until_settled=(
            scope.profile.until_settled
            if selectors.until_settled is None
            else selectors.until_settled
        ),
        budget_s=_budget_s(scope.profile.budget if selectors.budget is None else selectors.budget),
    )
    _refuse_labels_without_a_release(selection, scope.axes)
    _refuse_too_many_reps(selection)
    _refuse_unstorable_trials(selection)
    return selection


def _counting_published(matrix: Matrix) -> Matrix:
    """With the published builds at hand, the profile `published` can judge all five results."""
    profile = matrix.profiles.get("published")
    if not (profile and profile.bench) or "lines-of-code" in profile.bench:
        return matrix
    longer = profile.model_copy(update={"bench": (*profile.bench, "lines-of-code")})
    return matrix.model_copy(update={"profiles": {**matrix.profiles, "published": longer}})


class _Scope:
    """The cells that filters choose from: a profile's, or with no name the whole matrix's."""

    def __init__(
        self,
        name: str | None,
        matrix: Matrix,
        variables: Variables,
        ms: Collection[int] = (),
        named: Collection[str] = (),
        venvs: Collection[str] = (),
        profile: Profile | None = None,
    ) -> None:
        """Those of `ms` and `venvs` that the scope lacks are added to it. `named` are benches.

        `profile` takes the place of the named one.
        """
        self.name = name
        self.profile = profile or (matrix.profiles[name] if name else Profile())
        self.axes = self.profile.model_copy(update={"m": variables.ms or self.profile.m})
        points = cells.combinations(matrix, self.axes)
        self.ms = {point.m for point in points}
        spaces = [self.axes]
        for axis, asked in (("m", ms), ("venv", venvs)):
            present = {getattr(point, axis) for point in points}
            if added := tuple(value for value in asked if value not in present):
                more = [space.model_copy(update={axis: added}) for space in spaces]
                points += [point for space in more for point in cells.combinations(matrix, space)]
                spaces += more
        self._points = variables.points_for(points, matrix.specs)
        known = matrix.known_benches
        usual = [key for key, bench in known.items() if not bench.optional or fold(key) in named]
        self._benches = self.profile.bench or tuple(usual)
        self._cells = cells.cells_for(self._points, [known[key] for key in self._benches])
        self._where = f"in the profile {name!r}" if name else "in the matrix"
        if changed_by := [each for each in _CHANGE_AXES if each in variables.in_force]:
            self._where += f", with {text.listed(changed_by)} set"

    def unmatched_filter(self, selectors: Selectors) -> str | None:
        """Says which filter names a value that is not in scope."""
        known = {axis: {str(getattr(point, axis)) for point in self._points} for axis in AXES}
        known |= {"bench": set(self._benches), "cell": {cell.id for cell in self._cells}}
        for name, wanted in selectors.filters:
            words = set(map(fold, known[name]))
            for value in wanted:
                if _word(name, value) not in words:
                    return f"--{name} {value} matches no cell. {suggest(value, known[name])}"
        return None

    def filtered(self, selectors: Selectors) -> _Benches:
        if not self._cells:
            raise BadInput(f"{self._where}, `exclude` leaves no cell. Exclude less.")
        if problem := self.unmatched_filter(selectors):
            raise BadInput(f"{self._where}, {problem}")
        wanted = {name: {_word(name, each) for each in words} for name, words in selectors.filters}
        kept = {
            cell: passing
            for cell, benches in self._cells.items()
            if (passing := [bench for bench in benches if _passes(cell, bench, wanted)])
        }
        if not kept:
            raise BadInput(
                f"{self._where}, no cell passes all the filters. `rrmatrix plan` lists the cells."
            )
        return kept


def _scope_for(selectors: Selectors, matrix: Matrix, variables: Variables) -> _Scope:
    """The profile named; or else `quick`, unless a file is named or a filter looks outside it."""
    profiles = {fold(name): name for name in matrix.profiles}
    ms, named = _asked_ms(selectors), set(map(fold, dict(selectors.filters).get("bench", ())))
    venvs = _asked_venvs(selectors, matrix)
    if "audit" in named and not matrix.nodes:
        raise BadInput("there is no node to audit. Run `rrmatrix audit NODE_DIR`, or add `nodes`.")
    if matrix.nodes:
        named.add("audit")
    if (name := selectors.profile) is not None:
        if fold(name) not in profiles:
            raise BadInput(f"the matrix has no profile {name!r}. {suggest(name, matrix.profiles)}")
        name = profiles[fold(name)]
    if selectors.audit:
        profile = _audit_profile(selectors, matrix, name)
        return _Scope(name, matrix, variables, ms, venvs=venvs, profile=profile)
    if name:
        return _Scope(name, matrix, variables, ms, named, venvs)
    if selectors.matrix is None and "quick" in profiles:
        # An M that the whole matrix lacks too is no reason to leave `quick`.
        known = _Scope(None, matrix, variables).ms if ms else set()
        new_ms = [m for m in ms if m not in known]
        quick = _Scope(profiles["quick"], matrix, variables, new_ms, named, venvs)
        if not quick.unmatched_filter(selectors):
            return quick
    return _Scope(None, matrix, variables, ms, named, venvs)


def _audit_profile(selectors: Selectors, matrix: Matrix, name: str | None) -> Profile:
    """One reference engine, unless a filter, a profile or a matrix file chooses the engines."""
    changes: dict[str, object] = {"bench": ("audit",)}
    if name:
        return matrix.profiles[name].model_copy(update=changes)
    if dict(selectors.filters).keys() & {"engine", "cell"}:
        changes["engine"] = tuple(matrix.engines)
    elif selectors.matrix is None:
        changes["engine"] = tuple(x for x in matrix.engines if fold(x) == fold(_AUDIT_ENGINE))
    return Profile().model_copy(update=changes)


def _nodes(asked: Audit, matrix: Matrix) -> tuple[audit.Node, ...]:
    """The command line's nodes or else the file's, with the command line's options."""
    nodes = tuple(audit.Node(path=path) for path in dict.fromkeys(asked.nodes)) or matrix.nodes
    if not 1 <= len(nodes) <= limits.NODES or len(asked.samples) > limits.NODE_CASES:
        raise BadInput(
            f"an audit takes 1 to {limits.NODES} nodes, and up to {limits.NODE_CASES} samples. "
            "Give each node's folder, as in `rrmatrix audit path/to/node`."
        )
    given = {"samples": asked.samples, "remembers": asked.remembers}
    changes: dict[str, object] = {key: value for key, value in given.items() if value}
    if asked.config is not None:
        if not isinstance(as_structure(asked.config), dict):
            raise BadInput(
                f"--config is {asked.config!r:.80}, which is no JSON object. Write one such as "
                '{"size": 10}, in your shell\'s quotes.'
            )
        changes["config"] = asked.config
    return tuple(node.model_copy(update=changes) for node in nodes)


def _asked_ms(selectors: Selectors) -> list[int]:
    words = [word.strip() for name, values in selectors.filters if name == "m" for word in values]
    for word in words:
        if not (re.fullmatch(r"[1-9][0-9]{0,8}", word) and int(word) <= limits.M):
            raise BadInput(
                f"--m {word} is not a pool size. Give a number from 1 to {limits.M}, and repeat "
                "--m for several."
            )
    return list(dict.fromkeys(map(int, words)))


def _asked_venvs(selectors: Selectors, matrix: Matrix) -> list[str]:
    spelling = {fold(name): name for name in matrix.venvs}
    words = dict(selectors.filters).get("venv", ())
    for word in words:
        if fold(word) not in spelling:
            raise BadInput(f"the matrix has no venv {word!r}. {suggest(word, matrix.venvs)}")
    return list(dict.fromkeys(spelling[fold(word)] for word in words))


def _word(name: str, value: str) -> str:
    return os_word(value) if name == "os" else fold(value)


def _passes(cell: Cell, bench: str, wanted: Mapping[str, set[str]]) -> bool:
    """A cell passes the filter of an axis that it does not depend on."""
    facts = {**vars(cell), "venv": cell.venv or "", "cell": cell.id, "bench": bench}
    return all(facts[name] is None or fold(facts[name]) in wanted[name] for name in wanted)


def _for_os(chosen: _Benches, os: str) -> _Benches:
    if here := {cell: benches for cell, benches in chosen.items() if cell.os == os}:
        return here
    raise BadInput(
        f"none of the selected cells is for {os}. Run them on their own OS, or add {os} to the "
        "matrix."
    )


def _settings(
    matrix: Matrix, profile: Profile, variables: Variables, builds: Path | None
) -> dict[str, Settings]:
    settings = settings_of(matrix.known_benches, matrix.benches, profile.benches)
    if variables.isolation_pipes:
        resized = {"pipes": variables.isolation_pipes}
        settings["data-isolation"] = settings["data-isolation"].model_copy(update=resized)
    if builds and not dict(settings["lines-of-code"])["builds"]:
        settings["lines-of-code"] = settings["lines-of-code"].model_copy(update={"builds": builds})
    return settings


def _trials(chosen: _Benches, benches: Benches, settings: Mapping[str, Settings]) -> _Trials:
    planned: dict[Cell, tuple[Trial, ...]] = {}
    distinct: set[Trial] = set()
    for cell, names in chosen.items():
        if trials := [
            dataclasses.replace(each, venv=cell.venv)
            for name in names
            for each in benches[name].trials(settings[name], cell)
        ]:
            planned[cell] = tuple(trials)
            distinct.update(trials)
        if len(distinct) > limits.TRIALS:
            raise BadInput(f"the selection is past the limit of {limits.TRIALS} trials. Narrow it.")
    if not planned:
        raise BadInput("the benches' `variants` leave nothing to run. Name more of them.")
    return planned


def _budget_s(written: str | None) -> float | None:
    try:
        return None if written is None else budget_seconds(written)
    except ValueError as error:
        raise BadInput(f"--budget is {written!r:.40}. {error}") from error


def _given_reps(selectors: Selectors) -> int | None:
    if selectors.reps is not None and not 1 <= selectors.reps <= limits.REPS:
        raise BadInput(f"--reps is {selectors.reps}. Give a number from 1 to {limits.REPS}.")
    return selectors.reps


def _refuse_labels_without_a_release(selection: Selection, axes: Profile) -> None:
    """Otherwise another kind of machine would stand in for the one that the file names."""
    selected = set(selection.engines_by_os)
    for (os, name), labels in cells.runner_labels(selection.matrix, axes).items():
        spec = selection.variables.engine_for(selection.matrix.specs[name])
        if (os, spec.name) in selected and spec.release and not any(map(cells.has_release, labels)):
            raise BadInput(
                f"RocketRide publishes no engine for {text.listed(labels)}, so {spec.name} can't "
                f"run there. Write `{os}` in the matrix file, or give the engine as a `dir` or an "
                "`archive`."
            )


def _refuse_unstorable_trials(selection: Selection) -> None:
    """A trial that is not read back as itself would be lost, and its failures with it."""
    key = selection.variables.key
    seen: dict[str, Trial] = {}
    for trial in selection.trials:
        if why := why_not_storable(trial, key):
            raise BadInput(redact(f"the trial {trial.title:.200} can't be stored: {why}.", key))
        if (other := seen.setdefault(trial.folder.casefold(), trial)) != trial:
            fix = "Give each a `case` of its own."
            if other.venv != trial.venv:  # It follows the case, so the two may run together.
                fix = f"Rename the venv {trial.venv or other.venv!r}."
            raise BadInput(f"{other.title} and {trial.title} would share a folder. {fix}")


def _refuse_too_many_reps(selection: Selection) -> None:
    os, trials = Counter(trial.os for trial in selection.trials).most_common(1)[0]
    if trials * selection.reps > limits.RUN_REPS:
        raise BadInput(
            f"{trials} trials on {os} at {selection.reps} reps each are past the limit of "
            f"{limits.RUN_REPS} reps in one run. Lower the reps, or select fewer cells."
        )
