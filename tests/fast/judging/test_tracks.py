"""Verdicts and ratios followed from run to run."""

import dataclasses
import datetime

import pytest

from harness.judge.history import Kind, Outcome, Point, Ratio, RatioKey, facts_of, kind_of, tracks
from harness.model.provenance import Build, Host, Provenance, Setup
from tests.support.made_up import BAD, GOOD, NODE, claim, judged_run, ruled, series, setup, toy

REAL = Kind(False, "linux", "shipped", "")
RATE = claim({"metric": "errors", "report": "rate"})
KEY = RatioKey("serial_loop", 8, "module")


def outcome(verdict, claimed=None):
    return Outcome(claimed or claim(), verdict, "", None, False)


def point(day, *, kind=REAL, engine="v1", ratio=None, facts=None, **outcomes):
    date = datetime.datetime(2026, 1, day, tzinfo=datetime.UTC)
    ratios = {KEY: Ratio(ratio, None)} if ratio else {}
    return Point(f"run{30 - day}", date, kind, engine, [], outcomes, ratios, facts or {})


def subject_of(*all_series, **fields):
    return judged_run(*all_series, **fields).subjects[0]


@pytest.mark.parametrize(
    ("claimed", "reps", "state", "is_trouble"),
    [
        (claim(), [GOOD], "reproduced", False),
        (claim(), [BAD], "not_reproduced", True),
        (claim(), [GOOD, None], "inconclusive", True),
        (RATE, [BAD], "measured", False),
        (RATE, [BAD, None], "inconclusive", True),
        (claim({"metric": "errors", "report": "range"}), [BAD], "inconclusive", False),
        (claim(*RATE.checks, *claim().checks), [GOOD], "reproduced", False),
    ],
)
def test_a_whole_rate_is_measured_and_is_no_trouble(claimed, reps, state, is_trouble):
    found = Outcome.of(ruling := ruled(claimed, series(*reps)))
    assert (found.state, found.claim, found.why) == (state, claimed, ruling.why)
    assert found.is_trouble is is_trouble


@pytest.mark.parametrize(
    ("other", "shifted"), [([2.5, 3, 9], True), ([2.5, 2.9, 9], False), ([2.2, 4, 9], False)]
)
def test_a_ratio_has_shifted_by_half_with_no_overlap(other, shifted):
    one, other = Ratio([1, 2, 2.2], None), Ratio(other, None)
    assert one.shifted_from(other) == other.shifted_from(one) == shifted


def test_the_kind_of_a_subject():
    assert kind_of(subject_of(series(GOOD, setup=Setup()))) == REAL
    other = setup(reference=True, dispatch="pool", wine=True)
    found = kind_of(subject_of(series(GOOD, trial=toy(venv="new"), setup=other)))
    assert found == Kind(True, "wine", "pool", "new")
    found = kind_of(subject_of(series(GOOD, trial=toy("rival")), os=None))
    assert found == Kind(False, "unknown", "", "")


def test_the_facts_of_a_subject():
    packages = ("numpy==2.0", "odd==1==2")
    build = Build(version="3.2.1", hash="abc", sha256="0123456789abcdef", packages=packages)
    host = Host("Some OS", "arm64", "A CPU", 4, runner_image="image")
    made = Provenance(host, engine=build, harness="1.0", harness_commit="fed")
    versions = {"sdk": "1.2", "langchain": "0.3", "python": "3.11"}
    engine = series(GOOD, GOOD, None, setup=setup(**versions), each={"provenance": made})
    elsewhere = {"provenance": Provenance(Host("Other OS"))}
    rival = series(GOOD, trial=toy("rival"), setup=setup(own_node="own"), each=elsewhere)
    facts = dict(facts_of(subject_of(engine, rival)))
    assert facts.pop("the work").startswith("2 trials (")
    assert facts == {
        "the engine": "3.2.1 (abc)",
        "the engine's SHA-256": "0123456789ab",
        "the SDK": "1.2",
        "LangChain": "0.3",
        "Python": "3.11",
        "the node": f"{NODE} and own",
        "the OS": "Some OS",
        "the runner image": "image",
        "the processor": "A CPU",
        "the architecture": "arm64",
        "the number of cores": "4",
        "rrmatrix": "1.0 fed",
        "the number of reps": "3",
        "the engine's numpy": "2.0",
        "the engine's odd": "1==2",
    }
    assert facts_of(subject_of(rival))["the OS"] == "Other OS"
    bare = facts_of(subject_of(series(GOOD, build=Build(version="3.2.1"))))
    assert (bare["the engine"], "the engine's SHA-256" in bare) == ("3.2.1", False)
    assert list(facts_of(subject_of())) == ["the work"]


def test_the_work_is_the_same_on_any_engine():
    def work(**fields):
        return facts_of(subject_of(series(GOOD, trial=toy(**fields))))["the work"]

    assert work() == work(engine="v2") != work(params={"docs": 1})


def test_a_new_version_continues_its_track_unless_a_run_holds_two():
    def found(*points):
        return [[each.date.day for each in track.points] for track in tracks(points)]

    assert found(point(2, engine="v2"), point(1), point(3)) == [[1, 2, 3]]
    assert found(point(2, engine="v2"), point(2), point(1)) == [[1, 2], [2]]
    changes = {"reference": True}, {"dispatch": "pinned"}, {"platform": "macos"}, {}
    kinds = [dataclasses.replace(REAL, **each) for each in changes]
    assert found(*(point(day, kind=kind) for day, kind in enumerate(kinds, 1))) == [
        [4],
        [3],
        [2],
        [1],
    ]


def test_a_change_is_against_the_last_run_that_tested_the_same():
    yes, no = outcome("reproduced"), outcome("not_reproduced")
    (track,) = tracks(
        [
            point(1, a=yes, b=yes, ratio=[1]),
            point(2, b=yes),
            point(3, a=no, b=no, ratio=[1.1]),
            point(4, a=no, ratio=[2]),
        ]
    )
    found = [
        (x.before.date.day, x.after.date.day, x.claims, x.ratios, x.also) for x in track.changes
    ]
    assert found == [(1, 3, ["a"], [], []), (2, 3, ["b"], [], []), (3, 4, [], [KEY], [])]


def test_a_change_says_what_else_changed():
    before = point(1, a=outcome("reproduced"), facts={"same": "1", "gone": "1", "SDK": "1"})
    after = point(2, a=outcome("not_reproduced", RATE), facts={"same": "1", "SDK": "2", "new": "2"})
    ((change,),) = (track.changes for track in tracks([before, after]))
    definition, *others = map(dataclasses.astuple, change.also)
    assert others == [("SDK", "1", "2"), ("new", None, "2"), ("gone", "1", None)]
    what, old, new = definition
    assert ("definition of a" in what, len(old), len(new), old == new) == (True, 6, 6, False)
