"""Lead a run from nox: queue its cells, and hand each to rrmatrix in a venv of its own."""

import argparse
import atexit
import contextlib
import dataclasses
import os
import time
from pathlib import Path

import nox
from nox.command import CommandFailed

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
    """The run that this nox process leads. It holds the folder's lock until it is closed."""

    current: "Lead | None" = None

    def __init__(self, session: nox.Session, selectors: Selectors, out: Path | None) -> None:
        self.selection = select(selectors, only_os=host.OS)
        opening.refuse_what_wont_fit(self.selection, host.memory_bytes())
        self.folder = RunFolder(out or opening.new_folder(), self.selection.variables.key)
        self._held = contextlib.ExitStack()
        self._held.enter_context(self.folder.locked())
        opening.declare(self.selection, self.folder)
        for line in self.selection.variables.announcements():
            session.log(line)
        session.log(f"{self.selection.describe()} They go to {self.folder.path}.")
        self._arguments = [*selectors.arguments(), f"--out={self.folder.path}"]
        self._arguments += [f"--nox-session={session.name}", f"--nox-pid={os.getpid()}"]
        self._idle_since = time.monotonic() - host.process_age_s()
        self._last: nox.Session | None = None
        """The newest session whose venv is complete."""
        again = opening.nox_command(session.name, selectors, self.folder.path)
        self._held.callback(self._see_to_the_report, self._report_stamp(), again)
        # Nox has no hook for a Ctrl-C that falls between two sessions.
        atexit.register(self.close)

    def close(self) -> None:
        self._held.close()

    def step(self, session: nox.Session, *only: str) -> None:
        try:
            pins = self.selection.matrix.venv.pins
            if self._last is None:
                venvs.install(session, pins=pins)
            elif session is not self._last:
                venvs.install_like(session, self._last, pins)
            self._last = session
            waited = f"--venv-seconds={time.monotonic() - self._idle_since:.3f}"
            venvs.rrmatrix(session, "step", *self._arguments, waited, *only)
        finally:
            self._idle_since = time.monotonic()

    def _see_to_the_report(self, stamp_before: int | None, again: list[str]) -> None:
        """A step that is stopped does this itself, but nox may have been building a venv."""
        if self._report_stamp() == stamp_before:
            if self._last:
                with contextlib.suppress(CommandFailed, KeyboardInterrupt):
                    self.step(self._last)
            print(opening.how_to_resume(again, self.selection), flush=True)

    def _report_stamp(self) -> int | None:
        summary = self.folder.path / "report" / "summary.json"
        return summary.stat().st_mtime_ns if summary.exists() else None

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
            options = arguments.parse(session.posargs)
            options.cell = [cell_id]
            alone = Lead(session, Selectors.parsed(options), options.out)
        with contextlib.closing(alone):
            alone.step(session, f"--only={cell_id}")
            alone.step(session)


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
    out = options.out or opening.new_folder(wine=True)
    given += ["--out", wine.windows_path(out)]
    envdir = wine.windows_path(session.cache_dir.with_name("wine"))
    command = ["-m", "nox", "--envdir", envdir, "-s", session.name, "--", *given]
    version = load_matrix(selectors.matrix).venv.python or "3.11"
    try:
        code = wine.run_python(command, cwd=shipped.ROOT, version=version, say=session.log)
    except KeyboardInterrupt:  # Wine delivers no Ctrl-C, so its side was killed.
        again = opening.nox_command(session.name, selectors, out, "--wine")
        session.log(f"Stopped. To resume: {host.quote_command(again)}")
        raise
    if code:
        session.error("the run under Wine failed")
