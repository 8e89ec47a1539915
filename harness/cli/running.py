"""The commands that make runs: run, audit and step."""

import argparse

from harness.cli.console import new_console
from harness.errors import Exit
from harness.plan.selectors import Selectors
from harness.runner import run as runner
from provision import host


def run(options: argparse.Namespace) -> Exit:
    selectors = Selectors.parsed(options)
    return runner.run(selectors, options.out, new_console(), startup_s=host.process_age_s())[1]


audit = run  # Its options narrow the run to that one bench.


def step(options: argparse.Namespace) -> Exit:
    published = options.published_run, options.published_builds
    selectors = Selectors.parsed(options)
    under_nox = runner.Runner(selectors, options.out, options.typed, *published, under_nox=True)
    step = runner.Step(options.step, options.round, options.spent_seconds, options.venv_seconds)
    return under_nox.step(step, new_console(), nox_pid=options.nox_pid)
