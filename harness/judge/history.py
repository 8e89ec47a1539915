"""Follow verdicts and ratios from run to run, and say what else changed when one of them did."""

import dataclasses
import datetime
import hashlib
import itertools
import statistics
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, Self

from harness import text
from harness.judge.claims import Ruling, Verdict
from harness.judge.reps import Subject
from harness.judge.stats import Rate
from harness.model.claim import Claim

RATIO_SHIFT = 1.5
"""Runners differ by 10–20% from week to week, and a year of runs gives many chances to differ."""

State = Verdict | Literal["measured"]
Against = Literal["serial_loop", "threads", "waits"]
_Facts = Mapping[str, str]


@dataclass(frozen=True)
class Outcome:
    """A ruling without its reps, of which a year has too many to keep."""

    claim: Claim
    verdict: Verdict
    why: str
    rate: Rate | None
    lacks_evidence: bool

    @classmethod
    def of(cls, ruling: Ruling) -> Self:
        return cls(ruling.claim, ruling.verdict, ruling.why, ruling.rate, ruling.lacks_evidence)

    @property
    def state(self) -> State:
        is_rate = self.rate and self.verdict == "inconclusive" and not self.lacks_evidence
        return "measured" if is_rate else self.verdict

    @property
    def is_trouble(self) -> bool:
        return self.verdict == "not_reproduced" or self.lacks_evidence


@dataclass(frozen=True, order=True)
class RatioKey:
    against: Against
    m: int
    conn: str


@dataclass(frozen=True)
class Ratio:
    """A warm pool's time in each rep, over the median time of something else on its host."""

    reps: Sequence[float]
    start_up_s: float | None

    @property
    def value(self) -> float:
        return statistics.median(self.reps)

    def shifted_from(self, other: "Ratio") -> bool:
        low, high = sorted([self, other], key=lambda ratio: ratio.value)
        return high.value >= RATIO_SHIFT * low.value and max(low.reps) < min(high.reps)


@dataclass(frozen=True)
class Kind:
    """What stays the same while an engine goes from version to version."""

    reference: bool
    platform: str
    dispatch: str
    venv: str


@dataclass(frozen=True)
class Point:
    """One engine in one run."""

    run: str
    date: datetime.datetime
    kind: Kind
    engine: str | None
    labels: Sequence[str]
    outcomes: Mapping[str, Outcome]
    """Of the claims that the run tested."""
    ratios: Mapping[RatioKey, Ratio]
    facts: _Facts


@dataclass(frozen=True)
class Difference:
    what: str
    before: str | None
    after: str | None


@dataclass(frozen=True)
class Change:
    """What is different at one point, against the last point that tested the same thing."""

    before: Point
    after: Point
    claims: Sequence[str]
    ratios: Sequence[RatioKey]
    also: Sequence[Difference]


@dataclass(frozen=True)
class Track:
    """One engine on one OS, over time."""

    points: Sequence[Point]
    changes: Sequence[Change]


@dataclass(frozen=True)
class History:
    tracks: Sequence[Track]
    notes: Sequence[str]
    """What was left out or merged."""
    left_out: int = 0
    """How many runs gave no result."""


def kind_of(subject: Subject) -> Kind:
    setup = subject.setup
    platform = "wine" if subject.run.wine else subject.run.run.os or "unknown"
    dispatch = (setup.dispatch or "shipped") if subject.engine else ""
    return Kind(bool(setup.reference), platform, dispatch, subject.venv or "")


def facts_of(subject: Subject) -> _Facts:
    """All that was recorded about how its reps were made, the likeliest causes first."""
    facts: dict[str, dict[str, None]] = defaultdict(dict)
    for name, value in _facts(subject):
        if value:
            facts[name][str(value)] = None
    return {name: " and ".join(sorted(values)) for name, values in facts.items()}


def tracks(points: Iterable[Point]) -> list[Track]:
    """An engine continues the track of its name. A lone new one continues the last lone one's."""
    runs: dict[tuple[Kind, str], list[Point]] = defaultdict(list)
    for point in sorted(points, key=lambda point: (point.date, point.run)):
        runs[point.kind, point.run].append(point)
    groups: dict[Kind, list[list[Point]]] = defaultdict(list)
    lone: dict[Kind, list[Point] | None] = {}
    for (kind, _), together in runs.items():
        for point in together:
            group = next((each for each in groups[kind] if each[-1].engine == point.engine), None)
            if not (group := group or (lone.get(kind) if len(together) == 1 else None)):
                groups[kind].append(group := [])
            group.append(point)
        lone[kind] = group if len(together) == 1 else None

    def order(group: Sequence[Point]) -> tuple[object, ...]:
        kind, engine = group[-1].kind, str(group[-1].engine)
        return kind.reference, kind.dispatch != "shipped", *vars(kind).values(), engine

    every = sorted(itertools.chain.from_iterable(groups.values()), key=order)
    return [Track(group, list(_changes(group))) for group in every]


def _changes(points: Sequence[Point]) -> Iterator[Change]:
    claims: dict[tuple[int, int], list[str]] = defaultdict(list)
    ratios: dict[tuple[int, int], list[RatioKey]] = defaultdict(list)
    for name in dict.fromkeys(name for point in points for name in point.outcomes):
        tested = (index for index, point in enumerate(points) if name in point.outcomes)
        for old, new in itertools.pairwise(tested):
            if points[old].outcomes[name].state != points[new].outcomes[name].state:
                claims[new, old].append(name)
    for key in sorted({key for point in points for key in point.ratios}):
        timed = (index for index, point in enumerate(points) if key in point.ratios)
        for old, new in itertools.pairwise(timed):
            if points[new].ratios[key].shifted_from(points[old].ratios[key]):
                ratios[new, old].append(key)
    for new, old in sorted(claims.keys() | ratios.keys()):
        before, after, changed = points[old], points[new], claims[new, old]
        also = list(_differences(before, after, changed))
        yield Change(before, after, changed, ratios[new, old], also)


def _differences(before: Point, after: Point, claims: Sequence[str]) -> Iterator[Difference]:
    for name in claims:
        old, new = (point.outcomes[name].claim.definition for point in (before, after))
        if old != new:
            yield Difference(f"the definition of {name}", _digest(old), _digest(new))
    for name in dict.fromkeys([*after.facts, *before.facts]):
        if before.facts.get(name) != after.facts.get(name):
            yield Difference(name, before.facts.get(name), after.facts.get(name))


def _facts(subject: Subject) -> Iterator[tuple[str, object]]:
    for build in subject.builds:
        yield "the engine", f"{build.version} ({build.hash})" if build.hash else build.version
        yield "the engine's SHA-256", (build.sha256 or "")[:12]
    for setup in dict.fromkeys(rep.series.setup for rep in subject.reps):
        yield from {"the SDK": setup.sdk, "LangChain": setup.langchain}.items()
        yield from {"Python": setup.python, "the node": setup.own_node or setup.node_hash}.items()
    records = [rep.attempt.provenance for rep in subject.reps if rep.attempt]
    engine_records = [rep.attempt.provenance for rep in subject.engine_reps if rep.attempt]
    for host in dict.fromkeys(record.host for record in engine_records or records):
        yield from {"the OS": host.system, "the runner image": host.runner_image}.items()
        yield from {"the processor": host.cpu, "the architecture": host.arch}.items()
        yield "the number of cores", host.cores
    for record in records:
        yield "rrmatrix", " ".join(filter(None, [record.harness, record.harness_commit]))
    trials = {dataclasses.replace(rep.trial, engine=None) for rep in subject.reps}
    work = sorted(f"{trial.title} {trial.written_params}" for trial in trials)
    yield "the work", f"{text.count(len(work), 'trial')} ({_digest(repr(work))})"
    yield "the number of reps", max((rep.series.reps for rep in subject.reps), default=0)
    for package in (package for build in subject.builds for package in build.packages):
        name, _, version = package.partition("==")
        yield f"the engine's {name}", version


def _digest(words: str) -> str:
    return hashlib.sha256(words.encode(errors="replace")).hexdigest()[:6]
