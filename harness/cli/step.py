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
from harness.runner import stopping
from harness.runner.schedule import Schedule
from harness.store.folder import RunFolder
from provision import host


def command(options: argparse.Namespace) -> Exit:
    selectors, console = Selectors.parsed(options), new_console()
    selection = select(selectors, only_os=host.OS)
    folder = RunFolder(options.out, selection.variables.key)
    if options.only is None:
        since = time.time() - host.process_age_s() - options.venv_seconds
        return run.finish(selection, folder, console, since, f"nox -s {host.OS}_matrix")
    cell = next(cell for cell in selection.cells if cell.id == options.only)
    schedule = Schedule(selection, folder, console, run.started_clock(folder, options.venv_seconds))
    again = [
        "nox",
        "-s",
        options.nox_session,
        "--",
        *selectors.arguments(),
        "--out",
        str(folder.path),
    ]
    with stopping.interruptible():
        stopping.follow(options.nox_pid)
        if run.interrupted(lambda: schedule.run([cell]), selection, folder, console, again):
            return Exit.INTERRUPTED
    return Exit.OK
