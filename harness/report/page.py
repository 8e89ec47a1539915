"""All that a report shows, worked out once, and the forms that it is written in."""

import base64
import bisect
import dataclasses
import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from markupsafe import Markup

from harness import limits, shipped
from harness.errors import Exit
from harness.judge.summary import Summary
from harness.report import answer, charts, data, details, timeline, verdicts
from harness.report.parts import Entry, Section, Table, presentations
from harness.report.render import render
from harness.store import disk

HEADLINES: Mapping[Exit, Entry] = {
    Exit.OK: Entry("No required claim failed", "good"),
    Exit.CLAIM_FAILED: Entry("A required claim failed", "bad"),
    Exit.NO_EVIDENCE: Entry("Evidence is missing", "unsure"),
}
COMMENT_ROOM = limits.COMMENT_CHARACTERS - 1_000
"""`rrmatrix comment` adds its marker and a link."""


@dataclass(frozen=True)
class Page:
    summary: Summary
    question: str
    answer: Sequence[str]
    """What was tested comes first."""
    advice: Sequence[str]
    tables: Sequence[Table]
    changes: Table
    explanations: Sequence[verdicts.Account]
    sections: Sequence[Section]
    """The benches' own."""
    evidence: Sequence[verdicts.Account]
    details: Sequence[Section]

    @classmethod
    def of(cls, summary: Summary) -> Self:
        return cls(
            summary,
            answer.question(summary),
            answer.sentences(summary),
            answer.advice(summary),
            verdicts.tables(summary),
            verdicts.changes(summary),
            verdicts.explanations(summary),
            [section for bench in presentations(summary) for section in bench.sections(summary)],
            verdicts.evidence(summary),
            [details.measurements(summary), details.provenance(summary)],
        )


def headline(summary: Summary) -> Entry:
    """What the exit code stands for."""
    if summary.change_code == Exit.CLAIM_FAILED:
        return Entry("A claim that held in the baseline now fails", "bad")
    return HEADLINES[summary.exit_code]


def write_report(page: Page, out: Path) -> None:
    """The same runs give the same bytes."""
    document = data.document(page.summary)
    files = {
        "summary.json": data.as_json(document),
        "summary.md": _markdown(page, f"# {page.question}", page.summary.findings),
        "summary.html": html(page),
        "comment.md": comment(page),
        "reps.csv": data.as_csv(data.rows(document)),
        "junit.xml": data.as_junit(page.summary),
    }
    for name, content in files.items():
        disk.write(out / name, content.encode(errors="replace"))


def style_sheet(*more: str) -> dict[str, Markup]:
    """A page's policy allows this one style sheet, by its hash, and nothing else."""
    files = (shipped.TEMPLATES / name for name in ("summary.css", *more))
    style = "".join(file.read_text(encoding="utf-8") for file in files)
    digest = base64.b64encode(hashlib.sha256(style.encode()).digest()).decode()
    return {"style": Markup(style), "style_hash": Markup(digest)}


def html(page: Page) -> str:
    timelines = timeline.timelines(page.summary)
    drawing = {"timelines": timelines, "lanes": timeline.LANES, "charts": charts}
    return render("summary.html.jinja", page=page, **style_sheet(), **drawing)


def comment(page: Page) -> str:
    """The least needed goes first, until it fits. The causes of differences go last."""
    title, findings = f"## rrmatrix: {headline(page.summary)}", page.summary.findings
    page = dataclasses.replace(page, evidence=(), details=page.details[1:])
    if len(body := _markdown(page, title, findings)) <= COMMENT_ROOM:
        return body
    one_line = [
        dataclasses.replace(each, outcomes=(), comparison="", causes=each.causes if not n else ())
        for n, each in enumerate(page.explanations)
    ]
    for change in (
        {"details": (), "sections": ()},
        {"tables": page.tables[:1]},
        {"tables": ()},
        {"explanations": one_line},
        {"changes": Table("", [], [])},
    ):
        page = dataclasses.replace(page, **change)
        if len(body := _markdown(page, title, cut=0)) <= COMMENT_ROOM:
            return body

    def first(count: int) -> str:
        shorter = dataclasses.replace(page, explanations=one_line[:count])
        return _markdown(shorter, title, cut=len(one_line) - count)

    counts = range(1, len(one_line))
    return first(bisect.bisect_right(counts, COMMENT_ROOM, key=lambda count: len(first(count))))


def _markdown(
    page: Page, title: str, findings: Sequence[object] = (), cut: int | None = None
) -> str:
    """`cut` says that detail is left out, and how many explanations with it."""
    return render("summary.md.jinja", page=page, title=Markup(title), findings=findings, cut=cut)
