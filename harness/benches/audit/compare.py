"""Is a result the same as the control's, apart from what varies by itself?

The control runs twice: first and last, in two processes, forwards and backwards. Whatever
differs between the two is a timestamp, a random id, a counter or the like, and is not compared.
"""

import collections
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

Body = Mapping[str, Any]
Words = dict[str, list[str]]
"""A result's words and punctuation, by their path in it."""

# Dates, times, decimals, UUIDs and base64 are one word each, however they come out.
_WORD = re.compile(r"[\w+/-]+(?:(?<=\d)[.:](?=\d)[\w+/-]+)*|\S")
_NUMBER = re.compile(r"(?:[A-Za-z][A-Za-z_-]*)?(\d{1,18}(?:\.\d+)?)[a-zµ]{0,3}")
_DIGEST = re.compile(r"[0-9a-f]{8,}")
_DURATION = re.compile(r"elapsed|took|duration|latency|(^|_)(ms|us|ns|secs?|seconds|millis)$")
_OF_THE_ENGINE = {"objectId", "name", "path", "result_types", "error"}
_ERRORS = re.compile(r"err|fail|status|lost|drop")
_CONTEXT = 4
_GAUGE_CHANGE = 3
"""There are no more threads, instances or open documents than this."""


class _Word(str):
    """It knows whether a space came before it, so that an excerpt reads as the result did."""

    spaced = True

    @classmethod
    def of(cls, match: re.Match[str]) -> str:
        word = cls(match[0])
        word.spaced = not match.start() or match.string[match.start() - 1].isspace()
        return word


@dataclass
class _Variation:
    """How one path differed between the controls, at its most in any document."""

    words: int = 0
    order: bool = False
    length: bool = False
    constants: set[str] | None = None
    """The numbers that it held in every result. They say nothing about a document."""
    durations: set[str] = field(default_factory=set)
    """Its numbers that are labelled as durations."""
    timed: bool = False
    """Whether any of those differed between the controls."""


@dataclass
class Baseline:
    first: Mapping[str, Body]
    second: Mapping[str, Body]
    """The two controls' results, for the same documents."""
    tokens: Mapping[str, str]
    _words: dict[str, tuple[Words, Words]] = field(init=False)
    _paths: dict[str, _Variation] = field(init=False)
    _keys_vary: bool = field(init=False, default=False)

    def __post_init__(self) -> None:
        self._words = {doc: (words(self.first[doc]), words(self.second[doc])) for doc in self.first}
        self._paths = collections.defaultdict(_Variation)
        for doc, (first, second) in self._words.items():
            self._keys_vary |= first.keys() != second.keys()
            others = [token for name, token in self.tokens.items() if name != doc]
            for path in first.keys() | second.keys():
                self._learn(path, first.get(path, []), second.get(path, []), others)

    @property
    def varying(self) -> list[str]:
        """The paths in which some words were not compared."""
        return sorted(path for path, each in self._paths.items() if each.words or each.order)

    @property
    def uncompared(self) -> list[str]:
        """The paths that varied so much that only the document's own token was looked for."""
        return sorted(path for path, each in self._paths.items() if each.length)

    @property
    def compares_anything(self) -> bool:
        return any(
            not self._paths[path].length or _holds(some, self.tokens[doc])
            for doc, (first, _) in self._words.items()
            for path, some in first.items()
        )

    def difference(self, doc: str, body: Body, *, strict: bool = False) -> str | None:
        """The first difference that the controls don't explain. `strict` allows no gauge."""
        (first, second), seen = self._words[doc], words(body)
        for path in sorted(first.keys() | seen.keys()):
            a, b, c = first.get(path, []), second.get(path, []), seen.get(path, [])
            if path not in self._paths:
                position = None if self._keys_vary else 0
            else:
                position = self._unexplained(path, self.tokens[doc], a, b, c, strict=strict)
            if position is not None:
                return f"{path} is {_excerpt(c, position)}, not {_excerpt(a, position)}"
        return None

    def moved_beyond_counting(self, doc: str, calls: int) -> bool:
        """Whether a sum or a hash differs between the controls, and not just a count of calls."""
        first, second = self._words[doc]
        for path in first.keys() & second.keys():
            for x, y in zip(first[path], second[path], strict=False):
                before, after = _NUMBER.fullmatch(x), _NUMBER.fullmatch(y)
                if before and after and abs(float(after[1]) - float(before[1])) > calls:
                    return True
                if x != y and _DIGEST.fullmatch(x):
                    return True
        return False

    def _learn(self, path: str, a: list[str], b: list[str], others: list[str]) -> None:
        variation = self._paths[path]
        numbers = {word for word in set(a) & set(b) if _NUMBER.fullmatch(word)}
        known = variation.constants
        variation.constants = numbers if known is None else known & numbers
        # What holds other documents' text depends on their order. The last claim judges that.
        if len(a) != len(b) or any(_holds([*a, *b], token) for token in others):
            variation.length = True
            return
        for i, (x, y) in enumerate(zip(a, b, strict=True)):
            if _NUMBER.fullmatch(x) and any(map(_DURATION.search, _label(path, a, i))):
                variation.timed |= x != y
                variation.durations.add(x)
        moved = [x for x, y in zip(a, b, strict=True) if x != y and x in b and not x[0].isdigit()]
        variation.order |= len(moved) > 1
        changed = (
            _lost(a, b) if len(moved) > 1 else [x for x, y in zip(a, b, strict=True) if x != y]
        )
        variation.words = max(variation.words, len(changed))

    def _unexplained(
        self, path: str, token: str, a: list[str], b: list[str], c: list[str], *, strict: bool
    ) -> int | None:
        variation = self._paths[path]
        if variation.length:
            return 0 if _holds(a, token) and _holds(b, token) and not _holds(c, token) else None
        if len(c) != len(a):
            stable = (i for i, (x, y, z) in enumerate(zip(a, b, c, strict=False)) if x == y != z)
            return next(stable, min(len(a), len(c)))
        if variation.order:
            common = list((collections.Counter(a) & collections.Counter(b)).elements())
            changed, varied = [a.index(word) for word in _lost(common, c)], len(a) - len(common)
        else:
            varied = sum(x != y for x, y in zip(a, b, strict=True))
            changed = [
                i
                for i, (x, y, z) in enumerate(zip(a, b, c, strict=True))
                if x == y != z and not _is_gauge(x, z, variation, _label(path, a, i), strict=strict)
            ]
            for i, (x, y, z) in enumerate(zip(a, b, c, strict=True)):
                if x != y and _is_missing(z, x, y):
                    return i
        # A word that varies may have come out the same in both controls by chance.
        return changed[0] if len(changed) > variation.words - varied else None


def words(body: Body) -> Words:
    found: Words = collections.defaultdict(list)
    for path, value in _leaves("", result(body)):
        written = value if isinstance(value, str) else repr(value)
        found[path] += map(_Word.of, _WORD.finditer(written))
    return {path: each for path, each in found.items() if each}


def result(body: Body) -> Body:
    """What the node put into a reply."""
    return {key: value for key, value in body.items() if key not in _OF_THE_ENGINE}


def _leaves(path: str, value: Any) -> Iterator[tuple[str, Any]]:
    """The items of a list share a path, since their number differs from document to document."""
    if isinstance(value, dict):
        for key in sorted(value):
            yield from _leaves(f"{path}.{key}" if path else key, value[key])
    elif isinstance(value, list):
        for item in value:
            yield from _leaves(path, item)
    else:
        yield path, value


def _label(path: str, some: list[str], position: int) -> list[str]:
    """The words that may say what a number is, with its own unit."""
    nearby = [path.rpartition(".")[2], *some[max(0, position - 3) : position + 2]]
    return [word.lstrip("0123456789.").lower() for word in nearby]


def _is_gauge(
    expected: str, seen: str, variation: _Variation, label: list[str], *, strict: bool
) -> bool:
    """A time taken, or a count of connections or open documents: still under the control alone."""
    before, after = _NUMBER.fullmatch(expected), _NUMBER.fullmatch(seen)
    if not (before and after):
        return False
    if any(map(_DURATION.search, label)):  # One that follows the document is a recording's length.
        return variation.timed or len(variation.durations) <= 2
    change = float(after[1]) - float(before[1])
    # A fall to nearly nothing is a count that was lost, and no count of what is free.
    is_small = abs(change) <= _GAUGE_CHANGE and (change > 0 or float(after[1]) > _GAUGE_CHANGE)
    is_error = strict or any(map(_ERRORS.match, label))
    return expected in (variation.constants or ()) and is_small and not is_error


def _is_missing(seen: str, *usual: str) -> bool:
    """An id may be any id, but not a word that stands for none."""
    if seen in ("None", "null"):
        return seen not in usual
    return seen.isalpha() and all(re.search(r"\d", x) and len(x) > len(seen) + 4 for x in usual)


def _holds(some: list[str], token: str) -> bool:
    return any(token in word.casefold() for word in some)


def _lost(some: list[str], others: list[str]) -> list[str]:
    return list((collections.Counter(some) - collections.Counter(others)).elements())


def _excerpt(some: list[str], position: int) -> str:
    if not some:
        return "empty"
    start, end = max(0, position - _CONTEXT), position + _CONTEXT + 1
    parts = (f" {x[:40]}" if getattr(x, "spaced", True) else x[:40] for x in some[start:end])
    shown = "".join(parts).strip()
    return f'"{"…" if start else ""}{shown}{"…" if end < len(some) else ""}"'
