"""A trial that stopped early reproduces a claim only with the reps that the claim needs."""

import dataclasses

import pytest

from harness.errors import Exit
from harness.judge import checks, claims, settling
from harness.model.bench import Metric, Variant
from harness.model.run import Stop
from tests.support.made_up import (
    BAD,
    BROKEN,
    GOOD,
    SETUP,
    TOY,
    claim,
    judged_run,
    mentions,
    ruled,
    series,
    setup,
    toy,
)

YES, NO, UNSURE = "reproduced", "not_reproduced", "inconclusive"
NO_ERRORS = {"metric": "errors", "equals": 0}
SOME_ERRORS = {"metric": "errors", "at_least": 1, "reps": "any"}
RATE, RANGE = ({"metric": "errors", "report": kind} for kind in ("rate", "range"))
QUICK = {"metric": "wall_s", "at_most": 9}
FASTER = {"metric": "wall_s", "faster_than": {"variant": "rival"}}
PINNED = setup(dispatch="pinned")
STEADY = dataclasses.replace(TOY, variants={"engine": Variant(None, None, deterministic=True)})


def stopped(*reps, why="settled", **fields):
    return series(*reps, sequential=True, stop=Stop(why, len(reps)), **fields)


@pytest.mark.parametrize(
    ("trial", "bench", "made_with", "why"),
    [
        (toy(), TOY, SETUP, None),
        (toy("control"), TOY, PINNED, None),
        (toy("rival"), STEADY, SETUP, None),
        (toy(), STEADY, SETUP, "deterministic"),
        (toy(), TOY, PINNED, "forced"),
        (toy(), TOY, setup(dispatch="rotating"), "forced"),
        (toy("rival"), TOY, PINNED, None),
        (toy(), TOY, setup(dispatch="pinned", own_node="x"), None),
        (toy(), TOY, setup(dispatch="pinned", own_node="x", reference=True), "forced"),
    ],
)
def test_where_no_race_decides(trial, bench, made_with, why):
    found = settling.why_no_race(trial, bench, made_with)
    assert why in found if why else found is None


@pytest.mark.parametrize(
    ("check", "ran", "verdict", "needed", "words"),
    [
        (NO_ERRORS, stopped(*[GOOD] * 5), YES, False, "5 reps of a trial bound its failure rate"),
        (NO_ERRORS, stopped(*[GOOD] * 5), YES, False, "below 46%"),
        (NO_ERRORS, stopped(*[GOOD] * 4), UNSURE, True, "was stopped after 4, and a race takes 5"),
        (NO_ERRORS, stopped(*[GOOD] * 4, BROKEN), UNSURE, True, "v1 needs more"),
        (NO_ERRORS, stopped(GOOD, why="budget"), UNSURE, True, "budget ran out after 1,"),
        (NO_ERRORS, stopped(GOOD, why="ceiling"), YES, True, ""),
        (NO_ERRORS, series(GOOD), YES, True, ""),
        (NO_ERRORS, stopped(BAD), NO, False, ""),
        (NO_ERRORS, stopped(GOOD, setup=PINNED), YES, False, "bound no failure rate"),
        (QUICK, stopped({"wall_s": 1}, setup=PINNED), UNSURE, True, "needs more"),
        (SOME_ERRORS, stopped(BAD), YES, False, ""),
        (SOME_ERRORS, stopped(*[GOOD] * 6), UNSURE, True, "may yet show"),
        (SOME_ERRORS, stopped(GOOD, setup=PINNED), NO, False, ""),
        (SOME_ERRORS, series(GOOD), NO, False, ""),
    ],
)
def test_a_record_of_a_stop_is_not_taken_on_trust(check, ran, verdict, needed, words):
    ruling = ruled(claim(check), ran)
    assert (ruling.verdict, list(ruling.needs)) == (verdict, [toy()] * needed)
    assert claims.exit_code([ruling]) == {YES: 0, NO: 1, UNSURE: 3}[verdict]
    assert bool(ruling.failures) == (verdict == NO)
    assert (ruling.results[0].outcome == "unsure") == (check is SOME_ERRORS and verdict == UNSURE)
    assert ("stopped early" in ruling.why) == ("bound" in words or "%" in words)
    mentions(ruling.why, words)


def test_a_rate_needs_reps_and_a_range_does_not():
    assert list(ruled(claim(RATE), stopped(GOOD)).needs) == [toy()]
    assert ruled(claim(RANGE), stopped(GOOD)).needs == {}


def test_each_checks_trials_are_needed_and_one_short_trial_is_enough():
    both = claim(NO_ERRORS, NO_ERRORS | {"where": {"variant": "control"}})
    short = stopped(GOOD), stopped(GOOD, GOOD, trial=toy("control"))
    assert list(ruled(both, *short).needs) == [toy(), toy("control")]
    mentions(ruled(both, *short).why, "after 1, as for 1 more trial,")
    assert "more trial" not in ruled(claim(), *short).why
    assert ruled(claim(), series(GOOD), short[1]).verdict == YES
    merged = stopped(GOOD, setup=PINNED), stopped(GOOD, part="other")
    assert ruled(claim(), *merged).verdict == UNSURE


def test_the_bound_on_the_failure_rate_is_that_of_the_shortest_trial():
    trials = [stopped(*[GOOD] * 9), series(*[GOOD] * 7, trial=toy(m=2))]
    forced = stopped(GOOD, trial=toy(m=3), setup=PINNED)
    mentions(ruled(claim(), *trials, forced).why, "7 reps of a trial", "below 35%")
    shown = claim(NO_ERRORS, RANGE | {"where": {"variant": "control"}})
    assert "early" not in ruled(shown, series(GOOD), stopped(GOOD, trial=toy("control"))).why


def test_a_trial_that_the_budget_never_reached_is_missing_evidence():
    ruling = ruled(claim(), series(None, stop=Stop("budget", 0)))
    assert claims.exit_code([ruling]) == Exit.NO_EVIDENCE
    mentions(ruling.why, "before its first rep")


def times(seconds, n):
    return [{"wall_s": seconds + number / 1000} for number in range(n)]


@pytest.mark.parametrize(
    ("seconds", "n", "verdict"), [(1, 4, YES), (3, 4, NO), (1, 3, UNSURE), (1.9, 4, UNSURE)]
)
def test_an_unclear_timing_needs_more_of_both_sides(seconds, n, verdict):
    rival = stopped(*times(2, 4), trial=toy("rival"))
    ruling = ruled(claim(FASTER), stopped(*times(seconds, n)), rival)
    assert ruling.verdict == verdict
    assert list(ruling.needs) == ([toy(), toy("rival")] if verdict == UNSURE else [])
    mentions(ruling.why, "not yet clear" if verdict == UNSURE else "")


def test_only_the_unclear_timings_need_more():
    pools = [stopped(*times(x, 4), trial=toy(m=m)) for m, x in [(1, 1.9), (2, 1), (3, 1.9)]]
    ruling = ruled(claim(FASTER), *pools, stopped(*times(2, 4), trial=toy("rival")))
    assert set(ruling.needs) == {toy(m=1), toy(m=3), toy("rival")}


def test_timings_that_may_each_refute_a_claim_share_the_risk():
    pools = [stopped(*times(3, 4), trial=toy(m=m)) for m in (1, 2)]
    assert ruled(claim(FASTER), *pools, stopped(*times(2, 4), trial=toy("rival"))).verdict == UNSURE


@pytest.mark.parametrize(
    ("fields", "looks"),
    [
        ({}, False),
        ({"sequential": True}, True),
        ({"planned": 6}, True),
        ({"planned": 6, "copied": frozenset({6})}, False),
        ({"planned": 6, "each": {"imported": True}}, False),
    ],
)
def test_reps_that_may_have_been_cut_short_get_the_sequential_test(fields, looks):
    slow = series(*times(3, 5), **fields)
    reps = judged_run(slow, series(*times(2, 5), trial=toy("rival"))).reps
    sides = [[rep for rep in reps if rep.trial == each] for each in (toy(), toy("rival"))]
    found = checks.compare_reps(*sides, "wall_s")
    assert (found.outcome, found.p) == ("higher", pytest.approx(2 / 70 if looks else 2 / 252))


def test_a_look_takes_the_first_rounds_of_every_folder():
    mine = [series(*times(1, 2), *times(9, 1), sequential=True, part=part) for part in "ab"]
    reps = judged_run(*mine, series(*times(5, 4), trial=toy("rival"))).reps
    assert checks.compare_reps(reps[:6], reps[6:], "wall_s").outcome == "lower"
    lone = judged_run(
        series(*times(1, 1), planned=2), series(*times(5, 41), trial=toy("rival"))
    ).reps
    assert checks.compare_reps(lone[:2], lone[2:], "wall_s").outcome == "too few reps"


@pytest.mark.parametrize(
    ("trial", "made_with", "checked", "reps"),
    [
        (toy(), SETUP, [NO_ERRORS], 5),
        (toy(), SETUP, [RATE], 5),
        (toy(), SETUP, [RANGE, SOME_ERRORS], 1),
        (toy(), SETUP, [NO_ERRORS | {"where": {"dispatch": "pool"}}], 1),
        (toy(), SETUP, [NO_ERRORS | {"where": {"dispatch": "shipped"}}], 5),
        (toy("control"), SETUP, [NO_ERRORS, FASTER], 1),
        (toy(), PINNED, [NO_ERRORS], 1),
        (toy(), PINNED, [QUICK, NO_ERRORS, FASTER], 5),
        (toy(), SETUP, [FASTER], 4),
        (toy("rival"), SETUP, [FASTER], 4),
    ],
)
def test_the_reps_that_are_foreseen(trial, made_with, checked, reps):
    assert settling.foreseen_reps(trial, TOY, made_with, [claim(*checked)]) == reps


def test_a_deterministic_variant_settles_after_one_rep():
    assert settling.foreseen_reps(toy(), STEADY, SETUP, [claim()]) == 1
    audit = stopped({"builds": 1}, trial=toy(bench="lines-of-code"))
    assert ruled(claim({"metric": "builds", "equals": 1}), audit).verdict == YES


@pytest.mark.parametrize(
    ("bench", "unit", "reps"), [(TOY, "", 1), (TOY, "MiB", 5), (STEADY, "MiB", 1), (STEADY, "s", 5)]
)
def test_a_forced_dispatch_fixes_only_counts(bench, unit, reps):
    bench = dataclasses.replace(bench, metrics={"errors": Metric("Errors", unit)})
    assert settling.foreseen_reps(toy(), bench, PINNED, [claim()]) == reps


@pytest.mark.parametrize(
    ("stored", "verdict"),
    [
        ({}, UNSURE),
        ({"no_race": "it is deterministic"}, YES),
        ({"no_race": "it is deterministic", "units": {"errors": "ms"}}, UNSURE),
    ],
)
def test_without_its_plug_in_a_rep_settles_by_what_was_stored(stored, verdict):
    ran = stopped(GOOD, trial=toy(bench="unknown"), each={"status": "ok", **stored})
    assert ruled(claim(), ran).verdict == verdict


def test_without_its_plug_in_a_missing_rep_is_only_missing():
    ran = stopped(None, GOOD, trial=toy(bench="unknown"), each={"status": "ok"})
    assert ruled(claim(), ran).verdict == UNSURE
    assert judged_run(ran).reps[0].metric("errors").label == "errors"
