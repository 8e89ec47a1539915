"""Each model-written node gets its verdicts, on the reference engine or on `--real-engine`."""

import asyncio
import functools
import re

import psutil
import pytest
from rich.console import Console

from harness import shipped
from harness.benches.audit import drive, fixes, subjects
from harness.benches.audit.record import Record
from harness.benches.audit.verdicts import APART, CLAIMS, ROTATION, RUNS, THREADS, judge
from harness.model.clock import Deadlines
from provision import node_folder, nodes
from provision.child import is_alive
from provision.engine import EngineSpec
from provision.ready import get_ready
from provision.server import running
from tests.support.nodes import SOURCES, copy_node, declared, make_node, of_kind


@pytest.fixture(scope="module")
def engine(tmp_path_factory, request):
    home = tmp_path_factory.mktemp("audit")
    real = request.config.getoption("--real-engine")
    spec = EngineSpec("real", dir=real) if real else EngineSpec("reference", reference="pinned")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RRMATRIX_CACHE", str(home / "cache"))
        bundle = get_ready(spec, shipped.NODE, Console(), 900).home
        auditor = nodes.install(shipped.AUDITOR, bundle.folder)
    with running(bundle, log=home / "engine.log", pipes=4, deadline_s=60) as server:
        yield server, auditor, bundle


@pytest.fixture(scope="module")
def audit(engine, tmp_path_factory):
    def record(folder):
        (subject,) = subjects.read(folder)
        scratch = tmp_path_factory.mktemp("é 100%")
        made = asyncio.run(drive.audit(subject, *engine[:2], scratch, Deadlines()))
        return Record.model_validate_json(made.model_dump_json())

    return record


@pytest.fixture(scope="module")
def recorded(audit, tmp_path_factory):
    """Each node is audited once, however many tests look at it."""
    return functools.cache(lambda name: audit(copy_node(name, tmp_path_factory.mktemp("n") / name)))


def verdicts(record):
    return {claim: outcome.verdict for claim, outcome in judge(record).outcomes.items()}


def line_of(name, code):
    lines = SOURCES[name].read_text(encoding="utf-8").splitlines()
    return f"__init__.py:{next(n for n, line in enumerate(lines, 1) if code in line)}"


@pytest.mark.parametrize("name", of_kind("flawed"))
def test_a_flawed_node_fails_the_right_claims(recorded, name):
    outcomes = judge(recorded(name)).outcomes
    failed = [claim for claim in CLAIMS if outcomes[claim].verdict == "fails"]
    assert failed == declared(name, "FAILS", None), outcomes
    assert outcomes[RUNS].verdict == "passes"


@pytest.mark.parametrize("name", of_kind("sound"))
def test_a_sound_node_passes(recorded, name):
    waived = {APART: "waived"} if name == "remembers_on_purpose" else {}
    expected = dict.fromkeys(CLAIMS, "passes") | waived
    assert verdicts(recorded(name)) == expected, judge(recorded(name))


@pytest.mark.parametrize(
    ("name", "verdict", "said"),
    [
        ("fails_to_import", "fails", "No module named 'no_such_module' (__init__.py:7)"),
        ("raises_in_open", "fails", "raised KeyError: 'lost' (__init__.py:10)"),
        ("connects_at_the_start", "fails", "Before it, beginGlobal on thread"),
        ("exits", "fails", "exited during writeText of doc01"),
        ("hangs", "fails", f"after 3 s, at {line_of('hangs', 'Event().wait')}"),
        ("never_runs", "inconclusive", "its writetext: the engine calls writeText"),
    ],
)
def test_a_failed_control_leaves_the_other_claims_open(recorded, name, verdict, said):
    record = recorded(name)
    assert verdicts(record) == dict.fromkeys(CLAIMS, "inconclusive") | {RUNS: verdict}
    assert said in judge(record).outcomes[RUNS].reason


def test_what_a_hung_node_started_is_gone(recorded):
    assert recorded("hangs").pipes["pinned"].ending == "hung"
    for process in psutil.process_iter(["cmdline"]):
        assert not ("a child of hangs" in str(process.info["cmdline"]) and is_alive(process))


def test_a_node_that_needs_a_real_engine_is_told_so(recorded):
    record = recorded("needs_a_real_engine")
    outcome = judge(record).outcomes[RUNS]
    assert outcome.verdict == ("inconclusive" if record.reference else "passes")
    assert ("ENGINE_DIR" in outcome.reason) == record.reference


def test_a_node_with_no_hook_for_its_lane_never_ran(audit, tmp_path):
    code = SOURCES["state_never_reset"].read_text(encoding="utf-8")
    outcome = judge(audit(make_node(tmp_path / "a", code, lanes={"tags": []}))).outcomes[RUNS]
    assert outcome.verdict == "inconclusive"
    assert "it was sent tags" in outcome.reason


def test_a_thread_error_is_never_blamed_on_the_token(audit, tmp_path):
    code = SOURCES["connects_at_the_start"].read_text(encoding="utf-8")
    code = code.replace("self.IGlobal.db.execute", "len(text) > 1 and self.IGlobal.db.execute")
    record = audit(make_node(tmp_path / "a", code, test={"cases": [{"text": "x"}]}))
    assert verdicts(record)[RUNS] == "fails"


def test_no_output_is_not_the_same_output(recorded):
    assert list(verdicts(recorded("says_nothing")).values()) == ["passes", *["inconclusive"] * 3]


def test_an_exceptions_witness_names_hook_document_threads_and_line(recorded):
    outcome = judge(recorded("handle_per_document")).outcomes[ROTATION]
    pattern = r"writeText of (\S+) on thread (\d+) raised .* open of \1 on thread (\d+)"
    _, failing, opening = re.match(pattern, outcome.reason).groups()
    assert f"created in thread id {opening} and this is thread id {failing}" in outcome.reason
    assert line_of("handle_per_document", "execute") in outcome.reason
    assert outcome.fix == fixes.CONNECTION


def test_a_leaks_witness_names_the_token_and_its_document(recorded):
    record = recorded("state_on_global")
    outcome = judge(record).outcomes[APART]
    pattern = r"The result of (\S+) holds (\w+), the token of (\S+),"
    victim, token, origin = re.match(pattern, outcome.reason).groups()
    assert {doc.name: doc.token for doc in record.documents}[origin] == token
    assert token.title() in record.pipes["overlapping"].replies[victim].body["text"][0]
    assert outcome.fix == fixes.SHARED


@pytest.mark.parametrize(("condition", "claim"), [("rotating", ROTATION), ("overlapping", THREADS)])
@pytest.mark.parametrize("damage", ["one thread", "a lost reply", "no pipe"])
def test_a_condition_that_is_not_shown_is_no_pass(recorded, condition, claim, damage):
    stored = recorded("loop_per_call").model_dump()
    if damage == "one thread":
        stored["pipes"][condition] = stored["pipes"]["pinned"]
    elif damage == "a lost reply":
        stored["pipes"][condition]["replies"].popitem()
    else:
        del stored["pipes"][condition]
    unknown = dict.fromkeys([claim, APART], "inconclusive")
    assert verdicts(Record(**stored)) == dict.fromkeys(CLAIMS, "passes") | unknown


def test_a_copy_of_a_bundles_node_runs_with_its_imports_and_changes_nothing(
    audit, engine, tmp_path
):
    bundle = engine[2].folder / "nodes"
    name = nodes.hashed_name(shipped.NODE)
    code = f"""\
from nodes.{name}.own import IInstance
from ..beside import MARK
open("litter", "w").close()
"""
    own = "import rocketlib\nclass IInstance(rocketlib.IInstanceBase):\n  def open(self, o): ..."
    make_node(tmp_path / "my copy", code, "services.x.json", path=f"nodes.{name}")
    node_folder.write({"my copy/own.py": own.encode(), "beside.py": b"MARK = 1"}, tmp_path)
    before = node_folder.files(bundle), sorted(tmp_path.rglob("*"))
    assert set(verdicts(audit(tmp_path / "my copy")).values()) == {"passes"}
    assert (node_folder.files(bundle), sorted(tmp_path.rglob("*"))) == before
    assert not (bundle.parent / "litter").exists()


def test_a_leak_shows_in_a_reply_too_large_to_keep(audit, tmp_path):
    code = SOURCES["state_on_global"].read_text(encoding="utf-8")
    test = {"cases": [{"text": "a", "expect": {"text": {"minLength": 1, "endsWith": "x\n\n"}}}]}
    record = audit(
        make_node(tmp_path / "big", code.replace("title()", "center(10**5, 'x')"), test=test)
    )
    assert len(record.model_dump_json()) < 10**5
    assert list(verdicts(record).values()) == ["passes", "passes", "fails", "fails"]


@pytest.mark.parametrize(
    ("kept", "verdict"),
    [
        ("self.text[:10]", "fails"),
        ("self.text.count('Hello') * 'Hello '", "fails"),
        ("md5(self.text.encode()).hexdigest()", "inconclusive"),
    ],
)
def test_a_memory_that_drops_the_tokens_is_no_pass(audit, tmp_path, kept, verdict):
    code = SOURCES["state_never_reset"].read_text(encoding="utf-8").replace("self.text[::-1]", kept)
    test = {"cases": [{"text": "Hello"}]}
    record = audit(make_node(tmp_path / "a", f"from hashlib import md5\n{code}", test=test))
    assert (verdicts(record)[RUNS], verdicts(record)[APART]) == ("passes", verdict)


@pytest.mark.parametrize(
    ("hook", "claim", "verdict"), [("open", ROTATION, "inconclusive"), ("", RUNS, "fails")]
)
def test_a_swallowed_thread_error_is_no_pass(audit, tmp_path, hook, claim, verdict):
    code = SOURCES["swallowed_error"].read_text(encoding="utf-8").replace("{length}", "some")
    if not hook:  # It connects on import, and so on a thread that never runs a document.
        code = code.replace("def open(self, obj):\n        self.db", "db")
    outcome = judge(audit(make_node(tmp_path / "a", code))).outcomes[claim]
    assert (outcome.verdict, outcome.fix) == (verdict, fixes.CONNECTION)
