"""Give each claim a verdict for each subject, and a sentence that holds the counts.

The rule: one sound counter-example refutes a claim, and to reproduce it takes every rep that was
planned, or, of a trial that stopped early, every rep up to the stop and as many as the claim needs.
So losing evidence can never make a verdict `reproduced`, nor an exit code 0.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from typing import Literal

from harness import text
from harness.errors import Exit
from harness.judge import checks, settling, stats
from harness.judge.checks import Result
from harness.judge.reps import JudgedRun, Rep, Subject
from harness.model.claim import Check, Claim, Where
from harness.model.trial import Trial

Verdict = Literal["reproduced", "not_reproduced", "inconclusive", "no_data"]


@dataclass(frozen=True, eq=False)
class Ruling:
    id: str
    claim: Claim
    subject: Subject
    verdict: Verdict
    why: str
    reps: Sequence[Rep] = ()
    """Those that the claim applies to, valid or not. With none, it was not selected."""
    results: Sequence[Result] = ()
    lacks_evidence: bool = False
    needs: Mapping[Trial, str] = field(default_factory=dict)
    """The trials whose further reps could change it, and why. A refuted claim needs none."""
    left_open: Set[Trial] = frozenset()
    """See `settling.left_open`."""

    @property
    def run(self) -> JudgedRun:
        return self.subject.run

    @property
    def is_timing(self) -> bool:
        return any(check.faster_than for check in self.claim.checks)

    @property
    def rate(self) -> stats.Rate | None:
        return next((result.rate for result in self.results if result.rate), None)

    @property
    def failures(self) -> list[Rep]:
        return list(dict.fromkeys(rep for result in self.results for rep in result.failures))


def rule_on(runs: Sequence[JudgedRun], declared: Mapping[str, Claim]) -> list[Ruling]:
    subjects = [subject for run in runs for subject in run.subjects]
    return [rule(name, claim, subject) for name, claim in declared.items() for subject in subjects]


def rule(name: str, claim: Claim, subject: Subject, only: Sequence[Rep] | None = None) -> Ruling:
    """`only` narrows the subject's reps, as for a comparison with a run that holds fewer."""
    own = subject.reps if only is None else only
    trials = {rep.trial for rep in own} if subject.failed_attempts else set()
    replaced = [rep for rep in subject.failed_attempts if rep.trial in trials]
    results: list[Result] = []
    judged: list[Rep] = []
    measured: list[Rep] = []
    applied: list[tuple[Result, Sequence[Rep]]] = []
    needs: dict[Trial, str] = {}
    for check in claim.checks:
        where = claim.where.narrowed(check.where)
        matched = checks.matching(own, where)
        (measured if check.report else judged).extend(matched)
        if matched:
            result = _apply(check, matched, checks.matching(replaced, where), own)
            needs |= (more := settling.needs(result, matched))
            if (
                check.reps == "any"
                and result.outcome == "failed"
                and any(settling.unmet(more, own))
            ):
                result = replace(result, outcome="unsure", failures=())
            results.append(result)
            applied.append((result, matched))
        elif not check.report:
            results += _without_reps(check, where, own, gates=claim.gates)
    reps = list(dict.fromkeys(judged or measured))
    outcomes = {result.outcome for result in results}
    applies = reps and (judged or not _is_about_other_engines(claim, subject, reps))
    if not (applies or "unsure" in outcomes):
        return Ruling(name, claim, subject, "no_data", "Nothing that it applies to was run.")
    needs = {} if "failed" in outcomes else needs
    lost = [] if "failed" in outcomes else _lost_failures(name, reps)
    gaps = [*_gaps(subject, reps), *lost, *settling.unmet(needs, own)]
    verdict = _verdict(outcomes, complete=not gaps, any_valid=any(rep.valid for rep in reps))
    words = [result.words for result in results if result.words]
    if verdict == "reproduced":
        words += settling.bound(applied)
    return Ruling(
        name,
        claim,
        subject,
        verdict,
        text.sentence("; ".join([*words, *gaps])),
        reps,
        results,
        lacks_evidence=bool(gaps or outcomes & {"no_data", "unsure"}),
        needs=needs,
        left_open={trial for pair in applied for trial in settling.left_open(*pair)},
    )


def exit_code(rulings: Iterable[Ruling]) -> Exit:
    gating = [ruling for ruling in rulings if ruling.claim.gates]
    if any(ruling.verdict == "not_reproduced" for ruling in gating):
        return Exit.CLAIM_FAILED
    if any(ruling.lacks_evidence for ruling in gating):
        return Exit.NO_EVIDENCE
    return Exit.OK


def left_open(run: JudgedRun, declared: Mapping[str, Claim]) -> set[Trial]:
    """The trials of which one more rep may show what those so far had no chance to."""
    rulings = (each for each in rule_on([run], declared) if each.verdict != "no_data")
    return {trial for ruling in rulings for trial in ruling.left_open}


def finished_reps(run: JudgedRun, declared: Mapping[str, Claim]) -> set[tuple[str, int]]:
    """Those not to run again: the valid ones, and any that refutes a gating claim all the same."""
    gating = [ruling for ruling in rule_on([run], declared) if ruling.claim.gates]
    refuting = {rep for ruling in gating for rep in ruling.failures if rep.assessment.stored}
    return {(rep.trial.folder, rep.number) for rep in run.reps if rep.valid or rep in refuting}


def _apply(
    check: Check, reps: Sequence[Rep], replaced: Sequence[Rep], others: Sequence[Rep]
) -> Result:
    if check.report:
        return checks.measure(check, reps)
    if check.faster_than:
        return checks.compare_times(check, reps, checks.matching(others, check.faster_than))
    return checks.within_bounds(check, reps, replaced)


def _without_reps(check: Check, where: Where, own: Sequence[Rep], *, gates: bool) -> list[Result]:
    """Nothing, if the check is for another dispatch, OS or harness than this subject's."""
    if not own:
        return []
    for key in ("dispatch", "os", "recorded_by"):
        wanted = getattr(where, key)
        if wanted and not checks.matching(own, Where.model_construct(**{key: wanted})):
            return []
    if gates and where.case and checks.matching(own, where.model_copy(update={"case": ()})):
        words = f"{checks.says(check)}: no trial has the case {text.listed(where.case)}"
        return [Result(check, "unsure", words)]
    return [Result(check, "not_run", f"{checks.says(check)}: not run")]


def _is_about_other_engines(claim: Claim, subject: Subject, measured: Sequence[Rep]) -> bool:
    """LangChain's figures, shown beside an engine's, say nothing of an engine that did not run."""
    if any(rep.trial.engine for rep in measured):
        return False
    return any(rep.trial.engine for rep in checks.matching(subject.run.reps, claim.where))


def _lost_failures(name: str, reps: Sequence[Rep]) -> list[str]:
    paths = dict.fromkeys(rep.series.lost_failures.get(name) for rep in reps)
    return [f"{path} refuted it, and is now lost" for path in paths if path]


def _gaps(subject: Subject, reps: Sequence[Rep]) -> Iterator[str]:
    if invalid := [rep for rep in reps if not rep.valid]:
        why = str(invalid[0].assessment.reason).rstrip(".")
        if invalid[0].series.unreached:
            why = "the budget ran out before its first rep"
        yield f"{len(invalid)} of {text.count(len(reps), 'rep')} missing or invalid ({why:.160})"
    if subject.run.run.has("damaged"):
        yield "the run's record of what it planned is damaged"


def _verdict(outcomes: set[checks.Outcome], *, complete: bool, any_valid: bool) -> Verdict:
    if "failed" in outcomes:
        return "not_reproduced"
    if "no_data" in outcomes or not any_valid:
        return "no_data"
    return "reproduced" if complete and outcomes - {"measured"} == {"held"} else "inconclusive"
