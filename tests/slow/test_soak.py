"""Hard kills at seeded random moments, each followed by a resume. `--kills=50` is the full soak."""

import contextlib
import json
import random
import subprocess

import pytest

from tests.support.cli import small_matrix, summary_in
from tests.support.running import RUN, assert_none_left_in, contents, started

SEED = 7
TRIALS = 2


def finished(run):
    """The files of every attempt that says it is ok. No results.json may be half written."""
    files = {}
    for path in run.glob("*/*/run-*/results.json"):
        if json.loads(path.read_bytes())["status"] == "ok":
            files |= contents(path.parent, "[!.]*")
    return files


@pytest.mark.timeout(3600)
def test_every_rep_is_present_once_and_no_process_is_left(home, request):
    kills, moments, run = request.config.getoption("kills"), random.Random(SEED), home / "run"
    small_matrix(home, variants=["engine", "langchain"])
    kept, killed, reps = {}, 0, 0
    while killed < kills:
        # Always one round more than has been finished, so that every kill finds work going on.
        reps = 2 + sum(path.name == "results.json" for path in kept) // TRIALS
        begun = len(list(run.glob("*/*/run-*")))
        with started(*RUN, "--reps", reps) as command:
            # Counted from the start or from the beginning of an attempt, so that the moments
            # cover every phase on a machine of any speed.
            target = begun + moments.choice([0, 1, 1, 2, 2])
            command.until(lambda target=target: len(list(run.glob("*/*/run-*"))) >= target)
            with contextlib.suppress(subprocess.TimeoutExpired):
                assert command.process.wait(moments.uniform(0, 1.5)) == 0, command.output
            killed += command.process.poll() is None
        assert_none_left_in(home)
        assert "Traceback" not in command.output
        now = finished(run)
        assert kept.items() <= now.items()
        kept = now
    with started(*RUN, "--reps", reps) as command:
        command.ends_with(0)
    assert_none_left_in(home)
    summary, now = summary_in(run / "report"), finished(run)
    assert kept.items() <= now.items()
    assert [rep["status"] for rep in summary["reps"]] == ["ok"] * TRIALS * reps
    assert sum(path.name == "results.json" for path in now) == TRIALS * reps
    cut_short = summary["failed_attempts"]
    # A kill may fall between two attempts, so count those that it hit from the files.
    unfinished = len(list(run.glob("*/*/run-*/results.json"))) - TRIALS * reps
    assert unfinished <= len(cut_short) <= kills
    assert not list((home / "temp").glob("*/*/data"))
    print(f"{kills} kills cut {len(cut_short)} attempts short, among {TRIALS * reps} reps")
