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

from harness import shipped, text
from harness.errors import BadInput
from harness.plan import matrix_file
from harness.sessions import arguments, launcher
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
    if session.venv_backend == "none":
        with arguments.as_user(session):
            require_installed(*groups)
        return
    requirements = _requirements(groups, pins)
    record = Path(session.virtualenv.location, "rrmatrix-requirements.txt")
    wanted = "\n".join(requirements).encode()
    if session.virtualenv._reused and not (record.exists() and record.read_bytes() == wanted):
        session.log("This venv was filled for other pins, so they are being installed again.")
        session.virtualenv._reused = False  # Otherwise `nox -R` skips every install.
        record.unlink(missing_ok=True)
    with contextlib.chdir(shipped.ROOT):  # uv would read the settings of the user's own project.
        _install(session, requirements, like)
    record.write_bytes(wanted)


def _install(session: nox.Session, requirements: Sequence[str], like: nox.Session | None) -> None:
    if like and session.venv_backend == "uv":
        with contextlib.suppress(CommandFailed):  # The cache may be off, or have been cleaned.
            session.install("--offline", *requirements, log=False)
            _share_bytecode(Path(like.bin).parent, Path(session.bin).parent)
            return
    try:
        session.install(*requirements, log=False)
    except CommandFailed:
        session.error(
            "the packages could not be installed. Check the pins under `venv` and `venvs`, and "
            "the engine's `sdk`. If you use a package mirror, set PIP_INDEX_URL or "
            "UV_DEFAULT_INDEX to it: uv reads no pip.conf"
        )


def require_installed(*groups: str) -> None:
    """With `--no-venv`, nox's own Python must have our dependencies."""
    project = nox.project.load_toml(shipped.ROOT / "pyproject.toml")
    needs = [*project["project"]["dependencies"], *nox.project.dependency_groups(project, *groups)]
    if missing := launcher.missing(needs):
        raise BadInput(
            f"--no-venv uses {sys.executable}, which lacks {text.listed(missing, len(missing))}. "
            "Leave out --no-venv, or install them."
        )


def python(session: nox.Session) -> str:
    return sys.executable if session.venv_backend == "none" else "python"


def _requirements(groups: Sequence[str], pins: Mapping[str, str] | None) -> list[str]:
    pins = pins or matrix_file.load(shipped.MATRIX).venv.pins
    pinned = {name: f"{name}=={version}" for name, version in pins.items() if name != "python"}
    project = nox.project.load_toml(shipped.ROOT / "pyproject.toml")
    others = [
        need for need in project["project"]["dependencies"] if not need.startswith(tuple(pinned))
    ]
    return [*others, *pinned.values(), *nox.project.dependency_groups(project, *groups)]


def rrmatrix(session: nox.Session, *words: str, success_codes: Sequence[int] = (0,)) -> None:
    # After Ctrl-C a cell needs time to stop its engine and write the report. If only nox got
    # the signal, the cell hears of it through SIGTERM, which on Windows would be a kill.
    with contextlib.chdir(shipped.ROOT):  # Where `-m` finds our code.
        session.run(
            *(python(session), "-m", "harness", f"--cwd={session.invoked_from}", *words),
            env=WRITE_BYTECODE,
            log=False,
            success_codes=success_codes,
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
