"""The end of a run or a report, as the terminal shows it."""

import rich.box
import rich.table
from rich.console import Console
from rich.text import Text

from harness.report import answer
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
    for advice in page.advice:
        console.print(f"What to do: {plain(advice)}")
    for table in (*page.tables, page.changes):
        show_table(table, console)
    gating = (each for each in page.summary.rulings if each.claim.gates)
    for ruling in [each for each in gating if each.verdict == "not_reproduced"][:_MOST_FAILURES]:
        words = f"{ruling.id} failed on {ruling.subject.title}. {ruling.why}"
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
