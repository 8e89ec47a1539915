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
"""Without bytecode, each LangChain child spends longer compiling LangChain than working."""
_locks: list[filelock.BaseFileLock] = []


def own_folder() -> str:
    """`.nox`, or `.nox/2` while another nox is running, whose venvs this one would delete."""
    for number in itertools.count(1):
        folder = Path(".nox", str(number)) if number > 1 else Path(".nox")
        lock = filelock.FileLock(shipped.ROOT / folder / f".{host.OS}.lock", blocking=False)
        try:
            lock.acquire()
        except filelock.Timeout:
            continue
        except OSError:  # A read-only checkout can still be listed, or be given --envdir.
            break
        _locks.append(lock)
        break
    return str(folder)


def install(
    session: nox.Session,
    *groups: str,
    pins: Mapping[str, str] | None = None,
    like: nox.Session | None = None,
) -> None:
    """Install our dependencies at their pins. Our own code runs from the checkout.

    `like` is an earlier session with the same packages, which are then in uv's cache.
    """
    requirements = _requirements(groups, pins)
    if like and session.venv_backend == "uv":
        with contextlib.suppress(CommandFailed):  # The cache may be off, or have been cleaned.
            session.install("--offline", *requirements, log=False)
            _share_bytecode(Path(like.bin).parent, Path(session.bin).parent)
            return
    session.install(*requirements, log=False)


def _requirements(groups: Sequence[str], pins: Mapping[str, str] | None) -> list[str]:
    pins = pins or matrix_file.load(shipped.MATRIX).venv.pins
    pinned = {name: f"{name}=={version}" for name, version in pins.items() if name != "python"}
    project = nox.project.load_toml(shipped.ROOT / "pyproject.toml")
    others = [
        need for need in project["project"]["dependencies"] if not need.startswith(tuple(pinned))
    ]
    return [*others, *pinned.values(), *nox.project.dependency_groups(project, *groups)]


def rrmatrix(session: nox.Session, *arguments: str, success_codes: Sequence[int] = (0,)) -> None:
    # After Ctrl-C a cell needs time to stop its engine and write the report. If only nox got
    # the signal, the cell hears of it through SIGTERM, which on Windows would be a kill.
    session.run(
        *("python", "-m", "harness", *arguments),
        env=WRITE_BYTECODE,
        log=False,
        success_codes=success_codes,
        interrupt_timeout=60 if host.OS == "windows" else 0,
        terminate_timeout=60,
    )


def _share_bytecode(source: Path, target: Path) -> None:
    """Link the bytecode of one venv into the next, which saves each cell about 1.3 s of CPU.

    Python checks each file against its own source, and compiles afresh if they differ.
    """
    for parent, _, names in os.walk(source):
        if parent.endswith("__pycache__"):
            folder = target / Path(parent).relative_to(source)
            with contextlib.suppress(OSError):
                folder.mkdir(exist_ok=True)
                for name in names:
                    os.link(Path(parent, name), folder / name)
