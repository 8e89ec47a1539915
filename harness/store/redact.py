"""Keep keys, tokens and home folders out of everything that is stored or shown."""

import functools
import os
import re
from pathlib import Path
from typing import Any
from urllib.parse import quote

_TOKEN = re.compile(r"\b(tk|pk|rrk)_[0-9a-fA-F]{16,}")
_URL_LOGIN = re.compile(r"(?<=://)[^/\s@\"\\]{1,500}@")
# The node's folder travels percent-encoded, and an engine may quote it so.
_SEPARATOR = r"(?:\\{1,4}|/|%5C)"
_ANY_HOME = (
    rf"(?:(?<![\w.-])/home/|(?<![\w.:-])/Users/|\b[A-Z](?::|%3A){_SEPARATOR}Users{_SEPARATOR})"
)
_SUSPECT = re.compile(r"[/\\%]|k_")
_SHORTEST_KEY = 6


def redact(text: str, key: str | None = None) -> str:
    if key and len(key) >= _SHORTEST_KEY:
        text = text.replace(key, "(key)")
    if not _SUSPECT.search(text):  # Nearly all text, and far quicker to tell than what follows.
        return text
    text = _URL_LOGIN.sub("(login)@", _TOKEN.sub(r"\1_redacted", text))
    under_wine = os.environ.get("WINEHOMEDIR", "").removeprefix("\\??\\")  # The Linux user's.
    return _homes(os.environ.get("HOME"), os.environ.get("USERPROFILE"), under_wine).sub("~", text)


def redact_all(value: Any, key: str | None = None) -> Any:
    """Every string of a JSON value."""
    redacted = functools.cache(functools.partial(redact, key=key))  # Most strings recur.

    def walk(part: Any) -> Any:
        if isinstance(part, str):
            return redacted(part)
        if isinstance(part, dict):
            return {redacted(name): walk(inner) for name, inner in part.items()}
        return list(map(walk, part)) if isinstance(part, (list, tuple)) else part

    return walk(value)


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
