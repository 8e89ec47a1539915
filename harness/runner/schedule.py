"""Run the reps that a folder lacks, one round of every trial at a time."""

import contextlib
import dataclasses
import time
from collections.abc import Collection, Iterator, Mapping

from rich.console import Console
from rich.text import Text

from harness import shipped, text
from harness.drive.children import Children
from harness.errors import Fault
from harness.model.clock import Clock, duration
from harness.model.provenance import Setup
from harness.model.trial import Cell, Trial
from harness.plan.pins import possible_mismatch
from harness.plan.selection import Selection
from harness.runner import stopping
from harness.runner.attempt import Job, attempt
from harness.runner.estimate import Pace
from harness.runner.provenance import actual_setup, broken_build_setups
from harness.runner.rounds import Rounds, reps_left
from harness.store.folder import RunFolder
from harness.store.redact import redact
from provision import ready
from provision.engine import Engine, Server
from provision.errors import StartFailed, Unavailable
from provision.server import CONVENTIONAL_KEY

_STYLES = {"ok": "green", "check": "yellow", "invalid": "red"}


class Progress:
    """One line for each attempt, printed between reps so that no timed window is disturbed."""

    def __init__(self, console: Console, left: Mapping[Trial, int], done: int, pace: Pace) -> None:
        self._console = console
        self._left = dict(left)
        self._done = done
        self._pace = pace

    def drop(self, trial: Trial) -> None:
        self._left.pop(trial, 0)

    def show(self, trial: Trial, rep: int, status: str, reason: str, *, last: bool) -> None:
        self._left[trial] = max(0, self._left[trial] - last)
        self._done += last
        total, time_left = (
            self._done + sum(self._left.values()),
            self._pace.seconds_left(self._left),
        )
        line = Text.assemble(
            (f"[{self._done}/{total}, about {duration(time_left)} left] ", "dim"),
            f"{trial.title}, rep {rep}: ",
            (status, _STYLES[status]),
            f" ({text.printable(reason)})" if reason else "",
            "" if last else "; trying again",
        )
        self._console.print(line)


class Schedule:
    def __init__(
        self, selection: Selection, folder: RunFolder, console: Console, pace: Pace
    ) -> None:
        self._selection = selection
        self._folder = folder
        self._console = console
        self._pace = pace
        self._children = Children()
        self._engines: dict[str, Engine | None] = {}
        """`None` for an engine that is unavailable."""
        self._venvs: set[str | None] = set()
        self._prepared: dict[Trial, Job] = {}

    def prepare(self, cells: Collection[Cell]) -> Rounds:
        """Get the cells' engines ready, and see what the folder holds of their trials."""
        self._venvs = {cell.venv for cell in cells}
        clock = Clock("provision", self._folder.phases())
        self._prepared = {job.trial: job for cell in cells for job in self._jobs(cell)}
        clock.enter("store")
        self._folder.use_setups({trial: _required(job) for trial, job in self._prepared.items()})
        rounds = Rounds(self._selection, self._folder, self._prepared)
        self._folder.write_phases(clock.totals())
        return rounds

    def run_round(self, rounds: Rounds, number: int) -> None:
        """Rounds interleave what is compared, so that a slow minute does not fall on one side."""
        clock = Clock("store", self._folder.phases())
        work, progress = rounds.work(number), self._progress(rounds, number)
        self._children.remaining = sum(not trial.engine for trial, _ in work)
        with contextlib.closing(self._children):
            for trial, rep in work:
                if trial.engine and self._engines[trial.engine] is None:
                    progress.drop(trial)
                elif self._pace.fits(trial):
                    rounds.begin(trial, rep)
                    if self._run_rep(self._prepared[trial], rep, progress, clock):
                        rounds.finished.add((trial.folder, rep))
                self._children.remaining -= not trial.engine

    def _run_rep(self, job: Job, rep: int, progress: Progress, clock: Clock) -> bool:
        """Whether it is valid. Retrying a failed check would hide a finding, so none is."""
        for tries_left in reversed(range(self._selection.matrix.attempts)):
            stopping.raise_if_asked()
            started, before = time.monotonic(), clock.totals()["measured"]
            try:
                result = attempt(job, rep, self._selection, self._folder, clock)
            finally:
                self._folder.write_phases(clock.totals())
            measured_s = clock.totals()["measured"] - before
            if valid := result.assessment.status != "invalid":
                self._pace.timings.keep_rep(job.trial, time.monotonic() - started, measured_s)
            hopeless = isinstance(result.error, Unavailable) or not self._pace.fits(job.trial)
            last = valid or hopeless or not tries_left
            status, reason = result.assessment.status, result.assessment.reason
            progress.show(job.trial, rep, status, self._redacted(reason or ""), last=last)
            if last:
                break
        if job.trial.engine and isinstance(result.error, Unavailable | StartFailed):
            self._give_up(job.trial.engine, result.error)
        elif isinstance(result.error, Fault) and not measured_s:
            self._suspect_the_sdk(job, result.error)
        return valid

    def _suspect_the_sdk(self, job: Job, fault: Fault) -> None:
        """No pipe got as far as its documents, as when the two speak different wire formats.

        Each further rep would wait out the same deadlines, so stop unless a pool has worked.
        """
        if not (job.trial.engine and job.engine):
            return
        name = job.trial.engine
        cause = possible_mismatch(job.engine.build, str(job.setup.sdk), self._redacted(str(fault)))
        if not cause:
            return
        pair = name, job.trial.venv
        pools = [t for t in self._selection.trials if t.m and (t.engine, t.venv) == pair]
        # The fault may be that of the bench's own node, or chance.
        if job.bench.node or Rounds(self._selection, self._folder, pools).finished:
            self._console.print(f"Warning: {text.printable(cause)}", style="yellow")
        else:
            self._give_up(name, Unavailable(cause))

    def _redacted(self, words: str) -> str:
        return redact(words, self._selection.secrets)

    def _jobs(self, cell: Cell) -> Iterator[Job]:
        trials = self._selection.cells[cell]
        if all(self._engine(trial.engine) for trial in trials if trial.engine):
            for trial in trials:
                engine = self._engines.get(trial.engine or "")
                setup = actual_setup(self._selection, trial, engine)
                yield Job(trial, self._selection.bench(trial), setup, engine, self._children)

    def _engine(self, name: str) -> Engine | None:
        if name not in self._engines:
            spec, key = self._selection.engines[name], self._selection.variables.key
            try:
                if spec.uri:
                    server = Server(spec.uri, key or CONVENTIONAL_KEY)
                    self._engines[name] = ready.attach(server, shipped.NODE)
                else:
                    deadline_s = self._selection.matrix.deadlines.first_start
                    self._engines[name] = ready.get_ready(
                        spec, shipped.NODE, self._console, deadline_s
                    )
            except Unavailable as error:
                self._give_up(name, error)
            except OSError as error:
                self._give_up(
                    name, Unavailable(f"{error}. Check the cache and the bundle's folder.")
                )
        return self._engines[name]

    def _give_up(self, name: str, error: Unavailable | StartFailed) -> None:
        """Mark all the engine's cells at once, even those that another process would run.

        Another venv's SDK may do better, so its cells get a try of their own.
        """
        if name not in self._engines:
            self._folder.use_setups(broken_build_setups(self._selection, name))
        self._engines[name] = None
        cause = self._redacted(f"engine {name} is unavailable: {error}")
        self._console.print(text.printable(cause), style="red")
        if isinstance(error, Unavailable) and error.output:
            self._folder.write_log(self._folder.path / f"{name}.first-start.log", error.output)
        cells = (
            trials
            for cell, trials in self._selection.cells.items()
            if cell.engine == name and cell.venv in self._venvs
        )
        for trial in dict.fromkeys(trial for trials in cells for trial in trials):
            if trial.engine or not self._folder.reps_begun(trial):
                self._folder.mark_unavailable(trial, cause)

    def _progress(self, rounds: Rounds, number: int) -> Progress:
        """Counts the whole run, of which this process may have one cell."""
        folder, selection, mine = self._folder, self._selection, rounds.left(number)
        left = reps_left(selection, folder) | mine
        left = {trial: reps for trial, reps in left.items() if not folder.unavailable(trial)}
        done = len(rounds.done(number))
        others = (trial for trial in left if trial not in mine)
        done += sum(min(folder.reps_begun(t), folder.expected_reps(t)) for t in others)
        return Progress(self._console, left, done, self._pace)


def _required(job: Job) -> Setup:
    """Work that needs no engine uses no SDK, and the cells that share it may each have another."""
    return job.setup if job.trial.engine else dataclasses.replace(job.setup, sdk=None)
