"""The arguments after `--`."""

import argparse
import contextlib
import dataclasses
import functools
from collections.abc import Iterator, Sequence
from pathlib import Path

import nox

from harness import shipped
from harness.errors import BadInput, Error
from harness.plan.pins import Pins
from harness.plan.selection import load_matrix, select
from harness.plan.selectors import Selectors, add_audit_options, add_run_options
from harness.sessions import launcher
from provision import host
from provision.errors import Unavailable


def audits() -> bool:
    """Whether the user asked nox for the `audit` session, whose cells share its arguments."""
    return "audit" in (launcher.nox_config().sessions or ())


def parse(arguments: Sequence[str], *, audits: bool = False) -> argparse.Namespace:
    options, unknown = parse_known(arguments, audits=audits)
    if unknown:
        raise BadInput(f"unknown arguments: {' '.join(unknown)}. See `-- --help`.")
    return options


def full(selectors: Selectors) -> Selectors:
    """The `full` profile unless another is named, or else the whole matrix."""
    if selectors.profile:
        return selectors
    if "full" in load_matrix(selectors.matrix).profiles:
        return dataclasses.replace(selectors, profile="full")
    return dataclasses.replace(selectors, matrix=selectors.matrix or Path("matrix.yaml"))


def cells_to_declare() -> dict[str, str | None]:
    """The id of every cell that a session might queue, with the Python of its venv.

    Nox wants its sessions before it runs any, so this reads the command line for itself. If that
    is wrong, the session that it is meant for will say so.
    """
    return {cell_id: pins.get("python") for cell_id, pins in pins_by_cell().items()}


@functools.cache
def pins_by_cell() -> dict[str, Pins]:
    config = launcher.nox_config()
    pins: dict[str, Pins] = {}
    with contextlib.suppress(Error), contextlib.chdir(config.invoked_from):
        asked = Selectors.parsed(parse_known(config.posargs, audits=audits())[0])
        for selectors in (Selectors(asked.matrix or shipped.MATRIX), full(asked), asked):
            with contextlib.suppress(Error):
                # Any builds will do: they only add the cell that counts the published ones.
                selection = select(selectors, only_os=host.OS, builds=shipped.SAMPLES / "builds")
                pins |= {cell.id: selection.pins(cell) for cell in selection.cells}
    return pins


@contextlib.contextmanager
def as_user(session: nox.Session) -> Iterator[None]:
    """Work in the folder where the user stands, and show expected errors without a traceback."""
    try:
        with contextlib.chdir(session.invoked_from):
            yield
    except (Error, Unavailable) as error:
        session.error(str(error).removesuffix("."))  # Nox adds one.


def parse_known(
    arguments: Sequence[str], *, audits: bool = False
) -> tuple[argparse.Namespace, list[str]]:
    try:
        return parser(audits=audits).parse_known_args(arguments)
    except argparse.ArgumentError as error:
        raise BadInput(f"{error}. See `-- --help`.") from error


def parser(command: str = "nox", *, audits: bool = False) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        command, add_help=False, allow_abbrev=False, exit_on_error=False
    )
    parser.add_argument("-h", "--help", action="store_true", help="show this help, and run nothing")
    add_run_options(parser)
    if audits:
        parser.set_defaults(audits=True)
        add_audit_options(parser)
    parser.add_argument(
        "--wine", action="store_true", help="on Linux, run windows_matrix under Windows CPython"
    )
    return parser
