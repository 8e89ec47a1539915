"""Give each claim a verdict for each run and engine, and a sentence that holds the counts."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from harness import text
from harness.errors import Exit
from harness.judge import checks, stats
from harness.judge.reps import JudgedRun, Rep
from harness.model.claim import Claim

Verdict = Literal["reproduced", "not_reproduced", "inconclusive", "no_data"]


@dataclass(frozen=True)
class Ruling:
    id: str
    claim: Claim
    run: JudgedRun
    engine: str | None
    verdict: Verdict
    why: str
    reps: Sequence[Rep] = ()
    """Those that the claim applies to, valid or not. With none, it was not selected."""
    rate: stats.Rate | None = None
    lacks_evidence: bool = False

    @property
    def is_timing(self) -> bool:
        return any(check.faster_than for check in self.claim.checks)


def rule(name: str, claim: Claim, run: JudgedRun, engine: str | None) -> Ruling:
    """Reps that need no engine count for every engine of their run."""
    own = [rep for rep in run.reps if rep.trial.engine in {engine, None}]
    results: list[checks.Result] = []
    judged: list[Rep] = []
    measured: list[Rep] = []
    for check in claim.checks:
        matched = checks.matching(own, claim.where.narrowed(check.where))
        (measured if check.report else judged).extend(matched)
        if valid := [rep for rep in matched if rep.valid]:
            results.append(checks.apply(check, valid, own))
        elif matched and not check.report:
            results.append(checks.Result("no_data"))
    reps = list(dict.fromkeys(judged or measured))
    if not reps or (not judged and _is_about_other_engines(claim, run, reps)):
        return Ruling(name, claim, run, engine, "no_data", "Nothing that it applies to was run.")
    outcomes = {result.outcome for result in results}
    gaps = [rep for rep in reps if not rep.valid]
    return Ruling(
        name,
        claim,
        run,
        engine,
        _verdict(outcomes, complete=not gaps),
        _sentence(results, gaps, len(reps)),
        reps,
        next((result.rate for result in results if result.rate), None),
        lacks_evidence=bool(gaps or outcomes & {"no_data", "unsure"}),
    )


def exit_code(rulings: Iterable[Ruling], reps: Iterable[Rep]) -> Exit:
    gating = [ruling for ruling in rulings if ruling.claim.gates]
    if any(ruling.verdict == "not_reproduced" for ruling in gating):
        return Exit.CLAIM_FAILED
    if any(ruling.lacks_evidence for ruling in gating) or any(rep.unavailable for rep in reps):
        return Exit.NO_EVIDENCE
    return Exit.OK


def _is_about_other_engines(claim: Claim, run: JudgedRun, measured: Sequence[Rep]) -> bool:
    """LangChain's figures, shown beside an engine's, say nothing of an engine that did not run."""
    if any(rep.trial.engine for rep in measured):
        return False
    return any(rep.trial.engine for rep in checks.matching(run.reps, claim.where))


def _verdict(outcomes: set[checks.Outcome], *, complete: bool) -> Verdict:
    """One sound counter-example is enough to fail. To reproduce takes every rep."""
    if "failed" in outcomes:
        return "not_reproduced"
    if "no_data" in outcomes or not outcomes:
        return "no_data"
    return "reproduced" if complete and outcomes - {"measured"} == {"held"} else "inconclusive"


def _sentence(results: Sequence[checks.Result], gaps: Sequence[Rep], due: int) -> str:
    parts = [result.words for result in results if result.words]
    if gaps:
        why = str(gaps[0].assessment.reason).rstrip(".")
        parts.append(f"{len(gaps)} of {text.count(due, 'rep')} missing or invalid ({why:.160})")
    sentence = "; ".join(parts) + "."
    # A metric's name keeps its case.
    return sentence[0].upper() + sentence[1:] if sentence.split()[0].isalpha() else sentence
