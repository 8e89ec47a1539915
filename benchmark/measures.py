"""Each measure runs the product as a user would, in processes of its own."""

import contextlib
import io
import json
import multiprocessing
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from threading import Barrier
from typing import Any
from urllib.parse import quote

from harness import shipped, text
from harness.drive.workload import new_work
from harness.model.clock import PHASES
from harness.plan.selection import select
from harness.plan.selectors import Selectors
from harness.plan.variables import NAMES
from harness.store.folder import RunFolder
from provision import host

_RRMATRIX = (sys.executable, "-m", "harness")
_NOX = (sys.executable, "-m", "nox")
_SHORT_REPS = 10
_ENGINE_PHASES = ("engine_start", "warm_up", "measured")


@dataclass(frozen=True)
class Figure:
    title: str
    samples: Sequence[float]
    """Empty if it was not measured."""
    target: float | None = None
    """The most that the median may be. `None` for a figure that only explains another."""
    unit: str = " s"

    @property
    def missed(self) -> bool:
        if self.target is None or not self.samples:
            return False
        return statistics.median(self.samples) > self.target

    def __str__(self) -> str:
        target = "" if self.target is None else f"≤ {self.target:g}{self.unit}"
        if not self.samples:
            return f"| {self.title} | {target} | not measured | 0 | |"
        middle, least, most = (
            text.figure(pick(self.samples), 3) for pick in (statistics.median, min, max)
        )
        seen = f"{middle}{self.unit} ({least}–{most})"
        verdict = "missed" if self.missed else "met" if target else ""
        return f"| {self.title} | {target} | {seen} | {len(self.samples)} | {verdict} |"


@dataclass(frozen=True)
class Setting:
    scratch: Path
    reps: int
    runs: Sequence[Path]


def published(setting: Setting) -> Iterator[Figure]:
    """Only with ENGINE_DIR: the reference engine can't stand in, and we download nothing."""
    engine = {name: os.environ[name] for name in ["ENGINE_DIR"] if os.environ.get(name)}
    outs = [setting.scratch / str(rep) for rep in range(setting.reps if engine else 0)]
    if engine:
        _timed(*_RRMATRIX, "provision", "local", variables=engine)
    run = (*_RRMATRIX, "run", "--profile", "published", "--out")
    walls = [_timed(*run, out, variables=engine) for out in outs]
    phases = [RunFolder(out).phases() for out in outs]
    inside = [sum(each[name] for name in _ENGINE_PHASES) for each in phases]
    shares = [100 * (1 - own / wall) for own, wall in zip(inside, walls, strict=True)]
    yield Figure("One rep of `published`, on a real engine", walls, 155)
    for name in PHASES:
        if any(each[name] for each in phases):
            yield Figure(f"… of which {name.replace('_', ' ')}", [each[name] for each in phases])
    yield Figure("Its share outside engine start, warm-up and measured work", shares, 5, "%")
    teardowns = [_metric(out, "data-isolation", "teardown_s") for out in outs]
    yield Figure("Teardown of 32 pipes, on a real engine", teardowns, 1)


def disturbance(setting: Setting) -> Iterator[Figure]:
    """Each rep of the pool is set against the bare work that ran next to it."""
    matrix = setting.scratch / "matrix.yaml"
    matrix.write_text("benches: {concurrent-processing: {variants: engine}}", encoding="utf-8")
    run = [*_RRMATRIX, "run", "--matrix", str(matrix), "--bench", "concurrent-processing"]
    run += ["--engine", "reference-pinned", "--conn", "thread_local", "--m", "8", "--out"]
    pools, bares = [], []
    for rep in range(_SHORT_REPS):
        _timed(*run, out := setting.scratch / f"pool{rep}")
        pools.append(_metric(out, "concurrent-processing", "wall_s"))
        bares.append(bare_wall_s(setting.scratch / f"bare{rep}", m=8, docs=64))
    ratios = [pool / alone for pool, alone in zip(pools, bares, strict=True)]
    yield Figure("Wall time at M=8 on `reference-pinned`, against the bare work", ratios, 1.1, "×")
    yield Figure("… the pool", pools)
    yield Figure("… the bare work, in 8 processes", bares)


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
    walls, phases, venvs = [], [], []
    for clone in (setting.scratch / str(rep) for rep in range(setting.reps)):
        _timed("git", "clone", "--quiet", shipped.ROOT, clone)
        folder = RunFolder(clone / "runs" / "quick")
        walls.append(_timed(*_NOX, "--", "--out", folder.path, cwd=clone))
        phases.append(folder.phases())
        # A finished run has no rep left to do, but nox builds every cell's venv again.
        _timed(*_NOX, "--", "--out", folder.path, cwd=clone)
        venvs.append((folder.phases()["venv"] - phases[-1]["venv"]) / cells)
    yield Figure("`nox` on a fresh clone", walls, 60)
    for name in PHASES:
        yield Figure(f"… of which {name.replace('_', ' ')}", [each[name] for each in phases])
    yield Figure("A cell's venv, after the first", venvs, 2)


def start_up(_: Setting) -> Iterator[Figure]:
    for word in ("--help", "plan"):
        yield Figure(f"`rrmatrix {word}`", _repeated(*_RRMATRIX, word), 0.5)


def report(setting: Setting) -> Iterator[Figure]:
    samples = _repeated(*_RRMATRIX, "report", *setting.runs, "--out", setting.scratch)
    yield Figure(f"Report of {', '.join(run.name for run in setting.runs)}", samples, 5)


def yardstick() -> float:
    """How fast this machine is just now, by which its figures can be set against another's."""
    return _timed(sys.executable, "-c", "sum(range(10**7))")


MEASURES: Mapping[str, Callable[[Setting], Iterator[Figure]]] = {
    "published": published,
    "disturbance": disturbance,
    "fresh-clone": fresh_clone,
    "start-up": start_up,
    "report": report,
}


def _timed(
    *command: str | Path, cwd: Path = shipped.ROOT, variables: Mapping[str, str] | None = None
) -> float:
    """No variable of the user's changes what is measured. A failure is never a figure."""
    env = {name: value for name, value in os.environ.items() if name not in NAMES}
    started = time.perf_counter()
    done = subprocess.run(
        command,
        cwd=cwd,
        env={**env, **(variables or {})},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
        check=False,
    )
    if done.returncode:
        typed = host.quote_command(list(map(str, command)))
        sys.exit(f"{done.stdout}\n{typed} exited with {done.returncode}, so it has no time.")
    return time.perf_counter() - started


def _repeated(*command: str | Path) -> list[float]:
    _timed(*command)  # The first call compiles what it imports.
    return [_timed(*command) for _ in range(_SHORT_REPS)]


def _metric(run: Path, bench: str, name: str) -> float:
    summary: Any = json.loads((run / "report" / "summary.json").read_bytes())
    (rep,) = (r for r in summary["reps"] if (r["bench"], r["variant"]) == (bench, "engine"))
    return float(rep["metrics"][name])
