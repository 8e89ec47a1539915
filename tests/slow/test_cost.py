"""The cost bench, with real processes on each side."""

import os

import pytest

import rrmatrix
from harness.benches.cost.settings import SIDES
from provision import host
from tests.support.cli import small_matrix
from tests.support.running import assert_none_left_in, contents

FOLDER = "private-é"
MINE = """
import os
from pathlib import Path
from work import SUFFIX

def handle(name):
    print("no new line", end="")
    Path(__file__).with_name("seen").joinpath(f"{os.getpid()}{SUFFIX}{name}").touch()
"""


def run(home, source="", *, m=1, deadlines=None, **cost):
    (home / FOLDER).mkdir(exist_ok=True)
    (home / FOLDER / "mine.py").write_text(source, encoding="utf-8")
    settings = {"cost": {"docs": 4, "work": f"{FOLDER}/mine.py:handle", **cost}}
    matrix = small_matrix(home, {"reference": "pool"}, m=m, benches=settings, deadlines=deadlines)
    summary = rrmatrix.run("run", matrix=matrix, bench="cost", quiet=True)
    assert summary.exit_code == 0
    assert_none_left_in(home)
    return summary.reps


def test_a_users_function_runs_unchanged_on_every_side(home):
    (home / FOLDER / "seen").mkdir(parents=True)
    (home / FOLDER / "work.py").write_text("SUFFIX = '-'", encoding="utf-8")
    reps = run(home, MINE, m=2)
    assert {rep["variant"]: (rep["status"], rep["marker_pids"]) for rep in reps} == {
        name: ("ok", 2 if side.processes else 1) for name, side in SIDES.items()
    }
    seen = sorted(path.name.partition("-")[2] for path in (home / FOLDER / "seen").iterdir())
    assert seen == sorted(4 * [f"doc000{number}.txt" for number in range(4)])
    for path, content in contents("run").items():
        assert b"private-" not in content, path
        assert b"private-".hex().encode() not in content, path
    figures = {rep["variant"]: rep for rep in reps}
    if host.under_wine():
        assert not any(rep.get("memory_mib") or rep.get("docs_per_s") for rep in reps)
        return
    for more, fewer in [("engine", "engine_threads"), ("langchain_processes", "langchain")]:
        assert figures[more]["memory_mib"] > figures[fewer]["memory_mib"] > 0
    for rep in reps:
        # A side's start is counted from its first process, so it can hold all of its CPU time.
        assert rep["cold_start_s"] * os.cpu_count() >= rep["start_cpu_s"] - 0.1 > 0
        assert rep["docs_per_s"] == pytest.approx(4 / rep["wall_s"], rel=0.01)


def test_waiting_and_cpu_work_are_proven(home):
    reps = run(home, work=["wait", "cpu"], io_s=0.05, loops=4_000_000, variants="engine", m=2)
    by_work = {rep["work"]: rep for rep in reps}
    wait, cpu = by_work["wait"], by_work["cpu"]
    assert (cpu["status"], wait["status"]) == ("ok", "ok")
    if not host.under_wine():  # Its figures are left out.
        assert wait["work_ms"] >= 34
        assert cpu["cpu_s"] > wait["cpu_s"]


def test_a_function_that_raises_has_no_figure_until_it_is_corrected(home):
    source = "def handle(name):\n    assert name < 'doc0002', 'trop tôt: disk is full'"
    for rep in run(home, source, variants=["engine", "langchain"]):
        assert (rep["status"], rep.get("docs_per_s"), rep.get("wall_s")) == ("check", None, None)
        assert rep["reason"] == (
            "mine.py:handle raised AssertionError: trop tôt: disk is full (line 2), "
            "and failed on 2 of 4 documents"
        )
    reps = run(home, "def handle(name): pass", variants="engine")
    (rep,) = (each for each in reps if each["variant"] == "engine")
    assert (rep["status"], rep["attempt"]) == ("ok", 2)


@pytest.mark.parametrize(
    ("source", "variant", "says"),
    [
        ("import nowhere\nhandle = 1", "engine", "Install the module in the engine's own Python"),
        ("import time\ndef handle(name): time.sleep(600)", "engine", "no answer within 3 s"),
        ("import time\ndef handle(name): time.sleep(600)", "langchain", "no answer within 3 s"),
        ("import os\ndef handle(name): os._exit(7)", "langchain", "exited with 7"),
    ],
    ids=["no module", "hangs in a pipe", "hangs in LangChain", "exits"],
)
def test_a_function_that_never_returns_has_a_clear_result(home, source, variant, says):
    deadlines = {"document": 3} if "sleep" in source else None
    (rep,) = run(home, source, variants=variant, deadlines=deadlines)
    assert (rep["status"], rep["attempt"], rep.get("cold_start_s")) == ("check", 1, None)
    assert says in rep["reason"]
