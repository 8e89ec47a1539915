"""Diagnosis: did the right engine and node answer, alone, and with a process for each pipe?"""

from collections.abc import Iterator, Sequence

from harness import text
from harness.judge.finding import Finding
from harness.judge.reps import JudgedRun, Rep
from harness.judge.threads import BENCH


def within(run: JudgedRun) -> Iterator[Finding]:
    for engine in run.engines:
        yield from _who_answered(run, engine)
    if unrecorded := [rep for rep in run.engine_side(BENCH) if not rep.trial.conn]:
        words = (
            "The conn mode was not recorded, so a clean rep may mean a careful node or a steady "
            f"thread. `rrmatrix run --profile full --bench {BENCH}` runs each mode."
        )
        yield Finding("conn-not-recorded", run.name, words, [unrecorded[0].path])


def _who_answered(run: JudgedRun, engine: str) -> Iterator[Finding]:
    title, pools = run.engine_title(engine), run.valid_reps(BENCH, "engine", engine)
    traced = [rep for rep in run.reps if rep.trial.engine == engine and rep.topology]
    facts = list(_origins(traced or pools))
    if crowded := [rep for rep in traced if any(_foreign(rep))]:
        tasks, markers = zip(*map(_foreign, crowded), strict=True)
        during = text.listed(f"{rep.trial.bench} rep {rep.number}" for rep in crowded)
        words = (
            f"{text.span(tasks)} foreign tasks were alive on {title} during {during}. They wrote "
            f"{text.count(sum(markers), 'marker')}, and may have slowed it."
        )
        files = [rep.trace_path for rep in crowded]
        yield Finding("foreign-tasks", run.name, words, files, fault=True)
    elif traced:
        facts.append(f"no foreign task was alive in {text.count(len(traced), 'trace')}")
    total = text.count(len(pools), "rep")
    if shared := [rep.path for rep in pools if rep.value("marker_pids") != rep.trial.m]:
        words = f"On {title}, M pipes were not M processes in {len(shared)} of {total}."
        yield Finding("shared-processes", run.name, words, shared)
    elif pools:
        facts.append(f"M pipes were M processes in {total}")
    if facts:
        words = f"On {title}, {'; '.join(facts)}."
        yield Finding("who-answered", run.name, words, [(pools or traced)[0].trace_path])


def _origins(reps: Sequence[Rep]) -> Iterator[str]:
    """A rep of ours is valid only if these held, so they need no second look."""
    if reps and all(rep.attempt and rep.attempt.provenance.engine_pid for rep in reps):
        yield "the engine that we started took this run's key and no other"
    if nodes := text.listed(filter(None, (rep.series.setup.node_hash for rep in reps))):
        yield f"every marker of a valid rep carries node {nodes}"
    elif reps:
        yield "which node answered was not recorded"


def _foreign(rep: Rep) -> tuple[int, int]:
    return (rep.topology.foreign_tasks, rep.topology.foreign_markers) if rep.topology else (0, 0)
