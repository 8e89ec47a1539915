"""What came of each document of a history, and where two results differ."""

import difflib
import hashlib
import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

ERROR, EXPECT = "(error)", "(expect)"
"""They stand beside the lanes in a result's parts."""

_WORD = re.compile(r"\w+\W*|\W+")
_WORD_CHARACTERS = 200
_ALIGNED_CHARACTERS = 4_000
_ANCHOR_CHARACTERS = 24


@dataclass(frozen=True)
class Raised:
    type: str
    message: str = ""
    place: str = ""
    """`file:line` in the node's own folder."""
    library: str = ""
    """The module that defines its type."""
    module: str = ""
    """The module in which it was raised."""
    missing: str = ""
    """The module that an import lacked, or lacked a name of."""


@dataclass(frozen=True)
class Failure:
    kind: Literal["raised", "hung", "exited", "rejected"]
    """`rejected` is the engine's word, with no exception in a hook that we watch."""
    component: str
    hook: str
    error: Raised


@dataclass(frozen=True)
class Delivery:
    """One write that left a component."""

    component: str
    lane: str
    passed: bool
    """It is the component's input, let through."""
    hook: str
    call: int
    place: str


@dataclass
class Result:
    """Of one document."""

    outputs: dict[tuple[str, str], list[Any]] = field(default_factory=dict)
    """By component and lane."""
    response: dict[str, Any] = field(default_factory=dict)
    """What was put into the reply."""
    parts: dict[tuple[str, str], str] = field(default_factory=dict)
    """All of the above as exact text, and whether it failed."""
    deliveries: list[Delivery] = field(default_factory=list)
    hooks: set[tuple[str, str]] = field(default_factory=set)
    failure: Failure | None = None
    caught: Raised | None = None
    """The last exception that a node handled itself."""
    unmet: list[str] = field(default_factory=list)
    lines: int = 0
    seconds: float = 0
    finished: bool = False

    @property
    def worked(self) -> bool:
        return self.finished and not self.failure

    def reply(self) -> dict[str, Any]:
        """As RocketRide's response node would give it, which is what an `expect` is about."""
        lanes = {
            lane: ["".join(f"{each}\n\n" for each in items)] if lane == "text" else items
            for (_, lane), items in self.outputs.items()
        }
        return lanes | self.response


class Slot(NamedTuple):
    """A word of a document's result when it is sent alone, or the gap before that word."""

    component: str
    lane: str
    offset: int
    is_gap: bool = False


def as_text(items: list[Any]) -> str:
    texts = (x if isinstance(x, str) else json.dumps(x, ensure_ascii=False) for x in items)
    return "\x1e".join(texts)


def changes(base: Result, other: Result) -> dict[Slot, str]:
    """What stands in each slot where the other differs. It takes time linear in their size."""
    found = {}
    for part in base.parts.keys() | other.parts.keys():
        before, after = base.parts.get(part, ""), other.parts.get(part, "")
        if part in base.parts and part not in other.parts and not before:
            found[Slot(*part, 0)] = "(nothing)"
        elif part not in base.parts and not after:
            found[Slot(*part, 0, is_gap=True)] = "(empty)"
        for offset, is_gap, words in _aligned(before, after, 0):
            found[Slot(*part, offset, is_gap)] = _brief(words)
    return found


def word_at(base: Result, slot: Slot) -> str:
    match = _WORD.match(base.parts.get((slot.component, slot.lane), ""), slot.offset)
    return _brief(match[0]) if match and not slot.is_gap else ""


def is_reordering(base: Result, changed: Mapping[Slot, str]) -> bool:
    """Whether the changes leave the same words, in another order."""
    old, new = " ".join(word_at(base, slot) for slot in changed), " ".join(changed.values())
    return bool(changed) and sorted(re.findall(r"\w+", old)) == sorted(re.findall(r"\w+", new))


def _brief(words: str) -> str:
    if len(words) <= _WORD_CHARACTERS:
        return words
    digest = hashlib.sha256(words.encode(errors="replace")).hexdigest()[:12]
    return f"{words[:_WORD_CHARACTERS]}…{digest}"


def _aligned(before: str, after: str, offset: int) -> Iterator[tuple[int, bool, str]]:
    """A long text is cut at a passage that both share, until the pieces are short."""
    if before == after:
        return
    if max(len(before), len(after)) <= _ALIGNED_CHARACTERS:
        yield from _by_word(before, after, offset)
    elif cut := _shared_passage(before, after):
        yield from _aligned(before[: cut[0]], after[: cut[1]], offset)
        yield from _aligned(before[cut[0] :], after[cut[1] :], offset + cut[0])
    elif min(len(before), len(after)) <= 4 * _ALIGNED_CHARACTERS:
        yield from _by_word(before, after, offset, most=_ALIGNED_CHARACTERS)
    else:
        yield offset, False, after


def _shared_passage(before: str, after: str) -> tuple[int, int] | None:
    """Where it starts in each. Of several places, it takes that which shifts the least."""
    growth = len(after) - len(before)
    for eighth in 4, 3, 5, 2, 6, 1, 7:
        word = _WORD.match(before, len(before) * eighth // 8)
        start = word.end() if word else len(before)
        anchor = before[start : start + _ANCHOR_CHARACTERS]
        if len(anchor) < _ANCHOR_CHARACTERS:
            continue
        if growth and after.endswith(before[start:]):
            return start, start + growth
        slack = abs(growth) + _WORD_CHARACTERS
        later = after.find(anchor, start, start + slack + len(anchor))
        earlier = after.rfind(anchor, max(0, start - slack), start + len(anchor))
        if places := [each for each in (later, earlier) if each >= 0]:
            return start, min(places, key=lambda place: abs(place - start))
    return None


def _by_word(
    before: str, after: str, offset: int, most: int = 0
) -> Iterator[tuple[int, bool, str]]:
    """After `most` words, the rest of a text counts as one."""
    old, new = (_words(each, most) for each in (before, after))
    starts = [offset]
    for word in old:
        starts.append(starts[-1] + len(word))
    if len(old) == len(new):
        blocks = [(0, len(old), 0, len(new))]
    else:
        opcodes = difflib.SequenceMatcher(None, old, new).get_opcodes()
        blocks = [(a, b, c, d) for kind, a, b, c, d in opcodes if kind != "equal"]
    for start, end, new_start, new_end in blocks:
        words = new[new_start:new_end]
        for index in range(start, end):
            word = words[index - start] if index - start < len(words) else ""
            if word != old[index]:
                yield starts[index], False, word
        if surplus := words[end - start :]:
            yield starts[end], True, "".join(surplus)


def _words(text: str, most: int) -> list[str]:
    if not most:
        return _WORD.findall(text)
    words = [match[0] for _, match in zip(range(most), _WORD.finditer(text), strict=False)]
    rest = text[sum(map(len, words)) :]
    return [*words, rest] if rest else words
