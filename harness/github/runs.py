"""Workflow runs: which pull request one is for, and which is the baseline, and the weekly ones."""

import os
from dataclasses import dataclass
from urllib.parse import quote

from harness.github.api import Api, User
from harness.github.workflow import ARTIFACT_PREFIX, Event

_JUDGED = {"success", "failure"}
_BEGUN = {*_JUDGED, "cancelled", "timed_out"}
_RUNS_SEARCHED = 10
_WEEKS = 53


@dataclass(frozen=True)
class Repository:
    id: int
    owner: User | None


@dataclass(frozen=True)
class WorkflowRun:
    id: int
    event: str
    conclusion: str | None
    head_sha: str
    head_branch: str | None
    head_repository: Repository | None
    """`None` once a fork is deleted."""


@dataclass(frozen=True)
class Finished(Event):
    workflow_run: WorkflowRun


@dataclass(frozen=True)
class _Runs:
    workflow_runs: list[WorkflowRun]


@dataclass(frozen=True)
class _Artifact:
    name: str
    expired: bool


@dataclass(frozen=True)
class _Artifacts:
    artifacts: list[_Artifact]


@dataclass(frozen=True)
class _Branch:
    ref: str
    sha: str
    repo: Repository | None


@dataclass(frozen=True)
class _Pull:
    number: int
    head: _Branch
    base: _Branch


def pull_request_of(api: Api, event: Finished) -> int | None:
    """The open pull request whose head is still the run's commit.

    The event's own `pull_requests` is empty for a fork, and an artifact could name any number.
    """
    run = event.workflow_run
    source = run.head_repository
    if run.event != "pull_request" or run.conclusion not in _BEGUN or source is None:
        return None
    if source.owner is None or run.head_branch is None:
        return None
    head = f"{source.owner.login}:{run.head_branch}"
    found = [
        pull
        for page in api.pages("pulls", list[_Pull], state="open", head=head)
        for pull in page
        if pull.head.sha == run.head_sha and pull.head.repo and pull.head.repo.id == source.id
    ]
    found.sort(key=lambda pull: pull.base.ref != event.repository.default_branch)
    return found[0].number if found else None


def baseline(api: Api, workflow: str, default_branch: str) -> int | None:
    """The default branch's newest finished run that still has its evidence."""
    # By event, as a fork's branch may have the same name. A push has a pull request's profile,
    # so it comes first. A manual run may be of any engine version.
    for event in ("push", "schedule"):
        runs = api.get(
            _runs_of(workflow),
            _Runs,
            branch=default_branch,
            event=event,
            status="completed",
            per_page=_RUNS_SEARCHED,
        )
        for run in sorted(runs.workflow_runs, key=lambda run: -run.id):
            if run.conclusion in _JUDGED and _has_evidence(api, run):
                return run.id
    return None


def weekly(api: Api, workflow: str) -> list[int]:
    """A year's scheduled runs that still have their evidence, the one in progress among them."""
    runs = api.get(_runs_of(workflow), _Runs, event="schedule", per_page=_WEEKS)
    return sorted(run.id for run in runs.workflow_runs if _has_evidence(api, run))


def _runs_of(workflow: str) -> str:
    return f"actions/workflows/{quote(workflow, safe='')}/runs"


def _has_evidence(api: Api, run: WorkflowRun) -> bool:
    pages = api.pages(f"actions/runs/{run.id}/artifacts", _Artifacts)
    kept = (artifact for page in pages for artifact in page.artifacts if not artifact.expired)
    suffix = os.environ.get("SUFFIX", "")  # Each call of compare.yml has its own.
    return any(
        each.name.startswith(ARTIFACT_PREFIX) and each.name.endswith(suffix) for each in kept
    )
