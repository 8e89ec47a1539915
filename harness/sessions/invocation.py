"""How the user called nox, from its command line. Only the standard library can be imported here.

The noxfile must know this while it is imported, and nox has no API for that.
"""

import argparse
import functools
import json
import os
import re
import sys
from pathlib import Path

from harness import shipped

FOLDER_VARIABLE = "RRMATRIX_FROM"
_CARRIED_VARIABLE = "RRMATRIX_INVOCATION"
_QUEUES_CELLS = re.compile(r"quick|audit|\w+_matrix")


class Invocation:
    def __init__(self, words: list[str]) -> None:
        dashes = words.index("--") if "--" in words else len(words)
        self.nox_words, self.posargs = words[:dashes], words[dashes + 1 :]
        options = _parser().parse_known_args(self.nox_words)[0]
        self.sessions: list[str] = options.sessions
        self.audits = "audit" in self.sessions
        """That session's cells share its arguments."""
        self.lists: bool = bool(options.list or options.usage)
        self.install_only: bool = options.install_only
        self.no_venv: bool = options.no_venv or options.force_venv_backend == "none"
        # These are removed, or a nox that one of our tests starts would take them for its own.
        folder = os.environ.pop(FOLDER_VARIABLE, None if options.noxfile else shipped.ROOT)
        carried = json.loads(os.environ.pop(_CARRIED_VARIABLE, "{}"))
        self.folder = Path(folder) if folder else None
        """Where the user stands. Nox has left it by now, so with `-f` it may not be known."""
        self.typed: list[str] = carried.get("typed", [])
        """The user's words for starting the noxfile as a script."""
        self.later: list[str] = carried.get("later", [])
        """The sessions to queue after the cells and the report."""

    def as_environment(self) -> dict[str, str]:
        """For the nox that takes over from this one."""
        carried = json.dumps({"typed": self.typed, "later": self.later})
        return {FOLDER_VARIABLE: str(self.folder or ""), _CARRIED_VARIABLE: carried}

    def postpone_later_sessions(self) -> bool:
        """Nox queues cells behind all that the user named, so take off what must follow them."""
        for count, name in enumerate(self.sessions[:-1], 1):
            if _QUEUES_CELLS.fullmatch(name):
                self.later = self.sessions[count:]
                self.nox_words += ["-s", *self.sessions[:count]]  # The last -s counts.
                return True
        return False

    def named_cells(self) -> list[str]:
        return re.findall(r"cell\((.+?)\)", " ".join(self.sessions))

    def command(self) -> list[str]:
        """The words before `-s` with which the user can start this noxfile again."""
        in_clone = self.folder and shipped.ROOT.samefile(self.folder)
        return self.typed or [
            "nox",
            *([] if in_clone else ["-f", str(shipped.ROOT / "noxfile.py")]),
        ]


def _parser() -> argparse.ArgumentParser:
    """The documented options that we need, and the letters that may be joined to them."""
    parser = argparse.ArgumentParser("nox", add_help=False)
    default = list(filter(None, os.environ.get("NOXSESSION", "").split(",")))
    parser.add_argument("-s", "-e", "--sessions", "--session", nargs="*", default=default)
    parser.add_argument("-f", "--noxfile")
    parser.add_argument("-fb", "--force-venv-backend")
    parser.add_argument("--usage")
    parser.add_argument("-l", "--list", "--list-sessions", action="store_true")
    for flag in ("--install-only", "--no-venv", "-r", "-R", "-N", "-v", "-x"):
        parser.add_argument(flag, action="store_true")
    return parser


@functools.cache
def invocation() -> Invocation:
    return Invocation(sys.argv[1:])
