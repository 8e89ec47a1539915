"""The files of a run folder or a zip of one. They may come from a stranger.

Nothing is extracted, no link is followed, and every read is bounded.
"""

import functools
import os
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path, PurePosixPath
from typing import IO, TypeVar

from pydantic import BaseModel

from harness import limits
from harness.errors import BadInput, Fault
from harness.model.run import TraceFile
from harness.model.trace import Trace
from harness.store import records, trace_file

_Model = TypeVar("_Model", bound=BaseModel)
_UNREADABLE = (OSError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error)
_ZIP_METHODS = {zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED}  # The others unpack without bound.


class Files:
    """Paths start with the folder's own name, as it may be a bench's."""

    def __init__(self, source: Path) -> None:
        self._source = source
        self._left = {"traces": limits.UNPACKED_BYTES, "JSON files": limits.RUN_JSON_BYTES}
        self._openers: dict[PurePosixPath, Callable[[], IO[bytes]]] = {}
        if not source.exists():
            raise BadInput(f"{source} does not exist. Give a run folder, or a zip of one.")
        self.name = source.resolve().name if source.is_dir() else source.stem
        for relative, opener in self._in_folder() if source.is_dir() else self._in_zip():
            path = PurePosixPath(relative.replace("\\", "/").lstrip("/"))
            if not any(map(_is_stray, path.parts)):
                self._openers[self.name / path] = opener
            if len(self._openers) > limits.RUN_FILES:
                raise self._too_large(f"it has more than {limits.RUN_FILES} files")

    def __iter__(self) -> Iterator[PurePosixPath]:
        return iter(sorted(self._openers))

    def __contains__(self, path: PurePosixPath) -> bool:
        return path in self._openers

    def record(self, path: PurePosixPath, model: type[_Model], shown: str) -> _Model:
        content = self.start_of(path, shown)
        if len(content) > limits.JSON_BYTES:
            raise Fault(f"{shown} is over the limit of {limits.JSON_BYTES} bytes")
        return records.parse(content, model, shown)

    def start_of(self, path: PurePosixPath, shown: str) -> bytes:
        if path not in self:
            raise Fault(f"{shown} is missing")
        try:
            with self._openers[path]() as file:
                content = file.read(limits.JSON_BYTES + 1)
        except _UNREADABLE as error:
            raise Fault(f"{shown} can't be read ({type(error).__name__})") from error
        self._spend("JSON files", len(content))
        return content

    def trace(
        self, gzipped: PurePosixPath, shown: Callable[[PurePosixPath], str]
    ) -> TraceFile | None:
        """The trace at `gzipped`, or the plain one in its place."""
        path = gzipped if gzipped in self else gzipped.with_suffix("")

        def read() -> Trace:
            try:
                with self._openers[path]() as file:
                    return trace_file.read(file, shown(path), lambda n: self._spend("traces", n))
            except _UNREADABLE as error:
                raise Fault(f"{shown(path)} can't be read ({type(error).__name__})") from error

        return TraceFile(shown(path), read) if path in self else None

    def _spend(self, kind: str, size: int) -> None:
        self._left[kind] -= size
        if self._left[kind] < 0:
            raise self._too_large(f"its {kind} are too large in all")

    def _too_large(self, why: str) -> BadInput:
        return BadInput(f"{self._source} is past a limit: {why}. Report on a part of it.")

    def _in_folder(self) -> Iterator[tuple[str, Callable[[], IO[bytes]]]]:
        for parent, folders, names in os.walk(self._source):
            folders[:] = [name for name in folders if not _is_stray(name)]
            for path in (Path(parent, name) for name in names):
                if path.is_file() and not path.is_symlink():
                    yield (
                        path.relative_to(self._source).as_posix(),
                        functools.partial(_open, path),
                    )

    def _in_zip(self) -> Iterator[tuple[str, Callable[[], IO[bytes]]]]:
        try:
            archive = zipfile.ZipFile(self._source)  # Open for as long as its traces may be read.
        except (*_UNREADABLE, ValueError) as error:
            raise BadInput(
                f"{self._source} is neither a folder nor a whole zip. Give a run's folder."
            ) from error
        if sum(member.file_size for member in archive.infolist()) > limits.UNPACKED_BYTES:
            raise self._too_large(f"it unpacks to more than {limits.UNPACKED_BYTES} bytes")
        for member in archive.infolist():
            if member.compress_type not in _ZIP_METHODS:
                raise BadInput(f"{self._source} uses an unusual compression. Unpack it first.")
            if not member.is_dir():
                yield member.filename, functools.partial(archive.open, member)


def _open(path: Path) -> IO[bytes]:
    return path.open("rb")


def _is_stray(name: str) -> bool:
    return name.startswith(".") or name == "__MACOSX"
