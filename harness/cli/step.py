"""The hidden command by which nox runs one round of one cell, in that cell's venv."""

import argparse
import json
import os
import time
from dataclasses import asdict, dataclass
from pathlib import Path

from harness.cli.console import new_console
from harness.errors import Exit
from harness.plan.selectors import Selectors, add_audit_options, add_run_options
from harness.runner import stopping
from harness.runner.run import Runner
from provision import host

_VARIABLE = "RRMATRIX_STEP"


@dataclass(frozen=True)
class Step:
    cell: str
    round: int
    spent_s: float
    """Since the user's command began."""
    command: list[str]
    """What the user types before the arguments."""
    arguments: list[str]
    audits: bool
    published: list[str | None]
    """The folders of the published run and of its builds."""
    nox_pid: int

    def as_environment(self) -> dict[str, str]:
        """Nox prints the arguments of a command that fails, and `--config` may hold a secret."""
        return {_VARIABLE: json.dumps(asdict(self))}


def command(_: argparse.Namespace) -> Exit:
    step, console = Step(**json.loads(os.environ.pop(_VARIABLE))), new_console()
    parser = argparse.ArgumentParser()
    add_run_options(parser)
    if step.audits:
        add_audit_options(parser)
    options = parser.parse_args(step.arguments)
    published = (Path(folder) if folder else None for folder in step.published)
    selectors = Selectors.parsed(options)
    runner = Runner(selectors, options.out, step.command, *published, under_nox=True)
    runner.pace.started = time.monotonic() - host.process_age_s() - step.spent_s
    with runner.folder.stepping(), runner.reporting_if_stopped(console):
        stopping.stop_with(step.nox_pid)
        cells = [cell for cell in runner.selection.cells if cell.id == step.cell]
        schedule, rounds = runner.prepare(cells, console, own_process=True)
        schedule.run_round(rounds, step.round)
    return Exit.OK
