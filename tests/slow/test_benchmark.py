"""The benchmark's workings. Its figures are no test's business."""

import contextlib
import sqlite3
import subprocess
import sys

import pytest

from benchmark.measures import bare_wall_s
from benchmark.taking import Figure
from tests.support import ROOT


def benchmark(*arguments):
    command = [sys.executable, "-m", "benchmark", *map(str, arguments)]
    return subprocess.run(command, cwd=ROOT, capture_output=True, encoding="utf-8", check=False)


@pytest.mark.parametrize(
    ("samples", "target", "missed", "row"),
    [
        ([1, 2, 90], {"at_most": 2}, False, "| it | ≤ 2× | 2× (1–90) | 3 | met |"),
        ([1, 3, 3], {"at_most": 2}, True, "| it | ≤ 2× | 3× (1–3) | 3 | missed |"),
        ([3], {"at_least": 3}, False, "| it | ≥ 3× | 3× | 1 | met |"),
        ([2.9], {"at_least": 3}, True, "| it | ≥ 3× | 2.9× | 1 | missed |"),
        ([1], {"at_most": 0, "unit": ""}, True, "| it | ≤ 0 | 1 | 1 | missed |"),
        ([9], {}, False, "| it |  | 9× | 1 |  |"),
        ([], {"at_most": 2}, False, "| it | ≤ 2× | not measured | 0 | |"),
    ],
)
def test_the_median_is_held_to_the_target(samples, target, missed, row):
    figure = Figure("it", samples, **target)
    assert (figure.missed, str(figure)) == (missed, row)


def test_the_bare_work_stores_every_document_from_a_process_for_each_pipe(tmp_path):
    assert bare_wall_s(tmp_path / "bare", m=2, docs=5) >= 0.29  # The longer lane waits 3 times.
    rows = []
    for database in (tmp_path / "bare").glob("*.db"):
        with contextlib.closing(sqlite3.connect(database)) as connection:
            rows += connection.execute("SELECT count(*) FROM docs").fetchone()
    assert sorted(rows) == [2 + 1, 3 + 1]


def test_nothing_stands_in_for_a_real_engine():
    done = benchmark("--only", "published", "--only", "real-engine", "--only", "standard")
    assert (done.returncode, done.stdout.count("not measured")) == (0, 5)


def test_a_command_that_fails_gives_no_figure(tmp_path):
    done = benchmark("--only", "report", "--runs", tmp_path)
    assert (done.returncode, done.stdout) == (1, "")
    assert "exited with 2, so it has no time" in done.stderr
