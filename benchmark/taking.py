"""How a figure is taken: commands timed as a user would run them, and a ratio held to a target."""

import io
import json
import os
import shutil
import statistics
import subprocess
import sys
import time
import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness import shipped, text
from harness.plan.variables import NAMES
from provision import cache, host

RRMATRIX = (sys.executable, "-m", "harness")
BASELINE = "24ade51"
"""The first release."""


@dataclass(frozen=True)
class Figure:
    title: str
    samples: Sequence[float]
    """Empty if it was not measured."""
    at_most: float | None = None
    at_least: float | None = None
    """Targets for the median. A figure with neither only explains another."""
    unit: str = "×"

    @property
    def missed(self) -> bool:
        if not self.samples:
            return False
        middle = statistics.median(self.samples)
        too_high = self.at_most is not None and middle > self.at_most
        return too_high or (self.at_least is not None and middle < self.at_least)

    def __str__(self) -> str:
        bounds = {"≥": self.at_least, "≤": self.at_most}
        target = ", ".join(f"{k} {v:g}{self.unit}" for k, v in bounds.items() if v is not None)
        if not self.samples:
            return f"| {self.title} | {target} | not measured | 0 | |"
        seen = f"{text.figure(statistics.median(self.samples))}{self.unit}"
        if len(self.samples) > 1:
            seen += f" ({text.span(self.samples, 3)})"
        verdict = "missed" if self.missed else "met" if target else ""
        return f"| {self.title} | {target} | {seen} | {len(self.samples)} | {verdict} |"


def seconds(title: str, samples: Sequence[float]) -> Figure:
    return Figure(f"… {title}", samples, unit=" s")


def ratios(first: Sequence[float], second: Sequence[float]) -> list[float]:
    return [one / other for one, other in zip(first, second, strict=True)]


@dataclass(frozen=True)
class Setting:
    scratch: Path
    reps: int
    runs: Sequence[Path]

    @property
    def own_cache(self) -> dict[str, str]:
        """So that no timing of an earlier run is known."""
        return {cache.VARIABLE: str(self.scratch / "cache")}

    def release(self, commit: str) -> Path | None:
        """An earlier release's files, if Git's history here has them."""
        if not shutil.which("git"):
            return None
        command = ["git", "archive", "--format=zip", commit]
        done = subprocess.run(command, cwd=shipped.ROOT, capture_output=True, check=False)
        if done.returncode:
            return None
        with zipfile.ZipFile(io.BytesIO(done.stdout)) as archive:
            archive.extractall(self.scratch / commit)
        return self.scratch / commit


def output(
    *command: str | Path, cwd: Path = shipped.ROOT, variables: Mapping[str, str] | None = None
) -> str:
    """No variable of the user's changes what is measured. A failure is never a figure."""
    env = {name: value for name, value in os.environ.items() if name not in NAMES}
    done = subprocess.run(
        command,
        cwd=cwd,
        env={**env, **(variables or {})},
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        check=False,
    )
    if done.returncode:
        typed = host.quote_command(list(map(str, command)))
        printed = done.stdout + done.stderr
        sys.exit(f"{printed}\n{typed} exited with {done.returncode}, so it has no time.")
    return done.stdout


def timed(
    *command: str | Path, cwd: Path = shipped.ROOT, variables: Mapping[str, str] | None = None
) -> float:
    started = time.perf_counter()
    output(*command, cwd=cwd, variables=variables)
    return time.perf_counter() - started


def side_by_side(
    baseline: Path | None, pairs: int, *command: str | Path
) -> tuple[list[float], list[float]]:
    """A command's times here and in the baseline, taken in turns so that drift falls on both."""
    timed(*command)  # The first call compiles what it imports.
    if baseline is None:
        return [], []
    timed(*command, cwd=baseline)
    times = [(timed(*command), timed(*command, cwd=baseline)) for _ in range(pairs)]
    return [now for now, _ in times], [before for _, before in times]


def summary(run: Path) -> Any:
    return json.loads((run / "report" / "summary.json").read_bytes())


def metric(run: Path, bench: str, name: str) -> float:
    """Of the first rep on the engine's side."""
    reps = (r for r in summary(run)["reps"] if (r["bench"], r["variant"]) == (bench, "engine"))
    return float(next(reps)["metrics"][name])
