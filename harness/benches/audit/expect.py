"""The `expect` matchers of a node's `test` block, with the meaning that RocketRide gives them."""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import regex

_CONTENT_MATCHERS = {"equals", "contains", "matches", "beginsWith", "endsWith"}
_CONTENT_PATHS = {
    **dict.fromkeys(["text", "answers", "table", "classifications", "tags"], "[0]"),
    **dict.fromkeys(["image", "audio", "video"], "[0]"),
    "questions": "[0].questions[0].text",
    "documents": "[0].page_content",
}
_TYPES = {
    type(None): "null",
    bool: "boolean",
    int: "integer",
    float: "number",
    str: "string",
    list: "array",
    dict: "object",
}
_NESTING = {"property", "each", "any"}
_ABSENT = object()
_SHOWN_CHARACTERS = 160
_PATTERN_S = 2

_TESTS: dict[str, Callable[[Any, Any], object]] = {
    "equals": lambda value, wanted: value == wanted,
    "contains": lambda value, wanted: wanted in (value if isinstance(value, list) else str(value)),
    "matches": lambda value, wanted: isinstance(value, str) and _search(wanted, value),
    "beginsWith": lambda value, wanted: isinstance(value, str) and value.startswith(wanted),
    "endsWith": lambda value, wanted: isinstance(value, str) and value.endswith(wanted),
    "notEmpty": lambda value, wanted: not wanted or value not in (None, "", [], {}),
    "minLength": lambda value, wanted: _length(value) >= wanted,
    "maxLength": lambda value, wanted: _length(value) <= wanted,
    "greaterThan": lambda value, wanted: isinstance(value, int | float) and value > wanted,
    "lessThan": lambda value, wanted: isinstance(value, int | float) and value < wanted,
    "hasProperty": lambda value, wanted: _follow(value, wanted) is not _ABSENT,
    "type": lambda value, wanted: _TYPES[type(value)] == wanted,
}


def unmet(expect: Mapping[str, Any] | None, reply: Mapping[str, Any]) -> list[str]:
    """A sentence for each matcher that the reply does not meet. `TimeoutError` is a pattern's."""
    found: list[str] = []
    for lane, matchers in (expect or {}).items():
        value = reply if lane == "default" else reply.get(lane, reply.get(f"{lane}_output"))
        try:
            found += _of_lane(lane, value, matchers or {})
        except (AttributeError, TypeError, regex.error) as error:
            found.append(f"the `expect` of {lane} is malformed ({error})")
    return found


def unknown(expect: Mapping[str, Any] | None) -> Iterator[str]:
    """The keys that look like matchers and check nothing."""
    pending = list((expect or {}).values())
    for matchers in pending:
        if isinstance(matchers, list):
            pending += matchers
        elif isinstance(matchers, dict):
            pending += [matchers[key] for key in matchers.keys() & _NESTING]
            yield from sorted(matchers.keys() - {*_TESTS, *_NESTING, "noError", "path"})


def shown(value: object) -> str:
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= _SHOWN_CHARACTERS else text[:_SHOWN_CHARACTERS] + "…"


def _of_lane(lane: str, value: Any, matchers: Mapping[str, Any]) -> Iterator[str]:
    """On a known lane, the matchers of content look at its first item's text."""
    content = {key: wanted for key, wanted in matchers.items() if key in _CONTENT_MATCHERS}
    if content and lane in _CONTENT_PATHS:
        yield from _check(lane, value, {"property": {"path": _CONTENT_PATHS[lane], **content}})
        matchers = {key: wanted for key, wanted in matchers.items() if key not in content}
    yield from _check(lane, value, matchers)


def _check(where: str, value: Any, matchers: Mapping[str, Any]) -> Iterator[str]:
    for key, wanted in matchers.items():
        if key == "property":
            for inner in wanted if isinstance(wanted, list) else [wanted]:
                path = inner.get("path", "")
                if (part := _follow(value, path)) is _ABSENT:
                    yield f"{where} has no {path}: it is {shown(value)}"
                else:
                    yield from _check(f"{where}.{path}".replace(".[", "["), part, inner)
        elif not _meets(key, value, wanted):
            yield f"{where} does not meet {key} {shown(wanted)}: it is {shown(value)}"


def _meets(key: str, value: Any, wanted: Any) -> object:
    if key in ("each", "any"):
        quantifier = all if key == "each" else any
        return isinstance(value, list) and quantifier(
            not any(_check("", item, wanted or {})) for item in value
        )
    # RocketRide ignores a key that it does not know. Any error fails a case, so `noError` is one.
    return key not in _TESTS or _TESTS[key](value, wanted)


def _follow(value: Any, path: str) -> Any:
    for index, key in re.findall(r"\[(-?\d+)\]|([^.\[\]]+)", path):
        try:
            value = value[int(index) if index else key]
        except (LookupError, TypeError):
            return _ABSENT
    return value


def _search(pattern: str, value: str) -> object:
    return regex.search(pattern, value, timeout=_PATTERN_S)


def _length(value: object) -> int:
    return len(value) if isinstance(value, str | list | dict) else 0
