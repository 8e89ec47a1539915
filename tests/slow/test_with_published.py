"""`--with-published`, against a model-written archive on a loopback mirror."""

import shutil
from pathlib import Path

import pytest
from rich.console import Console

from harness import shipped
from harness.cli.main import main
from harness.plan.selection import select
from harness.plan.selectors import Selectors
from harness.runner.run import fetch_published
from provision import published
from tests.support import ROOT
from tests.support import published as archives
from tests.support.cli import small_matrix, summary_in, verdicts
from tests.support.judged import reps
from tests.support.mirror import Mirror

LINES = ["run", "--bench", "lines-of-code", "--out", "run"]
REPORT = ["report", str(ROOT / "runs" / "examples" / "linux-reference"), "--out", "out"]


@pytest.fixture
def mirror(home, monkeypatch):
    """Its archive's digests take the place of the shipped ones."""
    monkeypatch.setenv("HOME", str(home))  # The cache is usually there, and that path is redacted.
    with Mirror() as mirror:
        variables = archives.serve(mirror, home, archives.made_up(home))
        monkeypatch.setenv(published.URL_VARIABLE, variables[published.URL_VARIABLE])
        monkeypatch.setattr(published, "_DIGESTS", Path(variables[published.DIGESTS_VARIABLE]))
        yield mirror


def runs_in(report):
    return {claim["run"] for claim in summary_in(Path(report))["claims"]}


def counted():
    found = reps(summary_in(Path("run/report")), bench="lines-of-code", run="run")
    return [(rep["case"], rep["status"]) for rep in found]


def test_a_run_gets_the_diff_and_counts_the_fetched_builds(mirror):
    for _ in range(2):
        assert main([*LINES, "--with-published"]) == 0
    assert runs_in("run/report") == {"run", "published-macos"}
    assert counted() == [("published", "ok")]
    assert len(list(Path("run").glob("*/*/run-*"))) == len(mirror.requests) == 1
    # These builds are our samples, which do not have the published ratio.
    assert verdicts(summary_in(Path("run/report")), run="run")["lines-of-code"] == "not_reproduced"


def test_the_profile_published_counts_the_published_builds_once_they_are_fetched(home):
    def cases(**builds):
        trials = select(Selectors(profile="published"), **builds).trials
        return {trial.case for trial in trials if trial.bench == "lines-of-code"}

    assert cases(builds=shipped.SAMPLES / "builds") - cases() == {"published"}


def test_a_run_is_expected_wherever_its_builds_lay(home):
    check = {"metric": "builds", "at_least": 1}
    claim = {"wording": "One.", "gates": True, "where": {"bench": LINES[2]}, "checks": [check]}
    top = {"benches": {LINES[2]: {"builds": "mine"}}, "profiles": {"p": {"bench": LINES[2]}}}
    shutil.copytree(shipped.SAMPLES / "builds", home / "mine")
    (home / "elsewhere").mkdir()
    shutil.copy(small_matrix(home, claims={"counted": claim}, **top), home / "elsewhere")
    assert main([*LINES, "--matrix=matrix.yaml"]) == 0
    assert main(["report", "run", "--matrix=elsewhere/matrix.yaml", "--expect=p", "--check"]) == 0


def test_builds_that_the_matrix_names_are_kept(home, mirror):
    shutil.copytree(shipped.SAMPLES / "builds", home / "mine")
    small_matrix(home, benches={"lines-of-code": {"builds": "mine"}})
    assert main([*LINES, "--with-published"]) == 0
    (plan,) = Path("run").glob("*/*/trial.json")
    assert 'mine"' in plan.read_text(encoding="utf-8")


def test_substitute_builds_are_not_judged_as_the_published_ones(mirror, monkeypatch):
    monkeypatch.setenv(published.DIGESTS_VARIABLE, str(published._DIGESTS))
    assert main([*LINES, "--with-published"]) == 0
    assert (runs_in("run/report"), counted()) == ({"run", "substitute-macos"}, [("sample", "ok")])


def test_a_report_fetches_it_only_when_asked(mirror):
    assert (main(REPORT), mirror.requests) == (0, [])
    assert main([*REPORT, "--with-published", "--check"]) == 0
    assert runs_in("out") == {"linux-reference", "published-macos"}


@pytest.mark.parametrize("command", [LINES, REPORT], ids=["run", "report"])
@pytest.mark.parametrize("answer", [404, archives.zip_of({"other": b""})], ids=["404", "wrong"])
def test_a_failed_download_is_exit_3_before_anything_starts(home, mirror, command, answer):
    mirror.offer(archives.NAME, answer)
    assert main([*command, "--with-published"]) == 3
    assert not (home / command[-1]).exists()


@pytest.mark.parametrize(
    ("engine", "flag", "fetched"),
    [("v3.2.1", None, True), ("v3.2.1", False, False), ("reference-pool", None, False)],
)
def test_the_sessions_default_is_to_fetch_it_for_a_release(mirror, engine, flag, fetched):
    selectors = Selectors(filters=(("engine", (engine,)),), published=flag)
    run, _ = fetch_published(selectors, Console(quiet=True), default_for_releases=True)
    assert (bool(run), bool(mirror.requests)) == (fetched, fetched)
