"""All that a report shows, worked out once, and the forms that it is written in."""

import base64
import dataclasses
import hashlib
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from markupsafe import Markup

from harness import limits, shipped
from harness.errors import Exit
from harness.judge.finding import Finding
from harness.judge.summary import Summary
from harness.report import charts, data, details, timeline, verdicts
from harness.report.opening import Opening
from harness.report.parts import Entry, Section, Table, presentations
from harness.report.render import markdown_text, render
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
    opening: Opening
    tables: Sequence[Table]
    """Of all verdicts."""
    sections: Sequence[Section]
    """The benches' own, and the changes against the baseline."""
    evidence: Sequence[verdicts.Account]
    details: Sequence[Section]

    @classmethod
    def of(cls, summary: Summary) -> Self:
        sections = [each for bench in presentations(summary) for each in bench.sections(summary)]
        sections[:0] = verdicts.changes(summary)
        return cls(
            summary,
            Opening.of(summary, sections),
            verdicts.tables(summary),
            sections,
            verdicts.evidence(summary),
            [details.provenance(summary), details.measurements(summary)],
        )

    @property
    def folded_sections(self) -> list[Section]:
        return [each for each in self.sections if each not in self.opening.sections]

    @property
    def findings(self) -> list[Finding]:
        """Each piece of advice is given once. Faults of the evidence come last."""
        given, once = set(self.opening.advice), []
        for each in sorted(self.summary.findings, key=lambda each: each.kind.fault):
            once.append(dataclasses.replace(each, advice="") if each.advice in given else each)
            given.add(each.advice)
        return once


def headline(summary: Summary) -> Entry:
    """What the exit code stands for."""
    if summary.fail_on_change and summary.changed:
        return Entry("The results differ from the baseline's", "bad")
    if summary.change_code == Exit.CLAIM_FAILED:
        return Entry("A claim that held in the baseline now fails", "bad")
    refuted = (r for r in summary.rulings if r.verdict == "not_reproduced" and r.run.sets_exit_code)
    if summary.exit_code == Exit.OK and any(map(summary.is_published, refuted)):
        return Entry(
            "A published result did not reproduce, but no required claim failed", "neutral"
        )
    return HEADLINES[summary.exit_code]


def write_report(page: Page, out: Path) -> None:
    """The same runs give the same bytes."""
    document = data.document(page.summary, page.opening)
    files = {
        "summary.json": data.as_json(document),
        "summary.md": _markdown(page, f"# {markdown_text(page.opening.question)}"),
        "summary.html": html(page),
        "comment.md": comment(page),
        "reps.csv": data.as_csv(data.rows(document)),
        "junit.xml": data.as_junit(page.summary),
    }
    disk.publish(out, files)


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
    """The opening, and as much of the rest as fits."""
    page = dataclasses.replace(page, details=page.details[:1])
    title = f"## rrmatrix: {headline(page.summary)}"
    needed = len(_markdown(page, title, room=0))
    return _markdown(page, title, room=COMMENT_ROOM - needed)


class _Room:
    """The template passes each folded part through this, which drops those that do not fit."""

    def __init__(self, characters: float) -> None:
        self.left, self.dropped = characters, 0

    def __call__(self, caller: Callable[[], Markup]) -> Markup:
        part = caller()
        if len(part) > self.left:
            self.dropped += 1
            return Markup()
        self.left -= len(part)
        return part


def _markdown(page: Page, title: str, room: float = math.inf) -> str:
    return render("summary.md.jinja", page=page, title=Markup(title), room=_Room(room))
