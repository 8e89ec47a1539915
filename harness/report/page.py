"""All that a report shows, worked out once for every form of it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from harness.judge.finding import Finding
from harness.judge.summary import Summary
from harness.report import answer, context, figures, ratios, verdicts
from harness.report.table import Table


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
