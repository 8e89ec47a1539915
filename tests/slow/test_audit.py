"""`rrmatrix audit` as its users call it: the run folder, the report and the exit code."""

import gzip
import shutil
import sys

import pytest

import rrmatrix
from harness import shipped
from harness.benches.audit import fixes
from harness.benches.audit.verdicts import APART, CLAIMS, ROTATION, THREADS
from harness.cli.main import main
from provision import host, node_folder
from tests.support import ROOT
from tests.support.bundles import make_bundle
from tests.support.checkout import succeed
from tests.support.cli import small_matrix, summary_in
from tests.support.nodes import copy_node, make_node
from tests.support.running import assert_none_left_in

ECHO = """\
from rocketlib import IInstanceBase
class IInstance(IInstanceBase):
    def writeText(self, text):
        print("seen", self.IGlobal.glb.connConfig["size"] + 1, text)
"""


def verdicts(out):
    claims = summary_in(out / "report")["claims"]
    return {each["id"]: each["verdict"] for each in claims if each["id"] in CLAIMS}


@pytest.mark.wine
def test_a_flaw_is_told_with_its_fix_and_is_gone_once_fixed(home, capsys):
    node = shutil.copytree(shipped.ROOT / "nodes" / "example", home / "my node")
    before = node_folder.files(node)
    assert main(["audit", "my node", "--out", "out"]) == 1
    assert node_folder.files(node) == before
    assert_none_left_in(home)
    failed = [claim for claim, verdict in verdicts(home / "out").items() if "not_" in verdict]
    assert failed == [ROTATION, THREADS]
    written = (home / "out" / "report" / "summary.md").read_text(encoding="utf-8")
    for shown in " ".join(capsys.readouterr().out.split()), written.replace("\\", ""):
        for words in "ProgrammingError", "__init__.py:16", fixes.CONNECTION[0], "fails":
            assert words in shown
        assert "reproduced" not in shown

    shutil.rmtree(node)  # A report needs the record alone.
    assert main(["report", "out", "--check", "--out", "again"]) == 1
    copy_node("connection_per_thread", home / "fixed").rename(node)
    assert main(["audit", "my node", "--out", "out"]) == 0


def test_a_sample_and_a_config_reach_the_node_and_a_cut_record_is_no_pass(home):
    (home / "letter.txt").write_text("Dear all", encoding="utf-16")
    node = make_node(home / "echo", ECHO)
    summary = rrmatrix.audit(node, sample="letter.txt", config={"size": 2}, out="out", quiet=True)
    assert summary.exit_code == 0
    assert "echo passes the audit." in summary.answer
    (log,) = home.glob("out/audit/*/run-01/node-pinned.log")
    assert log.read_text(encoding="utf-8").startswith("seen 3 Dear all\n")

    trace = log.with_name("trace.jsonl.gz")
    lines = gzip.decompress(trace.read_bytes()).splitlines(keepends=True)
    trace.write_bytes(gzip.compress(b"".join(lines[:-1])))
    assert rrmatrix.report("out").exit_code == 3


def test_a_node_that_never_ran_is_no_pass(home, capsys):
    assert main(["audit", str(make_node(home / "a", lanes={"questions": []})), "--out=out"]) == 3
    assert set(verdicts(home / "out").values()) == {"inconclusive"}
    assert "Use a real engine" in " ".join(capsys.readouterr().out.split())


def test_a_pipe_that_ends_before_it_loads_the_node_gives_the_engines_reason(home, capsys):
    small_matrix(home, {"dir": make_bundle(home / "bundle", fault="lacks_a_module")}, attempts=1)
    make_node(home / "node")
    assert main(["audit", "node", "--matrix=matrix.yaml", "--engine=it", "--out=out"]) == 3
    assert "No module named 'PIL'" in " ".join(capsys.readouterr().out.split())


def test_the_matrix_file_audits_on_every_os_and_engine_and_may_waive(home):
    copy_node("state_never_reset", home / "elsewhere" / "memory")
    matrix = home / "elsewhere" / "matrix.yaml"
    matrix.write_text("nodes: {path: memory, remembers: true}", encoding="utf-8")
    audits = [each for each in rrmatrix.plan(matrix=matrix).trials if each.bench == "audit"]
    assert len({(each.os, each.engine) for each in audits}) == len(audits) == 6
    assert "audit" not in {each.bench for each in rrmatrix.plan(profile="full").trials}

    cell = f"{host.OS}-reference-rotating"
    summary = rrmatrix.run("out", quiet=True, matrix=matrix, bench="audit", cell=cell)
    assert summary.exit_code == 0
    assert verdicts(home / "out")[APART] != "reproduced"
    assert "waived for memory" in " ".join(summary.answer)


def test_nodes_of_one_name_get_a_trial_each(home):
    for parent in "ab":
        make_node(home / parent / "Node é", path="nodes.node")
    (home / "m.yaml").write_text("nodes: [a/Node é, b/Node é]", encoding="utf-8")
    planned = rrmatrix.plan(matrix="m.yaml", bench="audit")
    assert {trial.case for trial in planned.trials} == {"Node", "Node-2"}


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["audit"], "rrmatrix audit path/to/node"),
        (["audit", "absent"], "not a folder"),
        (["audit", "temp"], "no services.json"),
        (["audit", "node", "--config", "[1]"], "no JSON object"),
        (["audit", "node", "--sample", "absent.txt"], "absent.txt can't be read"),
        (["audit", "node", "--engine", "v3.2"], "Did you mean 'v3.2.1'?"),
        (["run", "--bench", "audit"], "no node to audit"),
        (["run", "--matrix", "m.yaml"], "JSON object in single quotes"),
    ],
)
def test_bad_input_is_refused_before_anything_runs(home, capsys, arguments, said):
    make_node(home / "node")
    (home / "m.yaml").write_text("nodes: {path: node, config: {a: 1}}", encoding="utf-8")
    assert main(arguments) == 2
    assert said in " ".join(capsys.readouterr().err.split())
    assert not (home / "runs").exists()


def test_nox_passes_the_nodes_and_their_options_to_its_cell(home):
    make_node(home / "echo", ECHO)
    nox = [sys.executable, "-m", "nox", "-f", ROOT / "noxfile.py", "--no-venv", "-s", "audit"]
    succeed(*nox, "--", "echo", "--config", '{"size": 1}', "--out", "out", cwd=home)
    assert set(verdicts(home / "out").values()) == {"reproduced"}


LOGS_IN = """\
import pathlib, threading
from rocketlib import IInstanceBase
first = {}
def strikes():
    if ONCE and not pathlib.Path(ONCE).exists():
        pathlib.Path(ONCE).touch()
        return True
    return not ONCE
class IInstance(IInstanceBase):
    def writeText(self, text):
        thread = threading.get_ident()
        user = "admin" if first.setdefault("thread", thread) != thread and strikes() else "reader"
        self.instance.writeText(f"{text} db://{user}@db/x")
        self.preventDefault()
"""


def assert_fails_everywhere(folder, name):
    """The opening and the node's own table must say what the claims and the exit code do."""
    summary = rrmatrix.report(folder, out="again")
    assert summary.exit_code == 1
    assert [each.verdict for each in summary.claims if each.id == ROTATION] == ["not_reproduced"]
    answer = " ".join(summary.answer)
    assert f"{name} fails the audit: it breaks when the engine changes thread" in answer
    for wrong in "passes the audit", "is inconclusive", "No test finished":
        assert wrong not in answer
    (told,) = (x for x in summary.document["findings"] if x["kind"] == f"{ROTATION}-fails")
    assert "on thread" in told["text"]


@pytest.mark.parametrize("once", [False, True], ids=["always", "only before the retry"])
def test_results_that_redaction_makes_alike_still_fail(home, once):
    make_node(home / "node", f"ONCE = {str(home / 'struck') if once else ''!a}\n{LOGS_IN}")
    assert main(["audit", "node", "--out", "out"]) == 1
    assert main(["report", "out", "--check", "--out", "again"]) == 1
    assert verdicts(home / "out")[ROTATION] == "not_reproduced"
    assert_fails_everywhere("out", "node")


def test_a_failure_whose_record_is_lost_still_fails(home):
    assert main(["audit", str(shipped.ROOT / "nodes" / "example"), "--out", "out"]) == 1
    next(home.glob("out/audit/*/run-01/trace.jsonl.gz")).unlink()
    assert_fails_everywhere("out", "example")


FAILS_ONCE = """\
import pathlib, threading
from rocketlib import IInstanceBase
first = {{}}
class IInstance(IInstanceBase):
    def writeText(self, text):
        moved = first.setdefault("thread", threading.get_ident()) != threading.get_ident()
        assert not (moved and pathlib.Path({flag!a}).exists())
"""


def test_a_node_whose_failure_is_lost_does_not_pass_on_a_resume(home):
    (home / "flag").touch()
    node = make_node(home / "node", FAILS_ONCE.format(flag=str(home / "flag")))
    assert rrmatrix.audit(node, out="out", quiet=True).exit_code == 1
    (home / "flag").unlink()
    shutil.rmtree(next(home.glob("out/audit/*/run-01")))
    summary = rrmatrix.audit(node, out="out", quiet=True)
    assert summary.exit_code == 3
    assert summary.answer[1] == "The audit of node is inconclusive."
    assert "refuted it, and is now lost" in summary.answer[2]


STRICTER = """\
claims:
  node-survives-threads:
    wording: It takes 500 documents.
    gates: true
    where: {bench: audit}
    checks: [{says: enough documents, metric: documents, at_least: 500}]
"""


def test_a_node_passes_only_if_the_claims_in_force_hold(home):
    node = copy_node("connection_per_thread", home / "node")
    assert rrmatrix.audit(node, out="out", quiet=True).exit_code == 0
    (home / "stricter.yaml").write_text(STRICTER, encoding="utf-8")
    assert rrmatrix.report("out", matrix="stricter.yaml").answer[1:] == [
        "node fails the audit: it does not meet “It takes 500 documents”."
    ]
    (home / "out" / "run.json").unlink()
    assert rrmatrix.report("out").answer[1] == "The audit of node is inconclusive."


def test_a_failure_outside_the_selection_is_said_to_set_no_exit_code(home, capsys):
    said = "`report --check` exits with 1"
    assert main(["audit", str(shipped.ROOT / "nodes" / "example"), "--out", "out"]) == 1
    assert said not in capsys.readouterr().out
    assert (
        main(["audit", str(copy_node("connection_per_thread", home / "node")), "--out", "out"]) == 0
    )
    assert said in capsys.readouterr().out
