"""Counts, lists and figures as sentences need them."""

import math
import re
from collections.abc import Iterable


def count(number: float, noun: str) -> str:
    return f"{figure(number)} {noun}" + ("" if number == 1 else "s")


def listed(items: Iterable[str], most: int = 6) -> str:
    """`a, b and c`, without repeats, and cut short after `most`."""
    names = list(dict.fromkeys(items))
    if len(names) > most:
        names[most - 1 :] = [f"{len(names) - most + 1} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def figure(number: float, digits: int = 4) -> str:
    """So many significant digits, with the whole part in full and no exponent."""
    places = digits - 1 - math.floor(math.log10(abs(number) or 1))
    return f"{number:.{min(6, places)}f}".rstrip("0").rstrip(".") if places > 0 else f"{number:.0f}"


def printable(text: str) -> str:
    """One line, with nothing in it that a terminal would obey."""
    if text.isprintable():
        return text
    return "".join(character if character.isprintable() else " " for character in text)


def span(numbers: Iterable[float], digits: int = 4) -> str:
    values = list(numbers)
    return "–".join(dict.fromkeys([figure(min(values), digits), figure(max(values), digits)]))


def sentence(words: str) -> str:
    """With a capital and a full stop. A name such as `wall_s` keeps its case."""
    start = words[:1].upper() if re.match(r"[a-z]+[ ,:]", words) else words[:1]
    return f"{start}{words[1:].rstrip('.')}."
