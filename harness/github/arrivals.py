"""Report on the artifacts that arrived. They may be a stranger's, or there may be none."""

import dataclasses
from pathlib import Path

from harness import text
from harness.errors import BadInput, Exit
from harness.judge.summary import Summary, summarise
from harness.model.run import Run
from harness.plan.selection import Selection
from harness.report.page import HEADLINES, Page, write_report
from harness.report.render import markdown_text
from harness.runner.reporting import expected_trials, judging_rules
from harness.store import disk
from harness.store.load import load_runs


def report(
    arrived: Path, baseline: Path | None, selection: Selection, out: Path, fail_on_change: bool
) -> Summary | None:
    """The claims, and what is expected, come from our own matrix file and never from a run.

    Returns `None` if there is no run to report on.
    """
    expected, before = selection.engines_by_os, _baseline(baseline)
    try:
        if not (runs := _runs_in(arrived)):
            _without_runs("No job uploaded a run.", expected, out)
            return None
        summary = summarise(
            runs,
            judging_rules(selection.matrix),
            baseline=before,
            expected=expected_trials(selection),
            fail_on_change=fail_on_change,
        )
    except BadInput as error:
        _without_runs(f"What arrived can't be used: {error}", expected, out)
        return None
    write_report(Page.of(summary), out)
    return summary


def _runs_in(folder: Path) -> list[Run]:
    """A download that matched no artifact makes no folder."""
    if not (folder.is_dir() and any(folder.iterdir())):
        return []
    runs = load_runs([folder])
    # Several are named after their OS, but a lone one after the download's folder.
    return runs if runs[1:] else [dataclasses.replace(runs[0], name=runs[0].os or "unknown")]


def _baseline(folder: Path | None) -> list[Run]:
    try:
        return _runs_in(folder) if folder else []
    except BadInput as error:
        print(f"Going on without a baseline: {text.printable(str(error))}")
        return []


def _without_runs(why: str, expected: list[tuple[str, str]], out: Path) -> None:
    absent = text.listed((f"{engine} on {os}" for os, engine in expected), 20)
    sentences = [why, f"No run arrived for {absent}.", "The jobs' logs say what went wrong."]
    page = f"## rrmatrix: {HEADLINES[Exit.NO_EVIDENCE]}\n\n"
    page += "".join(f"- {markdown_text(sentence)}\n" for sentence in sentences)
    disk.publish(out, dict.fromkeys(("summary.md", "comment.md"), page))
