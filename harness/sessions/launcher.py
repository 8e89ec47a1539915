"""Start a nox that has what the noxfile imports, from any Python.

This replaces nox's script mode, which needs a recent nox and ignores pip's index. On Windows it
also answers Ctrl-C by killing the run. Only the standard library can be imported here.
"""

import functools
import hashlib
import importlib.metadata
import importlib.util
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import traceback
import venv
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from harness import shipped

REQUIREMENTS = (
    "nox>=2025.5.1",
    "uv",
    "filelock>=3.16",
    "httpx>=0.28",
    "platformdirs>=4",
    "psutil>=6",
    "pydantic>=2.11",
    "pyyaml>=6",
    "rich>=13",
    "tenacity>=9",
)
NOXFILE = shipped.ROOT / "noxfile.py"
_TYPED = "RRMATRIX_TYPED"
"""Tells the nox that we start how the user started us."""


def ensure_nox(*, as_script: bool) -> None:
    """Return if this process is a suitable nox. Otherwise run the command in one, and exit."""
    lacking = missing(REQUIREMENTS)
    if as_script:
        os.environ[_TYPED] = json.dumps([sys.orig_argv[0], sys.argv[0]])
    elif lacking:
        os.chdir(nox_config().invoked_from)
    else:
        return
    try:
        python = _own_python() if lacking else sys.executable
    except KeyboardInterrupt:
        sys.exit(130)
    except OSError as error:
        sys.exit(f"rrmatrix can't set up nox: {error}. Use a clone that you can write to.")
    command = [python, "-P", "-m", "nox", "-f", str(NOXFILE), *sys.argv[1:]]
    if sys.platform == "win32":  # There, exec returns to the prompt while the command runs on.
        sys.exit(wait_for(command))
    os.execv(python, command)


def wait_for(command: Sequence[str]) -> int:
    """The console sends Ctrl-C to the command too, which needs time to write its report."""
    signal.signal(signal.SIGINT, lambda *_: None)
    return subprocess.call(command)


@functools.cache
def nox_config() -> Any:
    """Nox's parsed command line. Nox has no API for it while it imports the noxfile."""
    scopes = (frame.f_locals for frame, _ in traceback.walk_stack(sys._getframe()))
    return next(scope["global_config"] for scope in scopes if "global_config" in scope)


def typed_command() -> list[str]:
    """The words before `-s` with which the user can start this noxfile again."""
    if _TYPED in os.environ:
        return list(json.loads(os.environ[_TYPED]))
    in_clone = shipped.ROOT.samefile(nox_config().invoked_from)
    return ["nox"] if in_clone else ["nox", "-f", str(NOXFILE)]


def missing(requirements: Iterable[str]) -> list[str]:
    """Those that this Python does not meet."""
    try:
        from packaging.requirements import Requirement  # It comes with nox.
    except ImportError:
        return list(requirements)

    def is_met(need: Requirement) -> bool:
        found = next(iter(importlib.metadata.distributions(name=need.name)), None)
        return found is not None and need.specifier.contains(found.version, prereleases=True)

    return [each for each in requirements if not is_met(Requirement(each))]


def _own_python() -> str:
    """The Python of a venv in `.nox` that meets REQUIREMENTS, built on first use."""
    parent = shipped.ROOT / ".nox"
    key = hashlib.sha256(repr((REQUIREMENTS, sys.base_prefix, sys.version)).encode()).hexdigest()
    prefix = f"launcher-{key[:8]}-"
    if Path(sys.prefix).name.startswith(prefix):
        sys.exit(f"{sys.prefix} lacks {', '.join(missing(REQUIREMENTS))}. Delete that folder.")
    for marker in parent.glob(f"{prefix}*/ready"):
        return _python_in(marker.parent)
    parent.mkdir(exist_ok=True)
    # A new name each time, so that two first starts need no lock.
    folder = Path(tempfile.mkdtemp(prefix=prefix, dir=parent))
    try:
        _build(folder)
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise
    (folder / "ready").touch()
    return _python_in(folder)


def _build(folder: Path) -> None:
    print(f"Installing nox into {folder}. This happens once.", file=sys.stderr, flush=True)
    venv.create(folder, symlinks=sys.platform != "win32")
    python = _python_in(folder)
    # -E, or pip would count the packages on PYTHONPATH as installed.
    if importlib.util.find_spec("ensurepip"):
        _set_up(python, "-E", "-m", "ensurepip")
        pip = [python, "-E", "-m", "pip"]
    elif importlib.util.find_spec("pip"):  # Debian and Ubuntu package the two separately.
        pip = [sys.executable, "-E", "-m", "pip", "--python", python]
    else:
        sys.exit("This Python has no ensurepip and no pip. Run `sudo apt install python3-venv`.")
    _set_up(*pip, "install", "--quiet", "--no-user", "--no-compile", *REQUIREMENTS)


def _set_up(*command: str) -> None:
    # Errors go to stderr. Stdout must stay clean for `--list --json`.
    if subprocess.call(command, stdout=subprocess.DEVNULL):
        sys.exit(
            "rrmatrix could not install nox, for the reason above. If you use a package mirror, "
            "set PIP_INDEX_URL to it."
        )


def _python_in(folder: Path) -> str:
    return str(folder / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python"))
