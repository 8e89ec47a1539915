"""Judge any number of runs: the stages of judging, in order."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from harness.errors import Exit
from harness.judge import claims, comparability, diff, faults, identity, threads, timing
from harness.judge.claims import Ruling
from harness.judge.finding import Finding
from harness.judge.likeness import differences
from harness.judge.reps import JudgedRun, judge_run
from harness.model.claim import Claim
from harness.model.run import Run


@dataclass(frozen=True)
class Change:
    """A verdict that differs from the baseline's, for the same OS and engine."""

    before: Ruling
    after: Ruling
    caveats: Sequence[str]
    """What else differs between the two."""


@dataclass(frozen=True)
class Summary:
    runs: Sequence[JudgedRun]
    claims: Mapping[str, Claim]
    rulings: Sequence[Ruling]
    diff: Sequence[diff.Row]
    findings: Sequence[Finding]
    changes: Sequence[Change] | None
    """`None` without a baseline."""
    absent: Sequence[str]
    """What should have been among the runs and is not."""

    @property
    def exit_code(self) -> Exit:
        code = claims.exit_code(self.rulings, (rep for run in self.runs for rep in run.reps))
        return code or (Exit.NO_EVIDENCE if self.absent else Exit.OK)


def summarise(
    runs: Sequence[Run],
    declared: Mapping[str, Claim],
    *,
    baseline: Sequence[Run] = (),
    expected: Sequence[tuple[str, str]] = (),
) -> Summary:
    """`expected` lists pairs of an OS and an engine of which there should be a run."""
    judged = [judge_run(run) for run in runs]
    rulings = rule_on(judged, declared)
    arrived = {(run.run.os, engine) for run in judged if not run.wine for engine in run.engines}
    absent = [f"{engine} on {os}" for os, engine in expected if (os, engine) not in arrived]
    findings = list(comparability.across(judged))
    for run in judged:
        findings += [*threads.within(run, judged), *timing.within(run), *identity.within(run)]
        findings += faults.within(run, rulings)
    findings += [
        Finding("missing-evidence", None, f"No run of {name} arrived.", fault=True)
        for name in absent
    ]
    before = rule_on([judge_run(run) for run in baseline], declared)
    changes = list(_changes(before, rulings)) if baseline else None
    return Summary(judged, declared, rulings, diff.diff(judged, rulings), findings, changes, absent)


def rule_on(runs: Sequence[JudgedRun], declared: Mapping[str, Claim]) -> list[Ruling]:
    return [
        claims.rule(name, claim, run, engine)
        for name, claim in declared.items()
        for run in runs
        for engine in run.columns
    ]


def _changes(before: Sequence[Ruling], after: Sequence[Ruling]) -> Iterator[Change]:
    earlier = {(each.id, each.run.platform, each.engine): each for each in before if each.reps}
    for ruling in after:
        old = earlier.get((ruling.id, ruling.run.platform, ruling.engine))
        if old and ruling.reps and old.verdict != ruling.verdict:
            yield Change(old, ruling, differences({"baseline": old.reps, "now": ruling.reps}).known)
