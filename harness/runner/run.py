"""Plan, run, resume, interrupt and report. The command line and nox both call this.

Nox has neither the SDK nor the report's libraries, so those are imported where they are used.
"""

from __future__ import annotations

import contextlib
import itertools
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from harness import imports, shipped, text
from harness.errors import BadInput, Exit
from harness.model.clock import Clock
from harness.model.section import PIPE_MIB
from harness.model.trial import Cell
from harness.plan.matrix_file import claims_of
from harness.plan.selection import Selection, select
from harness.plan.selectors import Selectors
from harness.runner import stopping
from harness.runner.provenance import planned_setup, unpinned, why_not_here
from harness.store.folder import RunFolder
from provision import host
from provision.errors import Unavailable

if TYPE_CHECKING:
    from rich.console import Console

    from harness.judge.summary import Summary

_RESERVED_MIB = 1024


def run(
    selectors: Selectors, out: Path | None, console: Console, *, startup_s: float = 0
) -> tuple[Summary, Exit]:
    """Run the reps that `out` lacks, and report. Any thread may call this.

    After Ctrl-C it reports on the finished reps, and then raises `KeyboardInterrupt`.
    """
    command = ["rrmatrix", "audit" if selectors.audit else "run"]
    runner = Runner(selectors, out, command, *fetch_published(selectors, console))
    with runner.opened(console.print), runner.reporting_if_stopped(console):
        runner.run_cells(runner.selection.cells, console, startup=startup_s)
        return runner.report(console, real_engine="rrmatrix run --engine v3.2.1")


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
            self.folder.declare(claims_of(selection.matrix), setups, selection.reps)
            yield

    def run_cells(self, cells: Iterable[Cell], console: Console, **spent: float) -> None:
        """`spent` is the seconds, by phase, that passed before this call."""
        clock = Clock("startup", self.folder.phases(), spent)
        cells = [cell for cell in cells if self._can_run(cell, console)]
        warnings = (line for cell in cells for line in unpinned(self.selection.pins(cell)))
        for line in dict.fromkeys(warnings):
            console.print(line)
        with imports.uncollected():
            from harness.runner.schedule import Schedule
        Schedule(self.selection, self.folder, console, clock).run(cells)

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
        self, console: Console, spent_s: float = 0, real_engine: str = ""
    ) -> tuple[Summary, Exit]:
        """`real_engine` is the command to suggest if only reference engines ran."""
        started, selection = time.monotonic() - spent_s, self.selection
        from harness.report import details, terminal
        from harness.runner import reporting

        result = reporting.report_on_run(
            selection, self.folder.path, console, published=self.published_run
        )
        phases = self.folder.phases()
        phases["report"] = round(phases.get("report", 0) + time.monotonic() - started, 3)
        self.folder.write_phases(phases)
        terminal.show_table(details.phases({"Time": phases}), console)
        console.print(f"\nThe report is in {self.page} and summary.md beside it.")
        engines = (selection.engines[trial.engine] for trial in selection.trials if trial.engine)
        if real_engine and all(engine.reference for engine in engines):
            how = "add `--engine v3.2.1`" if self.audits else f"`{real_engine}`"
            console.print(f"To run the real engine: {how}, or set ENGINE_DIR to a bundle.")
        if self._left_out:
            console.print(self._how_to_run_the_rest(self.arguments), style="yellow")
        return result

    def step(self, step: str, console: Console, *, nox_pid: int, venv_s: float) -> Exit:
        """Do one step of a run that nox has opened: a cell by its id, `report` or `stop`."""
        age_s = host.process_age_s()
        with self.folder.stepping(), self.reporting_if_stopped(console):
            stopping.stop_with(nox_pid)
            if step == "stop":  # Nox was stopped while no step was running.
                raise KeyboardInterrupt
            if step == "report":
                nox = self.command[: self.command.index("-s")]
                real_engine = host.quote_command([*nox, "-s", f"{host.OS}_matrix"])
                return self.report(console, age_s + venv_s, real_engine)[1]
            cells = [cell for cell in self.selection.cells if cell.id == step]
            self.run_cells(cells, console, venv=venv_s, startup=age_s)
            return Exit.OK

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
                    self.report(console)
                finally:
                    console.print(self.how_to_resume(), style="bold")
                raise KeyboardInterrupt from None

    def how_to_resume(self) -> str:
        names = list(self.selection.variables.in_force)
        keeping = f", with {text.listed(names, len(names))} set as now" if names else ""
        command = host.quote_command([*self.command, *self.arguments])
        return f"Stopped. To resume{keeping}: {command}"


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
