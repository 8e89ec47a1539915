"""Diagnosis: do pipes change thread, is that why documents fail, and what would mend it?"""

from collections.abc import Iterator, Sequence

from harness import text
from harness.judge import stats
from harness.judge.finding import Finding
from harness.judge.reps import JudgedRun, Rep, values

BENCH = "concurrent-processing"
_CONTROLS = ("per_call", "thread_local")


def within(run: JudgedRun, runs: Sequence[JudgedRun]) -> Iterator[Finding]:
    for engine in run.engines:
        yield from _rotation(run, engine)
        yield from _cause(run, engine, runs)


def rotation_by_run(runs: Sequence[JudgedRun]) -> dict[JudgedRun, bool]:
    """Whether a real engine, as shipped, rotated: for each run that has a trace of one."""
    traced = {run: [rep for name in run.engines for rep in _traced(run, name)] for run in runs}
    return {
        run: bool(_rotated(shipped))
        for run, reps in traced.items()
        if not run.wine and (shipped := [r for r in reps if r.series.setup.dispatch == "shipped"])
    }


def _traced(run: JudgedRun, engine: str) -> list[Rep]:
    """The filesys control asks for four threads, so it is left out."""
    reps = (
        rep
        for bench in (BENCH, "data-isolation")
        for rep in run.valid_reps(bench, "engine", engine)
    )
    return [rep for rep in reps if rep.topology]


def _rotated(reps: Sequence[Rep]) -> list[Rep]:
    return [rep for rep in reps if rep.topology and rep.topology.rotating_pipes]


def _pipes(reps: Sequence[Rep]) -> str:
    seen = [rep.topology for rep in reps if rep.topology]
    return (
        f"{sum(each.rotating_pipes for each in seen)} of {sum(each.pipes for each in seen)} pipes"
    )


def _rotation(run: JudgedRun, engine: str) -> Iterator[Finding]:
    traced, title = _traced(run, engine), run.engine_title(engine)
    if not traced:
        return
    rotated = _rotated(traced)
    rate = stats.Rate(len(rotated), len(traced))
    if rotated:
        most = text.figure(max(values(rotated, "max_tids")))
        words = f"On {title}, {_pipes(traced)} changed thread at threads=1, with up to {most} "
        words += f"threads in a pipe. That is in {rate} with a trace."
        yield Finding("thread-rotation", run.name, words, [rep.trace_path for rep in rotated])
    else:
        words = f"On {title}, {_pipes(traced)} changed thread: in {rate} with a trace."
        yield Finding("steady-threads", run.name, words, [rep.trace_path for rep in traced])


def _cause(run: JudgedRun, engine: str, runs: Sequence[JudgedRun]) -> Iterator[Finding]:
    pools, title = run.valid_reps(BENCH, "engine", engine), run.engine_title(engine)
    failing = [rep for rep in pools if rep.value("node_errors")]
    if not failing:
        return
    files = [rep.trace_path for rep in failing]
    errors = sum(values(failing, "node_errors"))
    mode = text.listed(rep.trial.conn or "an unrecorded conn mode" for rep in failing)
    opening = f"On {title}, {text.count(errors, 'document')} failed under {mode}"
    traces = [rep.topology for rep in failing if rep.topology]
    careful = any(rep.trial.conn in _CONTROLS for rep in failing)
    if careful or any(not t.errors == t.off_thread == t.off_thread_errors for t in traces):
        words = f"{opening}, and not just those that ran off a shared connection's thread. "
        yield Finding(
            "unexplained-errors", run.name, words + "Thread affinity is not all of it.", files
        )
        return
    if traces:
        opening += ", exactly those that ran off the connection's thread"
    controls = {
        conn: _rotated([rep for rep in pools if rep.trial.conn == conn]) for conn in _CONTROLS
    }
    cited = [f"{conn} ({_pipes(reps)} rotating)" for conn, reps in controls.items() if reps]
    if not (cited and traces):
        command = f"rrmatrix run --engine {engine} --conn module --conn per_call --bench {BENCH}"
        words = f"{opening}. That suggests thread affinity, but no control ran under the same "
        yield Finding(
            "missing-control", run.name, f"{words}rotation. `{command}` would settle it.", files
        )
        return
    files += [reps[0].trace_path for reps in controls.values() if reps]
    words = f"{opening}. None failed under {text.listed(cited)}. The cause is thread affinity. "
    options = _option_a(controls), _option_b(run, engine, runs), _option_c(run, engine)
    yield Finding("thread-affinity", run.name, words + " ".join(options), files)


def _option_a(controls: dict[str, list[Rep]]) -> str:
    if controls["thread_local"]:
        return "Option A (a connection per thread) is supported."
    return "Option A (a connection per thread) is untested: add `--conn thread_local`."


def _option_b(run: JudgedRun, engine: str, runs: Sequence[JudgedRun]) -> str:
    """Scoping the claim by OS is sound only if rotation belongs to some OSes and not to others."""
    rotates: dict[str, bool] = {}
    for other, rotated in rotation_by_run(runs).items():
        rotates[other.platform] = rotates.get(other.platform) or rotated
    option = "Option B (scope the claim by OS)"
    do, dont = ([os for os in rotates if rotates[os] is state] for state in (True, False))
    if len(do) > 1:
        return f"{option} is not supported: pipes rotate on {text.listed(do)}."
    if do and dont:
        return (
            f"{option} fits these runs, which rotate on {do[0]} and not on {text.listed(dont)}, "
            "but rotation is a race and not a property of an OS."
        )
    if _traced(run, engine)[0].series.setup.dispatch == "rotating":
        return f"{option} gets no support here: the dispatch alone brought the failure on."
    return f"{option} is untested: it needs the real engine on a second OS."


def _option_c(run: JudgedRun, engine: str) -> str:
    """Only the same build with its dispatch pinned is a test of pinning."""
    builds = {build.identity for build in run.builds(engine)}
    pinned = [
        rep
        for name in run.engines
        for rep in run.valid_reps(BENCH, "engine", name)
        if (rep.trial.conn, rep.series.setup.dispatch) == ("module", "pinned")
        and rep.series.setup.build in builds
    ]
    option = "Option C (pin a thread to each pipe)"
    if not pinned:
        return f"{option} is untested: add this build with its dispatch pinned."
    clean = sum(not rep.value("node_errors") for rep in pinned)
    support = "supported" if clean == len(pinned) else "not supported"
    name = run.engine_title(pinned[0].trial.engine)
    reps = text.count(len(pinned), "rep")
    return f"{option} is {support}: module was clean in {clean} of {reps} on {name}."
