"""rrmatrix report"""

import argparse
from collections.abc import Mapping, Sequence
from pathlib import Path

from rich.console import Console

from harness import shipped
from harness.cli.console import new_console
from harness.errors import Exit
from harness.judge.summary import Summary, summarise
from harness.model.claim import Claim
from harness.model.run import Run
from harness.plan import matrix_file
from harness.plan.selection import select
from harness.plan.selectors import Selectors
from harness.report import terminal
from harness.report.page import Page
from harness.report.write import write_report
from harness.store.load import load_runs


def command(options: argparse.Namespace) -> Exit:
    console, out = new_console(), options.out or Path("runs", "report")
    runs = load_runs(options.runs)
    baseline = load_runs([options.baseline]) if options.baseline else []
    due = select(Selectors(options.matrix, options.expect)) if options.expect else None
    expected = due.engines_by_os if due else []
    summary = summarise(runs, _claims(options.matrix, runs), baseline=baseline, expected=expected)
    publish(summary, out, console)
    console.print(f"\nThe report is in {out / 'summary.html'} and summary.md beside it.")
    return summary.exit_code if options.check else Exit.OK


def publish(summary: Summary, out: Path, console: Console) -> None:
    page = Page.of(summary)
    write_report(page, out)
    terminal.show(page, console)


def _claims(matrix: Path | None, runs: Sequence[Run]) -> Mapping[str, Claim]:
    """One definition of each claim judges every run: the first run's that has it."""
    if matrix:
        return matrix_file.claims_of(matrix_file.load(matrix))
    claims: dict[str, Claim] = {}
    for run in runs:
        own = run.claims or matrix_file.claims_of(matrix_file.load(shipped.MATRIX))
        claims |= {name: claim for name, claim in own.items() if name not in claims}
    return claims
