"""The terminal."""

import sys

from rich.console import Console

_LOG_WIDTH = 160


def new_console() -> Console:
    """Prints text as it is: brackets in a name are not markup, and a path is never wrapped."""
    width = None if sys.stdout.isatty() else _LOG_WIDTH
    return Console(markup=False, highlight=False, emoji=False, soft_wrap=True, width=width)
