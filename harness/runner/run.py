"""Open a run, go through its rounds, and report: for the command line, nox and the API alike."""

import contextlib
import dataclasses
import importlib
import itertools
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from rich.console import Console

from harness import imports, shipped, text
from harness.errors import BadInput
from harness.judge.summary import Summary
from harness.model.clock import Clock, Phase, duration
from harness.model.section import PIPE_MIB
from harness.model.trial import Cell
from harness.plan.matrix_file import claims_of
from harness.plan.selection import Selection, select
from harness.plan.selectors import Selectors
from harness.runner import reporting, stopping
from harness.runner.estimate import Pace
from harness.runner.provenance import planned_setups, unpinned, why_not_here
from harness.runner.rounds import Rounds, reps_left
from harness.runner.schedule import Schedule
from harness.store.folder import RunFolder
from harness.store.secrets import without
from provision import host, published
from provision.errors import Unavailable

_RESERVED_MIB = 1024
_EVERY_ROUND_UNTIL = 20
"""Each report reads the whole run, so after this round only every tenth has one."""


def run_selected(
    selectors: Selectors, out: Path | None, console: Console, *, own_process: bool = False
) -> Summary:
    """Run the reps that `out` lacks, and report. Any thread may call this.

    After Ctrl-C it reports on the finished reps, and then raises `KeyboardInterrupt`.
    """
    command = ["rrmatrix", "audit" if selectors.audit else "run"]
    runner = Runner(selectors, out, command, *fetch_published(selectors, console))
    with runner.opened(console.print), runner.reporting_if_stopped(console):
        if own_process:
            runner.pace.started = time.monotonic() - host.process_age_s()
        schedule, rounds = runner.prepare(runner.selection.cells, console, own_process=own_process)
        for number in runner.each_round(rounds, console):
            schedule.run_round(rounds, number)
        return runner.report(console, "rrmatrix run --profile standard --with-published")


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
        self.folder = RunFolder(out or new_folder(), self.selection.secrets)
        self.page = self.folder.path / "report" / "summary.html"
        self.command = command
        self.pace = Pace(self.selection, under_nox=under_nox)
        self.arguments = [*selectors.arguments(), "--out", str(self.folder.path)]

    @contextlib.contextmanager
    def opened(self, say: Callable[[str], None]) -> Iterator[None]:
        """Lock the folder, and record in it which reps are expected."""
        selection = self.selection
        with self.folder.locked():
            for line in selection.announcements():
                say(line)
            say(f"{selection.describe()} They go to {self.folder.path}.")
            if self._left_out:
                say(self._how_to_run_the_rest(self.arguments))
            self._declare()
            for line in self.pace.estimate.lines(reps_left(selection, self.folder)):
                say(line)
            yield

    def _declare(self) -> None:
        selection = self.selection
        claims, setups = claims_of(selection.matrix), planned_setups(selection)
        self.folder.declare(claims, setups, selection.reps, sequential=selection.sequential)

    def prepare(
        self, cells: Iterable[Cell], console: Console, *, own_process: bool = False
    ) -> tuple[Schedule, Rounds]:
        """Get this process ready to run the cells. `own_process` is one started for just that."""
        started = time.monotonic() - (host.process_age_s() if own_process else 0)
        cells = [cell for cell in cells if self._can_run(cell, console)]
        warnings = (line for cell in cells for line in unpinned(self.selection.pins(cell)))
        for line in dict.fromkeys(warnings):
            console.print(line)
        if any(cell.engine for cell in cells):  # Now, or the first rep would seem slower.
            with imports.gc_paused() if own_process else contextlib.nullcontext():
                importlib.import_module("rocketride")  # Nox's own process lacks it.
        startup_s = self.book("startup", started)
        if own_process:
            self.pace.timings.keep_overhead("startup", startup_s)
        schedule = Schedule(self.selection, self.folder, console, self.pace)
        return schedule, schedule.prepare(cells)

    def each_round(self, rounds: Rounds, console: Console, after: int = 0) -> Iterator[int]:
        """The number of each round for the caller to run, with a report between any two."""
        ended = time.monotonic()
        for number in rounds.numbers(self.pace.fits, after):
            if after and (after <= _EVERY_ROUND_UNTIL or after % 10 == 0):
                left = duration(self.pace.seconds_left(rounds.left(number)))
                console.print(f"\nAfter round {after}, with about {left} left:", style="bold")
                reporting.report_so_far(
                    self.selection, self.folder.path, console, self.published_run
                )
                console.print(f"The report so far is in {self.page}.\n")
            self.book("report", ended)
            yield number
            after, ended = number, time.monotonic()
        self.book("report", ended)

    def run_cells(self, cells: Iterable[Cell], console: Console) -> None:
        """All their reps, with no report between rounds, for a caller that decides when to stop."""
        self.selection = dataclasses.replace(
            self.selection, most_reps=0, until_settled=False, budget_s=None
        )
        self.pace = Pace(self.selection, under_nox=False)
        self._declare()
        schedule, rounds = self.prepare(cells, console)
        for number in rounds.numbers(self.pace.fits):
            schedule.run_round(rounds, number)

    def book(self, phase: Phase, since: float) -> float:
        """Add the time since then to one of the run's phases. Returns the seconds."""
        seconds = time.monotonic() - since
        self.folder.write_phases(Clock(phase, self.folder.phases(), {phase: seconds}).totals())
        return seconds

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
        session = "audit" if self.audits else "quick"
        command = shown_command([*nox, "-s", session, "--", *arguments], self.selection)
        return (
            f"{text.count(len(self._left_out), 'cell')} can't run here: "
            f"{'; '.join(dict.fromkeys(self._left_out.values()))}. Install those versions, or let "
            f"nox build each venv{where}: {command}"
        )

    def report(
        self, console: Console, real_engine: str = "", *, interrupted: bool = False
    ) -> Summary:
        """`real_engine` is the command to suggest if only reference engines ran."""
        started, selection = time.monotonic(), self.selection
        if selection.sequential:
            out_of_time = selection.budget_s is not None and not interrupted
            rounds = Rounds(selection, self.folder, selection.trials)
            rounds.stop_settled(last=True, out_of_time=out_of_time)
        next_command = "" if self.audits else real_engine
        summary = reporting.report_on_run(
            selection, self.folder.path, console, self.published_run, next_command
        )
        self.pace.timings.keep_overhead("report", self.book("report", started))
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
        return summary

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

    @contextlib.contextmanager
    def reporting_if_stopped(self, console: Console) -> Iterator[None]:
        with stopping.interruptible():
            try:
                yield
                stopping.raise_if_asked()
            except (KeyboardInterrupt, Exception) as error:
                # A library that is interrupted in the wrong place may raise any exception.
                if not (isinstance(error, KeyboardInterrupt) or stopping.asked()):
                    raise
                self.report_stopped(console)
                raise KeyboardInterrupt from None

    def report_stopped(self, console: Console) -> None:
        try:
            self.report(console, interrupted=True)
        finally:
            console.print(self.how_to_resume(), style="bold")

    def how_to_resume(self, why: str = "Stopped") -> str:
        names = list(self.selection.variables.in_force)
        keeping = f", with {text.listed(names, len(names))} set as now" if names else ""
        command = shown_command([*self.command, *self.arguments], self.selection)
        return f"{why}. To resume{keeping}: {command}"


def shown_command(command: Sequence[str], selection: Selection) -> str:
    """`--config` may hold a secret."""
    return host.quote_command(
        [without(selection.secrets, w) if w.startswith("--config=") else w for w in command]
    )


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
