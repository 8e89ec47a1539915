"""One step of a run that nox leads: a cell in its own venv, or the report at the end.

Nox has already locked the folder and declared what is due.
"""

import argparse
import time

from harness.cli import run
from harness.cli.console import new_console
from harness.errors import Exit
from harness.plan.selection import select
from harness.plan.selectors import Selectors
from harness.runner import opening, stopping
from harness.runner.schedule import Schedule
from harness.store.folder import RunFolder
from provision import host


def command(options: argparse.Namespace) -> Exit:
    selectors, console = Selectors.parsed(options), new_console()
    selection = select(selectors, only_os=host.OS)
    folder = RunFolder(options.out, selection.variables.key)
    again = opening.nox_command(options.nox_session, selectors, folder.path)

    def work() -> Exit:
        stopping.follow(options.nox_pid)
        if options.only is None:
            since = time.time() - host.process_age_s() - options.venv_seconds
            return run.finish(selection, folder, console, since, f"nox -s {host.OS}_matrix")
        clock = run.started_clock(folder, options.venv_seconds)
        cells = [cell for cell in selection.cells if cell.id == options.only]
        Schedule(selection, folder, console, clock).run(cells)
        if stopping.asked():  # Or nox would take the Ctrl-C for handled, and go on.
            raise KeyboardInterrupt
        return Exit.OK

    with folder.stepping(), stopping.interruptible():
        return run.until_stopped(work, selection, folder, console, again)
