"""Plan, run, resume, interrupt and report. The command line and nox both call this.

Nox has neither the SDK nor the report's libraries, so those are imported where they are used.
"""

from __future__ import annotations

import contextlib
import dataclasses
import importlib
import itertools
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from harness import imports, shipped, text
from harness.errors import BadInput, Exit
from harness.model.clock import Clock, duration
from harness.model.section import PIPE_MIB
from harness.model.trial import Cell
from harness.plan.matrix_file import claims_of
from harness.plan.selection import Selection, select
from harness.plan.selectors import Selectors
from harness.runner import stopping
from harness.runner.estimate import Pace
from harness.runner.provenance import planned_setup, unpinned, why_not_here
from harness.runner.rounds import Rounds, cells_in_order, reps_left
from harness.store.folder import RunFolder
from provision import host
from provision.errors import Unavailable

if TYPE_CHECKING:
    from rich.console import Console

    from harness.judge.summary import Summary
    from harness.runner.schedule import Schedule

_RESERVED_MIB = 1024
_EVERY_ROUND_UNTIL = 20
"""Each report reads the whole run, so after this round only every tenth has one."""


@dataclasses.dataclass(frozen=True)
class Step:
    """What nox asks of one process."""

    name: str
    """A cell's id, `round` to end a round, `report` or `stop`."""
    round: int
    spent_s: float
    """Since the user's command began."""
    venv_s: float
    """Since the step before."""


def run(
    selectors: Selectors, out: Path | None, console: Console, *, startup_s: float = 0
) -> tuple[Summary, Exit]:
    """Run the reps that `out` lacks, and report. Any thread may call this.

    After Ctrl-C it reports on the finished reps, and then raises `KeyboardInterrupt`.
    """
    command = ["rrmatrix", "audit" if selectors.audit else "run"]
    runner = Runner(selectors, out, command, *fetch_published(selectors, console))
    with runner.opened(console.print), runner.reporting_if_stopped(console):
        runner.run_rounds(console, startup_s)
        return runner.report(
            console, real_engine="rrmatrix run --profile published --with-published"
        )


def fetch_published(
    selectors: Selectors, console: Console, *, default_for_releases: bool = False
) -> tuple[Path | None, Path | None]:
    """The published run and builds, if they are wanted. Only one that was asked for must arrive."""
    if selectors.published is False or not (selectors.published or default_for_releases):
        return None, None
    selection = select(selectors, only_os=host.OS)  # Refuse bad input before any download.
    releases = any(selection.engines[name].release for _, name in selection.engines_by_os)
    if not (selectors.published or releases):
        return None, None
    from provision import published

    try:
        found = published.fetch(console)
    except Unavailable as error:
        if selectors.published:
            raise
        console.print(f"Warning: {text.printable(str(error))}", style="yellow")
        console.print("The report will not have the published run. --no-published skips it.")
        return None, None
    # Other builds must not be judged as the published ones.
    return found.run, None if found.substitute else found.builds


class Runner:
    def __init__(
        self,
        selectors: Selectors,
        out: Path | None,
        command: Sequence[str],
        published_run: Path | None = None,
        published_builds: Path | None = None,
        *,
        under_nox: bool = False,
    ) -> None:
        """`command` is what the user types before the selectors.

        Only nox builds venvs. Without it, the cells that need other versions are left out.
        """
        whole = select(selectors, only_os=host.OS, builds=published_builds)
        self.audits = selectors.audit is not None
        cells = () if under_nox else whole.cells
        self._left_out = {cell: why for cell in cells if (why := why_not_here(whole, cell))}
        self.selection = whole.without(self._left_out)
        if not self.selection.cells:
            raise BadInput(self._how_to_run_the_rest(selectors.arguments()))
        self.published_run = published_run
        refuse_what_wont_fit(self.selection, host.memory_bytes())
        self.folder = RunFolder(out or new_folder(), self.selection.variables.key)
        self.page = self.folder.path / "report" / "summary.html"
        self.command = command
        self._under_nox = under_nox
        self.pace = Pace(self.selection, under_nox=under_nox)
        self.arguments = [*selectors.arguments(), "--out", str(self.folder.path)]

    @contextlib.contextmanager
    def opened(self, say: Callable[[str], None]) -> Iterator[None]:
        """Lock the folder, and record in it which reps are expected."""
        selection = self.selection
        setups = {
            trial: planned_setup(selection.bench(trial), selection.engines.get(trial.engine or ""))
            for trial in selection.trials
        }
        with self.folder.locked():
            for line in selection.announcements():
                say(line)
            say(f"{selection.describe()} They go to {self.folder.path}.")
            if self._left_out:
                say(self._how_to_run_the_rest(self.arguments))
            claims, sequential = claims_of(selection.matrix), selection.sequential
            self.folder.declare(claims, setups, selection.reps, sequential=sequential)
            for line in self.pace.estimate.lines(reps_left(selection, self.folder)):
                say(line)
            yield

    def run_rounds(self, console: Console, startup_s: float) -> None:
        """Every round of every cell, in this process."""
        self.pace.started -= startup_s
        schedule, rounds, clock = self._prepare(self.selection.cells, console, startup=startup_s)
        rounds.review()
        number = rounds.next_after(0, self.pace.fits)
        while number:
            schedule.run_round(rounds, number)
            clock.enter("report")
            number = self._end_round(rounds, number, console)
            clock.enter("store")
            self.folder.write_phases(clock.totals())

    def run_cells(self, cells: Iterable[Cell], console: Console) -> None:
        """All their reps, with no report between rounds, for a caller that decides when to stop."""
        self.selection = dataclasses.replace(self.selection, until_settled=False, budget_s=None)
        self.pace = Pace(self.selection, under_nox=False)
        schedule, rounds, _ = self._prepare(cells, console)
        number: int | None = 0
        while number := rounds.next_after(number or 0, self.pace.fits):
            schedule.run_round(rounds, number)

    def _prepare(
        self, cells: Iterable[Cell], console: Console, **spent: float
    ) -> tuple[Schedule, Rounds, Clock]:
        """`spent` is the seconds, by phase, that passed before this call."""
        before = self.folder.phases()
        clock = Clock("startup", before, spent)
        cells = [cell for cell in cells if self._can_run(cell, console)]
        warnings = (line for cell in cells for line in unpinned(self.selection.pins(cell)))
        for line in dict.fromkeys(warnings):
            console.print(line)
        with imports.uncollected():
            from harness.runner.schedule import Schedule

            # Now, or the first rep and the first report would seem slower than all the others.
            if any(cell.engine for cell in cells):
                importlib.import_module("rocketride")
            if not self._under_nox:
                importlib.import_module("harness.runner.reporting")
        startup_s = clock.totals()["startup"] - before.get("startup", 0)
        if spent.get("startup"):  # Or else this process was started for something else.
            self.pace.timings.keep_overhead("startup", startup_s)
        schedule = Schedule(self.selection, self.folder, console, clock, self.pace)
        return schedule, schedule.prepare(cells), clock

    def _end_round(self, rounds: Rounds, number: int, console: Console) -> int | None:
        """Returns the next round, if there is one. The last is followed by the whole report."""
        rounds.review()
        following = rounds.next_after(number, self.pace.fits)
        if following and (number <= _EVERY_ROUND_UNTIL or number % 10 == 0):
            from harness.runner import reporting

            left = rounds.left(following)
            left = {trial: n for trial, n in left.items() if not self.folder.unavailable(trial)}
            time_left = duration(self.pace.seconds_left(left))
            console.print(f"\nAfter round {number}, with about {time_left} left:", style="bold")
            reporting.report_so_far(self.selection, self.folder.path, console, self.published_run)
            console.print(f"The report so far is in {self.page}.\n")
        return following

    def _can_run(self, cell: Cell, console: Console) -> bool:
        """Nox may have been told to use another Python, or no venv."""
        if why := why_not_here(self.selection, cell):
            console.print(text.sentence(why), style="red")
            for trial in self.selection.cells[cell]:
                self.folder.mark_unavailable(trial, why)
        return not why

    def _how_to_run_the_rest(self, arguments: Sequence[str]) -> str:
        noxfile, nox, where = shipped.ROOT / "noxfile.py", ["nox"], ""
        if not noxfile.is_file():  # A wheel has none.
            nox, where = ["nox", "-f", "CLONE/noxfile.py"], ", from a clone of rrmatrix"
        elif not shipped.ROOT.samefile("."):
            nox += ["-f", str(noxfile)]
        command = host.quote_command(
            [*nox, "-s", "audit" if self.audits else "quick", "--", *arguments]
        )
        return (
            f"{text.count(len(self._left_out), 'cell')} can't run here: "
            f"{'; '.join(dict.fromkeys(self._left_out.values()))}. Install those versions, or let "
            f"nox build each venv{where}: {command}"
        )

    def report(
        self,
        console: Console,
        spent_s: float = 0,
        real_engine: str = "",
        *,
        interrupted: bool = False,
    ) -> tuple[Summary, Exit]:
        """`real_engine` is the command to suggest if only reference engines ran."""
        started, selection = time.monotonic(), self.selection
        from harness.runner import reporting

        import_s = time.monotonic() - started
        if selection.sequential:
            out_of_time = selection.budget_s is not None and not interrupted
            rounds = Rounds(selection, self.folder, selection.trials)
            rounds.review(last=True, out_of_time=out_of_time)
        next_command = "" if self.audits else real_engine
        result = reporting.report_on_run(
            selection, self.folder.path, console, self.published_run, next_command
        )
        seconds, phases = time.monotonic() - started, self.folder.phases()
        phases["report"] = round(phases.get("report", 0) + spent_s + seconds, 3)
        self.folder.write_phases(phases)
        self.pace.timings.keep_overhead("report", seconds - import_s)
        console.print(f"\nThe report is in {self.page} and summary.md beside it.")
        engines = (selection.engines[trial.engine] for trial in selection.trials if trial.engine)
        if real_engine and self.audits and all(engine.reference for engine in engines):
            console.print(
                "To run the real engine: add `--engine v3.2.1`, or set ENGINE_DIR to a bundle."
            )
        if self._left_out:
            console.print(self._how_to_run_the_rest(self.arguments), style="yellow")
        if not interrupted:
            self._say_what_the_budget_left(console)
        return result

    def _say_what_the_budget_left(self, console: Console) -> None:
        stops = {trial: self.folder.stop(trial) for trial in self.selection.trials}
        if not (short := [trial for trial, stop in stops.items() if stop and stop.why == "budget"]):
            return
        words = f"The budget ran out with {text.count(len(short), 'trial')} not yet settled"
        timings, longest = self.pace.timings, max(short, key=self.pace.timings.rep_s)
        least_s = timings.rep_s(longest) + timings.overhead_s("startup")
        if least_s >= (self.selection.budget_s or 0):
            words += f". Raise --budget: one rep of {longest.title} needs {duration(least_s)}"
        console.print(self.how_to_resume(words), style="bold")

    def step(self, step: Step, console: Console, *, nox_pid: int) -> Exit:
        """Do one step of a run that nox has opened."""
        age_s = host.process_age_s()
        self.pace.started = time.monotonic() - age_s - step.spent_s
        with self.folder.stepping(), self.reporting_if_stopped(console):
            stopping.stop_with(nox_pid)
            if step.name == "stop":  # Nox was stopped while no step was running.
                raise KeyboardInterrupt
            if step.name == "report":
                nox = self.command[: self.command.index("-s")]
                published = ["-s", f"{host.OS}_matrix", "--", "--profile", "published"]
                real_engine = host.quote_command([*nox, *published])
                return self.report(console, age_s + step.venv_s, real_engine)[1]
            if step.name == "round":
                self._hand_over_round(step, console, age_s)
                return Exit.OK
            cells = [cell for cell in self.selection.cells if cell.id == step.name]
            schedule, rounds, _ = self._prepare(cells, console, venv=step.venv_s, startup=age_s)
            schedule.run_round(rounds, step.round)
            return Exit.OK

    def _hand_over_round(self, step: Step, console: Console, age_s: float) -> None:
        """End a round, and leave word for nox of the next one and its cells."""
        clock = Clock("report", self.folder.phases(), {"venv": step.venv_s, "startup": age_s})
        rounds = Rounds(self.selection, self.folder, self.selection.trials)
        following, cells = self._end_round(rounds, step.round, console), []
        work = {trial for trial, _ in rounds.work(following)} if following else set()
        for cell in cells_in_order(self.selection):
            trials = self.selection.cells[cell]
            available = not any(self.folder.unavailable(t) for t in trials if t.engine)
            if available and any(map(self.pace.fits, work.intersection(trials))):
                cells.append(cell.id)
                work.difference_update(trials)  # Work that cells share runs in the first.
        self.folder.hand_over(following or 0, cells)
        self.folder.write_phases(clock.totals())

    @contextlib.contextmanager
    def reporting_if_stopped(self, console: Console) -> Iterator[None]:
        """The one place that writes an interrupted run's report."""
        with stopping.interruptible():
            try:
                yield
                stopping.raise_if_asked()
            except (KeyboardInterrupt, Exception) as error:
                # A library that is interrupted in the wrong place may raise any exception.
                if not (isinstance(error, KeyboardInterrupt) or stopping.asked()):
                    raise
                try:
                    self.report(console, interrupted=True)
                finally:
                    console.print(self.how_to_resume(), style="bold")
                raise KeyboardInterrupt from None

    def how_to_resume(self, why: str = "Stopped") -> str:
        names = list(self.selection.variables.in_force)
        keeping = f", with {text.listed(names, len(names))} set as now" if names else ""
        command = host.quote_command([*self.command, *self.arguments])
        return f"{why}. To resume{keeping}: {command}"


def refuse_what_wont_fit(selection: Selection, memory_bytes: int) -> None:
    usable = memory_bytes / 2**20 - _RESERVED_MIB
    for trial in selection.trials:
        if trial.engine and trial.m:
            each = PIPE_MIB["reference" if selection.engines[trial.engine].reference else "real"]
            if trial.m * each > usable:
                raise BadInput(
                    f"{trial.title} won't fit in memory: {trial.m} pipes of about {each} MiB need "
                    f"{trial.m * each / 1024:.1f} GiB, and this machine can spare "
                    f"{usable / 1024:.1f} GiB. Lower M to {int(usable // each)} or less."
                )


def new_folder(*, wine: bool = False) -> Path:
    """Create it at once, so that two runs that start in the same second get a folder each."""
    stem = f"{'wine' if wine or host.under_wine() else host.OS}-{time.strftime('%Y%m%d-%H%M%S')}"
    for number in itertools.count(1):
        folder = Path("runs", stem if number == 1 else f"{stem}-{number}")
        try:
            folder.mkdir(parents=True)
        except FileExistsError:
            continue
        except OSError as error:
            raise BadInput(
                f"can't make {folder}: {error.strerror}. Give --out a folder."
            ) from error
        break
    return folder
