"""All that a report shows, worked out once, and the files that it is written to."""

import base64
import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from markupsafe import Markup

from harness import shipped
from harness.benches.concurrent_processing.timing import pool_timings
from harness.judge.finding import Finding
from harness.judge.summary import Summary
from harness.report import answer, context, data, figures, ratios, verdicts
from harness.report.comment import comment
from harness.report.gallery import gallery
from harness.report.parts import Table
from harness.report.render import render
from harness.report.scaling import scaling
from harness.report.spread import spread
from harness.report.timeline import LANES
from harness.store import disk


@dataclass(frozen=True)
class Page:
    summary: Summary
    answer: Sequence[str]
    grid: Table
    changes: Table
    conn_modes: Table
    findings: Sequence[Finding]
    faults: Sequence[Finding]
    ledger: Mapping[str, Sequence[verdicts.LedgerLine]]
    ratios: Table
    timing_tests: Table
    benches: Sequence[Table]
    provenance: Table
    phases: Table

    @classmethod
    def of(cls, summary: Summary) -> Self:
        return cls(
            summary,
            answer.sentences(summary),
            verdicts.grid(summary),
            verdicts.changes(summary),
            verdicts.conn_modes(summary),
            [finding for finding in summary.findings if not finding.kind.fault],
            [finding for finding in summary.findings if finding.kind.fault],
            verdicts.ledger(summary),
            ratios.within_hosts(summary),
            ratios.across_runs(summary),
            figures.per_bench(summary),
            context.provenance(summary),
            context.phases({run.title: context.phases_before_report(run) for run in summary.runs}),
        )

    @property
    def title(self) -> str:
        return "rrmatrix: " + " against ".join(run.title for run in self.summary.runs)


def write_report(page: Page, out: Path) -> None:
    document = data.document(page.summary)
    files = {
        "summary.json": json.dumps(document, indent=1) + "\n",
        "summary.md": render("summary.md.jinja", page=page),
        "summary.html": html(page),
        "comment.md": comment(page),
        "reps.csv": data.as_csv(data.rows(document)),
        "junit.xml": data.as_junit(page.summary),
    }
    for name, content in files.items():
        disk.write(out / name, content.encode(errors="replace"))


def html(page: Page) -> str:
    style = (shipped.TEMPLATES / "summary.css").read_text(encoding="utf-8")
    # The page's policy allows this one style sheet, by its hash, and nothing else.
    digest = base64.b64encode(hashlib.sha256(style.encode()).digest()).decode()
    pools = [pool for run in page.summary.runs for pool in pool_timings(run.subjects)]
    return render(
        "summary.html.jinja",
        page=page,
        style=Markup(style),
        style_hash=Markup(digest),
        gallery=gallery(page.summary),
        lanes=LANES,
        scaling=scaling(pools),
        spread=spread(pools),
    )
