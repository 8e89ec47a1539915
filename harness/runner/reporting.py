"""Load runs, judge them and write the report: of named runs, or of the one just made."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from rich.console import Console

from harness import shipped
from harness.errors import Exit
from harness.judge import claims
from harness.judge.summary import Summary, rule_on, summarise
from harness.model.claim import Claim
from harness.model.run import Run
from harness.plan import matrix_file
from harness.plan.selection import Selection, select
from harness.plan.selectors import Selectors
from harness.report import terminal
from harness.report.page import Page
from harness.report.write import write_report
from harness.store.load import load_runs


def judge_folders(
    folders: Sequence[Path],
    *,
    matrix: Path | None = None,
    baseline: Path | None = None,
    expect: str | None = None,
    pairs: Sequence[tuple[str, str]] = (),
) -> Summary:
    runs = load_runs(folders)
    before = load_runs([baseline]) if baseline else []
    expected = select(Selectors(matrix, expect)).engines_by_os if expect else []
    return summarise(runs, _claims(matrix, runs), baseline=before, expected=expected)


def report_on_run(selection: Selection, folder: Path, console: Console) -> tuple[Summary, Exit]:
    """Report on the whole folder. Only the selected work sets the exit code."""
    declared = matrix_file.claims_of(selection.matrix)
    summary = summarise(load_runs([folder]), declared)
    publish(summary, folder / "report", console)
    selected = [run.only(selection.trials) for run in summary.runs]
    reps = (rep for run in selected for rep in run.reps)
    return summary, claims.exit_code(rule_on(selected, declared), reps)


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
