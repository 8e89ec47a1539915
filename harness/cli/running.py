"""The commands that make runs: run and audit."""

import argparse

from harness.cli.console import new_console
from harness.errors import Exit
from harness.plan.selectors import Selectors
from harness.runner import run as runner


def run(options: argparse.Namespace) -> Exit:
    selectors = Selectors.parsed(options)
    return runner.run(selectors, options.out, new_console(), own_process=True).exit_code


audit = run  # Its options narrow the run to that one bench.
