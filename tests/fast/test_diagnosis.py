import pytest

from harness.benches.concurrent_processing import affinity, threads
from tests.support.cli import findings
from tests.support.judged import judged, summary_of
from tests.support.pages import numbers
from tests.support.runs import MadeUpRun, output, pipe_events


@pytest.fixture
def run(tmp_path):
    return MadeUpRun(tmp_path / "run", "windows", reps=2).pool("module", rotates=True)


def supported(*runs):
    """Of the options A, B and C."""
    moved = [each.about for each in summary_of(*runs).findings if each.kind is affinity.ROTATION]
    return [option.supported for option in threads.options(moved)]


def test_thread_affinity_cites_its_control_and_points_at_both_traces(run):
    (finding,) = findings(judged(run.pool("per_call", rotates=True)), "thread-affinity")
    assert numbers(finding["text"]) == [16, 8, 8]  # The errors, and the control's pipes that moved.
    assert ["module" in finding["files"][0], "per_call" in finding["files"][1]] == [True, True]
    assert all((run.path / name).is_file() for name in finding["files"])


@pytest.mark.parametrize("control", [None, "per_call"])
def test_without_a_control_that_rotated_it_gives_the_command(run, control):
    summary = judged(run.pool(control) if control else run)
    assert not findings(summary, "thread-affinity")
    assert "--conn per_call" in findings(summary, "missing-control")[0]["text"]


def test_errors_under_a_careful_mode_are_not_put_down_to_affinity(tmp_path):
    def failing(_):
        events = list(pipe_events(100, [1] * 17, "per_call"))
        events.insert(1, output("task100", "RRBENCH_ERR\tValueError: something else"))
        return events, {"sqlite_rows": 16, "rows_expected": 17}

    run = MadeUpRun(tmp_path).trial("engine", failing, engine="e", conn="per_call", m=1)
    summary = judged(run)
    assert findings(summary, "unexplained-errors")
    assert not findings(summary, "thread-affinity")


def test_options_a_and_c(run):
    assert supported(run.pool("thread_local")) == [None, None, None]  # No pipe put A to the test.
    run.pool("thread_local", m=8, rotates=True)
    assert supported(run) == [True, None, None]
    run.pool("module", engine="v3.2.1-pinned", dispatch="pinned")
    assert supported(run) == [True, None, True]


@pytest.mark.parametrize(("rotates", "option_b"), [(True, False), (False, None)])
def test_option_b_falls_when_pipes_change_thread_beyond_windows(run, tmp_path, rotates, option_b):
    assert supported(run, MadeUpRun(tmp_path / "linux").pool(rotates=rotates))[1] is option_b


def test_rotation_is_a_rate_over_reps_and_leaves_the_control_out(tmp_path):
    summary = judged(MadeUpRun(tmp_path, reps=6).pool(rotates={2}).control())
    (finding,) = findings(summary, "thread-rotation")
    assert numbers(finding["text"]) == [4, 24, 2, 1, 6, 95, 0, 64]


@pytest.mark.parametrize(
    ("wall_s", "kind"), [(0.42, "time-inside-node"), (40, "time-outside-node")]
)
def test_where_the_time_went(tmp_path, wall_s, kind):
    (finding,) = findings(judged(MadeUpRun(tmp_path).pool(wall_s=wall_s)), kind)
    assert numbers(finding["text"])[0] == (6 if wall_s < 1 else 99)
