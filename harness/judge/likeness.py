"""What differs between groups of reps, beside their OS, that would spoil a comparison."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from harness import text
from harness.judge.reps import Rep
from harness.model.run import Series

_KINDS = {True: "reference", False: "real", None: None}
_ASPECTS: Mapping[str, Callable[[Series], object]] = {
    "kind of engine": lambda series: _KINDS[series.setup.reference],
    "dispatch": lambda series: series.setup.dispatch,
    "conn mode": lambda series: series.trial.conn,
    "M": lambda series: series.trial.m,
    "case": lambda series: series.trial.case,
    "parameters": lambda series: series.trial.written_params or None,
    "node": lambda series: series.setup.node_hash,
    "SDK": lambda series: series.setup.sdk,
    "LangChain": lambda series: series.setup.langchain,
}


@dataclass(frozen=True)
class Differences:
    known: Sequence[str]
    doubts: Sequence[str]
    """What some sides recorded and others did not."""


def differences(sides: Mapping[str, Sequence[Rep]]) -> Differences:
    series = {name: {id(rep.series): rep.series for rep in reps} for name, reps in sides.items()}
    known, doubts = [], []
    for aspect, read in _ASPECTS.items():
        seen = {name: set(map(read, own.values())) - {None} for name, own in series.items() if own}
        told = {name: sorted(map(str, found)) for name, found in seen.items() if found}
        if len(set(map(tuple, told.values()))) > 1:
            each = "; ".join(f"{name}: {text.listed(found)}" for name, found in told.items())
            known.append(f"{aspect} ({each})")
        elif told and (silent := [name for name in seen if name not in told]):
            doubts.append(f"{aspect} is not recorded in {text.listed(silent)}")
    return Differences(known, doubts)
