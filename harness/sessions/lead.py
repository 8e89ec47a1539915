"""Lead a run from nox: queue its cells, and hand each to rrmatrix in a venv of its own."""

import argparse
import dataclasses
import os
import time
from pathlib import Path

import nox

from harness import shipped
from harness.errors import BadInput
from harness.plan.selection import load_matrix, select
from harness.plan.selectors import Selectors
from harness.runner import opening
from harness.sessions import arguments, venvs
from harness.store.folder import RunFolder
from provision import host, wine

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
        self._last_venv: Path | None = None

    def step(self, session: nox.Session, *only: str) -> None:
        venv = Path(session.bin).parent
        try:
            venvs.install(session, pins=self.selection.matrix.venv.pins)
            if self._last_venv and session.venv_backend == "uv":
                venvs.share_bytecode(self._last_venv, venv)
            self._last_venv = venv
            waited = f"--venv-seconds={time.monotonic() - self._idle_since:.3f}"
            venvs.rrmatrix(session, "step", *self._arguments, waited, *only)
        finally:
            self._idle_since = time.monotonic()

    def unavailable(self, cell_id: str) -> bool:
        trials = next(trials for cell, trials in self.selection.cells.items() if cell.id == cell_id)
        return any(self.folder.unavailable(trial) for trial in trials if trial.engine)


def queue_cells(session: nox.Session, os_name: str | None = None) -> None:
    """Queue the selected cells and then the report: of `full` for an OS, or else of `quick`."""
    with arguments.plain_errors(session):
        options = arguments.parse(session.posargs)
        has_lane = (os_name, host.OS) == ("windows", "linux")
        if options.wine and has_lane:
            _under_wine(session, options)
            return
        if options.wine:
            raise BadInput("--wine is for `nox -s windows_matrix` on Linux. Leave it out.")
        if os_name and os_name != host.OS:
            raise BadInput(
                f"this is {_OS_NAMES[host.OS]}. Run {session.name} on {_OS_NAMES[os_name]}, or run "
                f"`nox -s {host.OS}_matrix` here."
                + " Or add `-- --wine` to use Windows CPython under Wine."
                * has_lane
            )
        if Lead.current:
            raise BadInput("one nox command makes one run. Name just one matrix session.")
        selectors = Selectors.parsed(options)
        Lead.current = Lead(
            session, arguments.full(selectors) if os_name else selectors, options.out
        )
    # Each by its full name, and none as a requirement: a failed cell must stop nothing else.
    for cell in Lead.current.selection.cells:
        session.notify(f"cell({cell.id})")
    session.notify("report")


def run_cell(session: nox.Session, cell_id: str) -> None:
    lead = Lead.current
    if lead and any(cell.id == cell_id for cell in lead.selection.cells):
        if not lead.unavailable(cell_id):
            lead.step(session, f"--only={cell_id}")
        if lead.unavailable(cell_id):
            session.error("its engine is unavailable")
    else:  # Asked for by name, so it is a run of its own.
        with arguments.plain_errors(session):
            matrix = load_matrix(arguments.parse(session.posargs).matrix)
        venvs.install(session, pins=matrix.venv.pins)
        venvs.rrmatrix(session, "run", f"--cell={cell_id}", *session.posargs)


def report(session: nox.Session) -> None:
    if Lead.current:
        Lead.current.step(session)
    else:
        venvs.install(session)
        venvs.rrmatrix(session, "report", *session.posargs)


def _under_wine(session: nox.Session, options: argparse.Namespace) -> None:
    selectors = Selectors.parsed(options)
    matrix = Path(wine.windows_path(selectors.matrix)) if selectors.matrix else None
    given = dataclasses.replace(selectors, matrix=matrix).arguments()
    given += ["--out", wine.windows_path(options.out)] if options.out else []
    command = ["-m", "nox", "--envdir", ".nox/wine", "-s", session.name, "--", *given]
    version = load_matrix(selectors.matrix).venv.python or "3.11"
    if wine.run_python(command, cwd=shipped.ROOT, version=version, say=session.log):
        session.error("the run under Wine failed")
