"""What the noxfile's sessions do. It runs where only the noxfile's own dependencies are."""

import argparse
import contextlib
import dataclasses
import os
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import nox

from harness import shipped
from harness.errors import BadInput, Error
from harness.plan import matrix_file
from harness.plan.selection import load_matrix, select
from harness.plan.selectors import Selectors, add_run_options
from harness.runner import opening
from harness.store.folder import RunFolder
from provision import host, wine
from provision.errors import Unavailable

# On Ctrl-C a cell needs time to stop its engine and write the report. If only nox got the
# signal, the cell hears of it through SIGTERM.
_PATIENCE = {"interrupt_timeout": 2.0, "terminate_timeout": 60.0}
_OS_NAMES = {"windows": "Windows", "macos": "macOS", "linux": "Linux"}


class Lead:
    """The run that this nox process leads. It holds the folder's lock until nox exits."""

    current: "Lead | None" = None

    def __init__(self, session: nox.Session, selectors: Selectors, out: Path | None) -> None:
        self.selection = select(selectors, only_os=host.OS)
        opening.refuse_what_wont_fit(self.selection, host.memory_bytes())
        self.folder = RunFolder(out or opening.new_folder(), self.selection.variables.key)
        self._lock = self.folder.locked()
        self._lock.__enter__()
        opening.declare(self.selection, self.folder)
        for line in self.selection.variables.announcements():
            session.log(line)
        session.log(f"{self.selection.describe()} They go to {self.folder.path}.")
        self._arguments = [*selectors.arguments(), f"--out={self.folder.path}"]
        self._arguments += [f"--nox-session={session.name}", f"--nox-pid={os.getpid()}"]
        self._idle_since = time.monotonic() - host.process_age_s()

    def step(self, session: nox.Session, *only: str) -> None:
        try:
            install(session, pins=self.selection.matrix.venv.pins)
            waited = f"--venv-seconds={time.monotonic() - self._idle_since:.3f}"
            rrmatrix(session, "step", *self._arguments, waited, *only)
        finally:
            self._idle_since = time.monotonic()


def cell_ids() -> list[str]:
    """Nox wants its sessions before it runs any, so this reads the arguments for itself."""
    given = sys.argv[sys.argv.index("--") + 1 :] if "--" in sys.argv else []
    ids: list[str] = []
    with contextlib.suppress(Error, argparse.ArgumentError):  # A session will say what is wrong.
        asked = Selectors.parsed(_parser().parse_known_args(given)[0])
        for selectors in (Selectors(asked.matrix or shipped.MATRIX), _full(asked), asked):
            with contextlib.suppress(Error):
                ids += [cell.id for cell in select(selectors, only_os=host.OS).cells]
    return list(dict.fromkeys(ids))


def python_version() -> str | None:
    given = sys.argv[sys.argv.index("--") + 1 :] if "--" in sys.argv else []
    with contextlib.suppress(Error, argparse.ArgumentError):
        return load_matrix(_parser().parse_known_args(given)[0].matrix).venv.python
    return None


def queue_cells(session: nox.Session, os_name: str | None = None) -> None:
    """Queue the selected cells and then the report: of `full` for an OS, or else of `quick`."""
    with _plain_errors(session):
        options = _options(session.posargs)
        if os_name == "windows" and options.wine and host.OS == "linux":
            return _under_wine(session, options)
        if options.wine:
            raise BadInput("--wine is for `nox -s windows_matrix` on Linux. Leave it out.")
        if os_name not in {None, host.OS}:
            lane = " Or add `-- --wine` to use Windows CPython under Wine."
            lane *= (os_name, host.OS) == ("windows", "linux")
            raise BadInput(
                f"this is {_OS_NAMES[host.OS]}. Run {session.name} on {_OS_NAMES[os_name]}, or run "
                f"`nox -s {host.OS}_matrix` here.{lane}"
            )
        if Lead.current:
            raise BadInput("one nox command makes one run. Name just one matrix session.")
        selectors = Selectors.parsed(options)
        Lead.current = Lead(session, _full(selectors) if os_name else selectors, options.out)
    # Each by its full name, and none as a requirement: a failed cell must stop nothing else.
    for cell in Lead.current.selection.cells:
        session.notify(f"cell({cell.id})")
    session.notify("report")
    return None


def run_cell(session: nox.Session, cell_id: str) -> None:
    lead = Lead.current
    if lead is None:  # Asked for by name, so it is a run of its own.
        with _plain_errors(session):
            install(session, pins=load_matrix(_options(session.posargs).matrix).venv.pins)
        return rrmatrix(session, "run", f"--cell={cell_id}", *session.posargs)
    trials = next((t for cell, t in lead.selection.cells.items() if cell.id == cell_id), None)
    if trials is None:
        session.error(f"{cell_id} is not among the selected cells.")

    def cause() -> str | None:
        return next(filter(None, (lead.folder.unavailable(t) for t in trials if t.engine)), None)

    if not cause():
        lead.step(session, f"--only={cell_id}")
    if cause():
        session.error("its engine is unavailable")
    return None


def report(session: nox.Session) -> None:
    if Lead.current:
        Lead.current.step(session)
    else:
        install(session)
        rrmatrix(session, "report", *session.posargs)


def install(session: nox.Session, *groups: str, pins: dict[str, str] | None = None) -> None:
    """Our dependencies at their pins. Our own code runs from the checkout."""
    pins = pins or matrix_file.load(shipped.MATRIX).venv.pins
    project = nox.project.load_toml(shipped.ROOT / "pyproject.toml")
    pinned = {name: f"{name}=={version}" for name, version in pins.items() if name != "python"}
    others = [
        each for each in project["project"]["dependencies"] if not each.startswith(tuple(pinned))
    ]
    extra = nox.project.dependency_groups(project, *groups)
    session.install(*others, *pinned.values(), *extra, log=False)


def rrmatrix(session: nox.Session, *arguments: str) -> None:
    session.run("python", "-m", "harness", *arguments, log=False, **_PATIENCE)  # type: ignore[call-overload]


def _under_wine(session: nox.Session, options: argparse.Namespace) -> None:
    selectors = Selectors.parsed(options)
    matrix = selectors.matrix and Path(wine.windows_path(selectors.matrix))
    arguments = dataclasses.replace(selectors, matrix=matrix).arguments()
    arguments += ["--out", wine.windows_path(options.out)] if options.out else []
    command = ["-m", "nox", "--envdir", ".nox/wine", "-s", session.name, "--", *arguments]
    version = load_matrix(selectors.matrix).venv.python or "3.11"
    if wine.run_python(command, cwd=shipped.ROOT, version=version, say=session.log):
        session.error("the run under Wine failed")


def _full(selectors: Selectors) -> Selectors:
    """The `full` profile unless another is named, or else the whole matrix."""
    if selectors.profile:
        return selectors
    if "full" in load_matrix(selectors.matrix).profiles:
        return dataclasses.replace(selectors, profile="full")
    return dataclasses.replace(selectors, matrix=selectors.matrix or Path("matrix.yaml"))


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
    add_run_options(parser)
    parser.add_argument("--wine", action="store_true")
    return parser


def _options(arguments: Sequence[str]) -> argparse.Namespace:
    options, unknown = _parser().parse_known_args(arguments)
    if unknown:
        raise BadInput(f"unknown arguments: {' '.join(unknown)}. See `rrmatrix run --help`.")
    return options


@contextlib.contextmanager
def _plain_errors(session: nox.Session) -> Iterator[None]:
    try:
        yield
    except (Error, Unavailable, argparse.ArgumentError) as error:
        session.error(str(error))
