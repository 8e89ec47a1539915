"""Do pipes change thread, is that why documents fail, and what would fix it?"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from harness import text
from harness.benches.concurrent_processing.experiment import NAME
from harness.judge import stats
from harness.judge.finding import Finding, Kind, paths
from harness.judge.reps import JudgedRun, Rep, Subject, distinct, values
from harness.judge.summary import Summary
from harness.report import names
from harness.report.parts import Cells, Entry, Headline, Section, Table

ROTATION = Kind("thread-rotation", "Pipes changed thread", explains=("rotating_pipes",))
STEADY = Kind("steady-threads", "Pipes kept their thread")
AFFINITY = Kind("thread-affinity", "A connection crossed threads", explains=("node_errors",))
MISSING_CONTROL = Kind("missing-control", "Probably a thread change", explains=("node_errors",))
UNEXPLAINED = Kind("unexplained-errors", "Errors with another cause", explains=("node_errors",))
SHARED = Kind("shared-processes", "Pipes shared a process", explains=("marker_pids",))
CONN_UNKNOWN = Kind("conn-not-recorded", "The connection mode is unknown")
LEFTOVER = Kind("leftover-rows", "Rows from an earlier test", fault=True)
_CONTROLS = ("per_call", "thread_local")
_MODES = {
    "module": "one shared connection",
    "thread_local": "a connection per thread",
    "per_call": "a connection per document",
}
_ADVICE = (
    "If you write a node (a step of a RocketRide pipeline), give each thread its own database "
    "connection. `rrmatrix audit NODE_FOLDER` shows whether your node survives a change of thread."
)


def diagnose(run: JudgedRun, runs: Sequence[JudgedRun]) -> Iterator[Finding]:
    for subject in run.subjects:
        pools = subject.valid_reps(NAME, "engine")
        if traced := _traced(subject):
            yield _rotation(subject, traced)
        if failing := [rep for rep in pools if rep.value("node_errors")]:
            yield _cause(subject, failing, runs)
        if shared := [rep for rep in pools if rep.value("marker_pids") != rep.trial.m]:
            words = (
                f"On {names.located(subject)}, M pipes were not M processes in {len(shared)} of "
                f"{text.count(len(pools), 'rep')}."
            )
            yield Finding(SHARED, subject, words, [rep.trace_path for rep in shared])
        if unrecorded := [rep for rep in pools if not rep.trial.conn]:
            words = (
                "The run does not say how its node held the database connection, so a rep without "
                "errors may mean careful code or a thread that happened not to change."
            )
            advice = "`rrmatrix run --profile affinity` tries each way."
            yield Finding(CONN_UNKNOWN, subject, words, [unrecorded[0].path], advice)
        yield from _leftover_rows(subject, pools)


def headlines(summary: Summary) -> Iterator[Headline]:
    featured = names.featured(summary)
    traced = {subject: reps for subject in featured if (reps := _traced(subject))}
    moved = [subject for subject, reps in traced.items() if _rotated(reps)]
    if not moved:
        return
    if moved[0].setup.reference:
        words = "The stand-in engine moved pipelines between threads, as it is built to"
    else:
        share = _pipes(distinct(rep for subject in moved for rep in traced[subject]), "pipeline")
        cause = (
            "A race in RocketRide"
            if moved[0].setup.dispatch == "shipped"
            else "Our forced dispatch"
        )
        words = f"{cause} moved {share} from one thread to another on "
        words += names.place(moved, summary, featured)
        if steady := [subject for subject in traced if subject not in moved]:
            words += f" (we saw none move on {names.place(steady, summary, featured)})"
    pools = distinct(rep for subject in moved for rep in subject.valid_reps(NAME, "engine"))
    causes = [each.about for each in summary.findings if each.kind is AFFINITY]
    errors = sum(values(pools, "node_errors"))
    failing = (s for s in moved if any(values(s.valid_reps(NAME, "engine"), "node_errors")))
    if errors and all(subject in causes for subject in failing):
        words += (
            f", so code that shared one database connection failed on "
            f"{text.count(errors, 'document')}, and careful code on none"
        )
    else:
        words += ", which can break code that shares a database connection"
        if pools and not (errors or any(s.invalid_with_errors(NAME, "engine") for s in moved)):
            words += ", though it caused no error here"
    yield Headline(f"{words}.", rank=35, covers=("one-thread-a-pipe", "naive-connection"))


def sections(summary: Summary) -> Iterator[Section]:
    sides: dict[str, list[Rep]] = defaultdict(list)
    for run in summary.runs:
        where = f"{names.machine(run, summary)}, " if len(summary.runs) > 1 else ""
        for subject in run.subjects:
            for rep in (*subject.reps, *(r for r in subject.failed_attempts if r.errors_seen)):
                if rep.trial.bench == NAME and rep.trial.conn and rep.role != "control":
                    langchain = f"LangChain {rep.series.setup.langchain or ''}"
                    side = subject.engine_title if rep.trial.engine else langchain
                    sides[where + side].append(rep)
    modes = [
        mode for mode in _MODES if any(r.trial.conn == mode for s in sides.values() for r in s)
    ]
    rows: list[Cells] = [
        [side, *(_errors([r for r in dict.fromkeys(reps) if r.trial.conn == m]) for m in modes)]
        for side, reps in sides.items()
    ]
    if len(modes) > 1:
        header = ["Engine", *(f"With {_MODES[mode]} ({mode})" for mode in modes)]
        intro = (
            "A SQLite connection works only on the thread that opened it. Look for errors in one "
            "column alone: then the way that the code holds its connection is the cause."
        )
        yield Section("Errors, by how the connection is held", intro, [Table("", header, rows)])


def _errors(reps: Sequence[Rep]) -> Entry:
    known = [rep for rep in reps if rep.valid or rep.errors_seen]
    gaps = f"{len(reps) - len(known)} missing" if len(known) < len(reps) else ""
    if not known:
        unavailable = any(rep.unavailable for rep in reps)
        return Entry("unavailable" if unavailable else "no data" if reps else "not run", "absent")
    total = text.count(len(known), "rep")
    if errors := [rep.errors_seen for rep in known if rep.errors_seen]:
        return Entry(f"{text.span(errors)} errors in {len(errors)} of {total}", "bad", gaps)
    return Entry(f"none in {total}", "unsure" if gaps else "good", gaps)


def _rotation_by_run(runs: Sequence[JudgedRun]) -> dict[JudgedRun, bool]:
    """Whether a real engine, as shipped, rotated: for each run that has a trace of one."""
    shipped = {
        run: [rep for s in run.subjects if s.setup.dispatch == "shipped" for rep in _traced(s)]
        for run in runs
        if not run.wine
    }
    return {run: bool(_rotated(reps)) for run, reps in shipped.items() if reps}


def _traced(subject: Subject) -> list[Rep]:
    """The warm pools of any bench. A control asks for several threads, so it is left out."""
    reps = (rep for rep in subject.engine_reps if rep.role == "subject" and rep.topology)
    return [rep for rep in reps if rep.value("warm_s") is not None]


def _rotated(reps: Sequence[Rep]) -> list[Rep]:
    return [rep for rep in reps if rep.topology and rep.topology.rotating_pipes]


def _pipes(reps: Sequence[Rep], noun: str = "pipe") -> str:
    rotating, pipes = (sum(values(reps, name)) for name in ("rotating_pipes", "marker_pids"))
    return f"{rotating} of {text.count(pipes, noun)}"


def _rotation(subject: Subject, traced: Sequence[Rep]) -> Finding:
    rotated = _rotated(traced)
    most = text.count(max(values(traced, "max_tids")), "thread")
    words = (
        f"On {names.located(subject)}, {_pipes(traced)} changed thread, though each "
        f"was asked to use one, with at most {most} in a pipe. It happened in "
        f"{stats.Rate(len(rotated), len(traced))}."
    )
    files = [rep.trace_path for rep in rotated or traced]
    return Finding(
        ROTATION if rotated else STEADY, subject, words, files, _ADVICE if rotated else ""
    )


def _cause(subject: Subject, failing: list[Rep], runs: Sequence[JudgedRun]) -> Finding:
    files = [rep.trace_path for rep in failing]
    errors = text.count(sum(values(failing, "node_errors")), "document")
    modes = text.listed(
        _MODES.get(str(rep.trial.conn), "an unrecorded conn mode") for rep in failing
    )
    opening = f"On {names.located(subject)}, {errors} failed with {modes}"
    traces = [rep.topology for rep in failing if rep.topology]
    only_strays = all(seen.errors == seen.off_thread == seen.off_thread_errors for seen in traces)
    if not only_strays or any(rep.trial.conn in _CONTROLS for rep in failing):
        words = (
            f"{opening}, and not just those that ran off a shared connection's thread. Thread "
            "affinity does not explain that."
        )
        return Finding(UNEXPLAINED, subject, words, files)
    invalid = subject.invalid_with_errors(NAME, "engine")
    if careful := [rep for rep in invalid if rep.trial.conn in _CONTROLS]:
        words = (
            f"{opening}, and an invalid attempt had errors with "
            f"{_MODES[str(careful[0].trial.conn)]} too. Thread affinity does not explain that."
        )
        return Finding(UNEXPLAINED, subject, words, [*files, *(rep.path for rep in careful)])
    if traces:
        opening += ", exactly those that ran off the connection's thread"
    rotated = _rotated(subject.valid_reps(NAME, "engine"))
    controls = {conn: [rep for rep in rotated if rep.trial.conn == conn] for conn in _CONTROLS}
    cited = [
        f"{_MODES[conn]} ({_pipes(reps)} changed thread)" for conn, reps in controls.items() if reps
    ]
    if not (cited and traces):
        words = f"{opening}. A change of thread is the likely cause, but no control ran."
        advice = (
            f"`rrmatrix run --engine {subject.engine} --conn module --conn per_call --bench "
            f"{NAME}` would show whether a change of thread is the cause."
        )
        return Finding(MISSING_CONTROL, subject, words, files, advice)
    words = (
        f"{opening}. None failed with {text.listed(cited)}, so the change of thread is the cause. "
        f"{_option_a(controls)} {_option_b(failing[0], runs)} {_option_c(subject)}"
    )
    cited_files = [reps[0].trace_path for reps in controls.values() if reps]
    return Finding(AFFINITY, subject, words, [files[0], *cited_files, *files[1:]], _ADVICE)


def _option_a(controls: Mapping[str, Sequence[Rep]]) -> str:
    option = "Option A (the node keeps a connection per thread)"
    if controls["thread_local"]:
        return f"{option} is supported."
    return f"{option} is untested: add --conn thread_local."


def _option_b(failed: Rep, runs: Sequence[JudgedRun]) -> str:
    """Scoping the claim by OS is sound only if rotation belongs to some OSes and not to others."""
    option, seen = "Option B (claim the result only for some OSes)", _rotation_by_run(runs)
    rotating = list(dict.fromkeys(names.system(run) for run in seen if seen[run]))
    steady = [names.system(run) for run in seen if names.system(run) not in rotating]
    if len(rotating) > 1:
        return f"{option} is not supported: pipes change thread on {text.listed(rotating)}."
    if rotating and steady:
        return (
            f"{option} fits these runs, whose pipes change thread on {rotating[0]} and not on "
            f"{text.listed(steady)}, but that is a race and not a property of an OS."
        )
    if failed.series.setup.dispatch == "rotating":
        return f"{option} gets no support here: the dispatch alone brought the failure on."
    return f"{option} is untested: it needs the real engine on two OSes."


def _option_c(subject: Subject) -> str:
    """Only the same build with its dispatch pinned is a test of pinning."""
    option = "Option C (the engine keeps each pipe on one thread)"
    for other in subject.run.subjects:
        pools = *other.valid_reps(NAME, "engine"), *other.invalid_with_errors(NAME, "engine")
        pinned = [rep for rep in pools if rep.trial.conn == "module"]
        if pinned and (other.setup.dispatch, other.setup.build) == ("pinned", subject.setup.build):
            clean = sum(not rep.errors_seen for rep in pinned)
            return (
                f"{option} is {'supported' if clean == len(pinned) else 'not supported'}: the "
                f"shared connection had no errors in {clean} of {text.count(len(pinned), 'rep')} "
                f"on {other.engine_title}."
            )
    return f"{option} is untested: add this build with its dispatch pinned."


def _leftover_rows(subject: Subject, pools: Sequence[Rep]) -> Iterator[Finding]:
    if littered := [rep for rep in pools if rep.value("leftover_rows")]:
        rows, expected, extra = (
            text.span(values(littered, name))
            for name in ("sqlite_rows", "rows_expected", "leftover_rows")
        )
        left = {(rep.path, rep.value("leftover_rows")) for rep in littered}
        sources = [rep for rep in pools if (rep.path, rep.value("sqlite_rows")) in left]
        words = (
            f"{text.count(len(littered), 'rep')} at {_sizes(littered)} found {rows} rows where "
            f"{expected} were expected. The {extra} extra are exactly those left by the "
            f"{_sizes(sources) or 'previous'} cell, whose files were not deleted. That is "
            "a bug in the earlier scripts, not in RocketRide."
        )
        yield Finding(LEFTOVER, subject, words, paths(littered))


def _sizes(reps: Sequence[Rep]) -> str:
    return text.listed(f"M={rep.trial.m}" for rep in reps)
