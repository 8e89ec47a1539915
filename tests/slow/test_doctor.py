"""`rrmatrix doctor` says what would stop a run, and how to fix it."""

import pytest

from harness.cli.main import main
from tests.support.bundles import make_bundle
from tests.support.cli import small_matrix
from tests.support.mirror import Mirror
from tests.support.running import Listener


def doctor(capsys, expect):
    assert main(["doctor"]) == expect
    return capsys.readouterr().out


@pytest.mark.wine
def test_engines_that_only_some_runs_need_are_advice_and_nothing_is_fetched(home, capsys):
    with Mirror() as mirror:
        engines = {
            "mirrored": {"release": "9.9.9", "url": mirror.url},
            "sound": {"dir": make_bundle(home / "sound")},
            "lame": {"dir": make_bundle(home / "lame", fault="needs_libcxx")},
            "packed": {"archive": "absent.zip"},
        }
        small_matrix(home, engines=engines)
        said = doctor(capsys, 0)
    assert not mirror.requests
    for line in ("✓ sound", "✓ mirrored", "? lame", "libc++1", "? packed"):
        assert line in said


def test_every_obstacle_is_named_in_one_go(home, monkeypatch, capsys):
    (home / "a file").touch()
    monkeypatch.setenv("BENCH_DB_DIR", str(home / "a file"))
    monkeypatch.setenv("ENGINE_DIR", str(home / "temp"))
    with Listener() as owner:
        monkeypatch.setenv("ROCKETRIDE_PORT", str(owner.port))
        said = doctor(capsys, 3)
    for advice in (str(home / "a file"), str(owner.port), str(home / "temp")):
        assert advice in said
    assert said.count("✗") == 3


def test_a_node_that_would_stop_an_engine_is_named(home, capsys):
    bad = home / "b" / "nodes" / "bad"
    bad.mkdir(parents=True)
    (bad / "services.json").write_bytes(b"{")
    small_matrix(home, {"dir": "b"})
    assert str(bad) in doctor(capsys, 3)


def test_a_wrong_matrix_file_is_bad_input(home, capsys):
    (home / "matrix.yaml").write_text("repz: 1\n", encoding="utf-8")
    assert "'reps'" in doctor(capsys, 2)
