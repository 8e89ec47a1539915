"""rrmatrix report"""

import argparse
from pathlib import Path

from harness.cli.console import new_console
from harness.errors import Exit
from harness.runner import reporting


def command(options: argparse.Namespace) -> Exit:
    console, out = new_console(), options.out or Path("runs", "report")
    summary = reporting.judge_folders(
        options.runs,
        matrix=options.matrix,
        baseline=options.baseline,
        expect=options.expect,
        pairs=options.pair or (),
    )
    reporting.publish(summary, out, console)
    console.print(f"\nThe report is in {out / 'summary.html'} and summary.md beside it.")
    return summary.exit_code if options.check else Exit.OK
