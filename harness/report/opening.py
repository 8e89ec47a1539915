"""What a report shows without a click: the answer, its causes and what to do, in 700 words."""

import dataclasses
import itertools
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from harness.judge.summary import Summary
from harness.report import answer, causes, published
from harness.report.parts import Entry, Headline, Section, Table, Topic, presentations

MOST_WORDS = 700
HEADINGS = {
    Topic.CAUSE: "What happened",
    Topic.SPEED: "Speed",
    Topic.CONTROLS: "Controls: one thing changed at a time",
    Topic.ADVICE: "What to do",
}
_TURN_LENGTHS = {Topic.ANSWER: 0, Topic.ADVICE: 0.4, Topic.CAUSE: 0.45, Topic.SPEED: 0.7}
"""A topic with shorter turns gets more headlines in before the room runs out."""
_FRAME_WORDS = 72
"""For the title, the headings, the names of the folds and the comment's link."""
_HEADLINE_WORDS, _TITLE_WORDS = 80, 16
_WORD_CHARACTERS = 10
"""Longer words count as several, so that the opening fits a comment whatever it quotes."""


@dataclass(frozen=True)
class Opening:
    question: str
    tested: str
    topics: Mapping[Topic, Sequence[Headline]]
    """Every topic, in order."""
    sections: Sequence[Section]
    """Those that asked to be unfolded, and for which there was room."""

    @classmethod
    def of(cls, summary: Summary, sections: Sequence[Section] = ()) -> Self:
        """The answer gets room first. Then the other topics take turns, so each has a share."""
        tested = _shortened(answer.tested(summary), _HEADLINE_WORDS)
        room = MOST_WORDS - _FRAME_WORDS - _words(tested)
        kept: dict[Topic, list[Headline]] = {topic: [] for topic in Topic}
        for turn, headline in _in_turns(_headlines(summary)):
            own, size = kept[headline.topic], _words(headline.text) + _table_words(headline.table)
            # A headline may rest on the one before it, so a topic ends where one does not fit.
            if size < room and len(own) == turn:
                own.append(headline)
                room -= size + 1
        unfolded = []
        for section in sections:
            if not section.folded and (size := _section_words(section)) <= room:
                unfolded.append(section)
                room -= size
        return cls(_shortened(answer.question(summary), _TITLE_WORDS), tested, kept, unfolded)

    @property
    def answer(self) -> list[Headline]:
        return [*self.topics[Topic.ANSWER], *self.topics[Topic.NOTE]]

    @property
    def headed(self) -> dict[str, Sequence[Headline]]:
        """What follows the answer, by its heading."""
        return {title: own for topic, title in HEADINGS.items() if (own := self.topics[topic])}

    @property
    def sentences(self) -> list[str]:
        """What was tested, and then all but the advice."""
        told = (own for topic, own in self.topics.items() if topic is not Topic.ADVICE)
        return [self.tested, *(each.text for own in told for each in own if each.text)]

    @property
    def advice(self) -> list[str]:
        return [each.text for each in self.topics[Topic.ADVICE]]


def _headlines(summary: Summary) -> list[Headline]:
    of_benches = [each for bench in presentations(summary) for each in bench.headlines(summary)]
    answered = {name for each in of_benches if each.topic is Topic.ANSWER for name in each.covers}
    explained = {name for each in of_benches if each.topic in HEADINGS for name in each.covers}
    tally = list(published.tally(summary))
    answered.update(*(each.covers for each in tally))
    every = [
        *answer.failed_gates(summary, answered),
        *(each for each in of_benches if each.topic is Topic.ANSWER),
        *answer.against_baseline(summary),
        *answer.differing_results(summary),
        *answer.workloads(summary),
        *tally,
        *answer.gaps(summary),
        *causes.failures(summary, explained, only_gates=True),
        *(each for each in of_benches if each.topic is not Topic.ANSWER),
        *causes.builds(summary),
        *causes.comparison(summary, answered | explained),
        *causes.failures(summary, explained, only_gates=False),
        *causes.advice(summary),
    ]
    if not any(each.topic in {Topic.ANSWER, Topic.NOTE} for each in every):
        every.append(answer.count_held(summary))
    once: dict[object, Headline] = {}
    for each in every:
        short = dataclasses.replace(each, text=_shortened(each.text, _HEADLINE_WORDS))
        once.setdefault(short.text or id(each), short)
    return list(once.values())


def _in_turns(headlines: Sequence[Headline]) -> list[tuple[int, Headline]]:
    """Each with its place in its topic."""
    places: dict[Topic, itertools.count[int]] = defaultdict(itertools.count)
    numbered = [(next(places[each.topic]), each) for each in headlines]
    return sorted(numbered, key=lambda pair: (pair[0] + 1) * _TURN_LENGTHS.get(pair[1].topic, 1))


def _shortened(words: str, most: int) -> str:
    whole = " ".join(words.split())
    start = " ".join(whole.split()[:most])[: most * _WORD_CHARACTERS]
    if start == whole:
        return whole
    sentences = start.rpartition(". ")[0]
    return f"{sentences}…" if len(sentences) > len(start) / 2 else f"{start}…"


def _words(shown: Entry | str) -> int:
    whole = f"{shown} {shown.detail}" if isinstance(shown, Entry) else shown
    return max(len(whole.split()), math.ceil(len(whole) / _WORD_CHARACTERS))


def _table_words(table: Table | None) -> int:
    if not table:
        return 0
    cells = [table.title, table.note, *table.header, *itertools.chain(*table.rows)]
    return sum(map(_words, cells)) + len(table.rows) + 3  # Markdown's own marks.


def _section_words(section: Section) -> int:
    captions = (f"{each.title} {each.note}" for each in section.charts)
    words = sum(map(_words, [section.title, section.intro, *captions]))
    bars = sum((len(each.rows) + 3) * (len(each.header) + 1) for each in section.tables if each)
    return words + 1 + bars + sum(map(_table_words, section.tables))
