"""summary.html: one file that runs no script and loads nothing."""

import base64
import hashlib

from markupsafe import Markup

from harness import shipped
from harness.benches.concurrent_processing.timing import pool_timings
from harness.report.gallery import gallery
from harness.report.page import Page
from harness.report.render import render
from harness.report.scaling import scaling
from harness.report.spread import spread
from harness.report.timeline import LANES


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
