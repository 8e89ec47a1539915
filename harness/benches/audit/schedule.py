"""The documents of an audit, and the order and threads of their calls under each condition."""

import hashlib
import itertools
import json
import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from harness.benches.audit.memory import words_of
from harness.benches.audit.record import Condition, Document
from harness.benches.audit.subjects import MEDIA_LANES, Case, as_structure

WIDTH = 3
"""How many documents are open at once, and how many threads take turns."""
_KEPT_WORDS = 2_000
_TEXT_KEYS = {"text", "page_content", "answer"}

Action = Literal["open", "write", "close"]
Pattern = Literal["in order", "reversed", "staggered", "together"]


@dataclass(frozen=True)
class Input:
    document: Document
    mime_type: str
    chunks: Sequence[bytes]

    @property
    def actions(self) -> list[Action]:
        writes: list[Action] = ["write"] * len(self.chunks)
        return ["open", *writes, "close"]


@dataclass(frozen=True)
class Group:
    """Documents that are open at once in the overlapping condition."""

    inputs: Sequence[Input]
    pattern: Pattern


@dataclass(frozen=True)
class Step:
    """One call of the engine for each of some documents, all at the same moment."""

    action: Action
    threads: dict[str, int]
    """By document."""


def groups(cases: Sequence[Case]) -> list[Group]:
    """Each case once as it was written, and then in each pattern."""
    numbers = itertools.count(1)
    padded = list(itertools.islice(itertools.cycle(cases), -(-len(cases) // WIDTH) * WIDTH))

    def make(pattern: Pattern, some: Sequence[Case], *, marked: bool) -> Iterator[Group]:
        for start in range(0, len(some), WIDTH):
            chosen = some[start : start + WIDTH]
            yield Group(
                [_input(each, next(numbers), marked, len(cases)) for each in chosen], pattern
            )

    return [
        *make("in order", padded, marked=False),
        *make("reversed", padded, marked=True),
        *make("staggered", padded, marked=True),
        *make("together", padded, marked=False),
        *make("together", [case for case in cases for _ in range(WIDTH)], marked=True),
    ]


def steps(condition: Condition, plan: Sequence[Group]) -> Iterator[Step]:
    if condition == "overlapping":
        for group in plan:
            yield from _overlapping(group)
        return
    inputs = [each for group in plan for each in group.inputs]
    # The second control goes backwards, so that whatever counts documents differs from the first.
    for number, each in enumerate(inputs[::-1] if condition == "pinned-again" else inputs):
        for position, action in enumerate(each.actions):
            thread = (number + position) % WIDTH if condition == "rotating" else 0
            yield Step(action, {each.document.name: thread})


def carrier(lane: str) -> str:
    """The lane on which a lane's input is sent. The auditor turns it back."""
    return "text" if lane in ("table", "answers") else lane


def _overlapping(group: Group) -> Iterator[Step]:
    """A document keeps one thread, so that what fails here is not what rotation finds."""
    calls = []
    for thread, each in enumerate(group.inputs):
        for position, action in enumerate(each.actions):
            stage = 9 if action == "close" else position
            moment = {
                "in order": (stage, thread),
                "reversed": (stage, -thread if position else thread),
                # Each opens after the last has written, and that one closes before this writes.
                "staggered": (thread + 1, 1) if action == "close" else (thread, 2 * position),
                "together": (stage, 0),
            }[group.pattern]
            calls.append((moment, action, each.document.name, thread))
    for (_, action), together in itertools.groupby(sorted(calls), lambda call: call[:2]):
        yield Step(action, {name: thread for *_, name, thread in together})


def _input(case: Case, number: int, marked: bool, cases: int) -> Input:
    token = _token(number)
    plain = _encoded(case.content)
    chunks = [_encoded(part) for part in _marked(case, token, number)] if marked else [plain]
    first = number <= cases
    has_text = first and not isinstance(case.content, bytes)
    words = sorted(set(words_of(case.content))) if has_text else []
    document = Document(
        name=f"doc{number:02}-{token}.txt",
        case=case.name,
        token=token,
        kind="case" if first else "copy" if chunks == [plain] else "marked",
        lane=case.lane,
        digest=hashlib.sha256(b"".join(chunks)).hexdigest()[:16],
        expect=case.expect if first else None,
        words=words if len(words) <= _KEPT_WORDS else [],
    )
    # The engine sends what it has no lane for as tags.
    by_lane = "application/octet-stream" if case.lane == "tags" else f"lane/{carrier(case.lane)}"
    return Input(document, case.mime_type or by_lane, chunks)


def _token(number: int) -> str:
    """Letters alone and a palindrome, so that it survives redaction of digits and reversal."""
    letters = "bcdfghjkmnpstvwx"
    digits = f"{random.getrandbits(8):02x}{number:03x}"  # No two of one audit start alike.
    half = "zq" + "".join(letters[int(digit, 16)] for digit in digits)
    return half + half[-2::-1]


def _marked(case: Case, token: str, number: int) -> list[Any]:
    """The content with the token in its text. Texts vary in length, so that any count varies."""
    content = case.content
    if isinstance(content, bytes) or case.lane in MEDIA_LANES:
        return [content]
    if not isinstance(content, str):
        return [_mark_inside(content, token, number, case.lane in ("text", "tags", "table"))]
    if (structure := as_structure(content)) is not None:
        return [_mark_inside(structure, token, number, anywhere=True)]
    # Some nodes read only the start of a text, and some can't take a word there. The last
    # document, with which the second control begins, has the first form.
    return [
        [f"{token} {content}\n{content} {token}"],
        [f"{content} {token}"],
        [f"{content} {token}\n", f"{token} {content} {token} {token}"],
    ][number % WIDTH]


def _mark_inside(value: Any, token: str, number: int, anywhere: bool, key: str = "") -> Any:
    if isinstance(value, dict):
        anywhere = anywhere or key in _TEXT_KEYS
        return {k: _mark_inside(item, token, number, anywhere, k) for k, item in value.items()}
    if isinstance(value, list):
        return [_mark_inside(item, token, number, anywhere, key) for item in value]
    if isinstance(value, str) and (anywhere or key in _TEXT_KEYS):
        return value + f" {token}" * (1 + number % WIDTH)
    return value


def _encoded(content: Any) -> bytes:
    if isinstance(content, bytes):
        return content
    written = content if isinstance(content, str) else json.dumps(content, ensure_ascii=False)
    return written.encode(errors="replace")
