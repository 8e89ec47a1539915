"""The end of a run or a report, as the terminal shows it."""

import rich.box
import rich.table
from rich.console import Console
from rich.text import Text

from harness.report import answer, reasons
from harness.report.page import Page
from harness.report.parts import Entry, Table
from harness.report.render import plain

_STYLES = {"good": "green", "bad": "red", "neutral": "blue", "unsure": "yellow", "absent": "dim"}
_MOST_FAILURES = 6


def show(page: Page, console: Console, next_command: str = "") -> None:
    """`next_command` is the one that tests the real engine."""
    if answer.is_stand_in(page.summary):
        console.print(
            "\nThis was rrmatrix's bundled stand-in engine, not RocketRide.", style="bold"
        )
        if next_command:
            console.print(f"To test RocketRide itself, run: {next_command}", style="bold")
    console.print(f"\n{page.question}", style="bold")
    for sentence in page.answer:
        console.print(plain(sentence))
    sections = [section for section in page.sections if section.on_terminal]
    # Their lines tell an audited node's failures, each with its fix.
    told = " ".join(line.strip() for section in sections for line in section.on_terminal)
    for advice in (each for each in page.advice if each not in told):
        console.print(f"What to do: {plain(advice)}")
    for table in (*page.tables, page.changes):
        show_table(table, console)
    for section in sections:
        show_table(section.tables[0], console)
        for line in section.on_terminal:
            console.print(plain(line))
    gating = (x for x in page.summary.rulings if x.claim.gates and x.claim.group != "node")
    for ruling in [each for each in gating if each.verdict == "not_reproduced"][:_MOST_FAILURES]:
        words = f"{ruling.id} failed on {ruling.subject.title}. {reasons.why(ruling)}"
        console.print(plain(words), style="red")


def show_table(table: Table, console: Console) -> None:
    """The small print and the published values are left to the page."""
    if not table:
        return
    shown = [place for place, heading in enumerate(table.header) if heading != "Published"]
    drawn = rich.table.Table(box=rich.box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for place in shown:
        drawn.add_column(Text(plain(table.header[place])), overflow="fold")
    for row in table.rows:
        cells = [_styled(row[place]) for place in shown if place < len(row)]
        drawn.add_row(*cells, style="bold" if len(row) == 1 else None)
    console.print(Text("\n" + plain(table.title), style="bold"))
    console.print(drawn, soft_wrap=False)


def _styled(entry: Entry | str) -> Text:
    return Text(plain(entry), style=_STYLES.get(getattr(entry, "tone", ""), ""))
