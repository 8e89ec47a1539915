import pytest

from tests.support import ROOT
from tests.support.cli import findings
from tests.support.inputs import refusal
from tests.support.judged import judged, ruling, summary_of
from tests.support.runs import CLAIMS, MadeUpRun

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
    assert states == [*["diverge"] * 3, "not_comparable", *["agree"] * 3]
    assert row(summary, "one-thread-a-pipe") == (
        "diverge",
        "not reproduced on windows; they differ only in OS (macOS and Windows).",
    )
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
        ({"own_node": "mine"}, {}, "node (macos: 0123456789ab; windows: mine)"),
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
    assert row(summary, "one-thread-a-pipe")[1].startswith("not reproduced on new; ")
    assert "new ran 3.4.0.1" in findings(summary, "build-mismatch")[0]["text"]


def test_another_build_on_another_os_proves_nothing_about_either(make):
    summary = judged(make("macos").pool(), make("windows", version="3.4.0.1").pool())
    assert row(summary, POOL)[1].endswith("so the cause of any change can't be assigned.")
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


def test_a_baseline_is_paired_by_dispatch_when_the_names_differ(make):
    base = make("base", "linux").control().control(engine="old-pinned", dispatch="pinned")
    new = make("pr", "linux", version="3.3.0.1").control(engine="v3.3.0", fails=False)
    summary = judged(new, baseline=base)
    assert [change["id"] for change in summary["changes"]] == ["controls-fail"]
    (unpaired,) = summary["baseline"]["unpaired"]
    assert unpaired.startswith("old-pinned")
    assert any("old-pinned" in sentence for sentence in summary["answer"])


def test_engines_that_do_not_plainly_correspond_need_a_pairing(make):
    base = make("base", "linux").control(engine="a").control(engine="b")
    new = make("pr", "linux").control(engine="c", fails=False)
    summary = judged(new, baseline=base)
    assert (summary["changes"], summary["baseline"]["compared"]) == ([], 0)
    assert "No verdict changed" not in " ".join(summary["answer"])
    assert len(judged(new, baseline=base, pairs=[("b", "c")])["changes"]) == 1
    assert "Choose from: a, b." in refusal(judged, new, baseline=base, pairs=[("z", "c")])


def test_a_verdict_that_lost_its_evidence_has_changed(make):
    base, new = make("base", "linux").pool().control(), make("pr", "linux").pool()
    (change,) = judged(new, baseline=base)["changes"]
    assert (change["id"], change["verdict"]) == ("controls-fail", "no_data")


def test_runs_are_compared_on_the_trials_that_they_share(make):
    mac, windows = make("macos").pool().pool(m=8), make("windows").pool(rotates=True)
    (found,) = (x for x in summary_of(mac, windows).diff if x.id == "one-thread-a-pipe")
    shared = {rep.trial.m for side in found.deciding[0].comparison.shared for rep in side.reps}
    assert (found.state, shared) == ("diverge", {4})


def test_a_failure_in_a_trial_that_is_not_shared_is_no_agreement(make):
    summary = judged(make("macos").pool().pool(m=8, rotates=True), make("windows").pool())
    assert row(summary, "one-thread-a-pipe")[0] == "not_comparable"
    assert "No verdict diverges" not in " ".join(summary["answer"])


def test_two_inconclusives_do_not_agree(make):
    runs = (make(os, reps=1).pool().serial() for os in ("macos", "windows"))
    assert row(judged(*runs), "warm-pool-speed")[0] == "not_comparable"


def test_a_cause_goes_with_the_verdict_that_it_explains(make):
    summary = summary_of(make("windows").pool(rotates=True, wall_s=40).serial())
    causes = {each.id: [f.kind.id for f in summary.causes(each)] for each in summary.rulings}
    assert {name: kinds for name, kinds in causes.items() if kinds} == {
        "one-thread-a-pipe": ["thread-rotation"],
        "warm-pool-speed": ["time-outside-node"],
    }


def test_only_a_real_engine_at_the_published_size_reproduces_a_published_result(make):
    def published(run, **options):
        summary = summary_of(run, **options)
        return {(r.id, r.subject.engine) for r in summary.rulings if summary.is_published(r)}

    examples = ROOT / "runs" / "examples"
    results = "safe-by-default", POOL, "fault-isolation", "authoring-effort"
    real = {(name, "v3.2.1") for name in results}
    assert published(examples / "linux-source-build") == real
    assert published(examples / "linux-reference") == published(make("linux").pool()) == set()
    impostor = {POOL: CLAIMS["pipes-are-processes"]}
    assert published(examples / "linux-source-build", claims=impostor) == set()


def test_the_published_run_sets_no_exit_code(make):
    summary = judged(make("linux").control(), published=make("macos").control(fails=False))
    assert (row(summary, "controls-fail")[0], summary["exit_code"]) == ("diverge", 0)
