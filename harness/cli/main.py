"""Parse the command line, call one command, and turn expected errors into a message."""

import importlib
import io
import os
import sys
import traceback
from collections.abc import Sequence

from harness import imports
from harness.cli.parser import build_parser
from harness.errors import Error, Exit
from provision.errors import StartFailed, Unavailable


def main(arguments: Sequence[str] | None = None) -> int:
    use_utf8()
    options = build_parser().parse_args(arguments)
    try:
        # Each command has a module, imported only now so that --help and `plan` are quick.
        with imports.uncollected():
            module = importlib.import_module(f"harness.cli.{options.command}")
        return int(module.command(options))
    except (Error, Unavailable, StartFailed) as error:
        complain(error, str(error))
        return error.exit_code if isinstance(error, Error) else Exit.NO_EVIDENCE
    except KeyboardInterrupt:
        return Exit.INTERRUPTED
    except BrokenPipeError:  # As after `| head`.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return Exit.INTERRUPTED
    except Exception as error:  # Left alone it would exit with 1, which says that a claim failed.
        complain(error, _unexpected(error))
        return Exit.NO_EVIDENCE


def use_utf8() -> None:
    """On Windows a pipe is cp1252, which has no ✓."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="replace")


def complain(error: Exception, message: str) -> None:
    from harness.text import printable

    if os.environ.get("RRMATRIX_TRACEBACK"):
        traceback.print_exception(error)
    for line in message.splitlines():
        print(f"rrmatrix: {printable(line)}", file=sys.stderr)


def _unexpected(error: Exception) -> str:
    if isinstance(error, OSError):
        return f"{error}. Check that the disk has space and can be written to."
    return (
        f"unexpected {type(error).__name__}: {error}\n"
        "This is a bug in rrmatrix, not a result. Set RRMATRIX_TRACEBACK=1 to see where it arose."
    )
