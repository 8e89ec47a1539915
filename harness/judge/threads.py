"""Diagnosis: do pipes change thread, is that why documents fail, and what would mend it?"""

from collections.abc import Iterator, Mapping, Sequence

from harness import text
from harness.judge import stats
from harness.judge.finding import Finding
from harness.judge.reps import JudgedRun, Rep, values

BENCH = "concurrent-processing"
_CONTROLS = ("per_call", "thread_local")


def within(run: JudgedRun, runs: Sequence[JudgedRun]) -> Iterator[Finding]:
    for engine in run.engines:
        if traced := [rep for rep in _traced(run) if rep.trial.engine == engine]:
            yield _rotation(run, engine, traced)
        pools = run.valid_reps(BENCH, "engine", engine)
        if failing := [rep for rep in pools if rep.value("node_errors")]:
            yield _cause(run, engine, failing, runs)


def rotation_by_run(runs: Sequence[JudgedRun]) -> dict[JudgedRun, bool]:
    """Whether a real engine, as shipped, rotated: for each run that has a trace of one."""
    shipped = {
        run: [rep for rep in _traced(run) if rep.series.setup.dispatch == "shipped"]
        for run in runs
        if not run.wine
    }
    return {run: bool(_rotated(reps)) for run, reps in shipped.items() if reps}


def _traced(run: JudgedRun) -> list[Rep]:
    """The warm pools. The filesys control asks for four threads, so it is not among them."""
    reps = (*run.engine_side(BENCH), *run.engine_side("data-isolation"))
    return [rep for rep in reps if rep.topology]


def _rotated(reps: Sequence[Rep]) -> list[Rep]:
    return [rep for rep in reps if rep.topology and rep.topology.rotating_pipes]


def _pipes(reps: Sequence[Rep]) -> str:
    rotating, pipes = (sum(values(reps, name)) for name in ("rotating_pipes", "marker_pids"))
    return f"{rotating} of {text.count(pipes, 'pipe')}"


def _rotation(run: JudgedRun, engine: str, traced: Sequence[Rep]) -> Finding:
    rotated = _rotated(traced)
    most = text.count(max(values(traced, "max_tids")), "thread")
    words = (
        f"On {run.engine_title(engine)}, {_pipes(traced)} changed thread at threads=1, with "
        f"at most {most} in a pipe. Traces show rotation in "
        f"{stats.Rate(len(rotated), len(traced))}."
    )
    kind = "thread-rotation" if rotated else "steady-threads"
    return Finding(kind, run.name, words, [rep.trace_path for rep in rotated or traced])


def _cause(run: JudgedRun, engine: str, failing: list[Rep], runs: Sequence[JudgedRun]) -> Finding:
    files = [rep.trace_path for rep in failing]
    errors = text.count(sum(values(failing, "node_errors")), "document")
    modes = text.listed(rep.trial.conn or "an unrecorded conn mode" for rep in failing)
    opening = f"On {run.engine_title(engine)}, {errors} failed under {modes}"
    traces = [rep.topology for rep in failing if rep.topology]
    only_strays = all(seen.errors == seen.off_thread == seen.off_thread_errors for seen in traces)
    if not only_strays or any(rep.trial.conn in _CONTROLS for rep in failing):
        words = (
            f"{opening}, and not just those that ran off a shared connection's thread. Thread "
            "affinity does not explain that."
        )
        return Finding("unexplained-errors", run.name, words, files)
    opening += ", exactly those that ran off the connection's thread" * bool(traces)
    rotated = _rotated(run.valid_reps(BENCH, "engine", engine))
    controls = {conn: [rep for rep in rotated if rep.trial.conn == conn] for conn in _CONTROLS}
    cited = [f"{conn} ({_pipes(reps)} rotating)" for conn, reps in controls.items() if reps]
    if not (cited and traces):
        words = (
            f"{opening}. That suggests thread affinity, but no control ran under the same "
            f"rotation. `rrmatrix run --engine {engine} --conn module --conn per_call --bench "
            f"{BENCH}` would settle it."
        )
        return Finding("missing-control", run.name, words, files)
    words = (
        f"{opening}. None failed under the control {text.listed(cited)}. The cause is thread "
        f"affinity. {_option_a(controls)} {_option_b(failing[0], runs)} {_option_c(run, engine)}"
    )
    cited_files = [reps[0].trace_path for reps in controls.values() if reps]
    return Finding("thread-affinity", run.name, words, [files[0], *cited_files, *files[1:]])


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


def _option_c(run: JudgedRun, engine: str) -> str:
    """Only the same build with its dispatch pinned is a test of pinning."""
    option = "Option C (pin a thread to each pipe)"
    wanted = {("module", "pinned", build.identity) for build in run.builds(engine)}
    pinned = [
        rep
        for rep in run.engine_side(BENCH)
        if (rep.trial.conn, rep.series.setup.dispatch, rep.series.setup.build) in wanted
    ]
    if not pinned:
        return f"{option} is untested: add this build with its dispatch pinned."
    clean = sum(not rep.value("node_errors") for rep in pinned)
    return (
        f"{option} is {'supported' if clean == len(pinned) else 'not supported'}: module was clean "
        f"in {clean} of {text.count(len(pinned), 'rep')} on "
        f"{run.engine_title(pinned[0].trial.engine)}."
    )
