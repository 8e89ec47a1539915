"""When a trial stops, and what a run that stopped early may be said to show."""

import functools
import random
import shutil

import pytest

from harness.model.claim import Claim
from tests.support.cli import verdicts
from tests.support.earlier import read_json, write_json
from tests.support.judged import judged, summary_of
from tests.support.played import PlayedRun
from tests.support.runs import MadeUpRun

POOL, SPEED = "concurrent-processing", "warm-pool-speed"
PINNED = {"dispatch": "pinned"}


@pytest.fixture
def run(tmp_path):
    return PlayedRun(tmp_path / "run", reps=10)


def only(**check):
    where = {"bench": POOL, "variant": "engine"}
    return {"mine": Claim(wording="Mine.", gates=True, where=where, checks=[check])}


def ruled(run, claim):
    (found,) = (each for each in summary_of(run).rulings if each.id == claim)
    return found


def trial_folder(run):
    return run.path / next(iter(run.trials)).folder


def test_what_no_race_decides_settles_at_once_and_is_not_missing(run):
    summary = judged(run.pool("module", m=2, **PINNED).idioms().play())
    assert run.counts == [1, 1, 1, 1]
    assert (summary["exit_code"], summary["missing_reps"]) == (0, [])
    assert {(stop["why"], stop["reps"]) for stop in summary["stops"]} == {("settled", 1)}
    assert ruled(run, "exactly-once").bound is None


@pytest.mark.parametrize("dispatch", ["shipped", "pool"])
def test_a_race_takes_five_reps_and_states_their_bound(run, dispatch):
    found = ruled(run.pool(m=2, dispatch=dispatch).play(), POOL)
    assert (run.counts, found.verdict, round(found.bound, 2)) == ([5], "reproduced", 0.45)


def test_a_failure_in_half_of_the_reps_is_found_95_times_in_100(tmp_path):
    """It is in one trial of two, so the clean one's reps must not count for it."""

    @functools.cache
    def is_found(first_failure):  # A run is the same up to its first failure, which decides it.
        run = PlayedRun(tmp_path / str(first_failure), reps=10).pool(m=1)
        run.pool("per_call", m=1, loses_a_row={first_failure})
        return judged(run.play())["exit_code"] == 1

    rng = random.Random(1)
    firsts = [next((n for n in range(1, 7) if rng.random() < 0.5), 7) for _ in range(4000)]
    assert 0.95 <= sum(map(is_found, firsts)) / len(firsts) < 1


def test_a_benchs_own_node_forces_no_dispatch_on_a_real_engine(tmp_path):
    run = PlayedRun(tmp_path, reps=10, own_node="mine-0123")
    assert run.pool("module", m=1, **PINNED).play().counts == [5]


def test_a_refuted_claim_needs_no_more(run):
    run.claims = only(metric="own_rows", equals="rows_expected")
    assert judged(run.pool(m=2, loses_a_row={2}).play())["exit_code"] == 1
    assert run.counts == [2]


def test_a_bound_on_a_time_is_a_race_under_any_dispatch(run):
    run.claims = only(metric="wall_s", at_most=9)
    assert run.pool(m=2, **PINNED).play().counts == [5]


@pytest.mark.parametrize(
    ("rotates", "afford", "reps", "verdict"),
    [
        ({7}, None, 7, "reproduced"),
        (False, None, 10, "not_reproduced"),
        ({7}, 6, 6, "inconclusive"),
    ],
)
def test_only_all_planned_reps_refute_any_rep(run, rotates, afford, reps, verdict):
    run.claims = only(metric="rotating_pipes", at_least=1, reps="any")
    summary = judged(run.pool(m=2, rotates=rotates).play(afford=afford))
    assert (run.counts, verdicts(summary)["mine"]) == ([reps], verdict)


@pytest.mark.parametrize(
    ("loop_s", "reps", "verdict"),
    [(3, 4, "reproduced"), (0.55, 10, "inconclusive"), (0.08, 4, "not_reproduced")],
)
def test_a_wide_gap_in_time_settles_soon_and_a_close_one_goes_on(run, loop_s, reps, verdict):
    summary = judged(run.pool(m=2, **PINNED).serial(loop_s).play())
    assert (run.counts, verdicts(summary)[SPEED]) == ([reps, reps], verdict)


def overlapping(run):
    """One slow rep among six: p=0.04 by the fixed test, and no look has a level that high."""
    make = run.trial

    def trial(variant, make_rep, **options):
        def rep(number):
            events, metrics = make_rep(number)
            return events, metrics | ({"wall_s": 1.79} if number == 1 else {})

        return make(variant, rep if variant == "engine" else make_rep, **options)

    run.trial = trial
    return run.pool(m=2, **PINNED).serial()


def test_a_run_that_could_stop_early_is_never_judged_by_the_fixed_test(tmp_path):
    fixed = overlapping(MadeUpRun(tmp_path / "fixed", reps=6))
    assert verdicts(judged(fixed))[SPEED] == "reproduced"
    run = overlapping(PlayedRun(tmp_path / "run", reps=6)).play()
    assert (run.counts, verdicts(judged(run))[SPEED]) == ([6, 6], "inconclusive")
    assert verdicts(judged(run.play(until_settled=False)))[SPEED] == "inconclusive"


@pytest.mark.parametrize("number", [1, 5])
def test_a_deleted_rep_is_missing_until_it_is_run_again(run, number):
    run.pool(m=2).play()
    shutil.rmtree(trial_folder(run) / f"run-0{number}")
    summary = judged(run)
    assert (summary["exit_code"], [rep["rep"] for rep in summary["missing_reps"]]) == (3, [number])
    assert run.play().played == [("engine", "thread_local", number)]
    assert judged(run)["exit_code"] == 0


def test_deleted_reps_are_not_forgotten_by_settling_sooner(run):
    run.pool(m=2).play(until_settled=False)
    for number in (8, 9, 10):
        shutil.rmtree(trial_folder(run) / f"run-{number:02}")
    assert judged(run.play(afford=0))["exit_code"] == 3
    assert [number for *_, number in run.play().played] == [8, 9, 10]


def test_a_stop_that_the_reps_do_not_bear_out_settles_nothing(run):
    run.pool(m=2).play(afford=2)
    plan = trial_folder(run) / "trial.json"
    write_json(plan, read_json(plan) | {"stop": {"why": "settled", "reps": 2}})
    summary = judged(run)
    assert (summary["exit_code"], verdicts(summary)[POOL]) == (3, "inconclusive")
    assert POOL in summary["stops"][0]["needed_by"]
    assert run.play().counts == [5]


def test_a_stop_settles_nothing_for_a_claim_that_needs_more(run):
    run.pool("module", m=2, **PINNED).play()
    assert judged(run, claims=only(metric="wall_s", at_most=9))["exit_code"] == 3


def test_resuming_adds_nothing_unless_the_reps_are_fixed(run):
    run.pool(m=2, **PINNED).play()
    assert run.play().played == []
    summary = judged(run.play(until_settled=False))
    assert (run.counts, summary["stops"], summary["exit_code"]) == ([10], [], 0)


def test_a_budget_goes_to_the_published_claims_first_and_resumes(run):
    summary = judged(
        run.serial().pool("module", m=2, engine="held", **PINNED).pool(m=2).play(afford=1)
    )
    assert run.played == [("engine", "thread_local", 1)]
    assert summary["exit_code"] == 3
    assert "reproduced" not in verdicts(summary).values()
    assert sorted((x["why"], x["reps"]) for x in summary["stops"]) == [
        ("budget", n) for n in (0, 0, 1)
    ]
    assert judged(run.play(afford=99))["exit_code"] == 0
    assert run.counts == [4, 1, 5]


def test_a_trial_that_a_budget_never_reached_is_no_pass_even_if_no_gate_is_about_it(run):
    run.claims = only(metric="node_errors", equals=0)
    assert judged(run.pool(m=2, **PINNED).serial().play(afford=1))["exit_code"] == 3


def test_a_budget_with_time_to_spare_spends_it_on_the_races(run):
    run.pool("module", m=2, **PINNED).pool("module", m=2, engine="free")
    summary = judged(run.play(afford=9, until_settled=False))
    assert (run.counts, summary["exit_code"], summary["missing_reps"]) == ([1, 8], 0, [])
