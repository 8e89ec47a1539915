"""The terminal."""

import sys

from rich.console import Console

_LOG_WIDTH = 160


class _Console(Console):
    def on_broken_pipe(self) -> None:
        raise BrokenPipeError  # Rich would exit with 1, which says that a claim failed.


def new_console() -> Console:
    """Prints text as it is: brackets in a name are not markup, and a path is never wrapped."""
    width = None if sys.stdout.isatty() else _LOG_WIDTH
    return _Console(markup=False, highlight=False, emoji=False, soft_wrap=True, width=width)
