"""A snapshot of the sentences that explain a verdict. No other test holds their words."""

import pytest

from harness.model.run import Notice, Stop
from harness.report.reasons import why
from tests.support.made_up import BAD, BROKEN, GOOD, claim, ruled, series, setup, toy

NO_ERRORS = {"metric": "errors", "equals": 0}
FASTER = {"metric": "wall_s", "says": "the rival", "faster_than": {"variant": "rival"}}
SWAPPED = {"markers": 9, "attempt": {"status": "check"}}


def timed(seconds, *more, variant="engine"):
    reps = [{"wall_s": seconds + number / 1000} for number in range(4)]
    return series(*reps, *more, trial=toy(variant))


RIVAL = timed(2, variant="rival")
STOPPED = {"sequential": True, "stop": Stop("budget", 1)}


@pytest.mark.parametrize(
    ("check", "ran", "sentence"),
    [
        (NO_ERRORS, [], "Nothing that it applies to was run."),
        (
            NO_ERRORS,
            [series(GOOD, GOOD)],
            "Errors = 0 in 2 of 2 reps; with 2 reps of a trial, its failure rate is below 78%.",
        ),
        (NO_ERRORS, [series(GOOD, setup=setup(dispatch="pinned"))], "Errors = 0 in 1 of 1 rep."),
        (
            NO_ERRORS,
            [series(GOOD | {"untested": "no pipe changed thread", "sampler_off": True})],
            "Errors = 0 in 1 of 1 rep; with 1 rep of a trial, its failure rate is below 95%; in 1"
            " trial, no pipe changed thread; the engine's sampler was off in 1 rep.",
        ),
        (
            NO_ERRORS,
            [series(BAD | {"failed": ["a", "b"]}, {"errors": 5}, BROKEN)],
            "Errors = 0: false in 2 of 2 reps (errors was 2–5: a and b); 1 of 3 reps missing or "
            "invalid (it broke).",
        ),
        (NO_ERRORS, [series(GOOD, {})], "Errors = 0 in 1 of 1 rep, and not recorded in 1 more."),
        (NO_ERRORS, [series({}, {})], "Errors = 0: not recorded in 2 reps."),
        (
            NO_ERRORS,
            [series([BAD | SWAPPED, GOOD])],
            "Errors = 0 in 1 of 1 rep, but toy/linux-engine-v1/1.1 recorded a failure and can no "
            "longer be checked.",
        ),
        (
            NO_ERRORS,
            [series(GOOD, lost_failures={"works": "a/results.json"})],
            "Errors = 0 in 1 of 1 rep; a/results.json refuted it, and is now lost.",
        ),
        (
            NO_ERRORS,
            [series(GOOD, **STOPPED), series(GOOD, trial=toy(m=2), **STOPPED)],
            "Errors = 0 in 2 of 2 reps; toy engine v1 needs more reps: the budget ran out after "
            "1, as for 1 more trial, and a race takes 5 reps.",
        ),
        (
            NO_ERRORS,
            [series(None, stop=Stop("budget", 0))],
            "1 of 1 rep missing or invalid (the budget ran out before its first rep); toy engine "
            "v1 needs more reps: the budget ran out after 0, and a race takes 5 reps.",
        ),
        (
            NO_ERRORS | {"where": {"case": "bgi"}},
            [series(GOOD, trial=toy(case="big"))],
            "Errors = 0: no trial has the case bgi.",
        ),
        (
            {"metric": "errors", "at_least": 1.5, "at_most": "m"},
            [series(BAD, trial=toy(m=2))],
            "Errors ≥ 1.5 and ≤ m in 1 of 1 rep; with 1 rep of a trial, its failure rate is below"
            " 95%.",
        ),
        (
            {"metric": "errors", "report": "rate"},
            [series(GOOD, BAD)],
            "A measured rate: errors in 1 of 2 reps (95% interval 1–99%).",
        ),
        ({"metric": "errors", "report": "range"}, [series(GOOD, BAD)], "Errors: 0–2."),
        (FASTER, [timed(1), RIVAL], "Took 0.5× the time of the rival (4 reps: lower, p=0.03)."),
        (FASTER, [timed(3), RIVAL], "Took 1.5× the time of the rival (4 reps: higher, p=0.03)."),
        (FASTER, [timed(1)], "No time of the rival on the same host."),
        (FASTER, [timed(1, BAD), RIVAL], "The rival: not measured, as the work failed, in 1 rep."),
        (
            FASTER,
            [timed(1, {"wall_s": 1, "sampler_off": True}), RIVAL],
            "The rival: not timed, as the engine's sampler was off, in 1 rep; the engine's "
            "sampler was off in 1 rep.",
        ),
    ],
)
def test_the_sentence(check, ran, sentence):
    assert why(ruled(claim(check), *ran)) == sentence


def test_the_sentence_on_a_damaged_plan():
    ruling = ruled(claim(gates=False), series(BAD), notices=[Notice("damaged", "", [])])
    assert why(ruling).endswith("; the run's record of what it planned is damaged.")
