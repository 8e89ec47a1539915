"""Load run folders, ours and the earlier harness's alike."""

import contextlib
import dataclasses
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import cast

from harness import limits
from harness.errors import BadInput, Fault
from harness.model.provenance import Setup
from harness.model.run import Attempt, Run, Series
from harness.model.trial import Os, Trial
from harness.store import earlier, layout
from harness.store.files import Files, name_of, past_limit
from harness.store.records import (
    FORMAT,
    RESULTS_FILE,
    RUN_FILE,
    TRACE_FILE,
    TRIAL_FILE,
    AttemptRecord,
    RunRecord,
    TrialRecord,
)

_REASON_CHARACTERS = 1_000
_Damaged = list[tuple[str, str]]


def load_runs(sources: Sequence[Path]) -> list[Run]:
    """A source gives one run for each OS in it, merged from all its folders of that OS."""
    loaded = [(source, run) for source in sources for run in _runs_in(source)]
    clashes = Counter(run.name for _, run in loaded)
    taken: Counter[str] = Counter()
    runs = []
    for source, run in loaded:
        name = run.name if clashes[run.name] == 1 else _longer_name(run, source)
        taken[name] += 1
        unique = name if taken[name] == 1 else f"{name} ({taken[name]})"
        runs.append(dataclasses.replace(run, name=unique))
    return runs


def load_selected(folder: Path, trials: Iterable[Trial]) -> Run:
    """The part of one of our run folders that holds `trials`. Runs kept inside it are not."""
    files = Files(folder)
    top = PurePosixPath(files.name)
    wanted = {top / trial.folder for trial in trials}
    found = (entry for root in layout.roots(files) for entry in root.trials.items())
    run = _part(files, layout.Root(top, "", {path: reps for path, reps in found if path in wanted}))
    os = next((series.trial.os for series in run.series), None)
    return dataclasses.replace(run, name=files.name, os=os)


def _longer_name(run: Run, source: Path) -> str:
    holder = source.resolve().parent if run.name == name_of(source) else source
    return f"{name_of(holder)}/{run.name}"


def _runs_in(source: Path) -> list[Run]:
    files = Files(source)
    platforms: dict[str, list[Run]] = defaultdict(list)
    for root in layout.roots(files):
        for platform, part in _by_platform(_part(files, root)):
            platforms[platform].append(part)
    if not platforms:
        _refuse_a_newer_layout(files)
        raise BadInput(
            f"{source} holds no run: no bench's results are in it. Give the folder that "
            "`rrmatrix run` or the earlier harness wrote."
        )
    runs = [
        _merged(files.name if len(platforms) == 1 else platform, parts)
        for platform, parts in sorted(platforms.items())
    ]
    # The shipped engines come on top of a matrix file's own.
    if len({series.trial.engine for run in runs for series in run.series}) > 2 * limits.ENGINES:
        raise past_limit(source, f"{2 * limits.ENGINES} engines")
    return runs


def _by_platform(part: Run) -> Iterator[tuple[str, Run]]:
    for os in dict.fromkeys(series.trial.os for series in part.series):
        own = [series for series in part.series if series.trial.os == os]
        # Wine never stands in for Windows, so its runs stay apart.
        platform = "wine" if any(series.setup.wine for series in own) else os or "unknown"
        yield platform, dataclasses.replace(part, os=os, series=own)


def _refuse_a_newer_layout(files: Files) -> None:
    """Folders that we don't know may be a later format's, and then their run.json says so."""
    for path in files:
        if path.name == RUN_FILE:
            with contextlib.suppress(Fault):
                files.record(path, RunRecord, str(path))


def _merged(name: str, parts: list[Run]) -> Run:
    phases: dict[str, float] = defaultdict(float)
    for phase, seconds in (entry for part in parts for entry in part.phases.items()):
        phases[phase] += seconds
    return Run(
        name,
        parts[0].os,
        [series for part in parts for series in part.series],
        next((part.claims for part in parts if part.claims is not None), None),
        dict(phases),
        [entry for part in parts for entry in part.damaged],
    )


def _part(files: Files, root: layout.Root) -> Run:
    damaged: _Damaged = []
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


def _series(files: Files, root: layout.Root, folder: PurePosixPath, damaged: _Damaged) -> Series:
    files.spend("trials", 1)
    files.spend("reps", len(root.trials[folder]))
    os, variant, *_ = folder.name.split("-")
    guess = Trial(folder.parent.name, variant, cast("Os", os))
    attempts = [
        _attempt(files, root, path, Attempt(guess, rep, root.shown(path / RESULTS_FILE), number))
        for path, (rep, number) in root.trials[folder].items()
    ]
    shown = root.shown(folder / TRIAL_FILE)
    try:
        plan = _plan(files, folder, shown, attempts)
    except Fault as fault:
        damaged.append((shown, str(fault)))
        plan = _plan_going_by(attempts, guess)
    files.spend("reps", max(0, plan.reps - len(attempts)))
    placed = [_placed(attempt, plan.trial) for attempt in attempts]
    unavailable = _cut_short(plan.unavailable)
    return Series(plan.trial, plan.setup, plan.reps, shown, placed, root.part, unavailable)


def _plan(files: Files, folder: PurePosixPath, shown: str, attempts: list[Attempt]) -> TrialRecord:
    plan = files.record(folder / TRIAL_FILE, TrialRecord, shown)
    named = plan.trial.folder
    if named != "/".join(folder.parts[-2:]) and all(
        each.trial.folder != named for each in attempts
    ):
        raise Fault(f"{shown} is of another trial ({named})")
    return plan


def _plan_going_by(attempts: list[Attempt], guess: Trial) -> TrialRecord:
    """In place of a damaged trial.json: the newest attempt says what was due."""
    last = next((each for each in reversed(attempts) if each.setup), Attempt(guess, 1, ""))
    reps = max([1, *(each.rep for each in attempts)])
    return TrialRecord(format=FORMAT, trial=last.trial, reps=reps, setup=last.setup or Setup())


def _attempt(files: Files, root: layout.Root, folder: PurePosixPath, unread: Attempt) -> Attempt:
    try:
        record = files.record(folder / RESULTS_FILE, AttemptRecord, unread.path)
    except Fault as fault:
        return dataclasses.replace(unread, fault=str(fault))
    return dataclasses.replace(
        unread,
        trial=record.trial,
        setup=record.setup,
        provenance=record.provenance,
        metrics=record.metrics,
        fault=_cut_short(record.fault),
        trace=files.trace(folder / TRACE_FILE, root.shown),
    )


def _placed(attempt: Attempt, trial: Trial) -> Attempt:
    """One that can't be read, or that lies in another trial's folder, is an invalid `trial`."""
    if attempt.setup and attempt.trial.folder == trial.folder:
        return attempt
    misplaced = f"{attempt.path} is of another trial ({attempt.trial.folder})"
    fault = misplaced if attempt.setup else attempt.fault
    return Attempt(trial, attempt.rep, attempt.path, attempt.number, fault=fault)


def _cut_short(reason: str | None) -> str | None:
    """A report repeats a reason for every rep that it applies to."""
    return reason and reason[:_REASON_CHARACTERS]
