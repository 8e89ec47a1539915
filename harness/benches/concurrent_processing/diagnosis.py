"""Do pipes change thread, is that why documents fail, and what would fix it?"""

from collections.abc import Iterator, Mapping, Sequence

from harness import text
from harness.benches.concurrent_processing import timing
from harness.benches.concurrent_processing.experiment import NAME
from harness.judge import stats
from harness.judge.finding import Finding, Kind, paths
from harness.judge.reps import JudgedRun, Rep, Subject, values

ROTATION = Kind("thread-rotation", "Pipes changed thread", explains=("rotating_pipes",))
STEADY = Kind("steady-threads", "Pipes kept their thread")
AFFINITY = Kind("thread-affinity", "A connection crossed threads", explains=("node_errors",))
MISSING_CONTROL = Kind("missing-control", "Probably a thread change", explains=("node_errors",))
UNEXPLAINED = Kind("unexplained-errors", "Errors with another cause", explains=("node_errors",))
SHARED = Kind("shared-processes", "Pipes shared a process", explains=("marker_pids",))
CONN_UNKNOWN = Kind("conn-not-recorded", "The connection mode is unknown")
LEFTOVER = Kind("leftover-rows", "Rows from an earlier test", fault=True)
_CONTROLS = ("per_call", "thread_local")


def diagnose(run: JudgedRun, runs: Sequence[JudgedRun]) -> Iterator[Finding]:
    for subject in run.subjects:
        pools = subject.valid_reps(NAME, "engine")
        if traced := _traced(subject):
            yield _rotation(subject, traced)
        if failing := [rep for rep in pools if rep.value("node_errors")]:
            yield _cause(subject, failing, runs)
        if shared := [rep for rep in pools if rep.value("marker_pids") != rep.trial.m]:
            words = (
                f"On {subject.engine_title}, M pipes were not M processes in {len(shared)} of "
                f"{text.count(len(pools), 'rep')}."
            )
            yield Finding(SHARED, subject, words, [rep.trace_path for rep in shared])
        if unrecorded := [rep for rep in pools if not rep.trial.conn]:
            words = (
                "The conn mode was not recorded, so a clean rep may mean a careful node or a "
                "steady thread. `rrmatrix run --profile affinity` runs each mode."
            )
            yield Finding(CONN_UNKNOWN, subject, words, [unrecorded[0].path])
        yield from timing.diagnose(subject)
        yield from _leftover_rows(subject, pools)


def rotation_by_run(runs: Sequence[JudgedRun]) -> dict[JudgedRun, bool]:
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


def _pipes(reps: Sequence[Rep]) -> str:
    rotating, pipes = (sum(values(reps, name)) for name in ("rotating_pipes", "marker_pids"))
    return f"{rotating} of {text.count(pipes, 'pipe')}"


def _rotation(subject: Subject, traced: Sequence[Rep]) -> Finding:
    rotated = _rotated(traced)
    most = text.count(max(values(traced, "max_tids")), "thread")
    words = (
        f"On {subject.engine_title}, {_pipes(traced)} changed thread at threads=1, with "
        f"at most {most} in a pipe. Traces show rotation in "
        f"{stats.Rate(len(rotated), len(traced))}."
    )
    files = [rep.trace_path for rep in rotated or traced]
    return Finding(ROTATION if rotated else STEADY, subject, words, files)


def _cause(subject: Subject, failing: list[Rep], runs: Sequence[JudgedRun]) -> Finding:
    files = [rep.trace_path for rep in failing]
    errors = text.count(sum(values(failing, "node_errors")), "document")
    modes = text.listed(rep.trial.conn or "an unrecorded conn mode" for rep in failing)
    opening = f"On {subject.engine_title}, {errors} failed under {modes}"
    traces = [rep.topology for rep in failing if rep.topology]
    only_strays = all(seen.errors == seen.off_thread == seen.off_thread_errors for seen in traces)
    if not only_strays or any(rep.trial.conn in _CONTROLS for rep in failing):
        words = (
            f"{opening}, and not just those that ran off a shared connection's thread. Thread "
            "affinity does not explain that."
        )
        return Finding(UNEXPLAINED, subject, words, files)
    if traces:
        opening += ", exactly those that ran off the connection's thread"
    rotated = _rotated(subject.valid_reps(NAME, "engine"))
    controls = {conn: [rep for rep in rotated if rep.trial.conn == conn] for conn in _CONTROLS}
    cited = [f"{conn} ({_pipes(reps)} rotating)" for conn, reps in controls.items() if reps]
    if not (cited and traces):
        words = (
            f"{opening}. That suggests thread affinity, but no control ran under the same "
            f"rotation. `rrmatrix run --engine {subject.engine} --conn module --conn per_call "
            f"--bench {NAME}` would settle it."
        )
        return Finding(MISSING_CONTROL, subject, words, files)
    words = (
        f"{opening}. None failed under the control {text.listed(cited)}. The cause is thread "
        f"affinity. {_option_a(controls)} {_option_b(failing[0], runs)} {_option_c(subject)}"
    )
    cited_files = [reps[0].trace_path for reps in controls.values() if reps]
    return Finding(AFFINITY, subject, words, [files[0], *cited_files, *files[1:]])


def _option_a(controls: Mapping[str, Sequence[Rep]]) -> str:
    option = "Option A (a connection per thread)"
    if controls["thread_local"]:
        return f"{option} is supported."
    return f"{option} is untested: add `--conn thread_local`."


def _option_b(failed: Rep, runs: Sequence[JudgedRun]) -> str:
    """Scoping the claim by OS is sound only if rotation belongs to some OSes and not to others."""
    option, seen = "Option B (scope the claim by OS)", rotation_by_run(runs)
    rotating = list(dict.fromkeys(run.platform for run in seen if seen[run]))
    steady = [run.platform for run in seen if run.platform not in rotating]
    if len(rotating) > 1:
        return f"{option} is not supported: pipes rotate on {text.listed(rotating)}."
    if rotating and steady:
        return (
            f"{option} fits these runs, which rotate on {rotating[0]} and not on "
            f"{text.listed(steady)}, but rotation is a race and not a property of an OS."
        )
    if failed.series.setup.dispatch == "rotating":
        return f"{option} gets no support here: the dispatch alone brought the failure on."
    return f"{option} is untested: it needs the real engine on two OSes."


def _option_c(subject: Subject) -> str:
    """Only the same build with its dispatch pinned is a test of pinning."""
    option = "Option C (pin a thread to each pipe)"
    for other in subject.run.subjects:
        pinned = [rep for rep in other.valid_reps(NAME, "engine") if rep.trial.conn == "module"]
        if pinned and (other.setup.dispatch, other.setup.build) == ("pinned", subject.setup.build):
            clean = sum(not rep.value("node_errors") for rep in pinned)
            return (
                f"{option} is {'supported' if clean == len(pinned) else 'not supported'}: module "
                f"was clean in {clean} of {text.count(len(pinned), 'rep')} on {other.engine_title}."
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
            f"{_sizes(sources) or 'previous'} cell, whose files were not deleted."
        )
        yield Finding(LEFTOVER, subject, words, paths(littered))


def _sizes(reps: Sequence[Rep]) -> str:
    return text.listed(f"M={rep.trial.m}" for rep in reps)
