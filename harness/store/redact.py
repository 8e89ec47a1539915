"""Keep keys, tokens and home folders out of everything that is stored or shown."""

import functools
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any
from urllib.parse import quote

from harness.model.trace import NOTE
from harness.store.secrets import without

_TOKEN = re.compile(r"\b(tk|pk|rrk)_[0-9a-fA-F]{16,}")
_URL_LOGIN = re.compile(r"(?<=://)[^/\s@\"\\]{1,500}@")
# The node's folder travels percent-encoded, and an engine may quote it so.
_SEPARATOR = r"(?:\\{1,4}|/|%5C)"
_ANY_HOME = (
    rf"(?:(?<![\w.-])/home/|(?<![\w.:-])/Users/|\b[A-Z](?::|%3A){_SEPARATOR}Users{_SEPARATOR})"
)
_SUSPECT = re.compile(r"[/\\%]|k_")
_COULD_BE_OURS = re.compile(r".{,5}|[a-z_]{,12}|[\d.]{,12}")
_MARKER = re.compile(r"(^RRBENCH(?!_ERR)\w*\t.*)", re.MULTILINE)
_IDS = {"event", "type", "action", "__id", "id", "projectId"}

Secrets = frozenset[str]


def redact(text: str, secrets: Secrets = frozenset()) -> str:
    text = without(secrets, text)
    if not _SUSPECT.search(text):  # Nearly all text, and far quicker to tell than what follows.
        return text
    text = _URL_LOGIN.sub("(login)@", _TOKEN.sub(r"\1_redacted", text))
    under_wine = os.environ.get("WINEHOMEDIR", "").removeprefix("\\??\\")  # The Linux user's.
    return _homes(os.environ.get("HOME"), os.environ.get("USERPROFILE"), under_wine).sub("~", text)


def redact_all(value: Any, secrets: Secrets = frozenset()) -> Any:
    """Every string of a JSON value."""
    redacted = functools.cache(functools.partial(redact, secrets=secrets))  # Most strings recur.

    def walk(part: Any) -> Any:
        if isinstance(part, str):
            return redacted(part)
        if isinstance(part, dict):
            return {redacted(name): walk(inner) for name, inner in part.items()}
        return list(map(walk, part)) if isinstance(part, (list, tuple)) else part

    return walk(value)


def distinct(secrets: Secrets) -> Secrets:
    """Those that can be removed from our own names and numbers too. `1` or `open` can't."""
    return frozenset(secret for secret in secrets if not _COULD_BE_OURS.fullmatch(secret))


def redact_events(lines: Iterable[Any], secrets: Secrets) -> list[Any]:
    """A trace's lines. A short secret goes from others' words, and not from what is judged.

    Only its bench knows which words of a note are others', so it redacts those itself.
    """
    short = secrets - distinct(secrets)

    def walk(part: Any) -> Any:
        if isinstance(part, str):
            pieces = enumerate(_MARKER.split(part))
            return "".join(each if index % 2 else without(short, each) for index, each in pieces)
        if isinstance(part, dict) and part.get("event") != NOTE:
            return {name: each if name in _IDS else walk(each) for name, each in part.items()}
        return list(map(walk, part)) if isinstance(part, list) else part

    redacted = redact_all(list(lines), distinct(secrets))
    return list(walk(redacted) if short else redacted)


def _either_way(name: str) -> str:
    return f"(?:{re.escape(name)}|{re.escape(quote(os.fsencode(name)))})"


@functools.cache
def _homes(*own: str | None) -> re.Pattern[str]:
    """Our own home folder, with either slash, and what looks like anyone's."""
    spellings = [
        r"(?<![\w.-])"
        + _SEPARATOR.join(map(_either_way, Path(home).as_posix().split("/")))
        + r"(?![\w-])"
        for home in own
        if home and Path(home).name
    ]
    return re.compile("|".join([*spellings, rf"{_ANY_HOME}[\w.-]+"]), re.IGNORECASE)
