"""rrmatrix comment"""

import argparse
from pathlib import Path

from harness import text
from harness.errors import BadInput, Exit
from harness.github import api, comment


def command(options: argparse.Namespace) -> Exit:
    report = _read(options.folder / "comment.md")
    with api.connected() as github:
        body = comment.compose(report, github.repository, options.run, options.commit)
        done = comment.publish(github, options.pr, body)
    print(f"{done} the comment on pull request {options.pr} of {github.repository}.")
    return Exit.OK


def _read(path: Path) -> str:
    fix = "Give the folder that `rrmatrix report` wrote."
    try:
        report = text.decode(path.read_bytes())
    except OSError as error:
        raise BadInput(f"can't read {path}: {error.strerror}. {fix}") from error
    except UnicodeDecodeError as error:
        raise BadInput(f"{path} is not UTF-8. {fix}") from error
    if not report.strip():
        raise BadInput(f"{path} is empty. {fix}")
    return report
