import pytest
from scipy.stats import binomtest

from harness.judge import stats


def test_a_median_has_an_interval_from_six_reps():
    assert stats.median([5, 1, 4, 2, 3]).interval is None
    assert stats.median([6, 1, 5, 2, 4, 3]).interval == (1, 6)
    ten = stats.median(range(1, 11))
    assert (ten.value, ten.interval, ten.n) == (5.5, (2, 9), 10)


@pytest.mark.parametrize(("n", "upper"), [(3, 0.708), (6, 0.459), (10, 0.308)])
def test_no_failure_still_allows_a_high_rate(n, upper):
    assert stats.Rate(0, n).interval == (0, pytest.approx(upper, abs=0.001))


@pytest.mark.parametrize(("hits", "n"), [(1, 2), (2, 2), (3, 7), (9, 10), (40, 1000)])
def test_a_rates_interval_is_the_exact_binomial_one(hits, n):
    exact = binomtest(hits, n).proportion_ci(method="exact")
    assert stats.Rate(hits, n).interval == pytest.approx(tuple(exact))


def test_one_rep_gives_no_rate():
    assert "too few reps" in str(stats.Rate(1, 1))


@pytest.mark.parametrize(
    ("first", "second", "outcome"),
    [
        ([1, 2, 3], [100, 200, 300], "too few reps"),
        ([1, 2, 3, 4], [100, 200, 300, 400], "lower"),
        ([100, 200, 300, 400], [1, 2, 3, 4], "higher"),
        ([100, 101, 102, 103, 104], [110, 111, 112, 113, 114], "no clear difference"),
        ([1, 2, 3, 900, 901], [1.5, 2.5, 30, 40, 50], "no clear difference"),
        ([5] * 6, [5] * 6, "no clear difference"),
        ([], [1, 2], "too few reps"),
    ],
)
def test_times_differ_only_with_enough_reps_and_enough_effect(first, second, outcome):
    assert stats.compare_times(first, second).outcome == outcome


@pytest.mark.parametrize(
    ("first", "second", "outcome"),
    [
        ((0, 10), (0, 10), "no clear difference"),
        ((0, 10), (10, 10), "lower"),
        ((9, 10), (1, 7), "higher"),
        ((4, 10), (6, 10), "no clear difference"),
        ((0, 3), (3, 3), "too few reps"),
    ],
)
def test_rates(first, second, outcome):
    assert stats.compare_rates(stats.Rate(*first), stats.Rate(*second)).outcome == outcome
