"""Diagnosis: did the runs measure the same thing as each other?"""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from harness import text
from harness.judge import diff
from harness.judge.finding import Finding
from harness.judge.likeness import differences
from harness.judge.reps import JudgedRun, Rep
from harness.model.provenance import Build, Setup
from harness.model.run import Series


def across(runs: Sequence[JudgedRun]) -> Iterator[Finding]:
    for lineup in diff.lineups(runs):
        yield from _same_build(lineup)
        yield from _like_for_like(lineup)
    yield from _pythons(runs)
    for run in runs:
        yield from _merged_unlike(run)


def build_title(build: Build) -> str:
    return f"{build.version}, hash {build.hash}, stamp {build.stamp}"


def _same_build(lineup: diff.Lineup) -> Iterator[Finding]:
    builds = [(run, build) for run, engine in lineup.items() for build in run.builds(engine)]
    if len(builds) < 2:
        return
    names = list(dict.fromkeys(run.name for run, _ in builds))
    titles = list(dict.fromkeys(build_title(build) for _, build in builds))
    digests = {(run.platform, build.sha256) for run, build in builds if build.sha256}
    files = [
        f"{run.name}/{rep.path}"
        for run, engine in lineup.items()
        for rep in [rep for rep in run.reps if rep.trial.engine == engine and rep.attempt][:1]
    ]
    if len(titles) > 1:
        each = dict.fromkeys(f"{run.name} ran {build_title(build)}" for run, build in builds)
        yield Finding("build-mismatch", None, f"The builds differ: {'; '.join(each)}.", files)
    elif len(digests) > len({platform for platform, _ in digests}):
        words = f"The builds are all named {titles[0]}, but their SHA-256 differs on one OS."
        yield Finding("build-mismatch", None, words, files)
    elif len(names) > 1:
        words = f"{text.listed(names)} ran the same build: {titles[0]}."
        if len({digest for _, digest in digests}) > 1:
            words += " Only the SHA-256 differs, as it must between platforms."
        yield Finding("same-build", None, words, files)


def _like_for_like(lineup: diff.Lineup) -> Iterator[Finding]:
    sides: dict[str, dict[str, list[Rep]]] = defaultdict(lambda: defaultdict(list))
    for run, engine in lineup.items():
        for rep in run.reps:
            if rep.valid and rep.trial.variant == "engine" and rep.trial.engine in {engine, None}:
                sides[rep.trial.bench][run.name].append(rep)
    benches = defaultdict(list)
    for bench, reps in sorted(sides.items()):
        for difference in differences(reps).known:
            benches[difference].append(bench)
    engines = text.listed(engine or "no engine" for engine in lineup.values())
    for difference, names in benches.items():
        words = f"For {text.listed(names)} on {engines}, the runs differ in {difference}."
        yield Finding("not-comparable", None, words)


def _pythons(runs: Sequence[JudgedRun]) -> Iterator[Finding]:
    """Worth saying, but no bar to a comparison: the engine's side does not run on it."""
    minors = {
        run.name: text.listed(sorted(".".join(version.split(".")[:2]) for version in versions))
        for run in runs
        if (versions := {each.setup.python for each in run.run.series if each.setup.python})
    }
    if len(set(minors.values())) > 1:
        each = "; ".join(f"{name}: {minor}" for name, minor in minors.items())
        words = f"The SDK and LangChain ran on different Pythons ({each})."
        yield Finding("python-differs", None, words)


def _merged_unlike(run: JudgedRun) -> Iterator[Finding]:
    """Only a run that merges several folders can hold one trial twice."""
    first: dict[str, Series] = {}
    for series in run.run.series:
        other = first.setdefault(series.trial.folder, series)
        if series.trial != other.trial or not _agree_where_known(series.setup, other.setup):
            words = (
                f"{series.trial.title} merges reps made with different nodes, builds, versions or "
                "parameters. Report on its folders as separate runs."
            )
            yield Finding("not-comparable", run.name, words, [other.path, series.path])


def _agree_where_known(one: Setup, other: Setup) -> bool:
    return one.updated(other) == other.updated(one)
