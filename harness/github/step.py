"""The files through which a workflow's step talks to its runner."""

import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from pydantic import TypeAdapter, ValidationError

from harness.errors import BadInput
from harness.limits import STEP_SUMMARY_BYTES
from harness.store import disk

_T = TypeVar("_T")
_TOO_LONG = b"\nThe whole summary is too long for this page. It is in the artifact `report`.\n"


@dataclass(frozen=True)
class _Repository:
    default_branch: str


@dataclass(frozen=True)
class Event:
    """What the payload of every event that we ask about holds."""

    repository: _Repository


def event(shape: type[_T]) -> _T:
    try:
        payload = Path(os.environ["GITHUB_EVENT_PATH"]).read_bytes()
        return TypeAdapter(shape).validate_json(payload)
    except (KeyError, OSError, ValidationError) as error:
        raise BadInput(
            "GITHUB_EVENT_PATH does not name the payload of the event that this step is for. "
            "Run it as the workflows in .github/workflows do."
        ) from error


def give(**outputs: object) -> None:
    """Print the step's outputs, and hand them to the runner if there is one."""
    # Text is ours or checked, and JSON has no line break, so no value can add an output.
    lines = "".join(
        f"{name}={value if isinstance(value, str) else json.dumps(value)}\n"
        for name, value in outputs.items()
    )
    print(lines, end="")
    _append("GITHUB_OUTPUT", lines.encode())


def summarise(report: Path) -> None:
    """Show a report folder on the run's page. GitHub drops a summary that is too long."""
    content = (report / "summary.md").read_bytes()
    if len(content) > STEP_SUMMARY_BYTES:
        content = (report / "comment.md").read_bytes() + _TOO_LONG
    _append("GITHUB_STEP_SUMMARY", content)


def _append(variable: str, content: bytes) -> None:
    if name := os.environ.get(variable):
        with disk.writing_to(Path(name).parent), Path(name).open("ab") as file:
            file.write(content)
