"""Load run folders, ours and the earlier harness's alike."""

import dataclasses
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path, PurePosixPath
from typing import cast

from harness import limits
from harness.errors import BadInput, Fault
from harness.model.provenance import Setup
from harness.model.run import Attempt, Run, Series
from harness.model.trial import Trial
from harness.store import earlier, layout
from harness.store.files import Files
from harness.store.records import (
    RESULTS_FILE,
    RUN_FILE,
    TRACE_FILE,
    TRIAL_FILE,
    AttemptRecord,
    RunRecord,
    TrialRecord,
)
from provision.host import Os


def load_runs(sources: Sequence[Path]) -> list[Run]:
    """A source gives one run for each OS in it, merged from all its folders of that OS."""
    loaded = [(source, run) for source in sources for run in _runs_in(source)]
    clashes = Counter(run.name for _, run in loaded)
    taken: Counter[str] = Counter()
    runs = []
    for source, run in loaded:
        name = run.name if clashes[run.name] == 1 else f"{source.resolve().parent.name}/{run.name}"
        taken[name] += 1
        runs.append(dataclasses.replace(run, name=name + f" ({taken[name]})" * (taken[name] > 1)))
    return runs


def load_selected(folder: Path, trials: Iterable[Trial]) -> Run:
    """The part of one of our run folders that holds `trials`."""
    wanted = {trial.folder for trial in trials}
    runs = _runs_in(folder)
    series = [each for run in runs for each in run.series if each.trial.folder in wanted]
    return dataclasses.replace(runs[0], os=series[0].trial.os if series else None, series=series)


def _runs_in(source: Path) -> list[Run]:
    files = Files(source)
    parts: dict[tuple[str | None, bool], list[Run]] = defaultdict(list)
    planned = 0
    for root in layout.roots(files):
        part = _part(files, root)
        planned += sum(series.reps for series in part.series)
        if planned > limits.RUN_REPS:
            raise BadInput(
                f"{source} is past the limit of {limits.RUN_REPS} reps. Report on a part of it."
            )
        # Wine never stands in for Windows, so its runs stay apart.
        wine = {series.trial.os for series in part.series if series.setup.wine}
        for os in dict.fromkeys(series.trial.os for series in part.series):
            own = [series for series in part.series if series.trial.os == os]
            parts[os, os in wine].append(dataclasses.replace(part, series=own))
    if not parts:
        raise BadInput(
            f"{source} holds no run: no bench's results are in it. Give the folder that "
            "`rrmatrix run` or the earlier harness wrote."
        )
    names = {(os, wine): "wine" if wine else os or "unknown" for os, wine in parts}
    return [
        _merged(files.name if len(parts) == 1 else names[key], key[0], parts[key])
        for key in sorted(parts, key=names.__getitem__)
    ]


def _merged(name: str, os: str | None, parts: list[Run]) -> Run:
    phases: dict[str, float] = defaultdict(float)
    for phase, seconds in (entry for part in parts for entry in part.phases.items()):
        phases[phase] += seconds
    return Run(
        name,
        os,
        [series for part in parts for series in part.series],
        next((part.claims for part in parts if part.claims is not None), None),
        dict(phases),
        [entry for part in parts for entry in part.damaged],
    )


def _part(files: Files, root: layout.Root) -> Run:
    damaged: list[tuple[str, str]] = []
    series = earlier.series_of(files, root)
    series += [_series(files, root, folder, damaged) for folder in root.trials]
    run = Run("", None, series, damaged=damaged)
    if root.path / RUN_FILE in files:
        shown = root.shown(root.path / RUN_FILE)
        try:
            record = files.record(root.path / RUN_FILE, RunRecord, shown)
            return dataclasses.replace(run, claims=record.claims, phases=record.phases)
        except Fault as fault:
            damaged.append((shown, str(fault)))
    return run


def _series(
    files: Files, root: layout.Root, folder: PurePosixPath, damaged: list[tuple[str, str]]
) -> Series:
    os, variant, *_ = folder.name.split("-")
    guess = Trial(folder.parent.name, variant, cast("Os", os))
    in_order = sorted(root.trials[folder].items(), key=lambda entry: entry[1])
    attempts = [_attempt(files, root, path, *numbers, guess) for path, numbers in in_order]
    shown = root.shown(folder / TRIAL_FILE)
    try:
        plan = files.record(folder / TRIAL_FILE, TrialRecord, shown)
        series = Series(plan.trial, plan.setup, plan.reps, shown, [], root.part, plan.unavailable)
    except Fault as fault:
        damaged.append((shown, str(fault)))
        last = next((each for each in reversed(attempts) if each.setup), Attempt(guess, 1, ""))
        reps = max((each.rep for each in attempts), default=1)
        series = Series(last.trial, last.setup or Setup(), reps, shown, [], root.part)
    placed = [
        each if each.setup else dataclasses.replace(each, trial=series.trial) for each in attempts
    ]
    return dataclasses.replace(series, attempts=placed)


def _attempt(
    files: Files, root: layout.Root, folder: PurePosixPath, rep: int, number: int, guess: Trial
) -> Attempt:
    shown = root.shown(folder / RESULTS_FILE)
    try:
        record = files.record(folder / RESULTS_FILE, AttemptRecord, shown)
    except Fault as fault:
        return Attempt(guess, rep, shown, number, fault=str(fault))
    trace = files.trace(folder / TRACE_FILE, root.shown)
    return Attempt(
        record.trial,
        rep,
        shown,
        number,
        record.setup,
        record.provenance,
        record.metrics,
        record.fault,
        trace,
    )
