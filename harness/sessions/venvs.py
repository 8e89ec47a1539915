"""Fill a session's venv, and run rrmatrix in it."""

import contextlib
import itertools
import os
from collections.abc import Mapping, Sequence
from pathlib import Path

import filelock
import nox
from nox.command import CommandFailed

from harness import shipped
from harness.plan import matrix_file
from provision import host

WRITE_BYTECODE = {"PYTHONDONTWRITEBYTECODE": None}
"""Or each LangChain child would compile LangChain anew, which takes longer than its work."""
_held: list[filelock.BaseFileLock] = []


def own_folder() -> str:
    """`.nox`, or one inside it while another nox has that: nox deletes a venv to make it anew."""
    for number in itertools.count(1):
        folder = Path(".nox", str(number)) if number > 1 else Path(".nox")
        lock = filelock.FileLock(shipped.ROOT / folder / f".{host.OS}.lock", blocking=False)
        try:
            lock.acquire()
        except filelock.Timeout:
            continue
        except OSError:  # A read-only checkout can still be listed, or be given --envdir.
            break
        _held.append(lock)
        break
    return str(folder)


def install(session: nox.Session, *groups: str, pins: Mapping[str, str] | None = None) -> None:
    """Our dependencies at their pins. Our own code runs from the checkout."""
    session.install(*_requirements(groups, pins), log=False)


def install_like(session: nox.Session, earlier: nox.Session, pins: Mapping[str, str]) -> None:
    """Fill a venv from what filling an earlier one left in uv's cache, which is far quicker."""
    if session.venv_backend == "uv":
        with contextlib.suppress(CommandFailed):  # The cache may be off, or have been cleaned.
            session.install("--offline", *_requirements((), pins), log=False)
            _share_bytecode(Path(earlier.bin).parent, Path(session.bin).parent)
            return
    install(session, pins=pins)


def _requirements(groups: Sequence[str], pins: Mapping[str, str] | None) -> list[str]:
    pins = pins or matrix_file.load(shipped.MATRIX).venv.pins
    pinned = {name: f"{name}=={version}" for name, version in pins.items() if name != "python"}
    project = nox.project.load_toml(shipped.ROOT / "pyproject.toml")
    others = [
        need for need in project["project"]["dependencies"] if not need.startswith(tuple(pinned))
    ]
    return [*others, *pinned.values(), *nox.project.dependency_groups(project, *groups)]


def rrmatrix(session: nox.Session, *arguments: str) -> None:
    # After Ctrl-C a cell needs time to stop its engine and write the report. If only nox got
    # the signal, the cell hears of it through SIGTERM, which on Windows would be a kill.
    session.run(
        *("python", "-m", "harness", *arguments),
        env=WRITE_BYTECODE,
        log=False,
        interrupt_timeout=60 if host.OS == "windows" else 0,
        terminate_timeout=60,
    )


def _share_bytecode(source: Path, target: Path) -> None:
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
