"""Write a report folder. The same runs give the same bytes."""

import json
from pathlib import Path

from harness.report import data
from harness.report.comment import comment
from harness.report.html import html
from harness.report.page import Page
from harness.report.render import render
from harness.store import disk
from harness.store.redact import redact_all


def write_report(page: Page, out: Path) -> None:
    document = redact_all(data.document(page.summary))
    files = {
        "summary.json": json.dumps(document, indent=1) + "\n",
        "summary.md": render("summary.md.jinja", page=page),
        "summary.html": html(page),
        "comment.md": comment(page),
    }
    for name, content in files.items():
        disk.write(out / name, content.encode(errors="replace"))
