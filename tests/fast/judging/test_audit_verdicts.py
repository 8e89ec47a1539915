"""The audit's verdicts on made-up records of sound and of defective nodes."""

import hashlib

import pytest

from harness.benches.audit import fixes, record
from harness.benches.audit.record import Call, Document, Pipe, Raised, Record, Reply
from harness.benches.audit.verdicts import APART, CLAIMS, ROTATION, RUNS, THREADS, judge
from harness.model.trace import NOTE
from harness.model.trial import Trial
from tests.support.made_up import assessed, has, is_, mentions, only

HOOKS = ["open", "writeText", "close"]
TEXTS = {"a.txt": "apple", "b.txt": "berry", "c.txt": "cherry"}
A, B, C = TEXTS
CONDITIONS = "pinned", "rotating", "overlapping", "pinned-again"
BOOM = Raised(type="ValueError", message="boom", place="node.py:7")


def document(name, kind, **fields):
    given = {"case": f"case {name[0]}", "token": f"zq{name[0]}qz", "lane": "text", "digest": name}
    return Document(name=name, kind=kind, **given | fields)


DOCUMENTS = [document(A, "case"), document(B, "copy"), document(C, "marked")]


def reply(text, **fields):
    return Reply(body={"objectId": "1", "text": [text]}, **fields)


def calls_of(condition):
    """Thread 11, and then 22 and 33. Rotation moves each `writeText`, and each later document."""
    steps = [(doc, hook) for doc in TEXTS for hook in HOOKS]
    if condition == "overlapping":
        steps.sort(key=lambda step: HOOKS.index(step[1]))
    calls = [Call(hook="beginGlobal", thread=11, entered=0, left=1)]
    for number, (doc, hook) in enumerate(steps):
        turn = {"rotating": number % 2, "overlapping": number % 3}.get(condition, 0)
        start, took = 10 + 10 * number, 15 if condition == "overlapping" else 5
        thread = 11 * (1 + turn)
        calls.append(Call(hook=hook, doc=doc, thread=thread, entered=start, left=start + took))
    return calls


SOUND = Record(
    node="node",
    outputs=["text"],
    documents=DOCUMENTS,
    pipes={
        condition: Pipe(
            ending="finished",
            defines=HOOKS,
            calls=calls_of(condition),
            replies={name: reply(text) for name, text in TEXTS.items()},
        )
        for condition in CONDITIONS
    },
)


def altered(*changes, **fields):
    """The sound record, with changes such as those that `pipe` and `call` return."""
    pipes = dict(SOUND.pipes)
    for conditions, change in changes:
        for condition in [conditions] if isinstance(conditions, str) else conditions:
            pipes[condition] = pipes[condition].model_copy(update=change(pipes[condition]))
    return SOUND.model_copy(update={"pipes": pipes, **fields})


def pipe(conditions, **fields):
    return conditions, lambda _: fields


def call(conditions, of=..., at=..., **fields):
    """Changes each call of the document `of` and the hook `at`."""

    def changed(each):
        fits = of in (..., each.doc) and at in (..., each.hook)
        return each.model_copy(update=fields) if fits else each

    return conditions, lambda old: {"calls": list(map(changed, old.calls))}


def replies(conditions, new):
    """A reply is a `Reply`, a text, or `None` for none."""
    made = {doc: reply(each) if isinstance(each, str) else each for doc, each in new.items()}
    return conditions, lambda old: {"replies": {k: v for k, v in (old.replies | made).items() if v}}


def without(condition):
    return altered(pipes={key: each for key, each in SOUND.pipes.items() if key != condition})


def expecting(index, text):
    documents = list(DOCUMENTS)
    documents[index] = documents[index].model_copy(update={"expect": {"text": {"contains": text}}})
    return documents


def expect(made, verdicts, claim=None, *words, fix=None):
    """`verdicts` has the first letter of each claim's. The rest is about `claim`."""
    outcomes = judge(made).outcomes
    names = {"p": "passes", "f": "fails", "i": "inconclusive", "w": "waived"}
    assert [outcomes[each].verdict for each in CLAIMS] == [names[x] for x in verdicts], outcomes
    for outcome in outcomes.values():
        mentions(outcome.reason)
    if claim:
        mentions(outcomes[claim].reason, *words)
        assert outcomes[claim].fix == fix
        return outcomes[claim].reason
    return None


LENGTH_VARIES = [replies("pinned-again", {A: "apple pie"})]


def test_a_sound_node_passes_with_nothing_to_note():
    expect(SOUND, "pppp", RUNS, "1 generated text ")
    expect(SOUND, "pppp", ROTATION, "3 documents ", "results when the thread changed,", "2 threads")
    expect(SOUND, "pppp", THREADS, "results with several documents open,", "3 threads")
    expect(altered(inputs="sample"), "pppp", RUNS, "1 sample ")
    expect(altered(inputs="test block"), "pppp", RUNS, "1 test case ")
    assert "of 12 results" in judge(SOUND).outcomes[APART].reason
    assert judge(SOUND).notes == []


# The control.


@pytest.mark.parametrize(
    ("made", "words"),
    [
        (altered(obstacle="no lanes"), ["no lanes"]),
        (without("pinned"), ["no record"]),
        (altered(call("pinned", B, "writeText", hook="other")), ["deliver case b", "text lane"]),
        (altered(replies("pinned", {A: None})), ["deliver case a"]),
        (altered(pipe("pinned", defines=[])), ["sent text", "no hook"]),
        (altered(pipe("pinned", defines=["beginGlobal"])), ["only beginGlobal"]),
        (altered(pipe("pinned", defines=["open", "writeImage"])), ["only open and writeImage"]),
        (altered(call("pinned", C, thread=22)), ["one thread"]),
        (altered(replies("pinned", {C: None})), ["has a reply"]),
    ],
)
def test_a_control_that_did_not_run_as_it_should_decides_nothing(made, words):
    expect(made, "iiii", RUNS, *words)
    expect(made, "iiii", THREADS, RUNS)
    assert judge(made).notes == []


def test_a_node_needs_no_write_hook_and_may_start_on_another_thread():
    expect(altered(pipe("pinned", defines=["close"]), call("pinned", None, thread=5)), "pppp")


@pytest.mark.parametrize(
    ("change", "fix", "words"),
    [
        (call("pinned", None, error=BOOM), fixes.START, "beginGlobal on thread 11 raised"),
        (call("pinned", A, "close", error=BOOM), fixes.CASE, "ValueError: boom (node.py:7)."),
        (call("pinned", B, "open", error=BOOM), fixes.CASE, "open of b.txt on thread 11"),
        (replies("pinned", {A: Reply(body={"objectId": 1, "error": "no"})}), fixes.CASE, '"no"'),
        (replies("pinned", {A: Reply(body={})}), fixes.CASE, "no reason"),
        (replies("pinned", {A: reply("", unmet=["one", "two"])}), fixes.CASE, "(case a), one."),
        (pipe("pinned", ending="exited"), fixes.EXIT, "after close of c.txt"),
    ],
)
def test_a_node_that_fails_on_one_thread(change, fix, words):
    assert "Before it" not in expect(altered(change), "fiii", RUNS, words, fix=fix)


def test_a_case_must_meet_its_expect():
    expect(altered(documents=expecting(0, "apple")), "pppp")
    made = altered(documents=expecting(0, "pear"))
    expect(made, "fiii", RUNS, '"pear"', "ran open on thread 11", fix=fixes.CASE)


def test_a_node_that_remembers_may_fail_a_copy_of_a_case():
    expect(altered(call("pinned", B, error=BOOM), remembers=True), "pppw", APART, "No leak")
    expect(altered(call("pinned", A, error=BOOM), remembers=True), "fiii")


def test_a_hang_or_an_exit_names_the_hook():
    open_calls = [call(CONDITIONS, doc, "close", left=None) for doc in (A, B, C)]
    made = altered(*open_calls, pipe("pinned", ending="hung", waited_s=5))
    expect(made, "fiii", RUNS, "close of a.txt", "after 5 s.", fix=fixes.HANG)
    made = altered(*open_calls, pipe("pinned", ending="exited"))
    expect(made, "fiii", RUNS, "during close of c.txt", fix=fixes.EXIT)
    stuck = call("rotating", B, "open", stuck_at="node.py:9")
    made = altered(stuck, pipe("rotating", ending="hung"))
    expect(made, "pfpi", ROTATION, ", at node.py:9", "close of a.txt on thread 11", fix=fixes.LOCK)


def missing(name, module=""):
    return Raised(type="ModuleNotFoundError", message=f"No module named '{name}'", module=module)


ENGINE_PACKAGES = (
    "ai engLib nodes rocketlib rocketride certifi charset_normalizer cryptography fastapi httpx "
    "json5 numpy PIL pydantic requests urllib3 uvicorn websockets"
)


@pytest.mark.parametrize(
    ("hook", "error", "fields", "unmet"),
    [
        ("requirements", BOOM, {}, "requirements.txt"),
        ("import", missing("torch", "ai.common"), {}, "ai.common lacks"),
        ("import", missing("torch", "mine"), {}, None),
        ("import", Raised(type="OSError", message="", module="ai.common"), {}, None),
        ("import", missing("numpy"), {}, None),
        ("import", missing("typo"), {"reference": True}, None),
        ("import", missing("typo"), {"reference": True, "has_requirements": True}, "real engine"),
        ("import", missing("nodes.mine.typo"), {"reference": True}, None),
        ("import", BOOM, {"reference": True, "has_requirements": True}, None),
        ("open", Raised(type="E", message="the reference engine lacks x"), {"reference": 1}, "x"),
        ("open", Raised(type="E", message="provision.reference has no x"), {"reference": 1}, "x"),
    ],
)
def test_what_the_engine_lacks_is_no_failure_of_the_node(hook, error, fields, unmet):
    made = altered(call("pinned", None, hook=hook, error=error), **fields)
    if unmet:
        expect(made, "iiii", RUNS, unmet)
    else:
        expect(made, "fiii")


def test_a_real_engines_own_packages_are_beyond_the_reference_engine():
    for name in ENGINE_PACKAGES.split():
        expect(altered(call("pinned", None, error=missing(name)), reference=True), "iiii")


def test_an_import_that_the_node_can_do_without_is_no_need():
    def catching(error):
        return altered(pipe("rotating", caught={A: error}), reference=True)

    expect(catching(missing("numpy", "ai.common")), "pppp")
    expect(catching(Raised(type="E", message="the reference engine lacks x")), "iiii")


# Rotation and threads.


@pytest.mark.parametrize(
    ("condition", "verdicts", "claim", "fix"),
    [
        ("rotating", "pfpp", ROTATION, fixes.THREAD_BOUND),
        ("overlapping", "ppfp", THREADS, fixes.SHARED),
    ],
)
def test_an_exception_or_another_result_under_a_condition_fails_it(condition, verdicts, claim, fix):
    raises, changes = call(condition, B, "close", error=BOOM), replies(condition, {A: "pear"})
    assert "wrong" not in expect(altered(raises), verdicts, claim, "boom", fix=fix)
    expect(altered(changes), verdicts, claim, 'is "pear", not "apple"', "It ran open", fix=fix)
    expect(altered(raises, changes), verdicts, claim, "boom", "2 of 3 documents", fix=fix)
    made = altered(changes, documents=expecting(0, "apple"))
    expect(made, verdicts, claim, "does not meet contains", fix=fix)
    made = altered(changes, pipe(condition, caught={A: BOOM}))
    expect(made, verdicts, claim, "It caught ValueError", fix=fix)


@pytest.mark.parametrize(
    ("message", "fix"),
    [
        ("SQLite objects created in a thread can only", fixes.CONNECTION),
        ("cannot release un-acquired lock", fixes.LOCK),
        ("release unlocked lock", fixes.LOCK),
        ("Event loop is closed", fixes.EVENT_LOOP),
        ("attached to a different loop", fixes.EVENT_LOOP),
    ],
)
def test_a_known_error_has_its_own_fix(message, fix):
    error = Raised(type="Error", message=message)
    made = altered(call("rotating", B, "close", error=error))
    expect(made, "pfpp", ROTATION, f"Error: {message}.", fix=fix)
    made = altered(replies("rotating", {A: "pear"}), pipe("rotating", caught={A: error}))
    expect(made, "pfpp", ROTATION, fix=fix)


@pytest.mark.parametrize(
    ("condition", "doc", "hook", "message", "other"),
    [
        ("overlapping", B, "close", "", "writeText of c.txt on thread 33"),
        ("overlapping", B, "close", "made in 11", "open of a.txt on thread 11"),
        ("rotating", B, "close", "made in 11", "writeText of b.txt on thread 11"),
        ("rotating", A, "open", "", None),
    ],
)
def test_the_witness_names_the_other_thread(condition, doc, hook, message, other):
    made = altered(
        call(condition, doc, hook, error=Raised(type="Error", message=message)),
        call(condition, A, "close", thread=22),
    )
    reason = judge(made).outcomes[THREADS if condition == "overlapping" else ROTATION].reason
    assert reason.partition(" Before it, ")[2] == (f"{other} had run." if other else "")


@pytest.mark.parametrize(
    ("hook", "message", "named"),
    [
        ("beginGlobal", "made in 55", True),
        ("beginGlobal", "", False),
        ("import", "made in 55", False),
        ("requirements", "made in 55", False),
    ],
)
def test_on_one_thread_only_an_error_that_names_another_points_to_it(hook, message, named):
    error = Raised(type="Error", message=message)
    made = altered(call("pinned", None, hook=hook, thread=55), call("pinned", A, error=error))
    assert ("on thread 55" in judge(made).outcomes[RUNS].reason) == named


def test_the_witness_names_the_documents_that_were_open_meanwhile():
    def witness(condition, claim, *changes):
        return judge(altered(replies(condition, {A: "pear"}), *changes)).outcomes[claim].reason

    beside = witness("overlapping", THREADS).partition(", beside ")[2]
    assert beside == "b.txt on thread 22 and c.txt on thread 33."
    assert witness("rotating", ROTATION).endswith("writeText on thread 22 and close on thread 11.")
    assert witness("rotating", ROTATION, pipe("rotating", defines=[])).endswith("ran no hook.")


def test_a_case_that_relies_on_the_one_before_it_is_not_held_to_its_expect():
    others = ["rotating", "overlapping", "pinned-again"]
    expect(altered(replies(others, {B: "pear"}), documents=expecting(1, "berry")), "pppp")


@pytest.mark.parametrize(
    ("made", "verdicts", "claim", "words"),
    [
        (without("rotating"), "pipi", ROTATION, "did not start again"),
        (without("overlapping"), "ppii", APART, "did not start again"),
        (
            altered(pipe("rotating", ending="refused"), call("rotating", None, error=BOOM)),
            "pipi",
            ROTATION,
            "again. ValueError: boom",
        ),
        (without("pinned-again"), "piii", THREADS, "repeated"),
        (altered(pipe("pinned-again", ending="hung")), "piii", THREADS, "repeated"),
        (altered(call("pinned-again", error=BOOM)), "piii", THREADS, "repeated"),
        (altered(pipe("rotating", ending="hung")), "pipi", ROTATION, "did not finish"),
        (altered(pipe("rotating", ending="exited", calls=[])), "pipi", APART, "did not finish"),
        (altered(replies("overlapping", {B: None})), "ppii", THREADS, "did not finish"),
        (altered(call("rotating", at="writeText", hook="x")), "pipi", ROTATION, "No document"),
        (altered(call("rotating", at="open", thread=11)), "pipi", ROTATION, "never changed"),
        (altered(pipe("rotating", calls=calls_of("overlapping"))), "pipi", APART, "never changed"),
        (altered(pipe("overlapping", calls=calls_of("rotating"))), "ppii", THREADS, "same time"),
        (altered(call("overlapping", thread=11)), "ppii", THREADS, "same time"),
        (altered(call("overlapping", left=None)), "ppii", THREADS, "same time"),
    ],
)
def test_a_condition_that_was_not_seen_to_hold_passes_nothing(made, verdicts, claim, words):
    expect(made, verdicts, claim, words)


def test_only_two_documents_inside_hooks_at_once_are_an_overlap():
    def overlapping(doc, hook, left):
        one_by_one = pipe("overlapping", calls=calls_of("rotating"))
        return altered(one_by_one, call("overlapping", doc, hook, left=left))

    expect(overlapping(A, "close", 41), "pppp")
    expect(overlapping(A, "close", 40), "ppii")
    expect(overlapping(A, "open", 21), "ppii")


def test_one_document_that_changes_thread_is_a_rotation():
    by_document = pipe("rotating", calls=calls_of("overlapping"))
    moved = [by_document, call("rotating", C, thread=11), call("rotating", A, "close", thread=22)]
    expect(altered(*moved), "pppp")
    expect(altered(*moved, call("rotating", A, hook="open")), "pipi")


def test_a_node_that_should_give_output_and_gives_none_passes_nothing():
    silent = replies(CONDITIONS, dict.fromkeys(TEXTS, ""))
    expect(altered(silent), "piii", APART, "no output")
    expect(made := altered(silent, outputs=[]), "pppp")
    mentions(only(judge(made).notes), "no result")
    expect(altered(replies(CONDITIONS, {A: ""})), "pppp")


def test_results_that_cannot_be_compared_pass_only_by_an_expect():
    expect(altered(*LENGTH_VARIES), "piip", THREADS, "nothing was compared")
    expect(altered(*LENGTH_VARIES, documents=expecting(0, "apple")), "pppp")
    relying = replies("pinned-again", {B: "pear"})
    expect(altered(*LENGTH_VARIES, relying, documents=expecting(1, "berry")), "piip")


SQLITE = Raised(type="Error", message="SQLite objects created in a thread", place="node.py:9")
UNLOCKED = Raised(type="Error", message="release unlocked lock")


def test_an_error_of_threads_fails_the_control_even_in_a_marked_document():
    expect(altered(call("pinned", C, error=SQLITE)), "fiii", RUNS, "SQLite", fix=fixes.CONNECTION)


def test_an_error_of_threads_that_the_node_swallows():
    most = pipe("pinned", caught={A: UNLOCKED, B: SQLITE, C: BOOM})
    expect(altered(most), "fiii", RUNS, "2 documents", "unlocked", fix=fixes.LOCK)
    once = pipe(CONDITIONS, caught={A: SQLITE, B: BOOM})
    expect(altered(once), "pppp")
    expect(altered(once, documents=[DOCUMENTS[0], DOCUMENTS[2]]), "pppp")
    more = pipe("rotating", caught={A: UNLOCKED, B: UNLOCKED, C: SQLITE})
    expect(altered(once, more), "pipp", ROTATION, "for c.txt", "SQLite", fix=fixes.CONNECTION)
    loop = Raised(type="Error", message="no running event loop")
    expect(altered(pipe("rotating", caught={A: loop})), "pppp")


def test_a_misspelt_hook_matters_if_the_engine_called_the_right_one():
    expect(altered(pipe("pinned", misspelt={"on_close": "close"})), "iiii", RUNS, "on_close")
    expect(altered(pipe("pinned", misspelt={"write_image": "writeImage"})), "pppp")


def test_a_count_that_rises_beside_a_new_exception_is_no_gauge():
    rises = replies(CONDITIONS, {x: f"{x} 1" for x in TEXTS}), replies("rotating", {A: f"{A} 2"})
    caught = pipe("rotating", caught={A: BOOM})
    elsewhere = Raised(type="Error", message="", place="node.py:1")
    expect(altered(*rises), "pppp")
    expect(altered(*rises, caught), "pfpp")
    expect(altered(*rises, caught, pipe("pinned", caught={B: elsewhere})), "pfpp")
    expect(altered(*rises, caught, pipe("pinned", caught={B: elsewhere, C: BOOM})), "pppp")


# Keeping documents apart.


@pytest.mark.parametrize(
    ("text", "leaks"), [("a\nzqabcde", True), ("zqabcd", False), ("zqabcdx", False)]
)
def test_the_start_of_another_documents_token_is_a_leak(text, leaks):
    documents = [*DOCUMENTS[:2], document(C, "marked", token="zqabcdefqz")]
    made = altered(replies(CONDITIONS, {A: text}), documents=documents)
    if leaks:
        expect(made, "pppf", APART, "holds zqabcde, the start", fix=fixes.NEVER_RESET)
    else:
        expect(made, "pppp")


@pytest.mark.parametrize(
    ("condition", "verdicts", "fix", "how"),
    [
        ("pinned", "piif", fixes.NEVER_RESET, "one at a time on one thread."),
        (
            "pinned-again",
            "piif",
            fixes.NEVER_RESET,
            "one at a time on one thread, in reverse order.",
        ),
        ("rotating", "pfpf", fixes.THREAD_BOUND, "when the thread changed."),
        ("overlapping", "ppff", fixes.SHARED, "with several documents open."),
    ],
)
def test_another_documents_token_is_a_leak(condition, verdicts, fix, how):
    leak = replies(condition, {A: "apple ZQCQZ"})
    words = f"a.txt holds zqcqz, the token of c.txt, {how}", "It ran open", "other ran on thread "
    expect(altered(leak), verdicts, APART, *words, fix=fix)
    expect(altered(leak, remembers=True), verdicts[:3] + "w", APART, "zqcqz")


def test_the_other_documents_threads_are_named():
    leak = replies("overlapping", {A: "zqcqz"})
    expect(altered(leak), "ppff", APART, "other ran on thread 33.", fix=fixes.SHARED)


def test_a_documents_own_token_and_the_engines_fields_are_no_leak():
    own = Reply(body={"objectId": "1", "name": "zqaqz", "text": ["zqcqz"]})
    expect(altered(replies(CONDITIONS, {C: own})), "pppp")


def test_without_tokens_a_leak_is_another_documents_whole_result():
    unmarked = [*DOCUMENTS[:2], document(C, "copy")]

    def giving(new, *changes, documents=unmarked):
        return altered(replies("overlapping", {A: new}), *changes, documents=documents)

    expect(giving("cherry"), "ppff", APART, "a.txt is that of c.txt", fix=fixes.SHARED)
    expect(giving("cherry", documents=DOCUMENTS), "ppfp")
    expect(giving("berry", documents=DOCUMENTS[:2]), "ppff")
    expect(giving("pear"), "ppfp")
    expect(giving(Reply(body={"error": "no", "text": ["cherry"]})), "ppfp")
    expect(giving("", replies(CONDITIONS, {C: ""})), "ppfp")
    expect(giving("cherry", call("pinned-again", C, error=BOOM)), "ppfp")
    expect(giving("apple", replies(CONDITIONS, {C: "apple"})), "pppp")


def test_documents_that_are_all_alike_can_show_no_leak():
    def with_digests(digests):
        pairs = zip(DOCUMENTS, digests, strict=True)
        return altered(documents=[each.model_copy(update={"digest": x}) for each, x in pairs])

    expect(with_digests("xxx"), "pppi", APART, "alike")
    expect(with_digests("xxy"), "pppp")


@pytest.mark.parametrize(("later", "verdicts"), [("sum 14", "pppf"), ("sum 13", "pppp")])
def test_a_first_case_that_fails_when_it_comes_last_kept_more_than_a_count(later, verdicts):
    changes = replies(CONDITIONS, {A: "sum 10"}), replies("pinned-again", {A: later})
    made = altered(*changes, documents=expecting(0, "sum 10"))
    if verdicts == "pppf":
        expect(made, verdicts, APART, "not after others", "sum 14", fix=fixes.NEVER_RESET)
    else:
        expect(made, verdicts)
    expect(altered(*changes), "pppp")
    failing = call("pinned-again", A, error=BOOM)
    expect(altered(*changes, failing, documents=expecting(0, "sum 10")), "pppp")


def test_a_word_of_another_document_is_a_leak():
    documents = [each.model_copy(update={"words": [TEXTS[each.name]]}) for each in DOCUMENTS]
    forwards = replies(["pinned", "rotating"], {B: "berry apple"})
    made = altered(forwards, documents=documents)
    expect(made, "piif", APART, '"apple", from the text of a.txt', fix=fixes.NEVER_RESET)
    expect(altered(forwards, call("rotating", C, error=BOOM), documents=documents), "pfip")


def test_a_hash_that_depends_on_the_order_may_hide_a_leak():
    def hashes(seed):
        return {doc: hashlib.sha256(f"{seed}{doc}".encode()).hexdigest() for doc in TEXTS}

    made = altered(replies(CONDITIONS, hashes(1)), replies("pinned-again", hashes(2)))
    expect(made, "pppi", APART, "hash", fix=fixes.NEVER_RESET)


@pytest.mark.parametrize(
    ("made", "words"),
    [
        (altered(left_out=["audio"]), ["lanes: audio"]),
        (altered(pipe("pinned", defines=[*HOOKS, "writeImage"])), ["reached writeImage."]),
        (altered(call("pinned", C, error=BOOM)), ["1 of 3 documents", "boom"]),
        (altered(*LENGTH_VARIES, replies(CONDITIONS, {C: "zqcqz"})), ["in text, whose length"]),
        (
            altered(documents=[document(A, "case", expect={"text": {"eq": 1}}), *DOCUMENTS[1:]]),
            ["eq"],
        ),
        (altered(replies("pinned-again", {C: Reply(body={})})), ["1 of 3", "error: none"]),
        (altered(replies("pinned-again", {A: "pear"})), ["in text vary"]),
        (altered(pipe("rotating", caught={A: BOOM})), ["thread changed", "boom"]),
    ],
)
def test_what_was_not_seen_is_noted(made, words):
    expect(made, "pppp")
    (note,) = judge(made).notes
    mentions(note, *words)


def test_an_exception_that_the_node_always_catches_is_not_noted():
    assert judge(altered(pipe(CONDITIONS, caught={A: BOOM}))).notes == []


# From a trace to the metrics that the claims check.


def audited(notes, variant="node"):
    events = notes and [{"event": NOTE, "body": note} for note in notes]
    trial = Trial("audit", variant, "linux", "v1", case="mine")
    return assessed(trial, events, {"wall_s": 1}, imported=notes is None)


def test_a_record_survives_its_trace():
    made = altered(call("rotating", B, error=BOOM), pipe("pinned", caught={A: BOOM}))
    assert record.from_notes(record.to_notes(made)) == made


def test_each_outcome_becomes_a_count_of_failures_or_none():
    notes = list(record.to_notes(altered(left_out=["audio"])))
    is_(found := audited(notes), "ok")
    has(found.metrics, events=len(notes), first_token="zqaqz", documents=3, wall_s=1)
    has(found.metrics, control_failures=0, leak_failures=0, leak_witness=[])
    mentions(only(found.metrics["notes"]), "audio")

    made = altered(call("rotating", B, error=BOOM), replies("overlapping", {A: None}))
    found = audited(list(record.to_notes(made)))
    is_(found, "check", f"it fails {ROTATION};", f"; inconclusive: {THREADS} and {APART}")
    reason = judge(made).outcomes[ROTATION].reason
    has(found.metrics, rotation_failures=1, threads_failures=None, threads_witness=[])
    has(found.metrics, rotation_witness=[f"mine: {reason}"])
    has(found.metrics, rotation_outcome=["fails", reason, *fixes.THREAD_BOUND])

    is_(found := audited(list(record.to_notes(altered(remembers=True))), "remembering"), "ok")
    has(found.metrics, leak_failures=None)
    is_(found := audited([{"audit": {"node": "node"}}]), "check")
    has(found.metrics, control_failures=None, first_token="")


@pytest.mark.parametrize(
    ("notes", "why"),
    [
        (None, "no record"),
        ([], "no record"),
        ([{"audit": {}}], "not as expected"),
        ([{"document": {}}], "not as expected"),
    ],
)
def test_an_audit_without_a_whole_record_is_invalid(notes, why):
    is_(audited(notes), "invalid", why)
