"""The nox sessions, in a copy of the checkout. Those that build venvs are marked `ci`."""

import os
import shlex
import shutil
import signal
import sys
import sysconfig

import pytest

from provision import host
from tests.support import ROOT
from tests.support.bundles import make_bundle
from tests.support.cli import findings, small_matrix, summary_in
from tests.support.judged import reps
from tests.support.mirror import Mirror
from tests.support.running import (
    RUN,
    assert_none_left_in,
    needs_signals,
    started,
    statuses,
    wait_until,
)

SESSION = f"{host.OS}_matrix"
SMALL = ("--", "--matrix", "small/matrix.yaml", *RUN[3:])
SCRIPT = [shutil.which("nox", path=sysconfig.get_path("scripts"))]
MODULE = [sys.executable, "-m", "nox"]


@pytest.fixture(autouse=True)
def checkout(home):
    for name in ("harness", "provision", "nodes", "templates"):
        shutil.copytree(ROOT / name, home / name)
    for name in ("matrix.yaml", "noxfile.py", "pyproject.toml"):
        shutil.copy(ROOT / name, home)
    (home / "small").mkdir()


def nox(*arguments, program=SCRIPT, venvs=False):
    """Without `venvs` the cells run in this environment, which has all that they need."""
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
    flags = [] if venvs else ["--no-venv", "--no-install"]
    return started(*flags, *arguments, program=program, PYTHONPATH="", PATH=path)


@pytest.mark.parametrize("program", [SCRIPT, MODULE], ids=["nox", "python -m nox"])
def test_the_sessions_are_listed(program):
    with nox("--list", program=program) as listing:
        assert f"cell({host.OS}-reference-pinned-module-m8)" in listing.ends_with(0)


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        (["macos_matrix" if host.OS != "macos" else "linux_matrix"], f"`nox -s {SESSION}` here"),
        ([SESSION, "--", "--engine", "reference-pined"], "Did you mean 'reference-pinned'?"),
        (["quick", "--", "--os", "macos" if host.OS != "macos" else "linux"], "none of the sel"),
        (["quick", "--", "--wine"], "--wine is for"),
        (["quick", "--", "--rep", "2"], "unknown arguments: --rep 2"),
    ],
)
def test_what_cannot_run_fails_with_advice_and_builds_nothing(home, arguments, advice):
    with nox("-s", *arguments, venvs=True) as run:
        assert advice in run.ends_with(1)
    assert not list(home.glob("runs/*")) + list(home.glob(".nox/cell*"))


@pytest.fixture
def struck(home):
    """Once this file exists, the first rep is finished and the second hangs."""
    bundle = make_bundle(home / "bundle", fault="hangs_stubbornly", once=True, spare=1)
    small_matrix(home / "small", {"dir": bundle}, reps=2)
    return bundle / "cache" / "struck"


def resume_command(output):
    (line,) = (line for line in output.splitlines() if "To resume" in line)
    return shlex.split(line.partition(": ")[2])


@pytest.mark.ci
@needs_signals
def test_ctrl_c_leaves_a_report_and_a_command_that_resumes(home, struck):
    with nox("-s", SESSION, *SMALL, venvs=True) as run:
        run.until(struck.exists)
        run.signal_all(signal.SIGINT)
        assert_none_left_in(home / "bundle")
        command = resume_command(run.ends_with(130))
    assert [rep["status"] for rep in summary_in(home / "run/report")["reps"]] == ["ok", "invalid"]
    assert command[0] == "nox"
    with nox(*command[1:], program=MODULE) as run:
        run.ends_with(0)
    assert statuses() == {"run-01": "ok", "run-02": "invalid", "run-02.2": "ok"}


@pytest.mark.parametrize(
    "ending",
    [
        pytest.param("SIGINT", marks=needs_signals),
        pytest.param("SIGTERM", marks=needs_signals),
        pytest.param("kill", marks=pytest.mark.wine),
    ],
)
def test_the_run_stops_when_nox_alone_is_stopped(home, struck, ending):
    with nox("-s", SESSION, *SMALL) as run:
        run.until(struck.exists)
        if ending == "kill":
            run.process.kill()
        else:
            run.process.send_signal(signal.Signals[ending])
        assert_none_left_in(home / "bundle")
        if host.OS != "windows":  # There a launcher takes all that it started with it.
            wait_until(lambda: "To resume" in run.output)
            assert len(summary_in(home / "run/report")["reps"]) == 2
    assert_none_left_in(home)
    assert statuses() == {"run-01": "ok", "run-02": "invalid"}


@needs_signals
def test_ctrl_c_between_two_cells_leaves_a_report_too(home):
    small_matrix(home / "small", m=[1, 2])
    # Holds nox where it would build the second cell's venv.
    with (home / "noxfile.py").open("a", encoding="utf-8") as noxfile:
        noxfile.write(
            "import time\n"
            "def install(session, **_):\n"
            "    if session.name.endswith('m2)'):\n"
            "        Path('building').touch()\n"
            "        time.sleep(280)\n"
            "venvs.install = install\n"
        )
    with nox("-s", SESSION, *SMALL) as run:
        run.until((home / "building").exists)
        run.signal_all(signal.SIGINT)
        assert resume_command(run.ends_with(130)) == ["nox", "-s", SESSION, *SMALL]
    assert [rep["m"] for rep in summary_in(home / "run/report")["reps"]] == [1]


@pytest.mark.ci
def test_a_failed_cell_stops_neither_the_others_nor_the_report(home):
    with Mirror() as mirror:
        engines = {"gone": {"release": "9.9.9", "url": mirror.url}, "here": {"reference": "pool"}}
        small_matrix(home / "small", engines=engines)
        with nox("-s", SESSION, *SMALL, "--reps", 1, venvs=True) as run:
            output = run.ends_with(1)
    assert f"cell({host.OS}-gone-thread_local-m2): aborted" in output
    assert f"cell({host.OS}-here-thread_local-m2): success" in output
    summary = summary_in(home / "run/report")
    assert [rep["status"] for rep in reps(summary, engine="here")] == ["ok"]
    assert "404" in findings(summary, "engine-unavailable")[0]["text"]


@pytest.mark.ci
def test_two_runs_of_one_cell_share_no_venv_and_no_folder(home):
    bundle = make_bundle(home / "bundle", fault="hangs", once=True)
    small_matrix(home / "small", {"dir": bundle}, deadlines={"document": 280})
    cell = f"cell({host.OS}-it-thread_local-m2)"
    with nox("-s", cell, *SMALL, venvs=True) as first:
        first.until((bundle / "cache" / "struck").exists)
        (its_venv,) = home.glob(".nox/cell*")
        (its_venv / "in use").touch()
        with nox("-s", SESSION, *SMALL, venvs=True) as second:
            assert "another run is writing to run" in second.ends_with(1)
        with nox("-s", cell, *SMALL, "--out", "second", venvs=True) as second:
            second.ends_with(0)
        assert (its_venv / "in use").exists()
    assert [rep["status"] for rep in summary_in(home / "second/report")["reps"]] == ["ok"]
    assert_none_left_in(home / "bundle")
    wait_until(lambda: "To resume" in first.output or host.OS == "windows")
