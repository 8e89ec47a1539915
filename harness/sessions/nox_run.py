"""A run under nox: queue its cells, and start rrmatrix for each in a venv of its own."""

import argparse
import atexit
import contextlib
import dataclasses
import json
import os
import time
from pathlib import Path

import nox
from nox.command import CommandFailed

from harness import shipped
from harness.errors import BadInput, Exit
from harness.model.trial import OS_NAMES
from harness.plan.selection import load_matrix
from harness.plan.selectors import Selectors
from harness.runner.run import Runner, new_folder
from harness.sessions import arguments, venvs
from provision import host, wine


class NoxRun:
    """Holds the run folder's lock from the first cell until it is closed."""

    current: "NoxRun | None" = None

    def __init__(self, session: nox.Session, selectors: Selectors, out: Path | None) -> None:
        self.runner = Runner(selectors, out, ["nox", "-s", session.name, "--"])
        self.cells = {cell.id: trials for cell, trials in self.runner.selection.cells.items()}
        self._idle_since = time.monotonic() - host.process_age_s()
        self._last: nox.Session | None = None
        """The newest session whose venv is complete."""
        self._cleanup = contextlib.ExitStack()
        self._cleanup.enter_context(self.runner.opened(session.log))
        self._cleanup.callback(self._stop_unless_reported, self._report_time())
        atexit.register(self.close)  # Nox has no hook for a Ctrl-C between two sessions.

    def close(self) -> None:
        self._cleanup.close()

    def step(self, session: nox.Session, step: str) -> None:
        try:
            if session is not self._last:
                venvs.install(session, pins=self.runner.selection.matrix.venv.pins, like=self._last)
                self._last = session
            hidden = [f"--typed={json.dumps(self.runner.command)}", f"--nox-pid={os.getpid()}"]
            hidden += [f"--venv-seconds={time.monotonic() - self._idle_since:.3f}"]
            codes = [Exit.INTERRUPTED if step == "stop" else Exit.OK]
            venvs.rrmatrix(
                session, "step", step, *self.runner.arguments, *hidden, success_codes=codes
            )
        finally:
            self._idle_since = time.monotonic()

    def unavailable(self, cell_id: str) -> bool:
        return any(self.runner.folder.unavailable(t) for t in self.cells[cell_id] if t.engine)

    def _stop_unless_reported(self, earlier_report: int | None) -> None:
        """A running step reports when it is stopped, but nox may have been building a venv."""
        if self._last and self._report_time() == earlier_report:
            with contextlib.suppress(CommandFailed, KeyboardInterrupt):
                self.step(self._last, "stop")
        if self._report_time() == earlier_report:
            print(self.runner.how_to_resume(), flush=True)

    def _report_time(self) -> int | None:
        return self.runner.page.stat().st_mtime_ns if self.runner.page.exists() else None


def queue_cells(session: nox.Session, os_name: str | None = None) -> None:
    """Queue the selected cells and then the report: of `full` for an OS, or else of `quick`."""
    with arguments.plain_errors(session):
        options = arguments.parse(session.posargs)
        wine_possible = (os_name, host.OS) == ("windows", "linux")
        if options.wine and wine_possible:
            _under_wine(session, options)
            return
        if options.wine:
            raise BadInput("--wine is for `nox -s windows_matrix` on Linux. Leave it out.")
        if os_name and os_name != host.OS:
            fix = (
                f"Run {session.name} on {OS_NAMES[os_name]}, or run `nox -s {host.OS}_matrix` here."
            )
            if wine_possible:
                fix += " Or add `-- --wine` to use Windows CPython under Wine."
            raise BadInput(f"this is {OS_NAMES[host.OS]}. {fix}")
        if NoxRun.current:
            raise BadInput("one nox command makes one run. Name just one matrix session.")
        selectors = Selectors.parsed(options)
        if os_name:
            selectors = arguments.full(selectors)
        NoxRun.current = NoxRun(session, selectors, options.out)
    # With `requires=`, one failed cell would cancel the report.
    for cell_id in NoxRun.current.cells:
        session.notify(f"cell({cell_id})")
    session.notify("report")


def run_cell(session: nox.Session, cell_id: str) -> None:
    run = NoxRun.current
    if run and cell_id in run.cells:
        if not run.unavailable(cell_id):
            run.step(session, cell_id)
        if run.unavailable(cell_id):
            session.error("its engine is unavailable")
    else:  # Asked for by name, so it is a run of its own.
        with arguments.plain_errors(session):
            options = arguments.parse(session.posargs)
            options.cell = [cell_id]
            run = NoxRun(session, Selectors.parsed(options), options.out)
        with contextlib.closing(run):
            run.step(session, cell_id)
            run.step(session, "report")


def report(session: nox.Session) -> None:
    if NoxRun.current:
        NoxRun.current.step(session, "report")
    else:
        venvs.install(session)
        venvs.rrmatrix(session, "report", *session.posargs)


def _under_wine(session: nox.Session, options: argparse.Namespace) -> None:
    selectors = Selectors.parsed(options)
    matrix = Path(wine.windows_path(selectors.matrix)) if selectors.matrix else None
    given = dataclasses.replace(selectors, matrix=matrix).arguments()
    out = options.out or new_folder(wine=True)
    given += ["--out", wine.windows_path(out)]
    envdir = wine.windows_path(session.cache_dir.with_name("wine"))
    command = ["-m", "nox", "--envdir", envdir, "-s", session.name, "--", *given]
    version = load_matrix(selectors.matrix).venv.python or "3.11"
    try:
        code = wine.run_python(command, cwd=shipped.ROOT, version=version, say=session.log)
    except KeyboardInterrupt:  # Wine delivers no Ctrl-C, so its side was killed.
        again = ["nox", "-s", session.name, "--", "--wine", *selectors.arguments()]
        session.log(f"Stopped. To resume: {host.quote_command([*again, '--out', str(out)])}")
        raise
    if code:
        session.error("the run under Wine failed")
