"""The tables that fold away: every bench's figures, and what each run was made with."""

import dataclasses
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from harness import text
from harness.judge import likeness, pairing, stats
from harness.judge.comparison import RECORDED
from harness.judge.reps import JudgedRun, Rep, by_trial, values
from harness.judge.summary import Summary
from harness.model.clock import PHASES
from harness.model.provenance import Build, Provenance, Setup
from harness.model.trial import Trial
from harness.report import names
from harness.report.parts import Section, Table

_MEDIANS = (
    "Each figure is the median of the reps, with their range and, from 6 reps on, the median's 95% "
    "interval. Seconds on different machines reflect the hardware as well as the OS."
)
_Sides = dict[JudgedRun, list[Rep]]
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
    "Other node": lambda _, setup: setup.own_node,
    "Harness": lambda p, _: p.harness and f"rrmatrix {p.harness} {p.harness_commit or ''}".strip(),
    "Variables": lambda p, _: " ".join(f"{name}={value}" for name, value in p.variables.items()),
}
_OF_BUILD: Mapping[str, Callable[[Build], object]] = {
    "build": lambda b: b.title,
    "SHA-256": lambda b: f"{b.sha256} (matches its pin)" if b.verified else b.sha256,
    "executable": lambda b: b.executable and f"{b.executable} ({b.source})",
    "modified": lambda b: b.set_aside and f"{len(b.set_aside)} requirement files set aside",
    "resolved": lambda b: b.packages and text.count(len(b.packages), "Python package"),
}


def measurements(summary: Summary) -> Section:
    """Trials share a row only if their M, parameters and any recorded conn mode are the same."""
    by_name = any(len(pairing.by_engine(run.subjects)) > 1 for run in summary.runs)
    trials: dict[Trial, _Sides] = defaultdict(dict)
    for run in summary.runs:
        for trial, reps in by_trial(run.reps).items():
            engine = trial.engine if by_name else trial.engine and "any"
            trials[dataclasses.replace(trial, os=None, engine=engine)][run] = reps
    for unrecorded in [trial for trial in trials if trial.m and not trial.conn]:
        alike = [t for t in trials if t.conn and dataclasses.replace(t, conn=None) == unrecorded]
        if len(alike) == 1 and trials[unrecorded].keys().isdisjoint(trials[alike[0]]):
            trials[unrecorded] |= trials.pop(alike[0])
    rows: dict[str, list[list[str]]] = defaultdict(list)
    for trial, sides in trials.items():
        rows[trial.bench] += _rows(trial, sides, summary.runs)
    header = ["Trial", "Figure", *(names.machine(run, summary) for run in summary.runs)]
    tables = [Table(bench, header, lines) for bench, lines in rows.items()]
    return Section("All measurements", _MEDIANS, tables, folded=True)


def provenance(summary: Summary) -> Section:
    runs = summary.runs
    rows = [[name, *(_of_run(run, read) for run in runs)] for name, read in _OF_RUN.items()]
    rows.append(["Load average", *map(_load, runs)])
    for engine in sorted({s.engine for run in runs for s in run.subjects if s.engine}):
        builds = [[b for s in run.subjects if s.engine == engine for b in s.builds] for run in runs]
        for name, read in _OF_BUILD.items():
            found = ([str(read(build)) for build in own if read(build)] for own in builds)
            rows.append([f"{engine}: {name}", *map(text.listed, found)])
    known = [[row[0], *(value or "–" for value in row[1:])] for row in rows if any(row[1:])]
    made_with = Table("", ["", *(run.title for run in runs)], known, "– was not recorded.")
    spent = phases({run.title: phases_before_report(run) for run in runs})
    return Section("Machines and versions", tables=[made_with, spent], folded=True)


def phases(by_run: Mapping[str, Mapping[str, float]]) -> Table:
    timed = {name: seconds for name, seconds in by_run.items() if sum(seconds.values()) > 0}
    rows = [
        [phase.replace("_", " "), *(_share(seconds, phase) for seconds in timed.values())]
        for phase in PHASES
        if any(phase in seconds for seconds in timed.values())
    ]
    if timed:
        rows.append(["all", *(f"{sum(seconds.values()):.1f} s" for seconds in timed.values())])
    return Table("Where the run's time went", ["Phase", *timed], rows)


def phases_before_report(run: JudgedRun) -> dict[str, float]:
    """A report can't time itself, and must not change when it is made again."""
    return {phase: seconds for phase, seconds in run.run.phases.items() if phase != "report"}


def _share(seconds: Mapping[str, float], phase: str) -> str:
    own = seconds.get(phase, 0)
    return f"{own:.1f} s ({own / sum(seconds.values()):.0%})"


def _of_run(run: JudgedRun, read: Callable[[Provenance, Setup], object]) -> str:
    found = (read(rep.attempt.provenance, rep.series.setup) for rep in run.reps if rep.attempt)
    return text.listed(str(value) for value in found if value)


def _load(run: JudgedRun) -> str:
    found = [rep.attempt.provenance.load for rep in run.reps if rep.attempt]
    loads = [load for load in found if load is not None]
    return text.span(loads) if loads else ""


def _rows(trial: Trial, sides: _Sides, runs: Sequence[JudgedRun]) -> Iterator[list[str]]:
    titles = (
        s.engine_title for run, r in sides.items() for s in run.subjects if s.covers(r[0].trial)
    )
    engine = trial.engine and " / ".join(dict.fromkeys(titles))
    venv = None if engine else trial.venv  # An engine's title names it.
    title = dataclasses.replace(trial, bench="", engine=engine, venv=venv).title
    if trial.params:
        title += f", with {trial.written_params}"
    conns = [f"{r[0].trial.conn} in {run.name}" for run, r in sides.items() if r[0].trial.conn]
    if conns and not trial.conn:
        title += f" ({text.listed(conns)}; the others do not record their conn mode)"
    if unlike := likeness.differences({run.name: reps for run, reps in sides.items()}, RECORDED):
        title += f" (the runs differ in {text.listed(unlike)})"
    columns, first = [sides.get(run, []) for run in runs], next(iter(sides.values()))[0]
    yield [title, "Reps", *map(_statuses, columns)]
    for name in first.bench.figures if first.bench else ():
        shown, metric = [_figure(reps, name) for reps in columns], first.metric(name)
        if set(shown) != {"–"}:
            yield ["", f"{metric.label} ({metric.unit})" if metric.unit else metric.label, *shown]


def _statuses(reps: Sequence[Rep]) -> str:
    now = _tally(rep.status if rep.attempt else "missing" for rep in reps)
    then = _tally(
        filter(None, (rep.attempt.status for rep in reps if rep.attempt and rep.imported))
    )
    return (now or "–") + (f" (recorded as {then})" if then and then != now else "")


def _tally(statuses: Iterable[str]) -> str:
    return ", ".join(f"{count} {status}" for status, count in sorted(Counter(statuses).items()))


def _figure(reps: Sequence[Rep], metric: str) -> str:
    found = [value for rep in reps if (value := rep.metrics.get(metric)) is not None]
    if not found:
        return "–"
    if reps[0].series.setup.wine and reps[0].metric(metric).is_time:
        return "left out (Wine)"
    if all(isinstance(value, bool) for value in found):
        return f"yes in {found.count(True)}/{len(found)}"
    if numbers := values(reps, metric):
        some = f", in {text.count(len(numbers), 'rep')}" if len(numbers) < len(reps) else ""
        return f"{stats.median(numbers)}{some}"
    words = (word for value in found for word in (value if isinstance(value, list) else [value]))
    return "; ".join(dict.fromkeys(map(str, words)))
