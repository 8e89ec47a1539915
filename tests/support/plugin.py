"""A user's own bench, exactly as the manual gives it."""

import re

from tests.support import ROOT
from tests.support.cli import summary_in, verdicts

RUN = ("run", "--matrix=matrix.yaml", "--bench=latency", "--out=run")


def write(folder):
    page = (ROOT / "docs" / "python-api.md").read_text(encoding="utf-8").partition("## A bench")[2]
    folder.mkdir(exist_ok=True)
    for name, language in {"my_bench.py": "python", "matrix.yaml": "yaml"}.items():
        source = re.search(f"```{language}\n(.*?)```", page, re.DOTALL)[1]
        (folder / name).write_text(source, encoding="utf-8")
    return folder


def assert_reported(report):
    assert verdicts(summary_in(report))["every-document-answered"] == "reproduced"
    assert "Slowest document (ms)" in (report / "summary.html").read_text(encoding="utf-8")
