"""What a diff is about, when its subjects differ in one thing or in several."""

import pytest

from harness.report.page import Page, comment
from tests.support.judged import judged, ruling, summary_of
from tests.support.runs import MadeUpRun

THREADS, IDIOMS = "one-thread-a-pipe", "langchain-idioms"
UNASSIGNED = "the cause can't be assigned"


@pytest.fixture
def make(tmp_path):
    return lambda name, os="linux", **setup: MadeUpRun(tmp_path / name, os, **setup)


def row(summary, claim):
    (found,) = [each for each in summary["diff"] if each["id"] == claim]
    return found


def axes(row):
    return {each["axis"]: each["bears"] for each in row["differences"]}


def idioms(run, *, hold):
    return run.idioms() if hold else run.idioms().serial(every_s=0.01)


@pytest.mark.parametrize(
    ("other", "axis", "named"),
    [
        ({"os": "windows"}, "OS", "OS (Linux and Windows)"),
        ({"version": "3.4.0.1"}, "engine", "engine (a: 3.2.1.30; b: 3.4.0.1)"),
        ({"sdk": "1.5.0"}, "SDK", "SDK (a: 1.2.0; b: 1.5.0)"),
    ],
)
@pytest.mark.parametrize("rotates", [True, False])
def test_one_difference_is_what_the_diff_is_about(make, other, axis, named, rotates):
    found = row(judged(make("a").pool(), make("b", **other).pool(rotates=rotates)), THREADS)
    assert (found["state"], found["about"]) == ("diverge" if rotates else "agree", [axis])
    assert found["why"].endswith(f"they differ only in {named}.")


@pytest.mark.parametrize(
    ("other", "axis"), [({"langchain": "1.9.6"}, "LangChain"), ({"python": "3.13.0"}, "Python")]
)
def test_a_version_bears_on_its_own_side_alone(make, other, axis):
    summary = judged(
        make("a").pool().idioms(), idioms(make("b", **other).pool(rotates=True), hold=False)
    )
    assert (row(summary, IDIOMS)["state"], row(summary, IDIOMS)["about"]) == ("diverge", [axis])
    threads = row(summary, THREADS)
    assert (threads["state"], threads["about"], axes(threads)) == ("diverge", [], {axis: False})
    assert "nothing recorded explains why a and b diverge" in threads["why"]
    assert f"The verdict changes with {axis} (" in " ".join(summary["answer"])


def test_our_python_bears_on_the_reference_engine_and_langchain_on_its_rivals_time(make):
    runs = (
        make(name, reps=4, **other).pool(engine="reference").serial()
        for name, other in {"a": {}, "b": {"python": "3.13.0", "langchain": "1.9.6"}}.items()
    )
    summary = judged(*runs)
    assert axes(row(summary, THREADS)) == {"LangChain": False, "Python": True}
    assert axes(row(summary, "warm-pool-speed")) == {"LangChain": True, "Python": True}


def test_what_does_not_bear_is_listed_and_leaves_the_cause_clear(make):
    windows = make("b", "windows", python="3.13.0", langchain="1.9.6").pool(rotates=True)
    found = row(judged(make("a", "macos").pool(), windows), THREADS)
    assert axes(found) == {"OS": True, "LangChain": False, "Python": False}
    assert (found["about"], UNASSIGNED in found["why"]) == (["OS"], False)
    assert "Python (a: 3.11.9; b: 3.13.0), which do not bear on this claim" in found["why"]


def test_several_differences_are_compared_and_no_cause_is_assigned(make):
    other = make("b", "windows", version="3.4.0.1").pool(rotates=True)
    summary = judged(make("a").pool(), other)
    found = row(summary, THREADS)
    assert (found["state"], found["about"], list(axes(found))) == ("diverge", [], ["OS", "engine"])
    assert UNASSIGNED in found["why"]
    assert UNASSIGNED in " ".join(summary["answer"])
    older = judged(make("c", version="3.4.0.1").pool(), make("d", "windows").pool(rotates=True))
    assert "(Linux and Windows) and engine (3.4.0.1 and 3.2" in " ".join(older["answer"])
    assert row(summary, "concurrent-processing")["state"] == "agree"


def test_a_third_run_can_isolate_the_cause_or_undo_it(make):
    good, bad = make("a").pool(), make("b", "windows", sdk="1.5.0").pool(rotates=True)
    isolating = row(judged(good, bad, make("c", "windows").pool()), THREADS)
    assert isolating["about"] == ["SDK"]
    assert f"for a {UNASSIGNED}" in isolating["why"]
    twin = make("d").pool(rotates=True)
    assert row(judged(good, twin, make("e", "windows").pool(rotates=True)), THREADS)["about"] == []


def test_the_venvs_of_one_run_stand_side_by_side(make):
    make("run", venv="old").pool().idioms()
    run = idioms(make("run", venv="new", langchain="1.9.6").pool(), hold=False)
    summary = judged(run)
    verdicts = [ruling(summary, IDIOMS, venv=venv)["verdict"] for venv in ("old", "new")]
    assert (verdicts, summary["exit_code"]) == (["reproduced", "not_reproduced"], 1)
    assert row(summary, IDIOMS)["why"] == (
        "not reproduced on venv new; they differ only in LangChain (venv new: 1.9.6; venv old: "
        "0.3.86)."
    )
    assert row(summary, THREADS)["state"] == "agree"
    said = comment(Page.of(summary_of(run)))
    assert "failed on Linux with the venv new." in said
    assert "| v3.2.1 (venv new): LangChain 1.9.6 | v3.2.1 (venv old): LangChain 0.3.86 |" in said
    assert "The venv new had LangChain 1.9.6, SDK 1.2.0 and Python 3.11.9." in said


def test_a_venv_is_judged_by_its_own_reps_even_with_no_engine(make):
    make("run", venv="old").pool().idioms()
    summary = judged(idioms(make("run", venv="new", langchain="1.9.6"), hold=False))
    assert ruling(summary, IDIOMS, venv="new", engine=None)["verdict"] == "not_reproduced"
    assert ruling(summary, THREADS, venv="new")["verdict"] == "no_data"
    assert summary["exit_code"] == 1


def test_builds_of_one_run_are_compared_but_shared_reps_never_with_themselves(make):
    make("run").pool().pool(engine="forced", dispatch="pinned").idioms()
    summary = judged(make("run", version="3.4.0.1").pool(engine="v3.4.0", rotates=True))
    found = row(summary, THREADS)
    assert [each["engine"] for each in found["subjects"]] == ["v3.2.1", "v3.4.0"]
    assert (found["state"], found["about"]) == ("diverge", ["engine"])
    assert IDIOMS not in {each["id"] for each in summary["diff"]}
