"""Fill a session's venv, and run rrmatrix in it."""

import contextlib
import itertools
import os
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

import filelock
import nox
from nox.command import CommandFailed

from harness import shipped
from harness.plan import matrix_file
from harness.sessions import launcher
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


def use_pips_index() -> None:
    """uv reads none of pip's settings."""
    index = os.environ.get("PIP_INDEX_URL")
    if index and not any(map(os.environ.get, ("UV_DEFAULT_INDEX", "UV_INDEX_URL"))):
        os.environ["UV_DEFAULT_INDEX"] = index


def install(
    session: nox.Session,
    *groups: str,
    pins: Mapping[str, str] | None = None,
    like: nox.Session | None = None,
) -> None:
    """Install our dependencies at their pins. Our own code runs from the checkout.

    `like` is an earlier session with the same packages, which are then in uv's cache.
    """
    extra = nox.project.dependency_groups(launcher.PROJECT, *groups)
    if session.venv_backend == "none":
        launcher.require_installed([*launcher.DEPENDENCIES, *extra])
        return
    requirements = [*_pinned(pins or matrix_file.load(shipped.MATRIX).venv.pins), *extra]
    with contextlib.chdir(shipped.ROOT):  # uv would read the settings of the user's own project.
        if like and session.venv_backend == "uv":
            with contextlib.suppress(CommandFailed):  # The cache may be off, or have been cleaned.
                _fill(session, requirements, "--offline")
                _share_bytecode(Path(like.bin).parent, Path(session.bin).parent)
                return
        try:
            _fill(session, requirements)
        except CommandFailed:
            session.error(
                "the packages could not be installed. Check the pins under `venv` and `venvs`, and "
                "the engine's `sdk`. If you use a package mirror, set PIP_INDEX_URL or "
                "UV_DEFAULT_INDEX to it: uv reads no pip.conf"
            )


def _fill(session: nox.Session, requirements: Sequence[str], *options: str) -> None:
    """`nox -R` skips `run_install`, but a venv that was filled for other pins must not be kept."""
    record, wanted = (
        Path(session.bin, "rrmatrix-requirements.txt"),
        "\n".join(requirements).encode(),
    )
    pip = ["uv", "pip"] if session.venv_backend == "uv" else ["python", "-m", "pip"]
    command = [*pip, "install", *options, *requirements]
    is_current = record.exists() and record.read_bytes() == wanted
    record.unlink(missing_ok=True)
    for run in (session.run_install, session.run):  # Each returns None if nox skipped it.
        if run(*command, silent=True, log=False) is not None or is_current:
            record.write_bytes(wanted)
            return


def python(session: nox.Session) -> str:
    return sys.executable if session.venv_backend == "none" else "python"


def _pinned(pins: Mapping[str, str]) -> list[str]:
    pinned = {name: f"{name}=={version}" for name, version in pins.items() if name != "python"}
    others = [need for need in launcher.DEPENDENCIES if not need.startswith(tuple(pinned))]
    return [*others, *pinned.values()]


def rrmatrix(session: nox.Session, *words: str, env: Mapping[str, str] | None = None) -> None:
    # After Ctrl-C a cell needs time to stop its engine and write the report. If only nox got
    # the signal, the cell hears of it through SIGTERM, which on Windows would be a kill.
    with contextlib.chdir(shipped.ROOT):  # Where `-m` finds our code.
        session.run(
            *(python(session), "-m", "harness", f"--cwd={session.invoked_from}", *words),
            env={**WRITE_BYTECODE, **(env or {})},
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
