"""The tables of context: what each run was made with, and where its time went."""

from collections.abc import Callable, Mapping

from harness import text
from harness.judge.reps import JudgedRun
from harness.judge.summary import Summary
from harness.model.clock import PHASES
from harness.model.provenance import Build, Provenance, Setup
from harness.report.parts import Table

_OF_RUN: Mapping[str, Callable[[Provenance, Setup], object]] = {
    "System": lambda p, _: p.host.system,
    "CPU": lambda p, _: (
        p.host.cpu and f"{p.host.cpu} ({p.host.arch}, {p.host.cores} logical cores)"
    ),
    "Memory (GiB)": lambda p, _: p.host.memory_gib,
    "Runner image": lambda p, _: p.host.runner_image,
    "Python": lambda _, setup: setup.python,
    "SDK": lambda _, setup: setup.sdk,
    "LangChain": lambda _, setup: setup.langchain,
    "Node hash": lambda _, setup: setup.node_hash,
    "Harness": lambda p, _: p.harness and f"rrmatrix {p.harness} {p.harness_commit or ''}".strip(),
    "Variables": lambda p, _: " ".join(f"{name}={value}" for name, value in p.variables.items()),
}
_OF_BUILD: Mapping[str, Callable[[Build], object]] = {
    "build": lambda b: b.title,
    "SHA-256": lambda b: b.sha256 and b.sha256 + " (matches its pin)" * bool(b.verified),
    "executable": lambda b: b.executable and f"{b.executable}, from a {b.source}",
    "modified": lambda b: b.set_aside and f"{len(b.set_aside)} requirement files set aside",
    "resolved": lambda b: b.packages and text.count(len(b.packages), "Python package"),
}


def provenance(summary: Summary) -> Table:
    runs = summary.runs
    rows = [[name, *(_of_run(run, read) for run in runs)] for name, read in _OF_RUN.items()]
    rows.append(["Load average", *map(_load, runs)])
    for engine in sorted({s.engine for run in runs for s in run.subjects if s.engine}):
        for name, read in _OF_BUILD.items():
            found = ([str(read(b)) for b in run.subject(engine).builds if read(b)] for run in runs)
            rows.append([f"{engine}: {name}", *map(text.listed, found)])
    told = [[row[0], *(value or "–" for value in row[1:])] for row in rows if any(row[1:])]
    return Table("Provenance", ["", *(run.title for run in runs)], told, "– is not recorded.")


def _of_run(run: JudgedRun, read: Callable[[Provenance, Setup], object]) -> str:
    found = (read(rep.attempt.provenance, rep.series.setup) for rep in run.reps if rep.attempt)
    return text.listed(str(value) for value in found if value)


def _load(run: JudgedRun) -> str:
    found = [rep.attempt.provenance.load for rep in run.reps if rep.attempt]
    loads = [load for load in found if load is not None]
    return text.span(loads) if loads else ""


def phases(by_run: Mapping[str, Mapping[str, float]]) -> Table:
    timed = {name: seconds for name, seconds in by_run.items() if sum(seconds.values()) > 0}
    rows = [
        [phase.replace("_", " "), *(_share(seconds, phase) for seconds in timed.values())]
        for phase in PHASES
        if any(phase in seconds for seconds in timed.values())
    ]
    rows += (
        [["all", *(f"{sum(seconds.values()):.1f} s" for seconds in timed.values())]]
        if timed
        else []
    )
    return Table("Where the run's time went", ["Phase", *timed], rows)


def phases_before_report(run: JudgedRun) -> dict[str, float]:
    """A report can't time itself, and must not change when it is made again."""
    return {phase: seconds for phase, seconds in run.run.phases.items() if phase != "report"}


def _share(seconds: Mapping[str, float], phase: str) -> str:
    own = seconds.get(phase, 0)
    return f"{own:.1f} s ({own / sum(seconds.values()):.0%})"
