"""The record of each hook: its document, its thread, and where it raised or got stuck."""

import io
import itertools
import json
import os
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterable
from pathlib import Path
from types import FrameType
from typing import Any, TypeVar

_T = TypeVar("_T")
_MESSAGE_CHARACTERS = 500
_OUTPUT_BYTES = 16_384
_POLL_S = 0.02


class Journal:
    def __init__(self, folder: Path, home: Path) -> None:
        self.home = home
        """The copy of the node's folder."""
        self._events = (folder / "events.jsonl").open("ab", buffering=0)
        self._writing = threading.Lock()
        self._numbers = itertools.count()
        self._running: dict[int, int] = {}
        """The thread of each call that has not ended."""
        output = _Capped(folder / "output.txt")
        sys.stdout = sys.stderr = io.TextIOWrapper(
            output, "utf-8", "backslashreplace", write_through=True
        )
        threading.Thread(target=self._exit_when_told, args=(folder,), daemon=True).start()

    def write(self, **event: object) -> None:
        with self._writing:
            self._events.write(json.dumps(event).encode("ascii") + b"\n")

    def call(self, hook: str, doc: str | None, call: Callable[[], _T]) -> _T:
        number, thread = next(self._numbers), threading.get_ident()
        self._running[number] = thread
        self.write(entered=number, hook=hook, doc=doc, thread=thread)
        error = None
        try:
            return call()
        except BaseException as raised:
            error = None if prevents_default(raised) else self.describe(raised)
            raise
        finally:
            del self._running[number]
            self.write(left=number, error=error)

    def describe(self, error: BaseException) -> dict[str, object]:
        stack = list(traceback.walk_tb(error.__traceback__))
        frames = _places(stack)
        if isinstance(error, SyntaxError) and error.filename:
            frames.append((error.filename, error.lineno or 0))
        message = str(error).replace(f"{self.home}{os.sep}", "")
        if isinstance(error, SyntaxError):
            message = error.msg
        return {
            "type": type(error).__name__,
            "message": message[:_MESSAGE_CHARACTERS].encode(errors="replace").decode(),
            "place": self._own(frames),
            "module": str(stack[-1][0].f_globals.get("__name__")) if stack else "",
        }

    def _own(self, frames: list[tuple[str, int]]) -> str:
        """The innermost place in the node's own files, if there is one."""
        for file, line in reversed(frames):
            if Path(file).is_relative_to(self.home):
                return f"{Path(file).relative_to(self.home).as_posix()}:{line}"
        return ""

    def _exit_when_told(self, folder: Path) -> None:
        """A real engine takes five seconds to end a pipe, and can't say where it was stuck."""
        while folder.exists() and not (folder / "stop").exists():
            time.sleep(_POLL_S)
        try:
            frames = sys._current_frames()
            for number, thread in list(self._running.items()):
                stack = _places(traceback.walk_stack(frames[thread]))
                self.write(stuck=number, place=self._own(stack[::-1]))
        finally:
            os._exit(0)


def prevents_default(error: BaseException) -> bool:
    return type(error).__name__ == "APERR" and str(vars(error).get("ec")) == "Ec.PreventDefault"


def _places(frames: Iterable[tuple[FrameType, int]]) -> list[tuple[str, int]]:
    return [(frame.f_code.co_filename, line) for frame, line in frames]


class _Capped(io.FileIO):
    """Takes any amount of output and keeps its start, so that a flood never reaches the engine."""

    def __init__(self, path: Path) -> None:
        super().__init__(path, "w")
        self._room = _OUTPUT_BYTES

    def write(self, data: Any) -> int:
        if self._room > 0:
            self._room -= super().write(bytes(data[: self._room]))
        return len(data)

    def fileno(self) -> int:
        return 2  # A child process that is handed this stream could otherwise fill the disk.
