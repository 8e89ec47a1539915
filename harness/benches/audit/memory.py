"""Signs that a result holds something of earlier documents, though no token shows it.

A node may keep only addresses, a heading or a hash. Then its results depend on the documents'
order. That can be told from chance only if the same order gives the same results twice, so these
look at three pipes: the control, the rotating one in the same order, and the reversed control.
"""

import collections
import json
import re
from collections.abc import Iterator, Mapping, Sequence

from harness.benches.audit.compare import Body, result
from harness.benches.audit.record import Document

Results = Mapping[str, Body]

_WORD = re.compile(r"\b[^\W\d_]{4,40}\b")
_OPAQUE = re.compile(r"[A-Za-z0-9+/]{16,}")
_GROWTH = 5


def words_of(value: object) -> list[str]:
    return _WORD.findall(_text(value).casefold())


def carried_words(
    documents: Sequence[Document], first: Results, again: Results, backwards: Results
) -> Iterator[str]:
    """Sentences about words of one document's input that turn up in another's result."""
    a, same, b = ({doc: _words(x[doc]) for doc in first} for x in (first, again, backwards))
    if a != same or not documents:
        return
    inputs = {doc.case: (doc.name, set(doc.words)) for doc in documents if doc.words}
    for doc in (doc for doc in documents if doc.case in inputs):
        own = inputs[doc.case][1]
        for seen, other in (a[doc.name], b[doc.name]), (b[doc.name], a[doc.name]):
            for word in (word for word in seen if word not in other and word not in own):
                for origin in (name for name, words in inputs.values() if word in words):
                    yield f'The result of {doc.name} holds "{word}", from the text of {origin}.'
    doc = documents[0]
    for word in doc.words:
        before, after = a[doc.name][word], b[doc.name][word]
        if before and after >= _GROWTH * before:
            yield (
                f'The result of {doc.name} holds "{word}" {after} times after other documents '
                f"with that word, and {before} when it comes first."
            )


def depends_on_order(first: Results, again: Results, backwards: Results) -> bool:
    """Whether a hash or the like is the same in the same order, and never the same in another."""
    a, same, b = ({doc: _opaque(x[doc]) for doc in first} for x in (first, again, backwards))
    anywhere = set().union(*b.values())
    changed = [frozenset((a[doc] & same[doc]) - anywhere) for doc in first]
    return len(set(filter(None, changed))) > len(first) / 2


def _words(body: Body) -> collections.Counter[str]:
    return collections.Counter(words_of(result(body)))


def _opaque(body: Body) -> set[str]:
    return set(_OPAQUE.findall(_text(result(body))))


def _text(value: object) -> str:
    """With no escapes, which would join a line's first word to the `n` before it."""
    return re.sub(r"\\+[nrt]", " ", json.dumps(value, ensure_ascii=False))
