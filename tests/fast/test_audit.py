"""The audit's pure parts: cases, tokens, matchers, and the comparison of results."""

import base64
import json
import random
import uuid

import pytest

from harness.benches.audit import schedule, subjects
from harness.benches.audit.compare import Baseline
from harness.benches.audit.expect import unknown, unmet
from provision.node_folder import BadNode
from tests.support.nodes import make_node

REPLY = {
    "text": ["Hello world\n\n"],
    "questions": [{"questions": [{"text": "Why?"}]}],
    "documents": [{"page_content": "a", "score": 0.5}, {"page_content": "b", "score": 1}],
}


@pytest.mark.parametrize(
    ("lane", "met", "not_met"),
    [
        ("text", {"equals": "Hello world\n\n"}, {"equals": "Hello world"}),
        ("text", {"contains": "lo w"}, {"contains": "hello"}),
        ("text", {"matches": "w.r"}, {"matches": "^w"}),
        ("text", {"matches": "o"}, {"matches": "("}),
        ("text", {"beginsWith": "He", "maxLength": 1}, {"beginsWith": "He", "minLength": 2}),
        ("text", {"type": "array"}, {"type": "string"}),
        ("questions", {"endsWith": "?"}, {"endsWith": "!"}),
        ("answers", {"noError": True}, {"notEmpty": True}),
        ("answers", {"notEmpty": False}, {"contains": "None"}),
        ("documents", {"any": {"hasProperty": "score"}}, {"any": {"hasProperty": "absent"}}),
        (
            "documents",
            {"each": {"property": {"path": "score", "greaterThan": 0.4}}},
            {"each": {"property": {"path": "score", "lessThan": 1}}},
        ),
        (
            "documents",
            {"property": [{"path": "[1].score", "type": "integer"}, {"path": "[0]"}]},
            {"property": [{"path": "[0]"}, {"path": "[2]"}]},
        ),
        ("default", {"hasProperty": "text[0]"}, {"hasProperty": "text[1]"}),
    ],
)
def test_matchers(lane, met, not_met):
    assert unmet({lane: met}, REPLY) == []
    assert len(unmet({lane: not_met}, REPLY)) == 1


def test_a_misspelt_matcher_is_named():
    expect = {"text": {"contain": "a", "property": [{"path": "[0]", "minlength": 1}]}}
    assert list(unknown(expect)) == ["contain", "minlength"]


def test_each_service_block_and_profile_is_a_subject(tmp_path):
    blocks = [{"profiles": ["p", "q"], "cases": [{"text": "x"}]}, {"cases": [{"text": "y"}]}]
    make_node(tmp_path, file="services.a.json", protocol="a://", test=blocks)
    make_node(tmp_path, file="services.b.json", protocol="b://")
    make_node(tmp_path, file="services.tool.json", protocol="tool://", lanes={})
    found = {each.name: (each.config, each.inputs) for each in subjects.read(tmp_path)}
    assert found == {
        "a-1-p": ({"profile": "p"}, "test block"),
        "a-1-q": ({"profile": "q"}, "test block"),
        "a-2": ({}, "test block"),
        "b": ({}, "generated"),
    }
    assert [each.config for each in subjects.read(tmp_path, config={"k": 1})] == [{"k": 1}] * 3


@pytest.mark.parametrize(
    ("definition", "said"),
    [
        ({"lanes": {}}, "takes no documents"),
        ({"lanes": {"image": []}}, "give --sample"),
        ({"test": {"requires": ["ROCKETRIDE_A_KEY"]}}, "requires ROCKETRIDE_A_KEY"),
        ({"test": {"controls": ["llm"], "cases": [{"text": "x"}]}}, "other nodes (llm)"),
    ],
)
def test_what_cannot_be_audited_says_why(tmp_path, definition, said):
    assert said in subjects.read(make_node(tmp_path / "a", **definition))[0].obstacle


def test_a_required_key_reaches_the_profile_by_name_alone(tmp_path, monkeypatch):
    monkeypatch.setenv("ROCKETRIDE_A_KEY", "secret")
    node = make_node(tmp_path / "llm_a", test={"requires": ["ROCKETRIDE_A_KEY"], "profiles": ["p"]})
    assert subjects.read(node)[0].config == {"profile": "p", "p": {"apikey": "${ROCKETRIDE_A_KEY}"}}


@pytest.mark.parametrize(
    ("test", "said"),
    [
        ({"cases": {}}, "`test.cases`"),
        ({"cases": [{"txet": "x"}]}, "case 1 needs an input lane"),
        ({"cases": [{"text": {"file": "absent.txt"}}]}, "names absent.txt"),
        ({"cases": [{"text": "x"}] * 51}, "at most 50"),
    ],
)
def test_a_bad_test_block_is_named(tmp_path, test, said):
    with pytest.raises(BadNode, match=said):
        subjects.read(make_node(tmp_path / "a", test=test))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_is_the_same_input_however_it_was_saved(tmp_path, encoding):
    (tmp_path / "testdata").mkdir()
    sample = tmp_path / "testdata" / "a.txt"
    sample.write_bytes("é\r\nb".encode(encoding))
    node = make_node(tmp_path / "nodes" / "a", test={"cases": [{"text": {"file": "a.txt"}}]})
    for samples in [], [sample]:
        assert subjects.read(node, samples)[0].cases[0].content == "é\nb"


@pytest.mark.parametrize(
    ("lane", "content", "text_of"),
    [
        ("questions", "Why?", lambda value: value["questions"][0]["text"]),
        ("documents", [{"page_content": "a", "type": "T"}], lambda value: value[0]["page_content"]),
        ("text", '{"a": ["b"]}', lambda value: value["a"][0]),
    ],
)
def test_the_token_goes_inside_a_structure(tmp_path, lane, content, text_of):
    node = make_node(tmp_path / "a", lanes={lane: []}, test={"cases": [{lane: content}]})
    groups = schedule.groups(subjects.read(node)[0].cases)
    marked = [each for group in groups for each in group.inputs if each.document.kind == "marked"]
    assert len({each.document.token for each in marked}) == 9
    for each in marked:
        assert each.document.token in text_of(json.loads(*each.chunks))
        assert b'"T ' not in each.chunks[0]


VARYING = {
    "nothing": lambda position: "",
    "a counter": lambda position: f"#{position}",
    "a die": lambda position: random.randint(1, 6),
    "a UUID": lambda position: uuid.UUID(int=random.getrandbits(128)),
    "a short id": lambda position: f"{random.getrandbits(16):04x}",
    "base64": lambda position: base64.b64encode(random.randbytes(9)).decode(),
    "a time": lambda position: f"2026-01-02T03:04:{random.uniform(0, 60):09.6f}+00:00",
    "a word": lambda position: random.choice(["Hello", "Hi", "Welcome"]),
    "an order": lambda position: " ".join(random.sample("abcdef", 6)),
}


@pytest.mark.parametrize("kind", VARYING)
def test_what_varies_is_no_difference_and_hides_none(kind):
    def results(order, count=lambda doc: doc + 5):
        return {
            f"doc{doc}": {"text": [f"{VARYING[kind](position)} words={count(doc)}"]}
            for position, doc in enumerate(order)
        }

    random.seed(kind)
    docs = range(15)
    for _ in range(50):
        tokens = {f"doc{doc}": f"token{doc}" for doc in docs}
        baseline = Baseline(results(docs), results(docs[::-1]), tokens)
        right, wrong = results(random.sample(docs, 15)), results(docs, lambda doc: 99)
        assert not any(baseline.difference(*each) for each in right.items())
        assert any(baseline.difference(*each) for each in wrong.items())


@pytest.mark.parametrize(
    ("control", "seen", "differs"),
    [
        ("connections=1", "connections=3", False),
        ("by conn-1", "by conn-2", False),
        ("took 51 ms", "took 50 ms", False),
        ("free: 99", "free: 97", False),
        ("code 200", "code 500", True),
        ("errors: 0", "errors: 1", True),
        ("chunks=1", "chunks=0", True),
        ("a b", "b a", True),
        ("a b", "", True),
    ],
)
def test_a_number_that_no_document_changes_may_move_a_little(control, seen, differs):
    results = {"a": {"text": [control]}, "b": {"text": [control]}}
    baseline = Baseline(results, results, {"a": "zqaqz", "b": "zqbqz"})
    assert bool(baseline.difference("a", {"text": [seen]})) == differs


def test_a_duration_that_follows_the_document_is_compared():
    results = {doc: {"text": [f"duration: {len(doc)}.5 s"]} for doc in ("a", "bb", "ccc")}
    baseline = Baseline(results, results, dict.fromkeys(results, "zqaqz"))
    assert baseline.difference("a", results["bb"])
