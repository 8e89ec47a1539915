"""summary.json. docs/run-format.md describes it."""

from typing import Any

from harness.judge.claims import Ruling
from harness.judge.finding import Finding
from harness.judge.reps import JudgedRun, Rep
from harness.judge.summary import Summary
from harness.report import answer
from harness.report.context import phases_before_report

FORMAT = 1


def document(summary: Summary) -> dict[str, Any]:
    runs, baseline = summary.runs, summary.baseline
    # A rep that never began has no evidence, unless the cause is itself a result.
    begun = [(run, rep, bool(rep.attempt or rep.unavailable)) for run in runs for rep in run.reps]
    return {
        "format": FORMAT,
        "answer": answer.sentences(summary),
        "exit_code": summary.exit_code,
        "runs": [_run(run) for run in runs],
        "claims": [_claim(ruling) for ruling in summary.rulings],
        "diff": [
            {
                "id": row.id,
                "engines": {each.run.name: each.subject.engine for each in row.rulings},
                "state": row.state,
                "why": row.why,
            }
            for row in (summary.diff if len(runs) > 1 else [])
        ],
        "changes": baseline
        and [_claim(each.after) | {"baseline": each.before.verdict} for each in baseline.changes],
        "baseline": baseline
        and {
            "pairs": [{"baseline": old.title, "now": new.title} for old, new in baseline.pairs],
            "unpaired": baseline.unpaired,
            "compared": baseline.compared,
        },
        "findings": [_finding(finding) for finding in summary.findings],
        "reps": [_rep(run, rep) for run, rep, is_begun in begun if is_begun],
        "missing_reps": [_rep(run, rep) for run, rep, is_begun in begun if not is_begun],
        "failed_attempts": [_rep(run, rep) for run in runs for rep in run.failed_attempts],
    }


def _run(run: JudgedRun) -> dict[str, Any]:
    engines = {
        subject.engine: {"labels": subject.labels, "builds": list(map(vars, subject.builds))}
        for subject in run.subjects
        if subject.engine
    }
    return {
        "name": run.name,
        "os": run.run.os,
        "wine": run.wine,
        "engines": engines,
        "phases": phases_before_report(run) or None,
    }


def _claim(ruling: Ruling) -> dict[str, Any]:
    return {
        "id": ruling.id,
        "run": ruling.run.name,
        "engine": ruling.subject.engine,
        "verdict": ruling.verdict,
        "why": ruling.why,
        "gates": ruling.claim.gates,
        "wording": ruling.claim.wording,
        "published": ruling.claim.published,
    }


def _finding(finding: Finding) -> dict[str, Any]:
    return {
        "kind": finding.kind.id,
        "run": finding.run and finding.run.name,
        "text": finding.text,
        "files": finding.files,
        "fault": finding.kind.fault,
    }


def _rep(run: JudgedRun, rep: Rep) -> dict[str, Any]:
    return {
        "run": run.name,
        **vars(rep.trial),
        "rep": rep.number,
        "status": rep.status,
        "reason": rep.assessment.reason,
        "recorded_status": rep.attempt.status if rep.attempt and rep.imported else None,
        "attempt": rep.attempt and rep.attempt.number,
        "file": rep.path,
        "setup": vars(rep.series.setup),
        "metrics": {key: value for key, value in rep.metrics.items() if key != "latencies_ms"},
    }
