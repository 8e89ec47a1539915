"""The one experiment: play a history and its controls, and see what only the history gives.

Nothing here looks at what a word is like. A word is noise, a count or a time only if an
experiment shows that it changes with nothing, with the number of documents, or with the pace.
"""

import collections
import itertools
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

from harness.benches.audit import witnesses
from harness.benches.audit.documents import Document, Documents
from harness.benches.audit.events import Played
from harness.benches.audit.histories import History, Send, described, sends_of, serial, spread
from harness.benches.audit.player import Player
from harness.benches.audit.record import APART, ONCE, ROTATION, THREADS, Comparison, Doubt, Reason
from harness.benches.audit.results import ERROR, EXPECT, Result, Slot, changes, word_at
from harness.benches.audit.subjects import Subject

_REPLAYS = 10
"""Chance passes for a fault at most once in 4 to the power of this."""
_REPLAYS_OF_A_HANG = 2
_PLAYS_BEFORE_EXCUSES = 3
_STEADY_PLAYS = 5
"""What is the same in so many plays, with the controls between them, is no time of day."""
_SLOWED_S = 6


@dataclass(frozen=True)
class Contrast:
    claim: str
    history: History
    controls: Sequence[History]
    """Whatever any of them gives is right. They are played only as far as is needed."""
    watched: Sequence[Document]
    counters: Literal["compared", "ignored", "pooled"] = "compared"
    """`pooled`: the documents may share out a counter's values in any way."""
    only: Collection[str] = ()
    """The lanes to compare, if not all."""


@dataclass
class Play:
    """What is kept of one play of a history. A result is kept as its changes, which are small."""

    played: Played
    results: dict[Document, Result]
    changes: dict[Document, dict[Slot, str]] = field(default_factory=dict)


class Sign(NamedTuple):
    """Something that a play shows, and that another may not."""

    kind: Literal["changed", "word", "fixed", "pooled", "shared"]
    component: str
    documents: tuple[Document, ...] = ()
    slot: Slot | None = None
    word: str = ""
    nth: int = 0
    """Of a pooled word: the documents hold it at least this often."""


class OverBudget(Exception):
    pass


class Lab:
    def __init__(self, subject: Subject, player: Player, documents: Documents) -> None:
        self.subject, self.documents = subject, documents
        self.notes: list[Comparison | Doubt] = []
        self.sent = self.histories = 0
        self.overlapped = False
        self.hooks: set[tuple[str, str]] = set()
        self._player = player
        self._bases: dict[Document, Result] = {}
        self._plays: dict[object, list[Play]] = collections.defaultdict(list)
        self._copies: dict[Document, tuple[Document, Document]] = {}
        self._excused: dict[Document, set[Slot]] = collections.defaultdict(set)
        """The slots that follow the clock, or count or name threads."""
        self._slowed_s: dict[Document, float] = {}

    def has_failed(self, claim: str) -> bool:
        return any(isinstance(x, Comparison) and x.claim == claim and x.witness for x in self.notes)

    def doubt(self, claims: Sequence[str], reason: Reason, words: str) -> None:
        self.notes += [Doubt(claim=claim, reason=reason, words=words) for claim in claims]

    def accuse(
        self, claim: str, history: History, component: str, words: str, fix: list[str]
    ) -> None:
        if not self.has_failed(claim):
            witness = f"{witnesses.naming(self.subject, component)}{words}"
            about = {"history": described(history), "component": component, "fix": fix}
            self.notes.append(Comparison(claim=claim, witness=witness, **about))

    async def play(self, history: History, *, new_process: bool = False) -> Played:
        """Whatever the history is for, each result is searched for tokens and for a repeat."""
        sends = sends_of(history)
        if self.sent + len(sends) > self.subject.most_calls:
            raise OverBudget
        self.sent, self.histories = self.sent + len(sends), self.histories + 1
        played = await self._player.play(history, new_process=new_process)
        self.overlapped |= played.overlapped
        for send, result in zip(sends, played.results, strict=True):
            self.hooks |= result.hooks
            self._look_for_tokens(history, send.document, result)
            self._look_for_a_repeat(history, send, result)
        return played

    async def alone(self, document: Document, *, new_process: bool = False) -> Result:
        """The first such result is kept, and the document's others are laid against it."""
        if new_process or document not in self._bases:
            (result,) = (await self.play(serial(document), new_process=new_process)).results
            result.outputs = {}
            first = self._bases.setdefault(document, result)
            if first is result:
                play = Play(Played([result]), {document: result}, {document: {}})
                self._plays[serial(document), (document,)].append(play)
            return result
        return self._bases[document]

    def after_copies(self, document: Document) -> list[History]:
        """Alone, after one copy of itself, and after two."""
        copies = self.copies(document)
        return [serial(*copies[:count], document) for count in range(3)]

    def copies(self, document: Document) -> tuple[Document, Document]:
        if document not in self._copies:
            self._copies[document] = self.documents.copy(document), self.documents.copy(document)
        return self._copies[document]

    async def first(self, history: History, watched: Sequence[Document]) -> Play:
        plays = self._plays[history, tuple(watched)]
        return plays[0] if plays else await self._again(history, watched)

    async def compare(self, contrast: Contrast) -> Play:
        """Replay both sides for as long as something sets them apart. Returns the first play."""
        history, watched = contrast.history, contrast.watched
        first = await self.first(history, watched)
        if self.has_failed(contrast.claim) or not _reached(first, watched):
            return first
        plays, usual = [first], []
        for control in contrast.controls:
            await self.first(control, watched)
            usual += self._plays[control, tuple(watched)]
            if not (signs := self._setting_apart(contrast, plays, usual)):
                break
        replays = _REPLAYS_OF_A_HANG if first.played.ending else _REPLAYS
        # The two sides take turns, so that whatever drifts with time does so in both.
        for control in itertools.islice(
            itertools.cycle(contrast.controls), replays if signs else 0
        ):
            plays.append(await self._again(history, watched))
            if signs := self._setting_apart(contrast, plays, usual):
                usual.append(await self._again(control, watched))
                signs = self._setting_apart(contrast, plays, usual)
            if not signs:
                break
            if len(plays) < _PLAYS_BEFORE_EXCUSES or first.played.ending:
                continue
            if all(each.kind == "shared" for each in signs) and not _is_paused(history):
                # Two documents read a clock alike only if they read it at the same moment.
                pause_s = max(each.seconds for each in usual[-1].results.values())
                await self.compare(replace(contrast, history=_paused(history, pause_s / 2)))
                return first
            await self._find_excuses(contrast, [*plays, *usual], signs)
            if not (signs := self._setting_apart(contrast, plays, usual)):
                break
        note = Comparison(
            claim=contrast.claim,
            history=described(history),
            control=described(contrast.controls[0]),
            plays=len(plays),
        )
        if signs and not self.has_failed(contrast.claim):
            note = note.model_copy(update=self._witness(contrast, signs, plays, usual))
        self.notes.append(note)
        return first

    async def _again(self, history: History, watched: Sequence[Document]) -> Play:
        bases = {each: await self.alone(each) for each in watched}
        played = await self.play(history)
        by_document = zip(
            (send.document for send in sends_of(history)), played.results, strict=True
        )
        play = Play(played, {each: result for each, result in by_document if each in bases})
        for each, result in play.results.items():
            is_cut_off = not (result.finished or result.failure)
            play.changes[each] = {} if is_cut_off else changes(bases[each], result)
        for result in played.results:
            result.outputs, result.parts, result.response = {}, {}, {}
        self._plays[history, tuple(watched)].append(play)
        return play

    async def _find_excuses(
        self, contrast: Contrast, plays: Sequence[Play], signs: Sequence[Sign]
    ) -> None:
        excusable = (each for each in signs if each.kind not in ("shared", "fixed"))
        for document in {x: None for each in excusable for x in each.documents or contrast.watched}:
            took_s = max(play.results[document].seconds for play in plays)
            if took_s > 2 * self._slowed_s.get(document, 0):
                self._slowed_s[document] = took_s
                line_s = min(took_s, _SLOWED_S / max(1, self._bases[document].lines))
                slowed = Send(document, pause_s=min(took_s, _SLOWED_S) / 2, line_pause_s=line_s)
                play = await self.first(serial(slowed), [document])
                if play.results[document].worked:
                    self._excused[document] |= play.changes[document].keys()
            copies = self.copies(document)
            moved = [serial(*spread(*copies[:count], document)) for count in (1, 2)]
            of_threads = await self._keeps_changing(document, moved)
            counted = await self._keeps_changing(document, self.after_copies(document)[1:])
            self._excused[document] |= {x for x in of_threads if of_threads[x] != counted.get(x)}

    async def _keeps_changing(
        self, document: Document, histories: Sequence[History]
    ) -> dict[Slot, tuple[str, str | None]]:
        """The slots that change from the document alone to the first history, and on again."""
        second, third = [await self.first(each, [document]) for each in histories]
        if not (second.results[document].worked and third.results[document].worked):
            return {}
        later = third.changes[document]
        pairs = {slot: (word, later.get(slot)) for slot, word in second.changes[document].items()}
        return {slot: pair for slot, pair in pairs.items() if pair[0] != pair[1]}

    def _counters(self, document: Document) -> set[Slot]:
        """As far as they are known. `_find_excuses` plays these before anything is accused."""
        plays = [self._plays[each, (document,)] for each in self.after_copies(document)[1:]]
        if not all(each and each[0].results[document].worked for each in plays):
            return set()
        second, third = (each[0].changes[document] for each in plays)
        return {slot for slot, word in second.items() if third.get(slot) != word}

    def _setting_apart(
        self, contrast: Contrast, plays: Sequence[Play], usual: Sequence[Play]
    ) -> list[Sign]:
        """What the history shows and no control does, or every control shows and it does not."""
        signs = _Signs(self, contrast, plays, usual)
        seen = collections.Counter(sign for play in plays for sign in signs.of(play))
        of_controls = [signs.of(play) for play in usual]
        # A busy machine may now and then spoil an interleaving.
        slips = (len(plays) - 1) // 4
        ever, always = set().union(*of_controls), set.intersection(*of_controls)
        added = [x for x, count in seen.items() if count >= len(plays) - slips and x not in ever]
        lost = [x for x in always if seen[x] <= slips and x.kind not in ("shared", "fixed")]
        # What a node remembers on purpose may be any earlier document's, but a count must go on.
        remembering = {
            x.id for x in self.subject.components if x.remembers or self.subject.remembers
        }
        added = [x for x in added if x.kind != "pooled" or x.component not in remembering]
        waived = remembering if contrast.claim == APART and not self.subject.remembers else ()
        found = [*added, *lost]
        # A component is not to blame for what it makes of an input that no control gave it.
        if len(plays) >= _STEADY_PLAYS and (last := signs.first_new_count(plays)):
            found = [x for x in found if _is_error(x) or self._position(x) <= last]
        found.sort(key=lambda x: (not _is_error(x), self._position(x), _rank(x)))
        return [] if found and found[0].component in waived else found

    def _position(self, sign: Sign) -> tuple[int, ...]:
        return self.subject.position(sign.component, sign.slot.lane if sign.slot else "")

    def _witness(
        self,
        contrast: Contrast,
        signs: Sequence[Sign],
        plays: Sequence[Play],
        usual: Sequence[Play],
    ) -> dict[str, object]:
        sign, private = signs[0], self.subject.is_private
        all_signs = _Signs(self, contrast, plays, usual)
        play = next((each for each in plays if sign in all_signs.of(each)), plays[0])
        document, slot = all_signs.place(sign, play, usual[0])
        result, base = play.results[document], self._bases[document]
        controls = [x for x in contrast.controls if self._plays[x, tuple(contrast.watched)]]
        if sign.kind == "shared":
            what = f"it gets the same random value as {sign.documents[-1].label}"
        elif result.failure:
            what = witnesses.of_failure(result.failure, private=private)
        elif slot.lane == EXPECT and result.unmet:
            what = result.unmet[0]
        else:
            seen, control = play.changes[document], usual[0].changes[document]
            what = witnesses.of_difference(base, slot, seen, control, private=private)
        caught = result.caught if result.caught and not base.caught else None
        if caught and not result.failure:
            what += f", after it caught {witnesses.of_error(caught, private=private)}"
        control_words = "one at a time" if contrast.counters == "pooled" else described(controls[0])
        start = witnesses.naming(self.subject, sign.component)
        return {
            "component": sign.component,
            "witness": f"{start}For {document.label}, {what}. "
            f"To see it, send {described(contrast.history)}. It showed again in replays, "
            f"and never when sent {control_words}.",
            "fix": witnesses.fix_for(result.failure, caught, witnesses.FIXES[contrast.claim]),
        }

    def _look_for_tokens(self, history: History, document: Document, result: Result) -> None:
        remembering = {each.id for each in self.subject.components if each.remembers}
        for component, lane in sorted(result.parts, key=lambda x: self.subject.position(*x)):
            for token, owner in self.documents.owners(result.parts[component, lane]):
                if token in document.tokens or owner.name == document.name:
                    continue
                if component not in remembering:
                    what = f"The {lane} of {document.name} holds {token}, the token of {owner}."
                    fix = witnesses.FIXES[_condition(history)]
                    how = f"To see it, send {described(history)}."
                    self.accuse(APART, history, component, f"{what} {how}", fix)
                return

    def _look_for_a_repeat(self, history: History, send: Send, result: Result) -> None:
        """One hook both sends and lets pass, or all of the input passes and more is sent."""
        passes = [each for each in result.deliveries if each.passed]
        waived = {each.id for each in self.subject.components if each.appends}
        for own in (x for x in result.deliveries if not x.passed and x.component not in waived):
            same = [x for x in passes if (x.component, x.lane) == (own.component, own.lane)]
            in_this_call = any(each.call == own.call for each in same)
            if same and (in_this_call or len(same) >= len(send.document.writes)) and result.worked:
                words = (
                    f"For {send.document}, {own.hook} sent {own.lane} at {own.place}, and "
                    f"{same[0].hook} also let the input pass on that lane."
                )
                self.accuse(ONCE, history, own.component, words, witnesses.FIXES[ONCE])
                return


class _Signs:
    """Turns plays into signs, going by what the controls have shown of each slot."""

    def __init__(
        self, lab: Lab, contrast: Contrast, plays: Sequence[Play], usual: Sequence[Play]
    ) -> None:
        self._contrast, self._usual, self._bases = contrast, usual, lab._bases
        self._position = lab.subject.position
        self._skipped = {each: set(lab._excused[each]) for each in contrast.watched}
        self._varying: dict[Document, set[Slot]] = {}
        self._random: dict[Document, set[Slot]] = {}
        for each in contrast.watched:
            if contrast.counters == "ignored":
                self._skipped[each] |= lab._counters(each)
            slots = {slot for play in usual for slot in play.changes[each]}
            values = {x: len({play.changes[each].get(x) for play in usual}) for x in slots}
            self._random[each] = {x for x, count in values.items() if count == len(usual) > 1}
            is_pooled = contrast.counters == "pooled"
            self._varying[each] = {x for x, count in values.items() if count > 1 and is_pooled}
        self._plays_with = collections.Counter(
            word
            for play in (*plays, *usual)
            for word in {_bare(x) for each in play.changes.values() for x in each.values()}
        )

    def of(self, play: Play) -> set[Sign]:
        signs = set(self._shared(play))
        pool: collections.Counter[tuple[str, str]] = collections.Counter()
        for document, changed in play.changes.items():
            for slot in changed.keys() | self._varying[document]:
                word = self._word(play, document, slot)
                if self._contrast.only and slot.lane not in self._contrast.only:
                    continue
                if slot in self._random[document]:
                    signs.add(Sign("fixed", slot.component, (document,), slot, word))
                if slot in self._skipped[document]:
                    continue
                if slot in self._varying[document]:
                    key = slot.component, _bare(word)
                    pool[key] += 1
                    signs.add(Sign("pooled", key[0], word=key[1], nth=pool[key]))
                else:
                    signs.add(Sign("changed", slot.component, (document,), slot))
                    signs.add(Sign("word", slot.component, (document,), slot, word))
        return signs

    def first_new_count(self, plays: Sequence[Play]) -> tuple[int, ...] | None:
        """Where in the pipeline a document first has counters' values that no control gave it."""
        places = []
        for document, slots in self._varying.items():
            alike = self._usual
            for slot in sorted(slots, key=lambda x: self._position(x.component, x.lane)):
                if len(words := {self._word(each, document, slot) for each in plays}) == 1:
                    alike = [x for x in alike if self._word(x, document, slot) in words]
                if not alike:
                    places.append(self._position(slot.component, slot.lane))
        return min(places, default=None)

    def place(self, sign: Sign, play: Play, control: Play) -> tuple[Document, Slot]:
        """A document and a slot that show the sign."""
        if sign.slot:
            return sign.documents[0], sign.slot
        places = [
            (document, slot)
            for document in self._contrast.watched
            for slot in sorted(play.changes[document].keys() | self._varying[document])
            if slot.component == sign.component
        ]

        def fit(place: tuple[Document, Slot]) -> tuple[bool, bool]:
            words = [_bare(self._word(each, *place)) for each in (play, control)]
            return words[0] != words[1], sign.word in words

        return max(places, key=fit)

    def _word(self, play: Play, document: Document, slot: Slot) -> str:
        word = play.changes[document].get(slot)
        return word_at(self._bases[document], slot) if word is None else word

    def _shared(self, play: Play) -> Iterator[Sign]:
        """Two documents hold a word that no other play has, where in each control theirs differ."""
        contrast = self._contrast
        if contrast.counters != "pooled" or contrast.history[-1].pattern == "in step":
            return
        holders: dict[tuple[str, str], dict[Document, Slot]] = collections.defaultdict(dict)
        for document in contrast.watched:
            for slot, word in sorted(play.changes[document].items()):
                if self._plays_with[_bare(word)] == 1 and _bare(word):
                    holders[slot.component, _bare(word)].setdefault(document, slot)
        for (component, _), places in holders.items():
            if len(pair := list(places.items())[:2]) == 2 and not any(
                _bare(self._word(each, *pair[0])) == _bare(self._word(each, *pair[1]))
                for each in self._usual
            ):
                yield Sign("shared", component, (pair[0][0], pair[1][0]), pair[0][1])


def _bare(word: str) -> str:
    return re.sub(r"\W+$", "", word[:300])


def _is_error(sign: Sign) -> bool:
    """An error changes what those upstream send too, so it is blamed first."""
    return sign.slot is not None and sign.slot.lane == ERROR


def _rank(sign: Sign) -> tuple[object, ...]:
    slot = sign.slot or Slot("", "~", 0)
    return slot.lane == EXPECT, slot, [each.name for each in sign.documents], sign.kind, sign.word


def _reached(play: Play, watched: Sequence[Document]) -> bool:
    """Not if the pipe hung or ended over an earlier document."""
    return any(play.results[each].finished or play.results[each].failure for each in watched)


def _condition(history: History) -> str:
    if any(len(group.sends) > 1 for group in history):
        return THREADS
    return ROTATION if any(send.rotates for send in sends_of(history)) else APART


def _is_paused(history: History) -> bool:
    return any(send.pause_s for send in sends_of(history))


def _paused(history: History, pause_s: float) -> History:
    *earlier, last = history
    return *earlier, replace(last, sends=tuple(replace(x, pause_s=pause_s) for x in last.sends))
