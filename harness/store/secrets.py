"""Find given secrets in a text, as programs usually print them."""

import base64
import functools
import html
import json
import re
from collections.abc import Iterator
from urllib.parse import quote, quote_plus

REMOVED = "(key)"
_PIECE = 12
"""So many characters of a secret in a row are removed, even if the rest was cut off."""
_PROBE = _PIECE // 2
_SHORTEST_WITHIN_WORDS = 4
# What wrapping a line puts in, also as JSON or repr() would write it.
_GAP = re.compile(r"\s+|\\{1,2}[nrt]")
_KEPT = re.compile(rf"{_GAP.pattern}|(.)")
_PASSWORD_IN_URL = re.compile(r"://[^/\s:@]*:([^/\s]+)@")


def without(secrets: frozenset[str], text: str) -> str:
    return _finder(secrets).remove(text) if secrets else text


class _Finder:
    """Its time grows with the length of the text, and not with the length of the secrets."""

    def __init__(self, secrets: frozenset[str]) -> None:
        passwords = {each for secret in secrets for each in _PASSWORD_IN_URL.findall(secret)}
        values = {value.strip() for value in secrets | passwords} - {""}
        forms = {form: _compact(form) for value in values for form in _encodings(value) if form}
        self._pieces = {piece for form in forms.values() for piece in _windows(form, _PIECE)}
        self._probes = {probe for piece in self._pieces for probe in _windows(piece, _PROBE)}
        short = [form for form, compact in forms.items() if len(compact) <= _PIECE]
        short.sort(key=len, reverse=True)
        patterns = [re.escape(REMOVED), *map(_pattern, short)]  # So a second pass changes nothing.
        self._short = re.compile("|".join(patterns), re.IGNORECASE)

    def remove(self, text: str) -> str:
        if spans := self._spans(_compact(text)):
            places = [found.start() for found in _KEPT.finditer(text) if found[1]]
            kept_from = [0, *(places[end - 1] + 1 for _, end in spans)]
            kept_to = [*(places[start] for start, _ in spans), len(text)]
            text = REMOVED.join(text[a:b] for a, b in zip(kept_from, kept_to, strict=True))
        return self._short.sub(REMOVED, text)

    def _spans(self, compact: str) -> list[tuple[int, int]]:
        """Where pieces lie, joined where they touch. Each piece holds one of the probed places."""
        spans: list[tuple[int, int]] = []
        for probe in range(0, len(compact), _PROBE):
            if compact[probe : probe + _PROBE] in self._probes:
                for start in range(max(0, probe - _PROBE + 1), probe + 1):
                    if compact[start : start + _PIECE] in self._pieces:
                        touches = spans and start <= spans[-1][1]
                        spans.append((spans.pop()[0] if touches else start, start + _PIECE))
        return spans


_finder = functools.lru_cache(maxsize=8)(_Finder)


def _encodings(secret: str) -> Iterator[str]:
    raw = secret.encode(errors="backslashreplace")
    escaped = {json.dumps(secret, ensure_ascii=each)[1:-1] for each in (True, False)}
    escaped |= {repr(secret)[1:-1], ascii(secret)[1:-1], repr(raw)[2:-1]}
    yield from (secret, html.escape(secret), quote(raw), quote(raw, safe=""), quote_plus(raw))
    for once in escaped:
        yield from (once, once.replace("/", "\\/"), json.dumps(once)[1:-1], repr(once)[1:-1])
    if len(raw) < _SHORTEST_WITHIN_WORDS:
        yield from (raw.hex(), base64.b64encode(raw).decode())
        return
    yield from (raw.hex(), raw.hex(":"))
    for encode in (base64.b64encode, base64.urlsafe_b64encode):
        yield encode(raw).decode()
        # Inside a longer value, such as `user:secret`, it may start at any of three offsets.
        # The characters at both ends also depend on its neighbours, so they are left out.
        for offset in range(3):
            first, last = -(-offset * 4 // 3), (offset + len(raw)) * 4 // 3
            yield encode(bytes(offset) + raw).decode()[first:last]


def _pattern(form: str) -> str:
    """A very short secret is removed only as a word of its own, or no text would be left."""
    if len(form) < _SHORTEST_WITHIN_WORDS:
        return rf"(?:(?<![^\W_])|(?<=\\[nrt])){re.escape(form)}(?![^\W_])"
    return r"(?:\r?\n[ \t]*)?".join(map(re.escape, form))


def _compact(text: str) -> str:
    """Without gaps or capitals, and with one character for each that is kept."""
    return _GAP.sub("", text).replace("İ", "i").lower()


def _windows(text: str, width: int) -> Iterator[str]:
    return (text[start : start + width] for start in range(len(text) - width + 1))
