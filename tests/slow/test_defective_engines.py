"""Engines that really have a defect are refuted, end to end, and no retry hides it."""

from pathlib import Path

import pytest

from harness.cli.main import main
from tests.support import other_chains
from tests.support.bundles import make_bundle
from tests.support.cli import findings, small_matrix, summary_in, verdicts
from tests.support.judged import ruling
from tests.support.running import POOL, attempts, contents, run_here
from tests.support.runs import CLAIMS

DATA, CRASH, AUTHORING = "data-isolation", "fault-isolation", "authoring-effort"
VICTIM = "doc0003.txt"
# The defect, the bench that meets it, the claim that catches it, and what the verdict says.
DEFECTS = [
    ("delivers_twice", POOL, POOL, VICTIM),
    ("delivers_twice", DATA, DATA, VICTIM),
    ("substitutes", POOL, POOL, VICTIM),
    ("drop_document", POOL, "exactly-once", VICTIM),
    ("drop_document", DATA, DATA, VICTIM),
    ("forges_warm_up", DATA, DATA, "warmup001.txt"),
    ("refuses", POOL, POOL, VICTIM),
    ("misroute", POOL, POOL, VICTIM),
    ("misroute", DATA, DATA, VICTIM),
    ("forges_reply", POOL, POOL, VICTIM),
    ("forges_reply", DATA, DATA, VICTIM),
    ("loses_write", POOL, POOL, VICTIM),
    ("one_process", POOL, "pipes-are-processes", "marker_pids was 1"),
    ("one_process", CRASH, CRASH, "siblings_completed was 0"),
    ("kills_sibling", CRASH, CRASH, "siblings_completed was 2"),
    ("dies_with_victim", CRASH, CRASH, "server_survived_crash was 0"),
    ("accepts_anything", AUTHORING, AUTHORING, "broken_pipe_rejected was 0"),
    ("one_worker", POOL, "controls-fail", "node_errors was 0"),
]
OF_LANGCHAIN = [
    (POOL, "batch_shared", "langchain-idioms", "n_ok was"),
    (POOL, "abatch_blocking", "langchain-idioms", "overlap was"),
    (CRASH, "langchain", "langchain-in-process-crash", "completed was 3"),
]
# Each defect fires once. One case of each also fires always.
CASES = [(*case, True) for case in DEFECTS]
CASES += [(*case, False) for case in {case[0]: case for case in DEFECTS}.values()]
CASES.append(("drops_warm_up", POOL, POOL, "warmup001.txt", True))


def run(home, bench, *, expect, fault=None, once=False, **matrix):
    bundle = make_bundle(home / "bundle", fault=fault, once=once)
    # An engine that forges a reply is waited for until this deadline.
    deadlines = {"markers": 2} if fault in {"forges_reply", "forges_warm_up", "substitutes"} else {}
    small_matrix(home, {"dir": bundle}, **{"deadlines": deadlines, **matrix})
    assert main(["run", "--matrix=matrix.yaml", f"--bench={bench}", "--out=run"]) == expect
    return summary_in(Path("run", "report"))


@pytest.mark.parametrize(("fault", "bench", "claim", "says", "once"), CASES)
def test_a_defective_engine_is_refuted(home, fault, bench, claim, says, once):
    variants = "threads4" if claim == "controls-fail" else "engine"
    summary = run(home, bench, expect=1, fault=fault, once=once, variants=variants)
    assert ruling(summary, claim)["verdict"] == "not_reproduced"
    assert says in ruling(summary, claim)["why"]
    assert list(attempts()) == ["run-01"]
    assert bool(findings(summary, "control-passed")) == (claim == "controls-fail")


@pytest.mark.parametrize(("bench", "variant", "claim", "says"), OF_LANGCHAIN)
def test_a_langchain_that_does_better_refutes_its_claim(
    home, monkeypatch, bench, variant, claim, says
):
    chains = other_chains.__name__
    monkeypatch.setattr("harness.benches.concurrent_processing.experiment._CHAINS", chains)
    monkeypatch.setattr("harness.benches.fault_isolation._in_process", other_chains.in_process)
    sizes = {"docs": 4, "io_s": 0.5} if bench == POOL else {}
    summary = run(home, bench, expect=1, benches={bench: {"variants": variant, **sizes}})
    assert says in ruling(summary, claim)["why"]


def test_every_gating_claim_has_a_defect_that_fails_it():
    caught = {case[2] for case in (*DEFECTS, *OF_LANGCHAIN)}
    gating = {name for name, claim in CLAIMS.items() if claim.gates}
    assert {name for name in gating if not name.startswith("node-")} == caught


def test_a_defect_shows_under_a_conn_mode_that_fails_anyway(home):
    summary = run(home, POOL, expect=1, fault="delivers_twice", once=True, conn="module")
    assert VICTIM in ruling(summary, "exactly-once")["why"]


@pytest.mark.parametrize("fault", ["delivers_twice_then_dies", "drops_then_dies"])
def test_a_finding_outlives_the_attempt_that_showed_it(home, fault):
    summary = run(home, POOL, expect=1, fault=fault, once=True)
    assert [attempt["status"] for attempt in attempts().values()] == ["invalid", "ok"]
    assert VICTIM in ruling(summary, POOL)["why"]


@pytest.mark.parametrize("conn", [["thread_local"], ["thread_local", "module"]], ids="+".join)
def test_no_sentence_denies_an_error_of_an_attempt_that_was_tried_again(home, conn):
    bundle = make_bundle(home / "it", fault="fails_write_then_dies", once=True, dispatch="rotating")
    small_matrix(home, {"dir": bundle}, conn=conn)
    summary = run_here(expect=1)
    assert [(each["conn"], each["status"]) for each in summary["failed_attempts"]] == [
        ("thread_local", "invalid")
    ]
    page = Path("run", "report", "summary.md").read_text(encoding="utf-8")
    assert "from one thread to another" in page
    for denial in "no error here", "careful code on none", "None failed with", "none in 1 rep":
        assert denial not in page
    assert bool(findings(summary, "unexplained-errors")) == ("module" in conn)


@pytest.mark.parametrize(
    ("once", "code", "lost"), [(True, 0, "1 attempt"), (False, 3, "2 attempts")]
)
def test_the_opening_counts_the_attempts_lost_to_a_hang(home, once, code, lost):
    summary = run(home, POOL, expect=code, fault="hangs", once=once, deadlines={"document": 5})
    assert any(lost in each and "died or hung" in each for each in summary["answer"])


def test_the_opening_counts_any_other_retry(home):
    summary = run(home, CRASH, expect=0, fault="no_markers", once=True, deadlines={"markers": 2})
    assert any("1 attempt left too little evidence" in each for each in summary["answer"])


@pytest.mark.parametrize("bench", [POOL, DATA, CRASH, AUTHORING])
def test_a_sound_engine_passes_20_times_of_20(home, bench):
    summary = run(home, bench, expect=0, reps=20, attempts=1)
    assert [rep["status"] for rep in summary["reps"]] == ["ok"] * 20
    assert verdicts(summary)[bench] == "reproduced"


def test_the_trace_of_data_isolation_grows_in_step_with_its_documents(home):
    sizes = []
    for docs in (100, 400):
        run(home, DATA, expect=0, benches={DATA: {"docs": docs, "pipes": 1, "variants": "engine"}})
        sizes.append(max(map(len, contents("run", "*/*/run-*/trace.jsonl.gz").values())))
    assert sizes[1] < 4.1 * sizes[0]
