"""Temporary folders. What a killed run leaves behind, the next run removes."""

import contextlib
import functools
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

import filelock

from provision import host

_PREFIX = "rrmatrix-"
_CONTENT = "tmp"
_LOCK = "owner.lock"
# Written once the lock is held. It names the OS, since Wine and Linux can't see each other's locks.
_MARK = f"owned-on-{host.OS}"


@contextlib.contextmanager
def folder(parent: Path | None = None) -> Iterator[Path]:
    """A new, empty folder under `parent`, or else under the OS's temp folder.

    The path is resolved: TEMP may be a short name (RUNNER~1), under which filesys finds no file.
    """
    parent = parent or Path(tempfile.gettempdir())
    parent.mkdir(parents=True, exist_ok=True)
    _sweep(parent)
    home = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=parent)).resolve()
    try:
        with filelock.FileLock(home / _LOCK):
            (home / _MARK).touch()
            (home / _CONTENT).mkdir()
            yield home / _CONTENT
    finally:
        _remove(home)


@functools.cache
def _sweep(parent: Path) -> None:
    """Remove the folders of killed runs: those that are marked, and whose lock is free."""
    for home in parent.glob(f"{_PREFIX}*"):
        with contextlib.suppress(OSError):  # It is in use, or belongs to another user.
            if not home.is_symlink() and (home / _MARK).is_file():
                with filelock.FileLock(home / _LOCK, blocking=False):
                    pass
                _remove(home)


def _remove(home: Path) -> None:
    """If Windows can't delete an open file, keep the mark so that a later run tries again."""
    shutil.rmtree(home / _CONTENT, ignore_errors=True)
    if not (home / _CONTENT).exists():
        shutil.rmtree(home, ignore_errors=True)
