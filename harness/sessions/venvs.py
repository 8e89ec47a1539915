"""Fill a session's venv, and run rrmatrix in it."""

import contextlib
import os
from collections.abc import Mapping
from pathlib import Path

import nox

from harness import shipped
from harness.plan import matrix_file

WRITE_BYTECODE = {"PYTHONDONTWRITEBYTECODE": None}
"""Or each LangChain child would compile LangChain anew, which takes longer than its work."""


def install(session: nox.Session, *groups: str, pins: Mapping[str, str] | None = None) -> None:
    """Our dependencies at their pins. Our own code runs from the checkout."""
    pins = pins or matrix_file.load(shipped.MATRIX).venv.pins
    pinned = {name: f"{name}=={version}" for name, version in pins.items() if name != "python"}
    project = nox.project.load_toml(shipped.ROOT / "pyproject.toml")
    others = [
        need for need in project["project"]["dependencies"] if not need.startswith(tuple(pinned))
    ]
    session.install(
        *others, *pinned.values(), *nox.project.dependency_groups(project, *groups), log=False
    )


def rrmatrix(session: nox.Session, *arguments: str) -> None:
    # After Ctrl-C a cell needs time to stop its engine and write the report. If only nox got
    # the signal, the cell hears of it through SIGTERM.
    session.run(
        *("python", "-m", "harness", *arguments),
        env=WRITE_BYTECODE,
        log=False,
        interrupt_timeout=2,
        terminate_timeout=60,
    )


def share_bytecode(source: Path, target: Path) -> None:
    """Link the bytecode of one venv into the next, which saves each cell seconds of compiling.

    Python checks each file against its own source, and compiles afresh if they differ.
    """
    for parent, _, names in os.walk(source):
        if parent.endswith("__pycache__"):
            folder = target / Path(parent).relative_to(source)
            with contextlib.suppress(OSError):
                folder.mkdir(exist_ok=True)
                for name in names:
                    os.link(Path(parent, name), folder / name)
