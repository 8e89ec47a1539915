"""What a report says of audited nodes: a verdict for each, with the witness and the fix."""

import functools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from harness import text
from harness.benches.audit.verdicts import APART, CLAIMS, ROTATION, RUNS, THREADS
from harness.judge.claims import rule
from harness.judge.finding import Finding, Kind
from harness.judge.reps import JudgedRun, Rep, Subject, by_trial
from harness.model.claim import Claim
from harness.model.evidence import Metrics
from harness.report import names, reasons
from harness.report.parts import Cells, Entry, Headline, Section, Table, Tone

if TYPE_CHECKING:
    from harness.judge.summary import Summary

KEYS = {RUNS: "control", ROTATION: "rotation", THREADS: "threads", APART: "leak"}
"""How the metrics of each claim begin."""

_FAILS = {
    RUNS: "does not run even on one thread",
    ROTATION: "breaks when the engine changes thread",
    THREADS: "breaks when several documents are open",
    APART: "mixes one document into another's result",
}
_FAILED = {
    claim: Kind(f"{claim}-fails", f"A node that {words}", explains=(f"{KEYS[claim]}_failures",))
    for claim, words in _FAILS.items()
}
_UNDECIDED = Kind("audit-inconclusive", "An audit that could not decide")
_WAIVED = Kind("audit-waived", "A claim that a node's author waived")
# The most telling comes first.
_TONES: dict[str, Tone] = {
    "fails": "bad",
    "inconclusive": "unsure",
    "waived": "absent",
    "passes": "good",
}


@dataclass(frozen=True)
class _Told:
    verdict: str
    reason: str
    fix: Sequence[str]
    rep: Rep
    failure: str = ""
    """How the opening words it, if the claim in force asks for more than the audit does."""


@dataclass(frozen=True)
class _Audited:
    """One node on one engine, over all its reps."""

    name: str
    subject: Subject
    reps: Sequence[Rep]
    replaced: Sequence[Rep]
    """Attempts that were tried again. Only their failures count."""
    in_force: Mapping[str, Claim]

    @functools.cached_property
    def told(self) -> dict[str, _Told]:
        return {claim: self._judged(claim) for claim in CLAIMS}

    def _judged(self, claim: str) -> _Told:
        """What the audit found. A pass stands only if the judge finds it too, for this node."""
        found = self._found(claim)
        if found.verdict not in {"passes", "waived"} or claim not in self.in_force:
            return found
        ruling = rule(claim, self.in_force[claim], self.subject, self.reps)
        if ruling.verdict == "not_reproduced":
            failure = f"does not meet {names.quoted(ruling.claim.wording)}"
            return _Told("fails", reasons.why(ruling), (), found.rep, failure)
        return (
            _Told("inconclusive", reasons.why(ruling), (), found.rep)
            if ruling.lacks_evidence
            else found
        )

    def _found(self, claim: str) -> _Told:
        earlier = (_told(rep, claim) for rep in self.replaced)
        each = [_told(rep, claim) for rep in self.reps]
        each += [told for told in earlier if told.verdict == "fails"]
        return min(each, key=lambda told: list(_TONES).index(told.verdict))

    def claims(self, verdict: str) -> list[str]:
        return [claim for claim in CLAIMS if self.told[claim].verdict == verdict]

    @property
    def notes(self) -> list[str]:
        notes = (note for rep in self.reps for note in _texts(rep.metrics, "notes"))
        return list(dict.fromkeys(notes))

    @property
    def explained(self) -> Iterator[tuple[str, _Told]]:
        """What did not pass, without the claims that only repeat the control or each other."""
        reasons = set()
        has_run = self.told[RUNS].verdict == "passes"
        for claim in CLAIMS if has_run else [RUNS, *self.claims("fails")]:
            told = self.told[claim]
            if told.verdict != "passes" and told.reason not in reasons:
                reasons.add(told.reason)
                yield claim, told


def diagnose(run: JudgedRun, _: Sequence[JudgedRun]) -> Iterator[Finding]:
    for node in _audited([run], {}):
        for claim, told in node.explained:
            kind = {"fails": _FAILED[claim], "waived": _WAIVED}.get(told.verdict, _UNDECIDED)
            if told.rep.valid or told.verdict == "fails":
                words = f"{node.name}, {claim}: {told.reason}"
                yield Finding(kind, node.subject, words, [told.rep.trace_path], " ".join(told.fix))


def sections(summary: "Summary") -> Iterator[Section]:
    nodes = list(_audited(summary.runs, summary.claims))
    verdicts: list[Cells] = [
        [node.name, _where(node, summary), *(_entry(node.told[claim]) for claim in CLAIMS)]
        for node in nodes
    ]
    notes = [[node.name, _where(node, summary), note] for node in nodes for note in node.notes]
    if nodes:
        yield Section(
            "Audited nodes",
            "Each node ran on one thread, on changing threads, and with several documents open.",
            [
                Table("Each node's verdicts", ["Node", "Engine", *CLAIMS], verdicts),
                Table("What the audit did not see", ["Node", "Engine", "Note"], notes),
            ],
            on_terminal=["", *(line for node in nodes for line in _lines(node, summary))],
        )


def headlines(summary: "Summary") -> Iterator[Headline]:
    nodes = list(_audited(summary.runs, summary.claims))
    if failed := [node for node in nodes if node.claims("fails")]:
        first, *others = dict.fromkeys(node.name for node in failed)
        failures = (
            node.told[claim].failure or _FAILS[claim]
            for node in failed
            if node.name == first
            for claim in node.claims("fails")
        )
        words = f"{first} fails the audit: it {text.listed(failures)}"
        if others:
            words += f". {text.listed(others)} {'fail' if others[1:] else 'fails'} it too"
        yield Headline(f"{words}.", 5, CLAIMS)
    undecided = [node for node in nodes if node.claims("inconclusive") and not node.claims("fails")]
    if undecided:
        words = f"The audit of {text.listed(node.name for node in undecided)} is inconclusive."
        yield Headline(words, 6, follow_up=_why_undecided(undecided[0]))
    troubled = {node.name for node in nodes if node.claims("fails") or node.claims("inconclusive")}
    if sound := [node.name for node in nodes if node.name not in troubled]:
        verb = "passes" if len(set(sound)) == 1 else "pass"
        yield Headline(f"{text.listed(sound)} {verb} the audit.", 7)
    if waived := [node.name for node in nodes if node.claims("waived")]:
        words = (
            f"Keeping documents apart is waived for {text.listed(waived)}: it is meant to remember."
        )
        yield Headline(words, 7)


def _why_undecided(node: _Audited) -> str:
    return node.told[node.claims("inconclusive")[0]].reason


def _lines(node: _Audited, summary: "Summary") -> Iterator[str]:
    several = len(summary.runs) > 1 or len(node.subject.run.subjects) > 1
    name = f"{node.name} on {_where(node, summary)}" if several else node.name
    for claim, told in node.explained:
        yield f"{name}, {claim}: {_entry(told)}. {told.reason}"
        if told.fix:
            yield "To fix it:"
            yield from told.fix
        yield ""
    for note in node.notes:
        yield f"Note on {name}: {note}"


def _audited(runs: Sequence[JudgedRun], in_force: Mapping[str, Claim]) -> Iterator[_Audited]:
    for subject in (subject for run in runs for subject in run.subjects):
        own = [rep for rep in subject.engine_reps if rep.trial.bench == "audit"]
        replaced = by_trial(subject.failed_attempts)
        for trial, reps in by_trial(own).items():
            yield _Audited(str(trial.case), subject, reps, replaced.get(trial, ()), in_force)


def _told(rep: Rep, claim: str) -> _Told:
    metrics = {} if rep.assessment.disputed else rep.assessment.figures
    match _texts(metrics, f"{KEYS[claim]}_outcome"):
        case [verdict, reason, *fix] if rep.valid or verdict == "fails":
            return _Told(verdict, reason, fix, rep)
        case _:
            return _Told("inconclusive", text.sentence(str(rep.assessment.reason)), (), rep)


def _texts(metrics: Metrics, name: str) -> list[str]:
    value = metrics.get(name)
    return list(map(str, value)) if isinstance(value, list) else []


def _entry(told: _Told) -> Entry:
    return Entry(told.verdict, _TONES[told.verdict])


def _where(node: _Audited, summary: "Summary") -> str:
    return node.subject.title if len(summary.runs) > 1 else node.subject.engine_title
