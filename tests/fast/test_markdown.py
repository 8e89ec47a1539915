import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from harness.cli.main import main
from harness.errors import Exit
from harness.report.render import markdown_text
from tests.support.cli import rrmatrix
from tests.support.runs import MadeUpRun

MARKDOWN = MarkdownIt("commonmark").enable(["table", "strikethrough"])
HOSTILE = "<script>x</script> | `a` @octocat #12 [b](http://c.test) **d** \x1b[31m"
FILES = ("summary.md", "summary.html", "summary.json", "comment.md")


@given(st.text(st.sampled_from("ab1 .\\`*_[]()<>|~&#@:/!-+=$"), min_size=1).filter(str.strip))
def test_any_text_stays_itself_in_a_table_and_in_a_list(text):
    escaped = markdown_text(text)
    for source, wrappers in ((f"| {escaped} |\n| --- |", 4), (f"- {escaped}", 3)):
        tokens = MARKDOWN.parse(source)
        assert len(tokens) == 2 * wrappers + 1
        parts = tokens[wrappers].children
        assert {part.type for part in parts} == {"text"}
        assert "".join(part.content for part in parts).replace("\u200b", "") == text.strip()


@pytest.mark.parametrize(
    "live", ["@octocat", "#12", "GH-12", "https://a.test", "www.a.test", ":tada:"]
)
def test_github_finds_nothing_to_link(live):
    assert live not in MARKDOWN.render(markdown_text(f"see {live}"))


def test_what_a_run_says_stays_text(tmp_path):
    run = MadeUpRun(tmp_path / "@run `a`", cpu=HOSTILE, version=HOSTILE).pool()
    (results,) = run.pool("module").path.glob("*/*module*/*/results.json")
    record = json.loads(results.read_text(encoding="utf-8"))
    results.write_text(json.dumps(record | {"fault": HOSTILE + "\n# x"}), encoding="utf-8")
    printed = rrmatrix("report", run.path, "--out", tmp_path / "out")
    page = MARKDOWN.render((tmp_path / "out" / "summary.md").read_text(encoding="utf-8"))
    assert page.count("&lt;script&gt;x&lt;/script&gt; | `a`") >= 3
    assert not re.search("<script|<code>a|<a |@octocat|@run|<h1>x|\x1b", page)
    assert "\x1b" not in printed


def test_the_same_runs_give_the_same_bytes(tmp_path):
    runs = [
        MadeUpRun(tmp_path / os, os, reps=2).pool("module", rotates=True).pool().control().path
        for os in ("macos", "windows")
    ]
    for seed in "12":
        rrmatrix("report", *runs, "--out", tmp_path / seed, PYTHONHASHSEED=seed)
    for name in FILES:
        assert (tmp_path / "1" / name).read_bytes() == (tmp_path / "2" / name).read_bytes() != b""


def test_report_exits_with_0_unless_asked_to_check(tmp_path):
    run = MadeUpRun(tmp_path / "run").control(fails=False)
    rrmatrix("report", run.path, "--out", tmp_path / "out")
    rrmatrix("report", run.path, "--out", tmp_path / "out", "--check", expect=1)


@pytest.mark.parametrize("name", [*FILES, "reps.csv", "junit.xml"])
def test_a_report_replaces_its_own_files_and_none_of_the_users(tmp_path, name):
    out = tmp_path / "out"
    command = ["report", str(MadeUpRun(tmp_path / "run").pool().path), f"--out={out}"]
    assert main(command) == main(command) == Exit.OK
    (out / name).write_bytes(b"my notes")
    before = {path: path.stat().st_mtime_ns for path in out.iterdir()}
    assert main(command) == Exit.BAD_INPUT
    assert {path: path.stat().st_mtime_ns for path in out.iterdir()} == before
    assert (out / name).read_bytes() == b"my notes"
