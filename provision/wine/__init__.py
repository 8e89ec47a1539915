"""The Wine lane: real Windows CPython on Linux. It shows correctness, and nothing of timing."""

import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from provision.wine import install, process
from provision.wine.environment import windows_path
from provision.wine.install import missing

__all__ = ["missing", "run_python", "windows_path"]

_DEADLINE_S = 12 * 3600  # A gap in Wine can hang a program, and a full matrix takes hours.


def run_python(
    arguments: Sequence[str],
    *,
    cwd: Path,
    version: str = "3.11",
    say: Callable[[str], None] = print,
) -> int:
    """Run Windows' `python.exe ARGUMENTS`, installed on first use, and return its exit code.

    Its output becomes ours, and its input is empty. All that it starts ends when it does, or when
    we do. Raises `Unavailable` if the lane can't be prepared, or the deadline passes.
    """
    install.ensure(version, say)
    sys.stdout.flush()
    return process.python(
        arguments,
        version=version,
        cwd=cwd,
        stdout=sys.stdout.buffer,
        stderr=sys.stderr.buffer,
        deadline_s=_DEADLINE_S,
    )
