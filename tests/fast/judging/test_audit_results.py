"""When two results of a node are the same, and when one meets a case's `expect`."""

import pytest

from harness.benches.audit import memory
from harness.benches.audit.compare import Baseline, words
from harness.benches.audit.expect import shown, unknown, unmet
from harness.benches.audit.record import Document
from tests.support.made_up import mentions, only

TOKENS = {"a": "zqaqz", "b": "zqbqz", "c": "zqcqz"}


def baseline(first, second, other=("x", "x")):
    """The controls' results for the document a, and `other` for b. A text stands for a body."""

    def results(*texts):
        bodies = [{"text": each} if isinstance(each, str) else each for each in texts]
        return dict(zip("ab", bodies, strict=True))

    return Baseline(results(first, other[0]), results(second, other[1]), TOKENS)


def test_a_result_is_words_by_path_without_the_engines_fields():
    engines = dict.fromkeys(["objectId", "name", "path", "result_types", "error"], "x")
    body = {**engines, "docs": [{"n": 1.5, "t": "At 10:30, go."}, {"n": None}], "empty": ""}
    assert words(body) == {"docs.n": ["1.5", "None"], "docs.t": ["At", "10:30", ",", "go", "."]}


@pytest.mark.parametrize(
    ("first", "second", "seen", "differs"),
    [
        ("a b", "a b", "a b", False),
        ("a b", "a b", "b a", True),
        ("a b", "a b", "a b c", True),
        ("a b", "a b", "a", True),
        ("a b", "a b", "", True),
        # What varies between the controls may be anything, and hides nothing else.
        ("id 1 ok", "id 2 ok", "id 3 ok", False),
        ("id 1 ok", "id 2 ok", "id 3 no", True),
        ("id 1 ok", "id 2 ok", "id 3", True),
        ("1 2 ok", "2 1 ok", "7 8 ok", False),
        ("p q ok", "q r ok", "s t ok", False),
        ("p q s t", "q r s t", "p q t s", True),
        # But it may not be missing.
        ("id 1", "id 2", "id None", True),
        ("id 1", "id 2", "id null", True),
        ("id None", "id 2", "id None", False),
        ("id 1", "id None", "id None", False),
        ("id 12345678", "id 87654321", "id nil", True),
        ("id 1234567", "id 87654321", "id nil", False),
        ("id 12345678", "id abcdefgh", "id nil", False),
        ("id 12345678", "id 87654321", "id 7", False),
        # An order that varies may be any order, of the same words.
        ("p q r", "q p r", "r q p", False),
        ("p q r", "q p r", "r q s", True),
        ("p q r 1", "q p r 2", "3 r q p", False),
        ("p q r 1", "q p r 2", "3 r q s", True),
        # Where the length varies, only the document's own token must stay.
        ("zqaqz", "ZQAQZ and more", "other zqaqz!", False),
        ("zqaqz", "ZQAQZ and more", "other", True),
        ("zqaqz", "and more", "other", False),
        ("more", "and zqaqz", "other", False),
        ("p zqbqz", "p q", "other", False),
        ("p zqaqz", "p zqaqz", "q zqaqz", True),
        # A number that is the document's own may not change, unless it is a duration.
        ("words 5", "words 5", "words 6", True),
        ("took a b 5", "took a b 5", "took a b 4", False),
        ("took a b c 5", "took a b c 5", "took a b c 4", True),
        ("a b c Elapsed 5", "a b c Elapsed 5", "a b c Elapsed 4", False),
        ("5 ms", "5 ms", "4 ms", False),
        ("5ms", "5ms", "4ms", False),
        ("5 Xms", "5 Xms", "4 Xms", True),
        ("5 a ms", "5 a ms", "4 a ms", True),
        ("took 5", "took 5", "took ages", True),
        ("took ages", "took ages", "took 5", True),
    ],
)
def test_only_what_the_controls_do_not_explain_is_a_difference(first, second, seen, differs):
    assert bool(baseline(first, second).difference("a", {"text": seen})) == differs


@pytest.mark.parametrize(
    ("seen", "differs"), [("3", False), ("5", False), ("6", True), ("2.0", True), ("1", True)]
)
def test_a_number_that_every_result_holds_may_rise(seen, differs):
    assert bool(baseline("2", "2", ("2", "2")).difference("a", {"text": seen})) == differs
    assert baseline("2 2", "2 2", ("2 x", "7 x")).difference("a", {"text": "3 3"})
    assert baseline("7", "7", ("2", "2")).difference("b", {"text": "3"})


def test_a_path_may_name_a_duration():
    timed = {"wall_ms": 5}
    assert baseline(timed, timed).difference("a", {"wall_ms": 4}) is None


@pytest.mark.parametrize("other", [("p 1", "p 2"), ("p q 1", "q p 2")])
def test_as_many_words_may_vary_as_did_in_any_document(other):
    known = baseline("r s t", "r s t", other)
    assert known.difference("a", {"text": "r s u"}) is None
    assert known.difference("a", {"text": "r v u"})


def test_an_order_that_varied_in_one_document_may_vary_in_any():
    assert baseline("p q", "q p", ("r s", "r s")).difference("b", {"text": "s r"}) is None


def test_a_new_path_is_a_difference_unless_paths_vary():
    seen = {"text": "p", "extra": "q"}
    assert baseline("p", "p").difference("a", seen) == 'extra is "q", not empty'
    assert baseline("p", {"text": "p", "id7": "q"}).difference("a", seen) is None
    assert baseline(seen, seen).difference("a", {"text": "p"}) == 'extra is empty, not "q"'
    assert baseline(seen, "p").difference("a", seen) is None


def test_the_paths_that_vary_are_known():
    first = {"same": "p", "id": "1", "order": "p q", "length": "p", "gone": "p"}
    known = baseline(first, {"same": "p", "id": "2", "order": "q p", "length": "p q", "new": "p"})
    assert (known.varying, known.uncompared) == (["id", "order"], ["gone", "length", "new"])


@pytest.mark.parametrize(
    ("second", "seen", "excerpt"),
    [
        ("a b c d e f,g h i j k", "a b c d e X,g h i j k", '"…b c d e X,g h i…", not "…b c d e f,'),
        ("a b c d e f,g h i j k", "X b c d e f,g h i j Y", '"X b c d e…"'),
        ("a b c d e f,g h i j k", "a b c d e f,X h i j k", '"…d e f,X h i j k"'),
        ("z b c d e f,g h i j k", "y b c d e X", '"…b c d e X"'),
        ("a b c d e f,g h i j k", "a b c d e f,", '"…d e f,"'),
        ("b a c d e f,g h i j k", "a b c d e f,g h i j X", '"…g h i j X"'),
    ],
)
def test_a_difference_quotes_the_words_around_it(second, seen, excerpt):
    said = baseline("a b c d e f,g h i j k", second).difference("a", {"text": seen})
    assert said.startswith(f"text is {excerpt}")


@pytest.mark.parametrize(
    ("first", "second", "moved"),
    [
        ("n 10", "n 13", False),
        ("n 10", "n 14", True),
        ("n 14 more", "n 10", True),
        ("n 10", "n many", False),
        ("n 10 more", "n 10", False),
        ("deadbeef", "deadbeef", False),
        ("deadbeef", "feedface", True),
        ({"one": "1"}, {"other": "9"}, False),
    ],
)
def test_a_sum_or_a_hash_moves_further_than_a_count_of_calls(first, second, moved):
    assert baseline(first, second).moved_beyond_counting("a", 3) is moved


def results(*texts):
    return {
        name: {"text": [text], "name": "cherry"} for name, text in zip("abcd", texts, strict=False)
    }


def carried(first, backwards, again=None, texts=("apple both", "berry both", "")):
    documents = [
        Document(
            name=name, case=name, token="", kind="case", lane="", digest="", words=text.split()
        )
        for name, text in zip("abc", texts, strict=False)
    ]
    orders = (results(*each, "") for each in (first, again or first, backwards))
    return list(memory.carried_words(documents, *orders))


def test_a_word_that_comes_with_the_order_is_from_another_document():
    mentions(only(carried(["", "x\nApple"], ["", ""])), 'b holds "apple"', "text of a")
    mentions(only(carried(["", ""], ["berry", ""])), 'a holds "berry"', "text of b")
    assert carried(["", "apple"], ["", ""], again=["", ""]) == []
    assert carried(["", "apple"], ["", "apple"]) == []
    assert carried(["", "both other"], ["", ""]) == []
    assert carried(["", "apple"], ["", ""], texts=["apple", ""]) == []
    assert carried(["", "apple"], ["", ""], texts=[]) == []
    assert memory.words_of("Größe, élan 42 abc") == ["grösse", "élan"]


@pytest.mark.parametrize(("before", "after", "grew"), [(2, 10, True), (2, 9, False), (0, 9, False)])
def test_a_word_that_piles_up_is_from_other_documents(before, after, grew):
    found = carried(["both " * before, ""], ["both " * after, ""])
    assert [f'a holds "both" {after} times' in each for each in found] == [True] * grew


@pytest.mark.parametrize(
    ("first", "again", "backwards", "depends"),
    [
        ("pqrs", "pqrs", "wxyz", True),
        ("pqrs", "pqrs", "pxyz", True),
        ("pqrs", "pqrs", "pqyz", False),
        ("pqrs", "pqrs", "srqp", False),
        ("pqrs", "klmn", "wxyz", False),
        ("pppp", "pppp", "wwww", False),
    ],
)
def test_a_hash_depends_on_the_order_if_only_the_order_changes_it(first, again, backwards, depends):
    orders = (results(*(letter * 16 for letter in each)) for each in (first, again, backwards))
    assert memory.depends_on_order(*orders) is depends


@pytest.mark.parametrize(
    ("matcher", "meets", "misses"),
    [
        ({"equals": "ab"}, ["ab"], ["abc", None]),
        ({"contains": "1"}, ["a1b", ["1"], 212], ["ab", ["a1"]]),
        ({"matches": "b+c"}, ["abbc"], ["ac", 5]),
        ({"beginsWith": "a"}, ["ab"], ["ba", 5]),
        ({"endsWith": "a"}, ["ba"], ["ab", 5]),
        ({"notEmpty": True}, ["a", 0], [None, "", [], {}]),
        ({"notEmpty": False}, ["", "a"], []),
        ({"minLength": 1}, ["a", [1], {"a": 1}], ["", 5]),
        ({"maxLength": 1}, ["a", 55], ["ab"]),
        ({"greaterThan": 1}, [1.5], [1, "2"]),
        ({"lessThan": 1}, [0.5], [1, "0"]),
        ({"hasProperty": "a[-1].b"}, [{"a": [1, {"b": None}]}], [{"a": []}, {"a": [1]}, {}]),
        ({"each": {"equals": 1}}, [[1, 1], []], [[1, 2], 1]),
        ({"any": {"equals": 1}}, [[2, 1]], [[2], [], 1]),
        ({"each": {"minLength": 1, "maxLength": 2}}, [["a"]], [["abc"]]),
        ({"each": None}, [[1]], [1]),
        ({"property": {"path": "a", "equals": 1}}, [{"a": 1}], [{"a": 2}, {}]),
        ({"property": [{"path": "a"}, {"minLength": 2}]}, [{"a": 1, "b": 2}], [{"a": 1}]),
        ({"unknown": 1}, [None], []),
        (None, [None], []),
    ],
)
def test_matchers(matcher, meets, misses):
    for value in [*meets, *misses]:
        found = unmet({"lane": matcher}, {"lane": value})
        assert len(found) == (value not in meets), value
        assert all(each.startswith("lane") for each in found)


def test_types_have_jsons_names():
    values = {"null": None, "boolean": True, "integer": 1, "number": 1.5, "string": ""}
    values |= {"array": [], "object": {}}
    for name, value in values.items():
        assert [each for each in values if not unmet({"x": {"type": each}}, {"x": value})] == [name]


@pytest.mark.parametrize(
    ("lanes", "value"),
    [
        ("text answers table classifications tags image audio video", ["ab", "x"]),
        ("questions", [{"questions": [{"text": "ab"}]}, "x"]),
        ("documents", [{"page_content": "ab"}, "x"]),
    ],
)
def test_on_a_known_lane_the_content_is_the_first_items_text(lanes, value):
    content = {"equals": "ab", "contains": "b", "matches": "b", "beginsWith": "a", "endsWith": "b"}
    for lane in lanes.split():
        assert unmet({lane: content | {"type": "array"}}, {lane: value}) == []
        wrong, short = unmet({lane: {"equals": "x", "minLength": 3}}, {f"{lane}_output": value})
        mentions(wrong, f"{lane}[0]", 'equals "x"', '"ab"')
        mentions(short, f"{lane} does not meet minLength 3")


def test_the_default_lane_is_the_whole_reply_and_every_lane_is_checked():
    assert unmet({"default": {"hasProperty": "a"}}, {"a": 1}) == unmet(None, {}) == []
    wanted = {"a": {"equals": 2}, "b": {"matches": "("}, "c": {"property": {"path": "x"}}}
    first, second, third = unmet(wanted, {"a": 1, "b": "", "c": [5]})
    mentions(first, "a does not")
    mentions(second, "b is malformed")
    mentions(third, "c has no x", "[5]")


def test_a_long_value_is_cut_short():
    assert shown("é" * 158) == f'"{"é" * 158}"'
    assert shown("é" * 159) == f'"{"é" * 159}…'


@pytest.mark.parametrize(
    ("label", "differs"), [("errors", True), ("Failed", True), ("open", False)]
)
def test_a_count_of_errors_may_not_rise(label, differs):
    for usual, seen in [
        (f"{label} 0", {"text": f"{label} 1"}),
        ({"a": {"b": {label: 0}}}, {"a": {"b": {label: 1}}}),
    ]:
        assert bool(baseline(usual, usual, (usual, usual)).difference("a", seen)) == differs


@pytest.mark.parametrize(
    ("first", "second", "differs"),
    [
        ("took 1 took 2", "took 1 took 2", False),
        ("took 1 took 2 took 3", "took 1 took 2 took 3", True),
        ("took 1 took 2 took 3", "took 1 took 7 took 3", False),
        ("took 1 a b c 2 3", "took 1 a b c 2 3", False),
    ],
)
def test_durations_that_follow_the_document_are_compared(first, second, differs):
    seen = {"text": first.replace("1", "9")}
    assert bool(baseline(first, second).difference("a", seen)) == differs


def test_keys_that_are_no_matchers_are_found_at_any_depth():
    inner = [{"path": "a", "each": {"any": {"deep": 1}}}, {"equals": {"data": 1}, "equal": 1}]
    found = unknown({"text": {"noError": True, "top": 1, "property": inner}, "other": None})
    assert sorted(found) == ["deep", "equal", "top"]


def test_a_path_that_only_some_results_have():
    both = {"text": "p", "extra": "zqaqz"}
    assert baseline("p", "p", [{"extra": "q"}] * 2).difference("a", both)
    assert baseline(both, "p").difference("a", {"text": "p"}) is None


@pytest.mark.parametrize(
    ("usual", "seen", "differs"),
    [("7", "4", False), ("8", "4", True), ("6", "3", True), ("0", "1", False)],
)
def test_a_count_of_what_is_free_may_fall_a_little_but_not_to_nearly_nothing(usual, seen, differs):
    assert bool(baseline(usual, usual, (usual, usual)).difference("a", {"text": seen})) == differs
