"""Write files whole or not at all, and never over a file of the user's.

A file is known as ours by its content, so a folder may be copied, zipped or renamed.
"""

import contextlib
import hashlib
import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from harness.errors import BadInput, Error
from provision import host

_STAMP = "<!-- written by rrmatrix"
"""With a digest it ends each page of ours, so one that was edited or quotes one is not ours."""

_KEYS = {
    "run.json": {"format", "claims", "phases"},
    "trial.json": {"format", "trial", "reps", "setup"},
    "summary.json": {"format", "exit_code", "claims", "reps"},
    "history.json": {"answer", "notes", "tracks"},
    "bisect.json": {"claim", "outcome", "first_changed", "builds"},
}
# The patterns of pages are for those that were written before the stamp.
_BEGINNINGS = {
    ".md": (
        r"## rrmatrix: [✓✗?] (No \w+ claim failed|A .*claim .*fail(ed|s)|Evidence is missing)\n\n"
        r"|# rrmatrix: .*\n\n- (?s:.*)\n## Figures\n"
        r"|# Do the published results of the RocketRide pipeline engine against LangChain hold\?\n"
        r"|# .*\n\nThis tests .* on .*\n(?s:.*)\n<details><summary>\n\n"
        r"|# How have the results changed\?\n\nThis history has "
    ),
    ".html": (
        r"""<!DOCTYPE html>\n<html lang="en">\n<head>\n<meta charset="utf-8">\n<meta http-equiv="""
        r""""Content-Security-Policy" content="default-src 'none'; style-src 'sha256-\S+'; """
        r"""base-uri 'none'; form-action 'none'">\n"""
    ),
    ".csv": r"run,bench,variant,os,engine,conn,m,",
    ".xml": r'(<\?xml.*\n)?<testsuites name="rrmatrix"',
}


def publish(folder: Path, files: Mapping[str, str]) -> None:
    """Write all of `files` into a folder that the user named, or refuse and write none."""
    require_ours(folder / name for name in files)
    for name, content in files.items():
        data = content.encode(errors="replace")
        write(folder / name, _stamped(data) if name.endswith((".md", ".html")) else data)


def _stamped(page: bytes) -> bytes:
    digest = hashlib.sha256(page.replace(b"\r\n", b"\n")).hexdigest()[:12]
    return page + f"\n{_STAMP} {digest} -->\n".encode()


def withdraw(folder: Path, names: Iterable[str]) -> None:
    """Remove what `publish` wrote, or refuse and remove nothing."""
    paths = [folder / name for name in names]
    require_ours(paths)
    with writing_to(folder):
        for path in paths:
            path.unlink(missing_ok=True)


def require_ours(paths: Iterable[Path], *, maybe_damaged: bool = False) -> None:
    """With `maybe_damaged` the folder is known to be ours, and so is unreadable JSON in it."""
    for path in paths:
        if os.path.lexists(path) and not _is_ours(path, maybe_damaged):
            raise BadInput(
                f"{path} was written or edited by someone else, so nothing was changed. Move it "
                "away, or choose another folder."
            )


def _is_ours(path: Path, maybe_damaged: bool) -> bool:
    try:
        if path.is_symlink() or not path.is_file():
            return False
        content = path.read_bytes()
    except OSError:
        return False
    if not content:  # There is nothing to lose.
        return True
    if keys := _KEYS.get(path.name):
        try:
            data = json.loads(content)
        except (ValueError, RecursionError):
            return maybe_damaged
        return isinstance(data, dict) and data.keys() >= keys
    page = content.decode("utf-8-sig", errors="replace").replace("\r\n", "\n")
    body, stamp, _ = page.rpartition(f"\n{_STAMP}")
    if stamp:
        return _stamped(body.encode()) == page.encode()
    return path.suffix in _BEGINNINGS and bool(re.match(_BEGINNINGS[path.suffix], page))


def write(path: Path, content: bytes, *, durable: bool = False) -> None:
    """For a place that is ours: the cache, or a run folder that is locked.

    A kill or a full disk leaves the old content or the new, never half.
    """
    partial = path.with_name(f".{path.name}.partial")
    with writing_to(path.parent):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with partial.open("wb") as file:
                file.write(content)
                if durable:
                    file.flush()
                    os.fsync(file.fileno())
            host.replace(partial, path)
        finally:
            with contextlib.suppress(OSError):
                partial.unlink()


@contextlib.contextmanager
def writing_to(folder: Path) -> Iterator[None]:
    try:
        yield
    except (FileExistsError, NotADirectoryError) as error:
        raise Error(f"can't write to {folder}: a file is in the way. Give a folder.") from error
    except OSError as error:
        raise Error(
            f"can't write to {folder}: {error.strerror or error}. Free some space there, make it "
            "writable or choose another folder. What was finished is kept."
        ) from error
