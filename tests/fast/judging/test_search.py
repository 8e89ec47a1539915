"""The search for the build that changed, over builds whose reps fail in a fixed pattern."""

import pytest

from harness import limits
from harness.judge.bisection import Bisection, luck, search
from harness.judge.stats import Rate, rate_bound


def searched(builds, **options):
    """A build is `.` if it passes, `x` if it can't run, `s` if it passes but stalls after 2 reps,
    or a digit n if every n-th rep fails. Also returns the builds in the order of their reps."""
    order = []

    def measure(index, wanted):
        order.append(index)
        assert len(order) < 20 * limits.BISECT_REPS, "the search does not end"
        match builds[index]:
            case "x":
                return None
            case "s":
                return Rate(0, min(wanted, 2))
            case ".":
                return Rate(0, wanted)
        return Rate(wanted // int(builds[index]), wanted)

    return search(len(builds), measure, **options), order


def test_luck_is_fishers_one_sided_test():
    assert luck(2, Rate(5, 5)) == pytest.approx(1 / 21)
    assert luck(3, Rate(1, 2)) == pytest.approx(2 / 5)
    assert rate_bound(10) == pytest.approx(0.2589, abs=1e-4)


def test_two_builds_need_five_failures_and_enough_clean_reps():
    found, _ = searched(".1")
    rates = {0: Rate(0, 15), 1: Rate(5, 5)}
    confidence = pytest.approx(1 - luck(15, Rate(5, 5)), abs=1e-12)
    assert found == Bisection("found", rates, frozenset(), (0, 1), confidence)
    assert searched(".1", least_reps=20)[0].rates[0] == Rate(0, 20)


@pytest.mark.parametrize("builds", [3, 5, 9, 10])
@pytest.mark.parametrize("order", [1, -1])
def test_the_change_is_found_by_halving_and_each_step_shares_the_risk(builds, order):
    steps = {3: 2, 5: 3, 9: 4, 10: 5}[builds]
    for change in range(1, builds):
        sides = ".1"[::order]
        found, _ = searched(sides[0] * change + sides[1] * (builds - change))
        assert (found.outcome, found.pair) == ("found", (change - 1, change))
        assert len(found.rates) <= steps + 1
        clean = found.rates[change - 1 if order == 1 else change].n
        assert clean == 15
        assert found.confidence == pytest.approx(1 - steps * luck(clean, Rate(5, 5)))


def test_a_passing_build_is_held_to_the_rarer_of_the_failures():
    found, _ = searched(".51")
    assert (found.outcome, found.pair, found.rates[1]) == ("found", (0, 1), Rate(5, 25))
    clean = found.rates[0].n
    assert 2 * luck(clean, Rate(5, 25)) <= 0.05 < 2 * luck(clean - 1, Rate(5, 25))


def test_only_the_end_and_the_last_failing_build_have_their_rates_measured():
    found, _ = searched(".1111")
    assert [found.rates[build].n for build in (1, 2, 4)] == [5, 1, 5]


def test_ends_that_agree():
    found, order = searched(".1.")
    assert found == Bisection("ends_agree", {0: Rate(0, 15), 2: Rate(0, 15)}, frozenset(), (0, 2))
    assert order[:4] == [2, 0, 2, 0]
    found, _ = searched("1.1")
    assert (found.outcome, found.pair) == ("ends_agree", (0, 2))
    many = limits.BISECT_REPS + 1
    assert searched("..", least_reps=many)[0].rates == dict.fromkeys([0, 1], Rate(0, many))
    assert searched("s.")[0].rates == {0: Rate(0, 2), 1: Rate(0, 15)}


def test_a_build_that_cannot_run_widens_the_answer():
    found, _ = searched("..x1")
    assert (found.outcome, found.pair, found.skipped) == ("range", (1, 3), {2})
    assert searched("x.1x")[0].pair == (1, 2)
    found, _ = searched("x1")
    assert (found.outcome, found.pair, found.skipped) == ("too_few_builds", None, {0})
    assert searched("1")[0].outcome == "too_few_builds"


def test_too_few_clean_reps_leave_the_answer_unsure():
    found, _ = searched("s11")
    assert (found.outcome, found.pair) == ("unsure", (0, 1))
    assert found.confidence == pytest.approx(19 / 21)
    assert searched("s99")[0].confidence == 0


def test_no_build_runs_more_than_the_limit():
    def measure(build, wanted):
        assert wanted <= limits.BISECT_REPS
        return Rate(build, wanted)

    found = search(2, measure)
    assert (found.outcome, found.rates[1]) == ("unsure", Rate(1, limits.BISECT_REPS))


@pytest.mark.parametrize(
    ("failing", "builds", "clean"), [(Rate(1, 1), 2, [19]), (Rate(99, 99), 3, [1, 15])]
)
def test_a_risk_of_five_percent_is_enough(failing, builds, clean):
    def measure(build, wanted):
        assert wanted <= limits.BISECT_REPS
        return failing if build == builds - 1 else Rate(0, wanted)

    found = search(builds, measure)
    assert (found.outcome, [rate.n for rate in found.rates.values()][:-1]) == ("found", clean)


def test_a_passing_build_far_from_the_change_needs_fewer_reps():
    assert searched("..1")[0].rates[0] == Rate(0, 3)
    assert searched("..1", least_reps=4)[0].rates[0] == Rate(0, 4)
