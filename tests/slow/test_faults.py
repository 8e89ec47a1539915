"""A fault ends as an invalid attempt with a reason, and never as a result."""

import os
from pathlib import Path

import psutil
import pytest

from harness.cli.main import main
from harness.drive.rig import Rig
from provision import host
from provision.child import is_alive
from tests.support.bundles import make_bundle
from tests.support.cli import findings, small_matrix, verdicts
from tests.support.running import (
    POOL,
    RUN,
    attempts,
    contents,
    processes_in,
    run_here,
    started,
    statuses,
)

# A rep takes ten seconds under Wine, so only one case of each kind is marked.
wine = pytest.mark.wine


@pytest.fixture
def faulty(home):
    def faulty(fault, *, once=False, **matrix):
        bundle = make_bundle(home / "bundle", fault=fault, once=once)
        small_matrix(home, {"dir": bundle}, **{"attempts": 1, **matrix})

    yield faulty
    assert not processes_in(home)
    assert not list((home / "temp").iterdir())


def assert_no_result(summary, reason):
    (rep,) = summary["reps"]
    assert (rep["status"], rep["metrics"]) == ("invalid", {})
    assert reason in rep["reason"]
    assert verdicts(summary)[POOL] == "no_data"


def stored(name):
    (content,) = contents("run", f"*/*/run-01/{name}").values()
    return content.decode()


@pytest.mark.parametrize(
    ("fault", "deadlines", "reason"),
    [
        pytest.param("dies", {}, "the connection to the engine was lost", marks=wine),
        ("drops_socket", {}, "the connection to the engine was lost"),
        ("hangs", {"document": 5}, "sending doc0003.txt: the engine did not answer within 5 s"),
        ("freezes", {"document": 5}, "the engine did not answer within 5 s"),
    ],
)
def test_an_engine_that_fails_mid_rep_leaves_its_partial_evidence(faulty, fault, deadlines, reason):
    faulty(fault, deadlines=deadlines)
    assert_no_result(run_here(expect=3), reason)
    assert "warmup001.txt" in stored("trace.jsonl.gz")
    assert reason in stored("run.log")


def test_an_engine_that_stops_listening_is_tried_for_one_rep_only(faulty):
    faulty("listens_only_once", attempts=2, reps=3, deadlines={"start": 1})
    summary = run_here(expect=3)
    assert statuses() == {"run-01": "invalid", "run-01.2": "invalid"}
    assert "did not listen within 1 s" in stored("run.log")
    assert len(summary["failed_attempts"]) == 2
    assert "3 reps" in findings(summary, "engine-unavailable")[0]["text"]


@pytest.mark.parametrize(
    ("fault", "deadlines", "reason"),
    [
        ("never_listens", {"first_start": 1}, "did not listen within 1 s"),
        ("needs_libcxx", {}, "apt-get install libc++1"),
        ("bad_constraints", {}, "requirements don't resolve"),
        ("accepts_any_key", {}, "not the engine that we started"),
    ],
)
def test_an_engine_that_never_starts_is_unavailable_with_advice(faulty, fault, deadlines, reason):
    faulty(fault, deadlines=deadlines)
    assert_no_result(run_here(expect=3), reason)
    assert not attempts()


@pytest.mark.parametrize(
    "fault",
    ["late_markers", "ignores_termination", pytest.param("stubborn_grandchild", marks=wine)],
)
def test_an_engine_that_is_only_awkward_gives_a_whole_rep(faulty, fault):
    faulty(fault)
    (rep,) = run_here()["reps"]
    assert (rep["status"], rep["metrics"]["markers"]) == ("ok", 10)


def test_markers_later_than_their_deadline_are_no_result(faulty):
    faulty("late_markers", deadlines={"markers": 0.01})
    assert_no_result(run_here(expect=3), "markers arrived where 10 were expected")


def test_a_dispatch_that_did_not_take_effect_is_no_result(home):
    bundle = make_bundle(home / "bundle", fault="ignores_dispatch")
    small_matrix(home, {"dir": bundle, "dispatch": "rotating"}, attempts=1)
    assert_no_result(run_here(expect=3), "the rotating dispatch did not take effect")


@wine
def test_a_langchain_child_that_hangs_is_ended(home):
    benches = {POOL: {"io_s": 10, "variants": "seq"}}
    small_matrix(home, benches=benches, attempts=1, deadlines={"langchain": 1})
    (rep,) = run_here(expect=3)["reps"]
    assert (rep["status"], rep["reason"]) == ("invalid", "LangChain did not finish within 1 s")
    assert not processes_in(home)


def test_a_retry_that_succeeds_is_counted_but_does_not_fail_the_run(faulty):
    faulty("dies", once=True, attempts=3)
    summary = run_here()
    assert statuses() == {"run-01": "invalid", "run-01.2": "ok"}
    assert "1 failed attempt" in findings(summary, "failed-attempts")[0]["text"]
    assert "1 failed attempt" in Path("run/report/summary.md").read_text(encoding="utf-8")


def test_retries_are_bounded(faulty):
    faulty("dies", attempts=3)
    summary = run_here(expect=3)
    assert list(attempts()) == ["run-01", "run-01.2", "run-01.3"]
    assert [rep["attempt"] for rep in summary["failed_attempts"] + summary["reps"]] == [1, 2, 3]


def test_a_full_database_disk_is_not_a_node_error(faulty):
    faulty("full_disk")
    assert_no_result(run_here(expect=3), "the database folder failed")


@pytest.mark.skipif(host.OS != "linux", reason="needs /dev/full")
def test_a_workspace_that_takes_no_byte_is_no_result(home, monkeypatch):
    monkeypatch.setattr(Rig, "log", lambda rig, line: Path("/dev/full").write_bytes(b"x"))
    small_matrix(home)
    assert_no_result(run_here(expect=3), "No space left on device. Free some space")


@wine
def test_a_database_folder_that_cannot_be_made_is_no_result(home, monkeypatch):
    (home / "a file").touch()
    monkeypatch.setenv("BENCH_DB_DIR", str(home / "a file" / "databases"))
    small_matrix(home)
    assert_no_result(run_here(expect=3), "set BENCH_DB_DIR")


@pytest.mark.skipif(host.OS != "linux", reason="needs /dev/full")
def test_a_run_folder_that_fills_keeps_what_was_finished(home, monkeypatch, capsys):
    def fill(*names):
        monkeypatch.setattr(
            Path, "open", lambda path, *rest, **more: opened(names, path, *rest, **more)
        )

    def opened(names, path, *rest, _open=Path.open, **more):
        full = path.name in [f".{name}.partial" for name in names]
        return _open(Path("/dev/full") if full else path, *rest, **more)

    small_matrix(home, m=1, attempts=1)
    run_here()
    fill("trace.jsonl.gz")
    assert "No space left" in run_here("--reps", 2, expect=3)["reps"][1]["reason"]
    fill("trace.jsonl.gz", "results.json")
    assert main([*RUN, "--reps=2"]) == 3
    assert "No space left on device. Free some space" in capsys.readouterr().err
    fill()
    assert [rep["status"] for rep in run_here("--reps", 2)["reps"]] == ["ok", "ok"]
    assert attempts()["run-01"]["status"] == "ok"


@wine
@pytest.mark.parametrize("obstacle", ["file", "read-only"])
def test_a_run_folder_that_cannot_be_written_is_refused(home, capsys, obstacle):
    small_matrix(home)
    if obstacle == "file":
        (home / "locked").touch()
    else:
        (home / "locked").mkdir(0o555)
        if os.access(home / "locked", os.W_OK):
            pytest.skip("a folder's mode stops neither root nor Windows")
    assert main([*RUN, "--out", "locked/run"]) == 3
    assert f"can't write to {Path('locked/run')}" in capsys.readouterr().err


def test_an_m_that_will_not_fit_is_refused_with_the_figures(home, monkeypatch, capsys):
    monkeypatch.setattr(host, "memory_bytes", lambda: 2 * 2**30)
    small_matrix(home, {"dir": "bundle"}, m=[2, 64])
    assert main(RUN) == 2
    refusal = capsys.readouterr().err
    assert "M=64 won't fit in memory: 64 pipes of about" in refusal
    assert "can spare 1.0 GiB. Lower M to" in refusal
    assert not (home / "run").exists()


def test_a_process_that_now_has_the_pid_of_one_of_ours_is_spared(home, monkeypatch):
    """No test can make the OS reuse a pid, so what we remember is dated back instead."""
    python, _ = host.python_command()
    with started("-c", "import time; time.sleep(280)", program=[python]) as stranger:
        ours = psutil.Process(stranger.process.pid)
        ours._ident = (ours.pid, ours._ident[1] - 60)
        monkeypatch.setattr("provision.child._descendants", lambda process: [ours])
        small_matrix(home, m=1)
        run_here()
        assert not is_alive(ours)
        assert stranger.process.poll() is None
