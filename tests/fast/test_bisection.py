"""The search, over simulated builds that fail at known rates."""

import itertools
import random

import pytest
from scipy.stats import hypergeom

from harness import limits
from harness.judge.bisection import CLEAN_REPS, luck, search
from harness.judge.stats import Rate

BROKEN = None


class Builds:
    """Each has a failure rate, or is `BROKEN`."""

    def __init__(self, rates, seed=0):
        self.rates, self.random, self.reps = rates, random.Random(seed), {}

    def measure(self, build, wanted):
        reps = self.reps.setdefault(build, [])
        if self.rates[build] is BROKEN:
            return None
        while len(reps) < wanted:
            reps.append(self.random.random() < self.rates[build])
        return Rate(sum(reps), len(reps))

    def search(self, **options):
        return search(len(self.rates), self.measure, **options)


def sixteen(change, broken, before, after):
    """Their rates, and the right answer."""
    rates = [before] * change + [after] * (16 - change)
    rates[broken] = BROKEN
    earlier = [build for build in range(change) if build != broken]
    later = [build for build in range(change, 16) if build != broken]
    return rates, (earlier[-1], later[0]) if earlier and later else None


@pytest.mark.parametrize(("before", "after"), [(0, 1), (1, 0)])
def test_16_builds_with_a_broken_one_take_at_most_7(before, after):
    for change, broken in itertools.product(range(1, 16), range(16)):
        rates, answer = sixteen(change, broken, before, after)
        builds = Builds(rates)
        found = builds.search()
        assert len(builds.reps) <= 7
        if answer is None:
            assert (found.outcome, found.skipped) == ("ends_agree", {broken})
        else:
            assert found.pair == answer
            assert found.outcome == ("range" if broken in {change - 1, change} else "found")
            assert found.confidence >= 0.95


def test_a_failure_in_a_third_of_reps_is_found_in_95_of_every_100_simulations():
    right = []
    for seed in range(1000):
        choose = random.Random(f"list {seed}")
        sides = choose.choice([(0, 1 / 3), (1 / 3, 0)])
        rates, answer = sixteen(choose.randrange(2, 15), choose.randrange(16), *sides)
        found = Builds(rates, seed).search()
        right.append(found.outcome in {"found", "range"} and found.pair == answer)
    assert min(sum(right[start : start + 100]) for start in range(0, 1000, 100)) >= 95


@pytest.mark.parametrize("rare", [1, 10])
def test_a_failure_that_starts_rarer_than_it_ends_is_traced_to_its_start(rare):
    rates = [0] * 5 + [1 / 3] * rare + [1] * (11 - rare)
    right = sum(Builds(rates, seed).search().pair == (4, 5) for seed in range(200))
    assert right >= 190


def test_luck_is_fishers_exact_test():
    assert luck(20, Rate(5, 15)) == pytest.approx(hypergeom.pmf(0, 35, 5, 20))
    assert luck(20, Rate(5, 15)) > (2 / 3) ** 20


@pytest.mark.parametrize("rate", [0, 1])
def test_ends_that_agree_are_all_that_runs(rate):
    builds = Builds([rate] * 8)
    found = builds.search()
    assert (found.outcome, found.pair, found.confidence) == ("ends_agree", (0, 7), None)
    assert found.rates == dict.fromkeys([0, 7], Rate(1, 1) if rate else Rate(0, CLEAN_REPS))


def test_a_passing_build_gets_the_reps_that_were_asked_for():
    found = Builds([0, 0, 1]).search(least_reps=30)
    assert found.rates[0] == found.rates[1] == Rate(0, 30)


def test_a_failure_too_rare_to_rule_out_is_not_stated():
    found = search(2, lambda build, reps: Rate(1 if build else 0, reps))  # One failure ever.
    assert (found.outcome, found.confidence) == ("unsure", 0.5)
    assert found.rates[0].n == limits.BISECT_REPS


def test_a_build_that_stops_giving_evidence_is_not_asked_for_ever():
    found = search(2, lambda build, reps: Rate(1, 1) if build else Rate(0, reps))
    assert found.rates[1] == Rate(1, 1)
    assert found.rates[0].n == 19


def test_a_build_whose_later_reps_are_lost_does_not_pass():
    def measure(build, reps):
        return None if (build, reps) == (1, 2) else Rate(reps if build == 2 else 0, reps)

    found = search(3, measure)
    assert (found.outcome, found.pair, found.skipped) == ("range", (0, 2), {1})


def test_one_working_build_is_too_few():
    found = Builds([BROKEN, 1, BROKEN]).search()
    assert (found.outcome, found.pair) == ("too_few_builds", None)
