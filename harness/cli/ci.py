"""rrmatrix ci: the steps of the GitHub workflows. Each imports only what it needs."""

import argparse

from harness.errors import BadInput, Exit, suggest
from harness.github import jobs, step
from harness.plan.selection import Selection, select
from harness.plan.selectors import Selectors


def command(options: argparse.Namespace) -> Exit:
    steps = {
        "plan": _plan,
        "fetch": _fetch,
        "baseline": _baseline,
        "pull-request": _pull_request,
        "report": _report,
    }
    return steps[options.step](options)


def _selection(options: argparse.Namespace) -> Selection:
    return select(Selectors(options.matrix, options.profile))


def _plan(options: argparse.Namespace) -> Exit:
    step.give(matrix={"include": jobs.matrix(_selection(options))})
    return Exit.OK


def _fetch(options: argparse.Namespace) -> Exit:
    """Leaves the bundle as it was released: a start would add packages, nodes and state."""
    from harness.cli.console import new_console
    from provision import extracted

    releases = {name: spec for name, spec in _selection(options).engines.items() if spec.release}
    if options.engine not in releases:
        mend = suggest(options.engine, releases)
        raise BadInput(f"the matrix has no release {options.engine!r}. {mend}")
    bundle = extracted.bundle(releases[options.engine], new_console())
    print(f"{options.engine} is in {bundle.folder}.")
    return Exit.OK


def _baseline(options: argparse.Namespace) -> Exit:
    from harness.github import api, runs

    branch = step.event(step.Event).repository.default_branch
    with api.connected() as github:
        found = api.patiently(lambda: runs.baseline(github, options.workflow, branch))
    if found:
        step.give(run=found)
    else:
        print(f"No finished run of {branch} still has its evidence, so there is no baseline.")
    return Exit.OK


def _pull_request(_: argparse.Namespace) -> Exit:
    from harness.github import api, runs

    event = step.event(runs.Finished)
    with api.connected() as github:
        number = api.patiently(lambda: runs.pull_request_of(github, event))
    if number:
        step.give(number=number)
    else:
        print("This run did not test the head of an open pull request, so it gets no comment.")
    return Exit.OK


def _report(options: argparse.Namespace) -> Exit:
    from harness.github import arrivals
    from harness.report.comment import HEADLINES

    code = arrivals.report(options.arrived, options.baseline, _selection(options), options.out)
    step.summarise(options.out)
    # Nothing from the runs: a runner obeys commands that it finds in a step's output.
    print(f"{HEADLINES[code]}. See the step summary, or {options.out / 'summary.md'}.")
    return code if options.check else Exit.OK
