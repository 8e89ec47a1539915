import pytest

from tests.support.cli import findings
from tests.support.judged import judged, ruling
from tests.support.runs import MadeUpRun

POOL = "concurrent-processing"


@pytest.fixture
def make(tmp_path):
    return lambda name, os=None, **setup: MadeUpRun(
        tmp_path / name, os or name, **{"reps": 4, **setup}
    )


def row(summary, claim):
    (found,) = [each for each in summary["diff"] if each["id"] == claim]
    return found["state"], found["why"]


def test_os_against_os_puts_divergences_first(make):
    mac = make("macos").pool("module").pool()
    windows = make("windows").pool("module", rotates=True).pool(rotates=True)
    summary = judged(mac, windows)
    states = [each["state"] for each in summary["diff"]]
    assert states == ["diverge", "diverge", "not_comparable", "agree", "agree"]
    assert row(summary, "one-thread-a-pipe") == ("diverge", "not reproduced on windows.")
    assert "lower on macos than on windows (p=0.03)" in row(summary, "naive-connection")[1]
    assert "Only the SHA-256 differs" in findings(summary, "same-build")[0]["text"]


def test_rates_from_three_reps_are_not_compared(make):
    runs = (make(os, reps=3).pool("module", rotates=os == "windows") for os in ("macos", "windows"))
    assert row(judged(*runs), "naive-connection") == (
        "not_comparable",
        "too few reps to compare the rates.",
    )


@pytest.mark.parametrize(
    ("setup", "pool", "named"),
    [
        ({}, {"conn": "per_call"}, "conn mode (macos: thread_local; windows: per_call)"),
        ({}, {"m": 8}, "M (macos: 4; windows: 8)"),
        ({"sdk": "1.5.0"}, {}, "SDK (macos: 1.2.0; windows: 1.5.0)"),
        ({"langchain": "1.9.6"}, {}, "LangChain ("),
        ({}, {"dispatch": "pinned"}, "dispatch (macos: shipped; windows: pinned)"),
        ({}, {"engine": "reference-pool"}, "kind of engine (macos: real; windows: reference)"),
    ],
)
def test_unlike_cells_are_never_compared_in_silence(make, setup, pool, named):
    summary = judged(make("macos").pool(), make("windows", **setup).pool(**pool))
    state, why = row(summary, POOL)
    assert (state, named in why) == ("not_comparable", True)
    assert named in findings(summary, "not-comparable")[0]["text"]


def test_build_against_build_on_one_os(make):
    old = make("old", "linux").pool()
    new = make("new", "linux", version="3.4.0.1").pool(engine="v3.4.0", rotates=True)
    summary = judged(old, new)
    assert row(summary, POOL)[0] == "agree"
    assert row(summary, "one-thread-a-pipe") == ("diverge", "not reproduced on new.")
    assert "new ran 3.4.0.1" in findings(summary, "build-mismatch")[0]["text"]


def test_another_build_on_another_os_proves_nothing_about_either(make):
    summary = judged(make("macos").pool(), make("windows", version="3.4.0.1").pool())
    assert row(summary, POOL) == ("not_comparable", "they differ in both OS and engine build.")
    assert not findings(summary, "same-build")


def test_wine_is_labelled_and_its_timings_are_left_out(make):
    summary = judged(make("linux").pool().serial(), make("w", "windows", wine=True).pool().serial())
    assert row(summary, POOL)[0] == "agree"
    assert row(summary, "warm-pool-speed") == (
        "not_comparable",
        "w ran under Wine, whose timings are not compared.",
    )
    assert any("Wine is not Windows" in sentence for sentence in summary["answer"])
    assert {each["run"] for each in findings(summary, "time-inside-node")} == {"linux"}


def test_a_branch_against_its_baseline(make):
    base, branch = (
        make("base", "linux").pool().control(),
        make("pr", "linux").pool().control(fails=False),
    )
    (change,) = judged(branch, baseline=base)["changes"]
    assert (change["id"], change["baseline"], change["verdict"]) == (
        "controls-fail",
        "reproduced",
        "not_reproduced",
    )
    assert judged(base, baseline=base)["changes"] == []


def test_jobs_of_one_os_merge_and_are_timed_against_their_own_host(make, tmp_path):
    make("all/fast", "linux").pool(engine="a", wall_s=0.5).serial(1.7)
    make("all/slow", "linux").pool(engine="b", wall_s=5).serial(17)
    summary = judged(tmp_path / "all")
    assert [run["name"] for run in summary["runs"]] == ["all"]
    for engine in "ab":
        assert "Took 0.29× the time" in ruling(summary, "warm-pool-speed", engine=engine)["why"]
    assert not findings(summary, "not-comparable")


def test_jobs_with_different_versions_do_not_merge_in_silence(make, tmp_path):
    make("all/one", "linux").serial()
    make("all/two", "linux", langchain="1.9.6").serial()
    assert "merges reps" in findings(judged(tmp_path / "all"), "not-comparable")[0]["text"]
