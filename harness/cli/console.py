"""The terminal: its encoding, its console, and how errors are printed."""

import io
import os
import sys
from typing import TYPE_CHECKING

from harness.text import printable

if TYPE_CHECKING:
    from rich.console import Console

_LOG_WIDTH = 160


def use_utf8() -> None:
    """On Windows a pipe is cp1252, which has no ✓."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="replace")


def new_console() -> "Console":
    """Prints text as it is: brackets in a name are not markup, and a path is never wrapped."""
    from rich.console import Console  # Slow to import, and --help and `plan` don't need it.

    class PlainConsole(Console):
        def on_broken_pipe(self) -> None:
            raise BrokenPipeError  # Rich would exit with 1, which says that a claim failed.

    width = None if sys.stdout.isatty() else _LOG_WIDTH
    return PlainConsole(markup=False, highlight=False, emoji=False, soft_wrap=True, width=width)


def print_error(error: Exception, message: str) -> None:
    if os.environ.get("RRMATRIX_TRACEBACK"):
        sys.excepthook(type(error), error, error.__traceback__)
    for line in message.splitlines():
        print(f"rrmatrix: {printable(line)}", file=sys.stderr)


def describe_unexpected(error: Exception) -> str:
    if isinstance(error, OSError):
        return f"{error}. Check that the disk has space and can be written to."
    return (
        f"unexpected {type(error).__name__}: {error}\n"
        "This is a bug in rrmatrix, not a result. Set RRMATRIX_TRACEBACK=1 to see where it arose."
    )
