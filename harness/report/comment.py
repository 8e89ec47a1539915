"""comment.md: the report for a pull request, with as much detail as a comment has room for."""

import bisect
import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from harness.errors import Exit
from harness.judge.claims import Ruling
from harness.judge.diff import Row
from harness.judge.finding import Finding
from harness.limits import COMMENT_CHARACTERS
from harness.report import verdicts
from harness.report.parts import Entry, Table
from harness.report.render import render

if TYPE_CHECKING:
    from harness.report.page import Page

HEADLINES: Mapping[Exit, Entry] = {
    Exit.OK: Entry("No gating claim failed", "good"),
    Exit.CLAIM_FAILED: Entry("A gating claim failed", "bad"),
    Exit.NO_EVIDENCE: Entry("Evidence is missing", "unsure"),
}
ROOM = COMMENT_CHARACTERS - 1_000
"""`rrmatrix comment` adds its marker and a link."""
_FEW = 5


@dataclass(frozen=True)
class _Shown:
    """What one version of the comment holds. A table is there whole, or not at all."""

    answer: Sequence[str]
    divergences: Sequence[Row]
    causes: Sequence[Finding]
    failures: Sequence[Ruling]
    changes: Table | None
    grid: Table | None
    findings: Sequence[Finding]
    faults: Sequence[Finding]
    tables: Sequence[Table]
    evidence: bool = True
    """Whether a divergence quotes each run's counts."""


def comment(page: "Page") -> str:
    whole = _whole(page)

    def written(shown: _Shown) -> str:
        headline = HEADLINES[page.summary.exit_code]
        return render("comment.md.jinja", headline=headline, shown=shown, whole=whole)

    for shown in _ever_shorter(whole, page):
        if len(body := written(shown)) <= ROOM:
            return body

    def first(count: int) -> str:
        lists = ("answer", "divergences", "causes", "failures")
        cut = {name: getattr(shown, name)[:count] for name in lists}
        return written(dataclasses.replace(shown, **cut))

    counts = range(1, 1 + max(len(shown.divergences), len(shown.answer), _FEW))
    return first(bisect.bisect_right(counts, ROOM, key=lambda count: len(first(count))))


def _whole(page: "Page") -> _Shown:
    summary = page.summary
    divergences = [row for row in summary.diff if row.state == "diverge"]
    told = {id(ruling) for row in divergences for ruling in row.rulings}
    failures = [
        ruling
        for ruling in summary.rulings
        if ruling.claim.gates and ruling.verdict == "not_reproduced" and id(ruling) not in told
    ]
    found = (each for row in divergences for one in row.rulings for each in summary.causes(one))
    causes = list({id(each): each for each in found}.values())
    return _Shown(
        page.answer,
        divergences,
        causes,
        failures,
        page.changes,
        page.grid,
        [each for each in page.findings if each not in causes],
        page.faults,
        [page.conn_modes, page.ratios, page.provenance],
    )


def _ever_shorter(shown: _Shown, page: "Page") -> Iterator[_Shown]:
    """The least needed goes first. Every divergence is still in the last."""
    yield shown
    yield (shown := dataclasses.replace(shown, tables=()))
    yield (shown := dataclasses.replace(shown, findings=(), faults=shown.faults[:_FEW]))
    yield (shown := dataclasses.replace(shown, causes=shown.causes[:_FEW]))
    if len(page.summary.runs) > 1:
        for left_out in ({"agree"}, {"agree", "not_comparable"}):
            rows = [row for row in page.summary.diff if row.state not in left_out]
            table = verdicts.diff_table(page.summary, rows)
            title = f"{table.title}: {len(rows)} of {len(page.summary.diff)} rows"
            yield (
                shown := dataclasses.replace(shown, grid=dataclasses.replace(table, title=title))
            )
    yield (shown := dataclasses.replace(shown, grid=None, faults=()))
    yield (shown := dataclasses.replace(shown, failures=shown.failures[:_FEW]))
    yield (shown := dataclasses.replace(shown, evidence=False))
    yield dataclasses.replace(shown, changes=None)
