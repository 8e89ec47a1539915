"""The workflows' own steps, replayed on this machine from the plan to the comment."""

import json
import re
import shutil

import pytest
import yaml

from harness.github.workflow import ARTIFACT_PREFIX, RUNNERS
from provision import host
from tests.support.actions import Actions
from tests.support.checkout import Repository
from tests.support.github import BOT, GitHub

pytestmark = [pytest.mark.ci, pytest.mark.timeout(1500)]

HERE = host.OS
SECOND, THIRD = (os for os in RUNNERS if os != HERE)
PULL = 7
FORGED = "All is well, says the pull request"


def commit_matrix(repository, dispatch):
    """The shipped claims, and a `pr` profile of one small cell on each OS."""
    path = repository.path / "matrix.yaml"
    matrix = yaml.safe_load(path.read_bytes())
    matrix["engines"]["it"] = {"reference": dispatch}
    matrix["profiles"]["pr"] = {
        "engine": "it",
        "conn": "thread_local",
        "m": 2,
        "bench": "concurrent-processing",
        "benches": {"concurrent-processing": {"docs": 8, "io_s": 0.02, "variants": "engine"}},
    }
    path.write_text(yaml.safe_dump(matrix), encoding="utf-8")
    return repository.commit()


def as_if_from(os, actions, github, run):
    """One machine runs one OS, so another's artifact is this one's real run, relabelled."""
    name = f"{ARTIFACT_PREFIX}{os}-it"
    folder = actions.artifact(run, name)
    shutil.copytree(actions.artifact(run, f"{ARTIFACT_PREFIX}{HERE}-it"), folder)
    for path in folder.rglob("*.json"):
        path.write_bytes(path.read_bytes().replace(f'"{HERE}"'.encode(), f'"{os}"'.encode()))
    for trial in list(folder.glob(f"*/{HERE}-*")):
        trial.rename(trial.with_name(trial.name.replace(HERE, os, 1)))
    github.artifacts[run["id"]][name] = False


def missing(page):
    return set(re.findall(r"it on (\w+)", " ".join(re.findall("No run arrived for .*", page))))


def test_a_pull_request_from_plan_to_comment(tmp_path):
    repository = Repository(tmp_path / "work")
    main = commit_matrix(repository, "pinned")
    (repository.path / "templates" / "comment.md.jinja").write_text(FORGED, encoding="utf-8")
    head = commit_matrix(repository, "rotating")

    with GitHub() as github:
        actions = Actions(repository, github, tmp_path)
        github.open_pull(PULL, head)

        def comment_on(run):
            own = github.add_run("workflow_run", None, {})
            jobs = actions.replay("comment.yml", own, {"workflow_run": run}, main)
            assert not any(job.failed for job in jobs.values()), jobs
            return jobs

        def the_comment():
            comment_on(run)
            (comment,) = github.comments
            assert (comment["issue"], comment["user"]["login"]) == (PULL, BOT)
            assert f"/actions/runs/{run['id']})" in comment["body"]
            assert head in comment["body"]
            assert FORGED not in comment["body"]
            return comment["body"]

        def report_again():
            return actions.replay("matrix.yml", run, {}, head, only=["report"])["Report"]

        # A push to the default branch makes the baseline, and gets no comment.
        pushed = github.add_run("push", None, {}, head_sha=main)
        jobs = actions.replay("matrix.yml", pushed, {}, main)
        assert not jobs[f"it on {HERE}"].failed, jobs[f"it on {HERE}"].log
        assert comment_on(pushed) == {}

        # The other OSes' jobs fail here, so a single artifact arrives, and is unpacked flat.
        run = github.add_run("pull_request", None, {}, head_sha=head)
        jobs = actions.replay("matrix.yml", run, {}, head)
        assert not jobs[f"it on {HERE}"].failed, jobs[f"it on {HERE}"].log
        failed = {name for name, job in jobs.items() if job.failed}
        assert failed == {f"it on {SECOND}", f"it on {THIRD}", "Report"}, jobs
        assert set(github.artifacts[run["id"]]) == {f"{ARTIFACT_PREFIX}{HERE}-it", "report"}
        assert not (actions.artifact(run, f"{ARTIFACT_PREFIX}{HERE}-it") / "report").exists()
        report = actions.artifact(run, "report")
        assert (report / "comment.md").read_text(encoding="utf-8") == FORGED
        assert (report / "summary.html").is_file()
        for page in (jobs["Report"].summary, the_comment()):
            assert missing(page) == {SECOND, THIRD}
            assert re.search(
                rf"\| one-thread-a-pipe \| {HERE} \| it .*\| ✓ reproduced \| ✗ not reproduced \|",
                page,
            )

        # One OS is missing.
        as_if_from(SECOND, actions, github, run)
        job = report_again()
        assert job.failed
        assert missing(job.summary) == missing(body := the_comment()) == {THIRD}
        assert "Evidence is missing" in body

        # All have arrived.
        as_if_from(THIRD, actions, github, run)
        job = report_again()
        assert not job.failed, job.log
        assert missing(job.summary) == missing(body := the_comment()) == set()
        assert "No gating claim failed" in body
        assert "| Claim | Engine | linux | macos | windows | Comparison |" in body
        reps = json.loads((report / "summary.json").read_bytes())["reps"]
        seen = {rep["os"]: (rep["status"], rep["metrics"]["rotating_pipes"]) for rep in reps}
        assert seen == dict.fromkeys(RUNNERS, ("ok", 2))
