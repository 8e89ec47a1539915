"""The end of a run or a report, as the terminal shows it."""

from collections.abc import Mapping

import rich.box
import rich.table
from rich.console import Console
from rich.text import Text

from harness.report.page import Page
from harness.report.parts import Entry, Table, Tone
from harness.report.render import plain

_STYLES: Mapping[Tone | None, str] = {
    "good": "green",
    "bad": "red",
    "unsure": "yellow",
    "absent": "dim",
    None: "",
}
_SHOWN = 6


def show(page: Page, console: Console) -> None:
    for table in (page.grid, page.changes, page.conn_modes):
        show_table(table, console)
    console.print()
    for sentence in page.answer:
        console.print(plain(sentence))
    gating = (each for each in page.summary.rulings if each.claim.gates and each.reps)
    for ruling in [each for each in gating if each.verdict == "not_reproduced"][:_SHOWN]:
        where = f"{ruling.run.name}, {ruling.subject.engine_title}"
        console.print(plain(f"{ruling.id} failed in {where}. {ruling.why}"), style="red")


def show_table(table: Table, console: Console) -> None:
    if not table:
        return
    drawn = rich.table.Table(box=rich.box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for heading in table.header:
        drawn.add_column(Text(plain(heading)), overflow="fold")
    for row in table.rows:
        drawn.add_row(*map(_styled, row))
    console.print(Text("\n" + plain(table.title), style="bold"))
    console.print(drawn, soft_wrap=False)
    if table.note:
        console.print(table.note, style="dim")


def _styled(entry: Entry | str) -> Text:
    return Text(plain(entry), style=_STYLES[entry.tone] if isinstance(entry, Entry) else "")
