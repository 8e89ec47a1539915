"""Diagnosis: did the runs measure what they meant to, and the same thing as each other?"""

from collections.abc import Iterator, Sequence

from harness import text
from harness.judge import diff
from harness.judge.finding import Finding
from harness.judge.reps import JudgedRun, by_trial
from harness.judge.threads import BENCH


def across(runs: Sequence[JudgedRun]) -> Iterator[Finding]:
    for lineup in diff.lineups(runs):
        yield from _same_build(lineup)
        yield from _like_for_like(lineup)
    pythons = {
        run.name: text.listed(sorted(".".join(version.split(".")[:2]) for version in versions))
        for run in runs
        if (versions := {each.setup.python for each in run.run.series if each.setup.python})
    }
    if len(set(pythons.values())) > 1:
        each = "; ".join(f"{name}: {version}" for name, version in pythons.items())
        words = (
            f"The SDK and LangChain ran on different Pythons ({each}). A real engine has its own."
        )
        yield Finding("python-differs", None, words)


def within(run: JudgedRun) -> Iterator[Finding]:
    for engine in run.engines:
        yield from _who_answered(run, engine)
    pools = (rep for name in run.engines for rep in run.valid_reps(BENCH, "engine", name))
    if unrecorded := [rep for rep in pools if not rep.trial.conn]:
        yield Finding(
            "conn-not-recorded",
            run.name,
            "The conn mode was not recorded, so a clean rep may mean a careful node or a steady "
            "thread. `rrmatrix run --profile full --bench concurrent-processing` runs each mode.",
            [unrecorded[0].path],
        )
    for trial, reps in by_trial(run.reps).items():
        made_with = {(rep.series.setup, rep.series.part): rep for rep in reps if rep.valid}
        if len({setup for setup, _ in made_with}) > 1:
            yield Finding(
                "not-comparable",
                run.name,
                f"{trial.title} merges reps made with different nodes, builds or versions. "
                "Report on its folders as separate runs.",
                [rep.path for rep in made_with.values()],
            )


def _same_build(lineup: diff.Lineup) -> Iterator[Finding]:
    builds = [(run, build) for run, engine in lineup.items() for build in run.builds(engine)]
    names = list(dict.fromkeys(run.name for run, _ in builds))
    if len(builds) < 2:
        return
    said = [(run.name, f"{b.version}, hash {b.hash}, stamp {b.stamp}") for run, b in builds]
    digests = {(run.platform, build.sha256) for run, build in builds if build.sha256}
    files = [
        f"{run.name}/{rep.path}"
        for run, engine in lineup.items()
        for rep in [rep for rep in run.reps if rep.trial.engine == engine and rep.valid][:1]
    ]
    if len({build for _, build in said}) > 1:
        each = "; ".join(f"{name} ran {build}" for name, build in dict.fromkeys(said))
        yield Finding("build-mismatch", None, f"The builds differ: {each}.", files)
    elif len(digests) > len({platform for platform, _ in digests}):
        words = f"The builds are all named {said[0][1]}, but their SHA-256 differs on one OS."
        yield Finding("build-mismatch", None, words, files)
    elif len(names) > 1:
        words = f"{text.listed(names)} ran the same build: {said[0][1]}."
        if len({digest for _, digest in digests}) > 1:
            words += " Only the SHA-256 differs, as it must between platforms."
        yield Finding("same-build", None, words, files)


def _like_for_like(lineup: diff.Lineup) -> Iterator[Finding]:
    sides = {
        run.name: [rep for rep in run.reps if rep.trial.engine in {engine, None} and rep.valid]
        for run, engine in lineup.items()
    }
    said: dict[str, list[str]] = {}
    for bench in sorted({rep.trial.bench for reps in sides.values() for rep in reps}):
        main = {
            name: [rep for rep in reps if (rep.trial.bench, rep.trial.variant) == (bench, "engine")]
            for name, reps in sides.items()
        }
        for difference in diff.differences(main)[0]:
            said.setdefault(difference, []).append(bench)
    for difference, benches in said.items():
        engines = text.listed(str(engine) for engine in lineup.values())
        words = f"For {text.listed(benches)} on {engines}, the runs differ in {difference}."
        yield Finding("not-comparable", None, words)


def _who_answered(run: JudgedRun, engine: str) -> Iterator[Finding]:
    reps = [rep for rep in run.reps if rep.trial.engine == engine and rep.valid]
    traced = [(rep, rep.topology) for rep in reps if rep.topology]
    title = run.engine_title(engine)
    if crowded := [
        (rep, seen) for rep, seen in traced if seen.foreign_tasks or seen.foreign_markers
    ]:
        tasks = text.span(seen.foreign_tasks for _, seen in crowded)
        markers = sum(seen.foreign_markers for _, seen in crowded)
        which = text.listed(f"{rep.trial.bench} rep {rep.number}" for rep, _ in crowded)
        yield Finding(
            "foreign-tasks",
            run.name,
            f"{tasks} foreign tasks were alive on {title} during {which}. They wrote "
            f"{text.count(markers, 'marker')}, and may have slowed it.",
            [rep.trace_path for rep, _ in crowded],
            fault=True,
        )
    pools = run.valid_reps(BENCH, "engine", engine)
    if shared := [rep for rep in pools if rep.value("marker_pids") != rep.trial.m]:
        yield Finding(
            "shared-processes",
            run.name,
            f"On {title}, M pipes were not M processes in {len(shared)} of "
            f"{text.count(len(pools), 'rep')}.",
            [rep.path for rep in shared],
        )
    facts = []
    ours = [rep for rep, seen in traced if seen.markers and rep.series.setup.node_hash]
    if ours:
        if all(rep.attempt and rep.attempt.provenance.engine_pid for rep in ours):
            facts.append("the engine that we started took this run's key and no other")
        facts.append(f"every marker of a valid rep carries node {ours[0].series.setup.node_hash}")
    elif pools:
        facts.append("which node answered was not recorded")
    if traced and not crowded:
        facts.append(f"no foreign task was alive in {text.count(len(traced), 'trace')}")
    if pools and not shared:
        facts.append(f"M pipes were M processes in {text.count(len(pools), 'rep')}")
    if facts:
        yield Finding(
            "who-answered",
            run.name,
            f"On {title}: {'; '.join(facts)}.",
            [(pools or reps)[0].trace_path],
        )
