"""Named documents over M pipes: does each pipe end with its own, all of them and no others?"""

import functools
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Annotated

from pydantic import Field

from harness import limits
from harness.benches.bench import Bench, Settings, Variant
from harness.drive import langchain
from harness.drive.capture import until
from harness.drive.pipes import open_pipes
from harness.drive.rig import Rig
from harness.model.evidence import Evidence, Metrics
from harness.model.markers import State
from harness.model.section import Docs, OneOrMore, PoolSize
from harness.model.trial import Cell, Trial

NAME = "data-isolation"
_CHAINS = "harness.benches.chains.shared_state"
_WORK = {"mode": "iso_accumulate", "label": "iso"}
_NUMBERED = re.compile(r"(doc|warmup)(\d{1,9})\.txt")


class DataIsolation(Settings):
    docs: Docs = 256
    pipes: PoolSize = 32
    """Also LangChain's concurrency."""
    gaps: Annotated[OneOrMore[Annotated[int, Field(ge=0, le=10**7)]], Field(min_length=1)] = (
        20_000,
        50_000,
        100_000,
    )
    """Idle iterations between reading the shared counter and writing it back."""


def _plan(settings: DataIsolation, cell: Cell) -> Iterator[Trial]:
    docs = {"docs": settings.docs}
    trial = functools.partial(Trial, NAME, os=cell.os, m=settings.pipes, params=docs)
    yield trial("engine", engine=cell.engine)
    yield trial("langchain")
    # The widest gap is the hardest test of the lock.
    for variant, gaps in {
        "shared_dict": settings.gaps,
        "locked_dict": [max(settings.gaps)],
    }.items():
        for gap in gaps:
            yield trial(variant, case=f"gap{gap}", params={**docs, "gap": gap})


async def _pipes(rig: Rig) -> None:
    async with open_pipes(rig) as pipes:
        pool = await pipes.warm(range(rig.trial.m or 1), **_WORK)
        await pipes.feed(pool, rig.docs)
        await pipes.collect()
        # A state follows its marker, so the last ones may still be on their way.
        await until(
            lambda: _items(rig.capture.trace.states.values()) >= len(rig.capture.trace.markers),
            rig.deadlines.markers,
        )


async def _same_operation(rig: Rig) -> None:
    work = rig.work(**_WORK)
    await langchain.run(
        rig, f"{_CHAINS}:accumulate", params=work, docs=rig.docs, threads=rig.trial.m
    )


def _items(states: Iterable[State]) -> int:
    return sum(state.n for state in states)


def audit(states: Iterable[State], docs: int, pipes: int) -> Metrics:
    """Which documents were lost, duplicated or leaked, given that i was sent to pipe i % pipes."""
    seen: Counter[int] = Counter()
    leaked: set[int] = set()
    for state in states:
        numbers: dict[str, list[int]] = {"doc": [], "warmup": []}
        for found in filter(None, map(_NUMBERED.fullmatch, state.items.split(","))):
            numbers[found[1]].append(int(found[2]))
        # Its warm-up document names a pipe. The earlier harness's did not: go by the majority.
        votes = Counter(number % pipes for number in numbers["warmup"] or numbers["doc"])
        home = max(votes, key=votes.__getitem__, default=None)
        seen.update(numbers["doc"])
        leaked.update(
            number for number in numbers["doc"] if number % pipes != home or number >= docs
        )
    lists = {
        "lost": [number for number in range(docs) if number not in seen],
        "duplicated": [number for number in seen if seen[number] > 1],
        "leaked": [number for number in seen if number in leaked],
    }
    return {
        "docs_lost": len(lists["lost"]),
        "docs_duplicated_or_leaked": len(leaked.union(lists["duplicated"])),
        **{key: [f"doc{number:04}.txt" for number in numbers] for key, numbers in lists.items()},
    }


def _assess(evidence: Evidence) -> None:
    docs = int(evidence.number("docs"))
    evidence.require(docs <= limits.DOCS, f"{docs} documents is past the limit of {limits.DOCS}")
    # LangChain's threads share one process: one list, and no warm-up.
    pipes, warm_ups = (evidence.trial.m or 1,) * 2 if evidence.trial.engine else (1, 0)
    if evidence.trace:
        evidence.require_all_markers(docs + warm_ups)
        states = evidence.trace.states.values()
        evidence.require(_items(states) >= evidence.number("markers"), "a final state is missing")
        evidence.metrics |= audit(states, docs, pipes)
    lost, strayed = map(evidence.number, ("docs_lost", "docs_duplicated_or_leaked"))
    evidence.expect(not lost, f"{lost:g} of {docs} documents lost")
    evidence.expect(not strayed, f"{strayed:g} of {docs} documents duplicated or leaked")


async def _counter(rig: Rig) -> None:
    await langchain.run(
        rig,
        f"{_CHAINS}:count",
        docs=rig.docs,
        threads=rig.trial.m,
        gap=rig.trial.params["gap"],
        locked=rig.trial.variant == "locked_dict",
    )


def _assess_counter(evidence: Evidence) -> None:
    docs, counted = evidence.number("docs"), evidence.number("observed_counter")
    evidence.require(docs and evidence.number("items_len") == docs, "not every document ran")
    lost = docs - counted
    evidence.metrics |= {
        "gap_iters": evidence.number("gap"),
        "lost_updates": lost,
        "lost_percent": round(100 * lost / docs),
    }
    evidence.expect(not lost, f"{lost:g} of {docs:g} updates lost")


BENCH = Bench(
    NAME,
    axes=("engine",),
    settings=DataIsolation,
    plan=_plan,
    variants={
        "engine": Variant(_pipes, _assess),
        "langchain": Variant(_same_operation, _assess),
        "shared_dict": Variant(_counter, _assess_counter),
        "locked_dict": Variant(_counter, _assess_counter),
    },
    figures=("docs_lost", "docs_duplicated_or_leaked", "lost_updates", "wall_s", "warm_s"),
)
