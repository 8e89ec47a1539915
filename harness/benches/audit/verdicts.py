"""Judge the record of an audit. Nothing here runs or imports the node."""

import itertools
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from harness import text
from harness.benches.audit import compare, expect, fixes, memory
from harness.benches.audit.fixes import Fix
from harness.benches.audit.record import Call, Condition, Document, Pipe, Raised, Record

RUNS = "node-runs"
ROTATION = "node-survives-rotation"
THREADS = "node-survives-threads"
APART = "node-keeps-documents-apart"
CLAIMS = RUNS, ROTATION, THREADS, APART

_REAL_ENGINE = "Use a real engine: add --engine v3.2.1, or set ENGINE_DIR."
_MISSING_MODULE = re.compile(r"No module named '(\w+)")
# What every node can import in a real engine, whatever its requirements.
_OF_A_REAL_ENGINE = {
    *("ai", "engLib", "nodes", "rocketlib", "rocketride", "certifi", "charset_normalizer"),
    *("cryptography", "fastapi", "httpx", "json5", "numpy", "PIL", "pydantic", "requests"),
    *("urllib3", "uvicorn", "websockets"),
}
_CONDITIONS: dict[Condition, str] = {
    "pinned": "one at a time on one thread",
    "rotating": "when the thread changed",
    "overlapping": "with several documents open",
    "pinned-again": "one at a time on one thread, in reverse order",
}


@dataclass(frozen=True)
class Outcome:
    verdict: Literal["passes", "fails", "inconclusive", "waived"]
    reason: str
    """For a failure, the witness."""
    fix: Fix | None = None


@dataclass(frozen=True)
class Judgement:
    outcomes: dict[str, Outcome]
    """By claim."""
    notes: list[str]
    """What the audit did not see, and what it saw that fails no claim."""


def judge(record: Record) -> Judgement:
    control = _control(record)
    if control.verdict != "passes":
        unknown = Outcome("inconclusive", f"{RUNS} is the control, and it did not pass.")
        return Judgement({**dict.fromkeys(CLAIMS, unknown), RUNS: control}, [])
    audit = _Audit(record)
    outcomes = {
        RUNS: control,
        ROTATION: audit.survives("rotating"),
        THREADS: audit.survives("overlapping"),
        APART: audit.keeps_apart(),
    }
    return Judgement(outcomes, list(audit.notes()))


def _control(record: Record) -> Outcome:
    pipe = record.pipes.get("pinned")
    if record.obstacle or pipe is None:
        return Outcome("inconclusive", f"The node never ran: {record.obstacle or 'no record.'}")
    if need := _unmet_need(record):
        return Outcome("inconclusive", need)
    if failed := next((call for call in pipe.calls if call.error and call.doc is None), None):
        return _raised(pipe, failed, fixes.START)
    if cut := _cut_short(pipe, fixes.HANG):
        return cut
    # A token may spoil an input that has a format, so a marked document may fail here.
    kinds = ["case"] if record.remembers else ["case", "copy"]
    for doc in (doc for doc in record.documents if doc.kind in kinds):
        if failure := _failure(pipe, doc, fixes.CASE):
            return failure
        if not _worked(pipe, doc):
            return Outcome(
                "inconclusive",
                f"The engine did not deliver {doc.case} to the node. Check that its input has "
                f"the form that the {doc.lane} lane takes.",
            )
        if unmet := _unmet(pipe, doc, fixes.CASE):
            return unmet
    if failed := next((x for x in pipe.calls if x.error and fixes.is_of_threads(x.error)), None):
        return _raised(pipe, failed, fixes.CASE)  # No token is to blame for that.
    swallowed = [error for error in pipe.caught.values() if fixes.is_of_threads(error)]
    if len(swallowed) > len(record.documents) / 2:
        words = f"Even on one thread, the node caught this for {len(swallowed)} documents:"
        return Outcome(
            "fails", f"{words} {swallowed[0]}.", fixes.for_error(swallowed[0], fixes.CASE)
        )
    called = {call.hook for call in pipe.calls if call.doc}
    for name in (name for name, hook in pipe.misspelt.items() if hook in called):
        words = f"The node never ran its {name}: the engine calls {pipe.misspelt[name]}. Rename it."
        return Outcome("inconclusive", words)
    hooks = called & set(pipe.defines)
    writes = {hook for hook in pipe.defines if hook.startswith("write")}
    if not hooks or (writes and not writes & hooks):
        lanes = text.listed(doc.lane for doc in record.documents)
        own = f"only {text.listed(pipe.defines)}" if pipe.defines else "no hook"
        return Outcome(
            "inconclusive",
            f"The node never ran: it was sent {lanes}, and its IInstance defines {own}. "
            "Check the hooks' names, and `lanes` in its definition.",
        )
    if len({call.thread for call in pipe.calls if call.doc}) != 1:
        return Outcome("inconclusive", "The control did not stay on one thread.")
    if any(doc.name not in pipe.replies for doc in record.documents):
        return Outcome("inconclusive", "Not every document of the control has a reply.")
    cases = sum(doc.kind == "case" for doc in record.documents)
    origin = {"test block": "test case", "sample": "sample", "generated": "generated text"}
    return Outcome("passes", f"{text.count(cases, origin[record.inputs])} ran on one thread.")


def _unmet_need(record: Record) -> str | None:
    """What the node needs and this engine lacks. That is no failure of the node."""
    for pipe in record.pipes.values():
        errors = [(call.hook, call.error) for call in pipe.calls if call.error]
        for hook, error in [*errors, *(("", error) for error in pipe.caught.values())]:
            if hook == "requirements":
                return f"The engine could not install the node's requirements.txt: {error}"
            if hook and error.type == "ModuleNotFoundError" and error.module.startswith("ai."):
                return (
                    f"The engine's {error.module} lacks a package: {error}. If rrmatrix extracted "
                    "this bundle, set the engine's `trim: false` in the matrix file."
                )
            if record.reference and _is_beyond_reference(error, record, caught=not hook):
                return f"The node needs more than the reference engine has: {error}. {_REAL_ENGINE}"
    return None


def _is_beyond_reference(error: Raised, record: Record, *, caught: bool) -> bool:
    if "reference engine lacks" in error.message or "provision.reference" in error.message:
        return True
    missing = _MISSING_MODULE.match(error.message)
    if not missing or caught:
        return False
    own = re.match(r"No module named '(local_)?nodes\.\w+\.", error.message)
    return not own and (record.has_requirements or missing[1] in _OF_A_REAL_ENGINE)


class _Audit:
    """A record whose control has passed."""

    def __init__(self, record: Record) -> None:
        self._record = record
        self._first = record.pipes["pinned"]
        self._second = record.pipes.get("pinned-again", Pipe(ending="refused"))
        self._sound = [
            doc
            for doc in record.documents
            if _worked(self._first, doc) and _worked(self._second, doc)
        ]
        """The documents that work in both controls. Only those can show what a condition does."""
        self._baseline = compare.Baseline(
            {doc.name: self._first.replies[doc.name].body for doc in self._sound},
            {doc.name: self._second.replies[doc.name].body for doc in self._sound},
            {doc.name: doc.token for doc in record.documents},
        )

    def survives(self, condition: Condition) -> Outcome:
        pipe = self._record.pipes.get(condition)
        if doubt := self._doubt_about_controls(pipe):
            return doubt
        assert pipe
        fix = fixes.THREAD_BOUND if condition == "rotating" else fixes.SHARED
        failures = [_failure(pipe, doc, fix) for doc in self._sound]
        wrong = [self._wrong_result(pipe, doc, fix) for doc in self._sound]
        count = sum(bool(a or b) for a, b in zip(failures, wrong, strict=True))
        if found := next(filter(None, [*failures, _cut_short(pipe, fixes.LOCK), *wrong]), None):
            tally = f" {count} of {len(self._sound)} documents went wrong." if count > 1 else ""
            return Outcome("fails", found.reason + tally, found.fix)
        if doubt := self._doubt_about(condition, pipe) or self._doubt_about_silence():
            return doubt
        if doubt := self._doubt_about_catching(pipe) or self._doubt_about_comparing():
            return doubt
        threads = len({call.thread for call in pipe.calls if call.doc})
        documents = text.count(len(self._sound), "document")
        how = _CONDITIONS[condition]
        return Outcome("passes", f"{documents} gave the same results {how}, on {threads} threads.")

    def keeps_apart(self) -> Outcome:
        leak = next(self._leaks(), None) or self._carried_over() or self._carried_words()
        if self._record.remembers:
            seen = f" {leak.reason}" if leak else " No leak was seen."
            return Outcome("waived", f"The node remembers on purpose, says its author.{seen}")
        if leak:
            return leak
        conditions: list[Condition] = ["rotating", "overlapping"]
        for condition in conditions:
            pipe = self._record.pipes.get(condition)
            if doubt := self._doubt_about_controls(pipe):
                return doubt
            assert pipe
            if doubt := self._doubt_about(condition, pipe):
                return doubt
        if len({doc.digest for doc in self._sound}) < 2:
            return Outcome(
                "inconclusive",
                "All documents were alike, since the input has no place for a token or the node "
                "refuses one. Give two different cases or samples.",
            )
        if (orders := self._orders()) and memory.depends_on_order(*orders):
            return Outcome(
                "inconclusive",
                "Each result holds a hash or encoded text that changes with the documents before "
                "it, and no token can be seen in that.",
                fixes.NEVER_RESET,
            )
        results = sum(len(pipe.replies) for pipe in self._record.pipes.values())
        return self._doubt_about_silence() or Outcome(
            "passes", f"None of {results} results held another document's token."
        )

    def notes(self) -> Iterator[str]:
        record, first = self._record, self._first
        if record.left_out:
            yield f"This engine lacks some of the node's lanes: {text.listed(record.left_out)}."
        if idle := set(first.defines) - {call.hook for call in first.calls}:
            yield f"No input reached {text.listed(sorted(idle))}."
        if skipped := len(record.documents) - len(self._sound):
            errors = (call.error for call in (*first.calls, *self._second.calls) if call.error)
            yield (
                f"{skipped} of {len(record.documents)} documents failed in a control and were left "
                f"out, as when a token spoils a format. The first error: {next(errors, 'none')}"
            )
        if unknown := [key for doc in record.documents for key in expect.unknown(doc.expect)]:
            yield f"As RocketRide does, it ignored what is no matcher: {text.listed(unknown)}."
        if not self._has_results():
            yield "The node gave no result, so only exceptions, hangs and exits could show."
        if paths := self._baseline.uncompared:
            yield f"Only tokens were compared in {text.listed(paths)}, whose length varies."
        if paths := [path for path in self._baseline.varying if path not in paths]:
            yield (
                f"Some words in {text.listed(paths)} vary by themselves, as times, ids and "
                "running totals do. Those were not compared."
            )
        usual = {(each.type, each.place) for each in first.caught.values()}
        for condition, pipe in record.pipes.items():
            unusual = (x for x in pipe.caught.values() if (x.type, x.place) not in usual)
            if error := next(unusual, None):
                yield f"The node caught an exception only {_CONDITIONS[condition]}: {error}"

    def _wrong_result(self, pipe: Pipe, doc: Document, fix: Fix) -> Outcome | None:
        if not _worked(pipe, doc):
            return None
        # A case may rely on the one before it, and then the reversed control does not meet it.
        if not _unmet(self._second, doc, fix) and (unmet := _unmet(pipe, doc, fix)):
            return unmet
        caught, usual = pipe.caught.get(doc.name), self._first.caught.values()
        # A number that rises beside a new exception is a status or a count of errors.
        strict = bool(caught) and not any(caught and x.place == caught.place for x in usual)
        body = pipe.replies[doc.name].body
        difference = self._baseline.difference(doc.name, body, strict=strict)
        if difference is None:
            return None
        reason = f"The result of {doc.name} changed: {difference}. {_route(pipe, doc.name)}"
        if caught:
            return Outcome("fails", f"{reason} It caught {caught}.", fixes.for_error(caught, fix))
        return Outcome("fails", reason, fix)

    def _leaks(self) -> Iterator[Outcome]:
        by_condition = {"rotating": fixes.THREAD_BOUND, "overlapping": fixes.SHARED}
        documents = self._record.documents
        for condition in "pinned", "pinned-again", "rotating", "overlapping":
            pipe = self._record.pipes.get(condition, Pipe(ending="refused"))
            for doc in (doc for doc in documents if doc.name in pipe.replies):
                body = pipe.replies[doc.name].body
                written = json.dumps(compare.result(body)).casefold()
                starts = re.findall(r"(?:\b|(?<=\\n))zq[a-z]{5,}\b", written)
                for other in (other for other in documents if other is not doc):
                    if other.token in written:
                        what = f"holds {other.token}, the token of {other.name}"
                    elif cut := next(filter(other.token.startswith, starts), None):
                        what = f"holds {cut}, the start of the token of {other.name}"
                    elif self._is_result_of(other, doc, body):
                        what = f"is that of {other.name}"
                    else:
                        continue
                    yield Outcome(
                        "fails",
                        f"The result of {doc.name} {what}, {_CONDITIONS[condition]}. "
                        f"{_route(pipe, doc.name)} The other ran on {_threads(pipe, other.name)}.",
                        by_condition.get(condition, fixes.NEVER_RESET),
                    )

    def _carried_over(self) -> Outcome | None:
        """The first case relies on no other, so its `expect` must also hold when it comes last."""
        doc = self._record.documents[0]
        unmet = _unmet(self._second, doc, fixes.NEVER_RESET) if doc in self._sound else None
        writes = sum(call.hook.startswith("write") for call in self._second.calls)
        if unmet and self._baseline.moved_beyond_counting(doc.name, writes):
            reason = f"A case passes as the first document, but not after others. {unmet.reason}"
            return Outcome("fails", reason, unmet.fix)
        return None

    def _carried_words(self) -> Outcome | None:
        orders = self._orders()
        reason = orders and next(memory.carried_words(self._sound, *orders), None)
        return Outcome("fails", reason, fixes.NEVER_RESET) if reason else None

    def _orders(self) -> tuple[memory.Results, memory.Results, memory.Results] | None:
        """The results in one order, in that order again, and backwards."""
        again = self._record.pipes.get("rotating")
        if not (again and all(_worked(again, doc) for doc in self._sound)):
            return None
        repeated = {doc.name: again.replies[doc.name].body for doc in self._sound}
        return self._baseline.first, repeated, self._baseline.second

    def _is_result_of(self, other: Document, doc: Document, body: compare.Body) -> bool:
        """For inputs such as images, which have no place for a token."""
        if any(each.kind == "marked" for each in self._sound) or "error" in body:
            return False
        baseline = self._baseline
        return (
            {doc.name, other.name} <= baseline.first.keys()
            and bool(compare.words(body) and baseline.difference(doc.name, body))
            and not baseline.difference(other.name, body)
        )

    def _doubt_about_controls(self, pipe: Pipe | None) -> Outcome | None:
        if pipe is None or pipe.ending == "refused":
            errors = [str(call.error) for call in pipe.calls if call.error] if pipe else []
            return Outcome("inconclusive", " ".join(["The node did not start again.", *errors]))
        if self._second.ending != "finished" or not self._sound:
            errors = [str(call.error) for call in self._second.calls if call.error][:1]
            return Outcome(
                "inconclusive",
                "The node failed when the control was repeated in a new pipe, so a failure can't "
                "be put down to threads. Each pipe gets the same documents: does it keep them "
                f"outside its process? {''.join(errors)}".strip(),
            )
        return None

    def _doubt_about(self, condition: Condition, pipe: Pipe) -> Outcome | None:
        """The thread ids must show that the condition held, for documents that gave results."""
        how = _CONDITIONS[condition]
        worked = {doc.name for doc in self._sound if _worked(pipe, doc)}
        if pipe.ending != "finished" or any(doc.name not in pipe.replies for doc in self._sound):
            return Outcome("inconclusive", f"The pipe did not finish its documents {how}.")
        if not worked:
            return Outcome("inconclusive", f"No document gave a result {how}.")
        calls = [call for call in pipe.calls if call.doc]
        if condition == "rotating":
            opened = {call.thread for call in calls if call.hook == "open"}
            moved = len({(call.doc, call.thread) for call in calls if call.doc in worked})
            if len(opened) < 2 or moved <= len(worked):
                return Outcome("inconclusive", "The thread never changed.")
        elif not any(_at_once(*pair) for pair in itertools.pairwise(calls)):
            return Outcome("inconclusive", "No two hooks ever ran at the same time.")
        return None

    def _doubt_about_silence(self) -> Outcome | None:
        if self._record.outputs and not self._has_results():
            return Outcome(
                "inconclusive",
                "The node gave no output for these inputs, so nothing was compared. Add a `test` "
                "block, or give --sample with an input that it acts on.",
            )
        return None

    def _doubt_about_catching(self, pipe: Pipe) -> Outcome | None:
        """The node may have reconnected, or it may have dropped a write that no result shows."""
        swallowed = [(doc, x) for doc, x in pipe.caught.items() if fixes.is_of_threads(x)]
        if len(swallowed) <= sum(map(fixes.is_of_threads, self._first.caught.values())):
            return None
        doc, error = swallowed[-1]
        words = f"The results were the same, but for {doc} the node caught {error}."
        return Outcome("inconclusive", words, fixes.for_error(error, fixes.THREAD_BOUND))

    def _doubt_about_comparing(self) -> Outcome | None:
        has_expect = any(
            doc.expect and not _unmet(self._second, doc, fixes.CASE) for doc in self._sound
        )
        if has_expect or not self._has_results() or self._baseline.compares_anything:
            return None
        return Outcome(
            "inconclusive",
            "The results vary in length by themselves and hold no token, so nothing was "
            "compared. Give the node's cases an `expect`.",
        )

    def _has_results(self) -> bool:
        return any(map(compare.words, self._baseline.first.values()))


def _worked(pipe: Pipe, doc: Document) -> bool:
    written = any(x.doc == doc.name and x.hook.startswith("write") for x in pipe.calls)
    return written and doc.name in pipe.replies and not _failure(pipe, doc, fixes.CASE)


def _failure(pipe: Pipe, doc: Document, fix: Fix) -> Outcome | None:
    if failed := next((call for call in pipe.calls if call.doc == doc.name and call.error), None):
        return _raised(pipe, failed, fix)
    reply = pipe.replies.get(doc.name)
    if reply and ("error" in reply.body or "objectId" not in reply.body):
        said = expect.shown(reply.body.get("error", "it gave no reason"))
        return Outcome("fails", f"The engine failed {doc.name} ({doc.case}): {said}.", fix)
    return None


def _unmet(pipe: Pipe, doc: Document, fix: Fix) -> Outcome | None:
    if (reply := pipe.replies.get(doc.name)) is None:
        return None
    unmet = expect.unmet(doc.expect, reply.body) if reply.unmet is None else reply.unmet
    if not unmet:
        return None
    return Outcome(
        "fails", f"In {doc.name} ({doc.case}), {unmet[0]}. {_route(pipe, doc.name)}", fix
    )


def _raised(pipe: Pipe, call: Call, fix: Fix) -> Outcome:
    assert call.error
    reason = f"{_who(call)} raised {call.error}.{_other_thread(pipe, call)}"
    return Outcome("fails", reason, fixes.for_error(call.error, fix))


def _cut_short(pipe: Pipe, fix_for_hang: Fix) -> Outcome | None:
    unfinished = [call for call in pipe.calls if call.left is None or call.stuck_at]
    if pipe.ending == "hung" and unfinished:
        call = unfinished[0]
        where = f", at {call.stuck_at}" if call.stuck_at else ""
        reason = f"{_who(call)} had not returned after {pipe.waited_s:g} s{where}."
        return Outcome("fails", reason + _other_thread(pipe, call), fix_for_hang)
    if pipe.ending == "exited" and pipe.calls:
        when = f"during {_who(unfinished[-1])}" if unfinished else f"after {_who(pipe.calls[-1])}"
        return Outcome("fails", f"The pipe's process exited {when}.", fixes.EXIT)
    return None


def _who(call: Call) -> str:
    of = f" of {call.doc}" if call.doc else ""
    return f"{call.hook}{of} on thread {call.thread}"


def _other_thread(pipe: Pipe, call: Call) -> str:
    """The thread that the exception names, or else the last other one that ran the node."""
    earlier = [x for x in pipe.calls if x.entered < call.entered and x.thread != call.thread]
    earlier = [x for x in earlier if x.hook not in ("requirements", "import")]
    message = call.error.message if call.error else ""
    named = [x for x in earlier if str(x.thread) in message]
    if not (named or len({x.thread for x in pipe.calls if x.doc}) > 1):
        return ""
    # A handle was most likely made by the first hook of the node's own on the thread that it names.
    candidates = named or earlier[::-1]
    other = min(
        candidates, key=lambda x: (x.hook not in pipe.defines, x.doc != call.doc), default=None
    )
    return f" Before it, {_who(other)} had run." if other else ""


def _route(pipe: Pipe, doc: str) -> str:
    """The document's own hooks with their threads, and who else was in the node meanwhile."""
    calls = [call for call in pipe.calls if call.doc == doc]
    hooks = dict.fromkeys(f"{x.hook} on thread {x.thread}" for x in calls if x.hook in pipe.defines)
    others = [
        f"{other.doc} on thread {other.thread}"
        for other in pipe.calls
        if calls and other.doc != doc and calls[0].entered < other.entered < calls[-1].entered
    ]
    meanwhile = f", beside {text.listed(others)}" if others else ""
    return f"It ran {text.listed(hooks) or 'no hook'}{meanwhile}."


def _threads(pipe: Pipe, doc: str) -> str:
    return text.listed(f"thread {call.thread}" for call in pipe.calls if call.doc == doc) or "none"


def _at_once(earlier: Call, later: Call) -> bool:
    overlap = earlier.left is not None and later.entered < earlier.left
    return overlap and earlier.thread != later.thread and earlier.doc != later.doc
