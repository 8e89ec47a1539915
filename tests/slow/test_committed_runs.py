"""Evidence that is committed, and checked out as Git for Windows does, reports the same."""

import shutil
from pathlib import Path

import pytest

from harness.cli.main import main
from tests.support import ROOT
from tests.support.checkout import succeed
from tests.support.cli import small_matrix, summary_in
from tests.support.earlier import earlier_run
from tests.support.running import POOL, evidence

pytestmark = pytest.mark.skipif(not shutil.which("git"), reason="needs Git")

RUN = ["run", "--matrix=matrix.yaml", f"--bench={POOL}", "--out=runs-windows"]


def git(*arguments):
    settings = ["user.name=Mona", "user.email=mona@example.invalid", "core.autocrlf=true"]
    options = (word for setting in [*settings, "core.longpaths=true"] for word in ("-c", setting))
    return succeed("git", *options, *arguments, cwd=Path.cwd())


def report():
    assert main(["report", "runs-windows", "runs-macos", "--out=report"]) == 0
    summary = summary_in(Path("report"))
    return {key: summary[key] for key in ("claims", "reps", "findings")}


@pytest.mark.parametrize("ours", [True, False], ids=["in our clone", "with no attributes"])
def test_a_checked_out_run_reports_the_same_and_resumes(home, monkeypatch, ours):
    names = [".gitattributes", ".gitignore"] if ours else []
    if not all((ROOT / name).exists() for name in names):
        pytest.skip("needs a clone: the sdist has no Git settings")
    (home / "work").mkdir()
    monkeypatch.chdir(home / "work")
    for name in names:
        shutil.copy(ROOT / name, name)
    small_matrix(Path.cwd(), {"reference": "rotating"}, conn="module")
    assert main(RUN) == 0
    earlier_run(Path("runs-macos"), "macos", all_benches=True)
    git("init")
    git("add", "--all")
    git("commit", "--message=Evidence")
    before = report()
    assert {rep["status"] for rep in before["reps"]} >= {"ok", "check"}

    git("clone", ".", "../clone")
    monkeypatch.chdir(home / "clone")
    stored = evidence("runs-windows")
    (results,) = (content for path, content in stored.items() if path.name == "results.json")
    assert (b"\r\n" in results) != ours
    assert report() == before
    assert main(RUN) == 0
    assert evidence("runs-windows") == stored
