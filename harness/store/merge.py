"""Merge the folders of one OS into one run, in which each rep counts once."""

import dataclasses
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

from harness import text
from harness.model.run import Attempt, Notice, Run, Series
from harness.model.trial import Os


def by_platform(parts: Iterable[Run]) -> dict[str, list[Run]]:
    platforms: dict[str, list[Run]] = defaultdict(list)
    for part in parts:
        for os in dict.fromkeys(series.trial.os for series in part.series):
            own = [series for series in part.series if series.trial.os == os]
            # Wine never stands in for Windows, so its runs stay apart.
            platform = "wine" if any(series.setup.wine for series in own) else os or "unknown"
            platforms[platform].append(dataclasses.replace(part, series=own))
    unplaced = platforms.pop("unknown", [])
    for part in unplaced:
        if not (_needs_no_machine(part) and _add_to_imported(part, platforms.values())):
            platforms["unknown"].append(part)
    return platforms


def merged(name: str, parts: Sequence[Run]) -> Run:
    phases: dict[str, float] = defaultdict(float)
    for phase, seconds in (entry for part in parts for entry in part.phases.items()):
        phases[phase] += seconds
    notices = [notice for part in parts for notice in part.notices]
    series = list(_without_copies([each for part in parts for each in part.series], notices))
    notices += _repeated_work(series)
    claims = [each for part in parts for each in part.claims]
    os = next((each.trial.os for each in series), None)
    return Run(name, os, series, claims, dict(phases), notices)


def _needs_no_machine(part: Run) -> bool:
    """As the earlier harness's count of lines, which lies apart from its runs."""
    attempts = [attempt for series in part.series for attempt in series.attempts]
    return all(each.imported and not (each.fault or each.trial.engine) for each in attempts)


def _add_to_imported(extra: Run, platforms: Iterable[list[Run]]) -> bool:
    added = False
    for parts in platforms:
        present = [series for part in parts for series in part.series]
        if any(attempt.imported for series in present for attempt in series.attempts):
            benches, os = {series.trial.bench for series in present}, present[0].trial.os
            lacking = [_on(os, each) for each in extra.series if each.trial.bench not in benches]
            parts.append(dataclasses.replace(extra, series=lacking))
            added = True
    return added


def _on(os: Os | None, series: Series) -> Series:
    trial = dataclasses.replace(series.trial, os=os)
    attempts = [dataclasses.replace(attempt, trial=trial) for attempt in series.attempts]
    return dataclasses.replace(series, trial=trial, attempts=attempts)


def _without_copies(every: Sequence[Series], notices: list[Notice]) -> Iterator[Series]:
    def likeliest_original(entry: tuple[Series, Attempt]) -> tuple[object, ...]:
        _, attempt = entry
        return not attempt.traces, attempt.rep, attempt.number, len(attempt.path), attempt.path

    entries = ((series, attempt) for series in every for attempt in series.attempts)
    originals = {
        attempt.fingerprint: (series, attempt)
        for series, attempt in sorted(entries, key=likeliest_original, reverse=True)
    }
    copies: dict[str, str] = {}
    for series in every:
        kept, elsewhere = [], set()
        for attempt in series.attempts:
            holder, original = originals[attempt.fingerprint]
            if attempt.fingerprint is None or original is attempt:
                kept.append(attempt)
                continue
            copies[attempt.path] = original.path
            if holder is not series and original.rep == attempt.rep:
                elsewhere.add(attempt.rep)
        reps = series.reps
        if any(attempt.imported for attempt in series.attempts):  # They come with no plan.
            reps = max((attempt.rep for attempt in kept), default=0)
        yield dataclasses.replace(series, attempts=kept, reps=reps, copied=frozenset(elsewhere))
    if copies:
        copy, original_path = min(copies.items())
        words = f"{copy} is a copy of {original_path}"
        if len(copies) > 1:
            words += f", and {text.count(len(copies) - 1, 'more file')} are copies too"
        notices.append(Notice("copy", f"{words}. Each rep is counted once", sorted(copies)))


def _repeated_work(every: Sequence[Series]) -> Iterator[Notice]:
    """CI jobs each test another engine. Folders that test the same one may be separate tries."""
    tests = {
        (each.part, (each.trial.engine, each.trial.venv))
        for each in every
        if each.trial.engine and each.attempts
    }
    folders = Counter(engine for _, engine in tests)
    if parts := sorted({part or "." for part, engine in tests if folders[engine] > 1}):
        words = (
            f"The folders {text.listed(parts)} are merged into one run. If they are separate "
            "tries, name each as a run of its own"
        )
        yield Notice("merged", words, parts)
