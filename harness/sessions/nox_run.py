"""A run under nox: queue its cells, and start rrmatrix for each in a venv of its own."""

import argparse
import atexit
import contextlib
import dataclasses
import json
import os
import time
from collections.abc import Sequence
from pathlib import Path

import nox
from nox.command import CommandFailed

from harness import shipped, text
from harness.cli.console import new_console
from harness.errors import BadInput, Exit
from harness.model.trial import OS_NAMES, Trial
from harness.plan.selection import load_matrix, select
from harness.plan.selectors import Selectors
from harness.runner.rounds import cells_in_order
from harness.runner.run import Runner, fetch_published, new_folder
from harness.sessions import arguments, launcher, venvs
from provision import host, wine


class NoxRun:
    """Holds the run folder's lock from the first cell until it is closed."""

    current: "NoxRun | None" = None

    def __init__(
        self,
        session: nox.Session,
        selectors: Selectors,
        out: Path | None,
        *,
        is_matrix: bool = False,
    ) -> None:
        if launcher.nox_config().force_venv_backend == "none":
            venvs.require_installed()
        run, builds = fetch_published(selectors, new_console(), default_for_releases=is_matrix)
        self.runner = Runner(selectors, out, _command(session.name), run, builds, under_nox=True)
        hidden = {
            "typed": json.dumps(self.runner.command),
            "nox-pid": os.getpid(),
            "published-run": run,
            "published-builds": builds,
        }
        self._arguments = self.runner.arguments + [f"--{k}={v}" for k, v in hidden.items() if v]
        if selectors.audit:
            self._arguments.append("--audits")
        self.cells = {cell.id: cell for cell in self.runner.selection.cells}
        self._idle_since = self.runner.pace.started = time.monotonic() - host.process_age_s()
        self._last: nox.Session | None = None
        """The newest session whose venv is complete."""
        self._filled: dict[str, nox.Session] = {}
        """The same, for each set of pins."""
        self._sessions: dict[str, nox.Session] = {}
        """Every such session, by its first step."""
        self._unchecked = set(filter(self.runner.folder.reps_begun, self.runner.selection.trials))
        """Trials with earlier reps, which may be of another build. Only a cell's step can tell."""
        self._cleanup = contextlib.ExitStack()
        self._cleanup.enter_context(self.runner.opened(session.log))
        self._reported = self._report_time()
        """When the report was written before this run, or else after its latest round."""
        self._cleanup.callback(self._stop_unless_reported)
        atexit.register(self.close)  # Nox has no hook for a Ctrl-C between two sessions.

    def close(self) -> None:
        with contextlib.chdir(launcher.nox_config().invoked_from):
            self._cleanup.close()

    def step(self, session: nox.Session, step: str, round_number: int = 1) -> None:
        try:
            if session not in self._sessions.values():
                selection, cell = self.runner.selection, self.cells.get(step)
                pins = selection.pins(cell) if cell else selection.matrix.venv.pins
                venvs.install(session, pins=pins, like=self._filled.get(str(pins)))
                self._last = self._filled[str(pins)] = self._sessions[step] = session
            now = time.monotonic()
            times = [
                f"--round={round_number}",
                f"--venv-seconds={now - self._idle_since:.3f}",
                f"--spent-seconds={now - self.runner.pace.started:.3f}",
            ]
            codes = [Exit.INTERRUPTED if step == "stop" else Exit.OK]
            venvs.rrmatrix(session, "step", step, *self._arguments, *times, success_codes=codes)
            self._unchecked.difference_update(self._trials(step))
        finally:
            self._idle_since = time.monotonic()

    def finish(self, session: nox.Session) -> None:
        """Run the later rounds and report. Each cell's session ran its first, and left its venv."""
        number, failed = 1, []
        while self.runner.selection.reps > 1:
            self.step(session, "round", number)
            self._reported = self._report_time()
            number, cell_ids = self.runner.folder.take_over()
            if not (ready := [x for x in cell_ids if x in self._sessions and x not in failed]):
                break
            for cell_id in ready:
                try:
                    if self.runner.pace.budget_left_s and not self.unavailable(cell_id):
                        self.step(self._sessions[cell_id], cell_id, number)
                except CommandFailed:  # As in the first round, the other cells go on.
                    failed.append(cell_id)
        self.step(session, "report")
        if failed:
            session.error(f"{text.listed(failed)} failed after the first round")

    def unavailable(self, cell_id: str) -> bool:
        return any(self.runner.folder.unavailable(t) for t in self._trials(cell_id) if t.engine)

    def can_skip(self, cell_id: str) -> bool:
        is_checked = self._unchecked.isdisjoint(self._trials(cell_id))
        return is_checked and not self.runner.pace.budget_left_s

    def _trials(self, step: str) -> Sequence[Trial]:
        return self.runner.selection.cells[self.cells[step]] if step in self.cells else ()

    def _stop_unless_reported(self) -> None:
        """A running step reports when it is stopped, but nox may have been building a venv."""
        if self._last and self._report_time() == self._reported:
            with contextlib.suppress(CommandFailed, KeyboardInterrupt):
                self.step(self._last, "stop")
        if self._report_time() == self._reported:
            print(self.runner.how_to_resume(), flush=True)

    def _report_time(self) -> int | None:
        return self.runner.page.stat().st_mtime_ns if self.runner.page.exists() else None


def queue_cells(session: nox.Session, os_name: str | None = None) -> None:
    """Queue the selected cells and then the report: of `full` for an OS, or else of `quick`."""
    with arguments.as_user(session):
        options = arguments.parse(session.posargs, audits=arguments.audits())
        if options.help:
            _print_help(session)
            return
        _check_os(session, os_name, options.wine)
        if options.wine:
            _under_wine(session, options)
            return
        if NoxRun.current:
            raise BadInput("one nox command makes one run. Name just one matrix session.")
        selectors = Selectors.parsed(options)
        if os_name:
            selectors = arguments.full(selectors)
        if launcher.nox_config().install_only:
            selection = select(selectors, only_os=host.OS)
            session.log("Only the venvs are built, and nothing runs. `-R` reuses them.")
        else:
            NoxRun.current = NoxRun(session, selectors, options.out, is_matrix=bool(os_name))
            selection = NoxRun.current.runner.selection
    _run_next(session, [*(f"cell({cell.id})" for cell in cells_in_order(selection)), "report"])


def run_cell(session: nox.Session, cell_id: str) -> None:
    run = NoxRun.current
    with arguments.as_user(session):
        options = arguments.parse(session.posargs, audits=arguments.audits())
        if options.help:
            _print_help(session)
        elif launcher.nox_config().install_only:
            venvs.install(session, pins=arguments.pins_by_cell()[cell_id])
        elif run and cell_id in run.cells:
            if run.can_skip(cell_id):
                session.skip("the budget has run out")
            if not run.unavailable(cell_id):
                run.step(session, cell_id)
            if run.unavailable(cell_id):
                session.error("its engine is unavailable")
        else:  # Asked for by name, so it is a run of its own.
            options.cell = [cell_id]
            with contextlib.closing(NoxRun(session, Selectors.parsed(options), options.out)) as run:
                run.step(session, cell_id)
                run.finish(session)


def report(session: nox.Session) -> None:
    with arguments.as_user(session):
        if NoxRun.current:
            NoxRun.current.finish(session)
        else:
            venvs.install(session)
            venvs.rrmatrix(session, "report", *session.posargs)


def _command(session_name: str) -> list[str]:
    return [*launcher.typed_command(), "-s", session_name, "--"]


def _print_help(session: nox.Session) -> None:
    command = host.quote_command(_command(session.name))
    arguments.parser(command, audits=arguments.audits()).print_help()


def _check_os(session: nox.Session, os_name: str | None, under_wine: bool) -> None:
    wine_possible = (os_name, host.OS) == ("windows", "linux")
    if under_wine and not wine_possible:
        raise BadInput("--wine is for the windows_matrix session on Linux. Leave it out.")
    if os_name and os_name != host.OS and not under_wine:
        here = host.quote_command([*launcher.typed_command(), "-s", f"{host.OS}_matrix"])
        fix = f"Run {session.name} on {OS_NAMES[os_name]}, or run `{here}` here."
        if wine_possible:
            fix += " Or add `-- --wine` to use Windows CPython under Wine."
        raise BadInput(f"this is {OS_NAMES[host.OS]}. {fix}")


def _run_next(session: nox.Session, names: Sequence[str]) -> None:
    """Put these sessions at the head of nox's queue.

    `notify` would put them after the sessions that the user named later, `report` among them.
    With `requires=`, one failed cell would cancel the report.
    """
    manifest = session._runner.manifest
    by_name = {
        name: each
        for each, _ in manifest.list_all_sessions()
        for name in (each.name, *each.signatures)
    }
    first = [by_name[name] for name in names]
    manifest._queue[:] = [*first, *(each for each in manifest._queue if each not in first)]


def _under_wine(session: nox.Session, options: argparse.Namespace) -> None:
    selectors = Selectors.parsed(options)
    matrix = Path(wine.windows_path(selectors.matrix)) if selectors.matrix else None
    given = dataclasses.replace(selectors, matrix=matrix).arguments()
    with contextlib.chdir(shipped.ROOT):
        envdir = wine.windows_path(session.cache_dir.with_name("wine"))
    command = ["-m", "nox", "-f", wine.windows_path(launcher.NOXFILE), "--envdir", envdir]
    again = [*_command(session.name), "--wine", *selectors.arguments()]
    if launcher.nox_config().install_only:
        command.append("--install-only")
    else:
        out = options.out or new_folder(wine=True)
        given += ["--out", wine.windows_path(out)]
        again += ["--out", str(out)]
    command += ["-s", session.name, "--", *given]
    version = load_matrix(selectors.matrix).venv.python or "3.11"
    try:
        code = wine.run_python(command, cwd=Path.cwd(), version=version, say=session.log)
    except KeyboardInterrupt:  # Wine delivers no Ctrl-C, so its side was killed.
        session.log(f"Stopped. To resume: {host.quote_command(again)}")
        raise
    if code:
        session.error("the run under Wine failed")
