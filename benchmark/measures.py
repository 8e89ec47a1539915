"""Each measure is a ratio to a baseline that is taken in the same run, on the same machine."""

import contextlib
import io
import json
import multiprocessing
import os
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from threading import Barrier
from urllib.parse import quote

from benchmark.taking import (
    BASELINE,
    RRMATRIX,
    Figure,
    Setting,
    metric,
    output,
    ratios,
    seconds,
    side_by_side,
    summary,
    timed,
)
from harness import shipped
from harness.drive.workload import new_work
from harness.judge.stats import MIN_EFFECT
from harness.plan.selection import select
from harness.plan.selectors import Selectors
from harness.store.folder import RunFolder
from provision import host

_NOX = (sys.executable, "-m", "nox")
_POOL = "concurrent-processing"
_BEFORE_STANDARD = "2893e74"
"""The last release without that profile."""
_FIXED_REPS = 10
_PAIRS = 7
_QUICK_PAIRS = 21
_ENGINE_PHASES = ("engine_start", "warm_up", "measured")


def settled(setting: Setting) -> Iterator[Figure]:
    """The settled run is also the one earlier run from which the fixed one is foreseen."""
    chosen = ["--profile=full", f"--bench={_POOL}", "--m=8", f"--reps={_FIXED_REPS}"]
    chosen += ["--engine=reference-pinned", "--engine=reference-rotating"]
    early, fixed, variables = setting.scratch / "early", setting.scratch / "all", setting.own_cache
    run = (*RRMATRIX, "run", *chosen, "--out")
    early_s = timed(*run, early, "--until-settled", variables=variables)
    foreseen_s = _estimate_s(chosen, variables)
    fixed_s = timed(*run, fixed, variables=variables)
    title = "`--until-settled` sooner than 10 reps, on the forced reference engines"
    yield Figure(title, [fixed_s / early_s], at_least=3)
    yield Figure("… verdicts that differ", [len(_verdicts(fixed) - _verdicts(early))], 0, unit="")
    yield seconds("until settled", [early_s])
    yield seconds("10 reps", [fixed_s])
    yield _estimate_figure("those 10 reps", [foreseen_s / fixed_s])


def real_engine(setting: Setting) -> Iterator[Figure]:
    """One round, which the settled run then resumes. So that round counts on both sides."""
    title = "`--until-settled` sooner than ten times one round, for `full` on a real engine"
    if not (variables := _with_real_engine(setting)):
        yield Figure(title, [], at_least=3)
        return
    chosen = ["--profile=full", "--m=8", "--engine=local", "--engine=local-pinned"]
    out = setting.scratch / "run"
    round_s = timed(*RRMATRIX, "run", *chosen, "--reps=1", "--out", out, variables=variables)
    overheads = list(_overheads([out], [round_s]))
    chosen.append("--until-settled")
    foreseen_s = _estimate_s(chosen, variables)
    early_s = round_s + timed(*RRMATRIX, "run", *chosen, "--out", out, variables=variables)
    yield Figure(title, [_FIXED_REPS * round_s / early_s], at_least=3)
    yield seconds("one round", [round_s])
    yield seconds("until settled", [early_s])
    yield _estimate_figure("that settled run", [foreseen_s / early_s])
    yield from overheads


def published(setting: Setting) -> Iterator[Figure]:
    variables = _with_real_engine(setting)
    outs = [setting.scratch / str(rep) for rep in range(setting.reps if variables else 0)]
    run = (*RRMATRIX, "run", "--profile", "published", "--out")
    walls = [timed(*run, out, variables=variables) for out in outs]
    yield from _overheads(outs, walls)
    yield seconds("one round of `published`", walls)


def standard(setting: Setting) -> Iterator[Figure]:
    """The bare session on a fresh clone of the last commit. The engine has had its first start."""
    title = (
        f"`{host.OS}_matrix` on a real engine, against one rep of `published` in {_BEFORE_STANDARD}"
    )
    variables, before = _with_real_engine(setting), setting.release(_BEFORE_STANDARD)
    if not (variables and before):
        yield Figure(title, [], 3)
        return
    clone = setting.scratch / "clone"
    output("git", "clone", "--quiet", shipped.ROOT, clone)
    output(*RRMATRIX, "provision", "local", cwd=before, variables=variables)
    rep_s = timed(*RRMATRIX, "run", "--profile=published", cwd=before, variables=variables)
    session_s = timed(*_NOX, "-s", f"{host.OS}_matrix", cwd=clone, variables=variables)
    yield Figure(title, [session_s / rep_s], 3)
    yield seconds("the session", [session_s])
    yield seconds("that rep", [rep_s])


def _with_real_engine(setting: Setting) -> dict[str, str] | None:
    """Only with ENGINE_DIR: the reference engine can't stand in, and we download nothing."""
    if not os.environ.get("ENGINE_DIR"):
        return None
    variables = {"ENGINE_DIR": str(Path(os.environ["ENGINE_DIR"]).resolve()), **setting.own_cache}
    output(*RRMATRIX, "provision", "local", variables=variables)
    return variables


def _overheads(runs: Sequence[Path], walls: Sequence[float]) -> Iterator[Figure]:
    floors = [sum(RunFolder(run).phases()[name] for name in _ENGINE_PHASES) for run in runs]
    title = "A round on a real engine, against its starts, warm-ups and measured work"
    yield Figure(title, ratios(walls, floors), 1.05)
    stops, starts = (
        [metric(run, "data-isolation", x) for run in runs] for x in ("teardown_s", "warm_s")
    )
    yield Figure("Stopping 32 real pipes, against starting them", ratios(stops, starts), 0.02)


def _estimate_s(selectors: Sequence[str], variables: Mapping[str, str]) -> float:
    plan = json.loads(output(*RRMATRIX, "plan", "--json", *selectors, variables=variables))
    return float(plan["estimate_s"])


def _estimate_figure(what: str, samples: Sequence[float]) -> Figure:
    return Figure(f"`estimate_s` against the time of {what}", samples, 1.5, 0.67)


def _verdicts(run: Path) -> set[tuple[str, str, str]]:
    return {(each["id"], each["engine"], each["verdict"]) for each in summary(run)["claims"]}


def disturbance(setting: Setting) -> Iterator[Figure]:
    """Each rep of the pool is set against the bare work that ran next to it."""
    matrix = setting.scratch / "matrix.yaml"
    matrix.write_text("benches: {concurrent-processing: {variants: engine}}", encoding="utf-8")
    run = [*RRMATRIX, "run", "--matrix", str(matrix), "--bench", _POOL]
    run += ["--engine", "reference-pinned", "--conn", "thread_local", "--m", "8", "--out"]
    pools, bares = [], []
    for rep in range(_PAIRS):
        output(*run, out := setting.scratch / f"pool{rep}", variables=setting.own_cache)
        pools.append(metric(out, _POOL, "wall_s"))
        bares.append(bare_wall_s(setting.scratch / f"bare{rep}", m=8, docs=64))
    title = "Wall time at M=8 on `reference-pinned`, against the bare work"
    yield Figure(title, ratios(pools, bares), 1.1)
    yield seconds("the bare work, in 8 processes", bares)


def bare_wall_s(folder: Path, m: int, docs: int) -> float:
    """Time the node's work in M warm processes, with no engine, SDK or harness."""
    folder.mkdir()
    context = multiprocessing.get_context("spawn")
    with context.Manager() as shared, ProcessPoolExecutor(m, context) as pool:
        warm = shared.Barrier(m)
        lanes = [pool.submit(_lane, folder, len(range(n, docs, m)), warm) for n in range(m)]
        starts, ends = zip(*(lane.result() for lane in lanes), strict=True)
    return float(max(ends) - min(starts))


def _lane(folder: Path, docs: int, warm: Barrier) -> tuple[float, float]:
    work = new_work({"folder": quote(bytes(folder))})
    with contextlib.redirect_stderr(io.StringIO()):
        work.process("warm-up")
        warm.wait(60)
        started = time.time()
        if not all(work.process(f"doc{number}") for number in range(docs)):
            raise RuntimeError(f"a document failed in {folder}")
        return started, time.time()


def fresh_clone(setting: Setting) -> Iterator[Figure]:
    """Of the last commit. This session's own venv has warmed the package cache."""
    cells = len(select(Selectors(shipped.MATRIX, "quick"), only_os=host.OS).cells)
    walls, floors, shares = [], [], []
    for clone in (setting.scratch / str(rep) for rep in range(setting.reps)):
        output("git", "clone", "--quiet", shipped.ROOT, clone)
        folder = RunFolder(clone / "runs" / "quick")
        walls.append(timed(*_NOX, "--", "--out", folder.path, cwd=clone))
        floors.append(sum(folder.phases()[name] for name in _ENGINE_PHASES))
        shares.append(folder.phases()["venv"] / floors[-1])
    title = "`nox` on a fresh clone, against its starts, warm-ups and measured work"
    yield Figure(title, ratios(walls, floors), 1.5)
    yield Figure(f"… its {cells} cells' venvs, against the same", shares, 0.2)
    yield seconds("`nox`", walls)


def start_up(setting: Setting) -> Iterator[Figure]:
    baseline = setting.release(BASELINE)
    for word in ("--help", "plan"):
        now, before = side_by_side(baseline, _QUICK_PAIRS, *RRMATRIX, word)
        yield Figure(f"`rrmatrix {word}`, against {BASELINE}", ratios(now, before), MIN_EFFECT)
        yield seconds(f"`rrmatrix {word}`", now)


def report(setting: Setting) -> Iterator[Figure]:
    command: list[str | Path] = [*RRMATRIX, "report", *setting.runs]
    command += ["--out", setting.scratch / "report"]
    now, before = side_by_side(setting.release(BASELINE), _QUICK_PAIRS, *command)
    names = ", ".join(run.name for run in setting.runs)
    yield Figure(f"Report of {names}: sooner than {BASELINE}", ratios(before, now), at_least=2)
    yield seconds("the report", now)


def yardstick() -> float:
    """How fast this machine is just now, by which its figures can be set against another's."""
    return timed(sys.executable, "-c", "sum(range(10**7))")


MEASURES: Mapping[str, Callable[[Setting], Iterator[Figure]]] = {
    "report": report,
    "disturbance": disturbance,
    "start-up": start_up,
    "settled": settled,
    "real-engine": real_engine,
    "fresh-clone": fresh_clone,
    "published": published,
    "standard": standard,
}
BY_DEFAULT = ("report", "disturbance", "start-up", "settled", "real-engine")
