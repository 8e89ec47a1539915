"""rrmatrix run"""

import argparse
import time
from collections.abc import Callable, Sequence

from rich.console import Console

from harness.cli.console import new_console
from harness.errors import Exit
from harness.model.clock import Clock
from harness.plan.selection import Selection, select
from harness.plan.selectors import Selectors
from harness.runner import opening, stopping
from harness.runner.provenance import unpinned
from harness.runner.schedule import Schedule
from harness.store.folder import RunFolder
from provision import host


def command(options: argparse.Namespace) -> Exit:
    selectors, console = Selectors.parsed(options), new_console()
    selection = select(selectors, only_os=host.OS)
    opening.refuse_what_wont_fit(selection, host.memory_bytes())
    folder = RunFolder(options.out or opening.new_folder(), selection.variables.key)
    for line in [*selection.variables.announcements(), *unpinned(selection.matrix.venv.pins)]:
        console.print(line)
    console.print(f"{selection.describe()} They go to {folder.path}.")
    with folder.locked(), stopping.interruptible():
        opening.declare(selection, folder)
        schedule = Schedule(selection, folder, console, started_clock(folder))

        def work() -> Exit:
            schedule.run(selection.cells)
            return finish(selection, folder, console, time.time(), "rrmatrix run --engine v3.2.1")

        again = ["rrmatrix", "run", *selectors.arguments(), "--out", str(folder.path)]
        return until_stopped(work, selection, folder, console, again)


def started_clock(folder: RunFolder, venv_s: float = 0) -> Clock:
    """Goes on from the folder's earlier phases, and counts this process from its birth."""
    return Clock("startup", folder.phases(), {"venv": venv_s, "startup": host.process_age_s()})


def until_stopped(
    work: Callable[[], Exit],
    selection: Selection,
    folder: RunFolder,
    console: Console,
    again: Sequence[str],
) -> Exit:
    """Do `work`. If it is stopped, report what was finished and say how to go on."""
    try:
        return work()
    except KeyboardInterrupt:
        pass
    except Exception:
        if not stopping.asked():  # Cut short in the wrong place, a library raises anything.
            raise
    try:
        finish(selection, folder, console, time.time())
    finally:
        console.print(opening.how_to_resume(again, selection), style="bold")
    return Exit.INTERRUPTED


def finish(
    selection: Selection, folder: RunFolder, console: Console, since: float, real: str = ""
) -> Exit:
    """Report on the whole folder, and exit by the selected work alone."""
    from harness.report import context, terminal
    from harness.runner import reporting

    out = folder.path / "report"
    _, code = reporting.report_on_run(selection, folder.path, console)
    phases = folder.phases()
    phases["report"] = round(phases.get("report", 0) + time.time() - since, 3)
    folder.write_phases(phases)
    terminal.show_table(context.phases({"Time": phases}), console)
    console.print(f"\nThe report is in {out / 'summary.html'} and summary.md beside it.")
    if real and all(selection.engines[t.engine].reference for t in selection.trials if t.engine):
        console.print(f"To run the real engine: `{real}`, or set ENGINE_DIR to a bundle.")
    return code
