# /// script
# requires-python = ">=3.11"
# dependencies = ["nox"]
# ///
"""Run the matrix, each cell in a venv of its own. Selectors go after `--`."""

# ruff: noqa: E402
import sys
from pathlib import Path

if sys.version_info < (3, 11):  # noqa: UP036
    sys.exit("rrmatrix needs Python 3.11 or later. Run this with a newer one.")

sys.path.insert(0, str(Path(__file__).resolve().parent))  # `nox` leaves it off.

from harness.sessions import launcher
from harness.sessions.invocation import invocation

is_ready = launcher.ensure_nox(as_script=__name__ == "__main__")  # Nox may not be installed yet.

import nox

if is_ready:
    from harness.cli.console import use_utf8
    from harness.sessions import arguments, nox_run, venvs

    use_utf8()  # `--list` prints this file's path, which a pipe on Windows may fail to encode.
    venvs.use_pips_index()
    nox.options.default_venv_backend = "uv|virtualenv"
    nox.options.envdir = venvs.own_folder()
    pythons = {cell: pins.get("python") for cell, pins in arguments.pins_by_cell().items()}
else:
    nox_run = venvs = launcher.Restart()  # type: ignore[assignment]
    nox.options.default_venv_backend = "none"
    pythons = dict.fromkeys(invocation().named_cells())

nox.options.error_on_missing_interpreters = True  # A skipped cell would look like a pass.
nox.options.sessions = ["quick"]
CELLS = [nox.param(python, cell, id=cell) for cell, python in pythons.items()]


@nox.session(python=False)
def quick(session: nox.Session) -> None:
    """Run the quick profile on the reference engines, then report."""
    nox_run.queue_cells(session)


@nox.session(python=False)
def windows_matrix(session: nox.Session) -> None:
    """Run the Windows cells of the standard profile, then report. On Linux, add `-- --wine`."""
    nox_run.queue_cells(session, "windows")


@nox.session(python=False)
def macos_matrix(session: nox.Session) -> None:
    """Run the macOS cells of the standard profile, then report."""
    nox_run.queue_cells(session, "macos")


@nox.session(python=False)
def linux_matrix(session: nox.Session) -> None:
    """Run the Linux cells of the standard profile, then report."""
    nox_run.queue_cells(session, "linux")


@nox.session(python=False)
def audit(session: nox.Session) -> None:
    """Test whether the nodes named after `--` survive the engine's threads."""
    nox_run.queue_cells(session)


@nox.session
@nox.parametrize("python,cell_id", CELLS)
def cell(session: nox.Session, cell_id: str) -> None:
    """Run one cell."""
    nox_run.run_cell(session, cell_id)


@nox.session
def report(session: nox.Session) -> None:
    """Write the summary diff of the runs named after `--`."""
    nox_run.report(session)


@nox.session
def tests(session: nox.Session) -> None:
    """Run the tests. Arguments after `--` go to pytest."""
    venvs.install(session, "test")
    env = {**venvs.WRITE_BYTECODE, "PYTHONWARNDEFAULTENCODING": "1"}
    workers = ["--numprocesses=4", "--dist=worksteal"]  # Many tests mostly wait.
    session.run(venvs.python(session), "-m", "pytest", *workers, *session.posargs, env=env)


@nox.session
def mutants(session: nox.Session) -> None:
    """Mutate the judge and the benches' `assess` code. Fail if the tests kill under 90%."""
    venvs.install(session, "mutants")
    session.run(venvs.python(session), "-m", "tests.mutants", *session.posargs)


@nox.session
def benchmark(session: nox.Session) -> None:
    """Measure rrmatrix's own speed against its targets. ENGINE_DIR adds the real engine's."""
    venvs.install(session, "benchmark")
    session.run(
        venvs.python(session), "-m", "benchmark", *session.posargs, env=venvs.WRITE_BYTECODE
    )


@nox.session
def lint(session: nox.Session) -> None:
    """Run ruff, the check of the layers, and strict mypy on the source as each OS sees it."""
    venvs.install(session, "lint")
    session.run("ruff", "check")
    session.run("ruff", "format", "--check")
    session.run("lint-imports", "--no-cache")
    for platform in ("linux", "win32"):
        session.run("mypy", f"--platform={platform}")
