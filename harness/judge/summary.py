"""Judge any number of runs: the stages of judging, in order."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from harness import text
from harness.errors import Exit
from harness.judge import claims, diff, faults, finding
from harness.judge.baseline import Baseline, against_baseline
from harness.judge.claims import Ruling, rule_on
from harness.judge.finding import Diagnosis, Finding
from harness.judge.reps import JudgedRun, judge_run
from harness.model.bench import Experiments
from harness.model.claim import Claim, corrected
from harness.model.run import Run
from harness.model.trial import Trial


@dataclass(frozen=True)
class JudgingRules:
    """What runs are judged by."""

    benches: Experiments
    shipped: Mapping[str, Claim]
    """Only these can be published results. They also stand in where a run names no claims."""
    claims: Mapping[str, Claim] | None = None
    """In place of the runs' own."""


@dataclass(frozen=True)
class Summary:
    rules: JudgingRules
    runs: Sequence[JudgedRun]
    claims: Mapping[str, Claim]
    rulings: Sequence[Ruling]
    diff: Sequence[diff.Row]
    findings: Sequence[Finding]
    baseline: Baseline | None
    absent: Sequence[str]
    """What should have been among the runs and is not."""
    fail_on_change: bool = False

    @property
    def exit_code(self) -> Exit:
        """A failure comes before missing evidence."""
        code = claims.exit_code(ruling for ruling in self.rulings if ruling.run.sets_exit_code)
        codes = code, Exit.NO_EVIDENCE if self.gaps else Exit.OK, self.change_code
        return min(filter(None, codes), default=Exit.OK)

    @property
    def change_code(self) -> Exit:
        """The part of the exit code that `--fail-on-change` sets."""
        if not self.fail_on_change:
            return Exit.OK
        code = self.baseline.exit_code if self.baseline else Exit.NO_EVIDENCE
        return code or (Exit.NO_EVIDENCE if self.absent else Exit.OK)

    @property
    def gaps(self) -> list[str]:
        """Evidence that is lacking whatever the claims need."""
        gaps = [f"no run of {name} arrived" for name in self.absent]
        for run in (run for run in self.runs if run.sets_exit_code):
            gaps += [each.text for each in run.run.notices if each.kind in {"damaged", "missing"}]
            gaps += {str(rep.series.unavailable): None for rep in run.reps if rep.unavailable}
        return gaps

    def is_shipped(self, name: str) -> bool:
        """Whether it tests what the shipped claim of that name does. It may gate differently."""
        shipped = self.rules.shipped.get(name)
        return shipped is not None and shipped.definition == self.claims[name].definition

    @property
    def published_results(self) -> list[str]:
        """The ids of the five claims that the tally counts, whether or not they were run."""
        shipped = self.rules.shipped.items()
        return [name for name, each in shipped if each.group == "published" and not each.fix_for]

    def is_published(self, ruling: Ruling) -> bool:
        """Whether it rules on a published result or its fix: as shipped, and at that size."""
        return (
            self.is_shipped(ruling.id)
            and self.rules.shipped[ruling.id].group == "published"
            and ruling.subject.is_as_shipped
            and not ruling.run.wine
            and bool(ruling.reps)
            and all(
                not rep.valid or (rep.bench and rep.bench.is_published(rep.trial))
                for rep in ruling.reps
            )
        )

    def causes(self, ruling: Ruling) -> list[Finding]:
        """The findings that explain what this subject's checks found."""
        metrics = {
            result.check.metric
            for result in ruling.results
            if result.outcome == "failed" or (result.rate and result.rate.hits)
        }
        return [
            each
            for each in self.findings
            if each.about is ruling.subject
            and metrics.intersection(each.kind.explains)
            and {rep.trace_path for rep in ruling.reps}.intersection(each.files)
        ]


def summarise(
    runs: Sequence[Run],
    rules: JudgingRules,
    *,
    baseline: Sequence[Run] = (),
    pairs: Sequence[tuple[str, str]] = (),
    expected: Sequence[Trial] = (),
    published: Sequence[Run] = (),
    fail_on_change: bool = False,
) -> Summary:
    """`published` runs join the diff, and set no exit code."""
    benches = rules.benches
    own = [judge_run(run, benches) for run in runs]
    judged = [*(judge_run(run, benches, sets_exit_code=False) for run in published), *own]
    declared, findings = _claims_for(runs, rules)
    rulings = rule_on(judged, declared)
    diagnoses = [bench for bench in benches.values() if isinstance(bench, Diagnosis)]
    findings += diff.findings(judged)
    for run in judged:
        for bench in diagnoses:
            findings += bench.diagnose(run, judged)
        findings += faults.within(run, rulings)
    absent = list(dict.fromkeys(_absent(expected, own)))
    findings += [Finding(finding.MISSING, None, f"No run of {name} arrived.") for name in absent]
    compared = None
    if baseline:
        before = rule_on([judge_run(run, benches) for run in baseline], declared)
        compared = against_baseline(before, [r for r in rulings if r.run in own], pairs)
    rows = diff.diff(judged, rulings)
    return Summary(
        rules, judged, declared, rulings, rows, findings, compared, absent, fail_on_change
    )


def _claims_for(runs: Sequence[Run], rules: JudgingRules) -> tuple[dict[str, Claim], list[Finding]]:
    """Every definition of a claim judges every run, so that the runs' order changes nothing."""
    if rules.claims is not None:
        return dict(rules.claims), []
    shipped = rules.shipped
    sets = [(run.name, corrected(each or shipped, shipped)) for run in runs for each in run.claims]
    versions: dict[str, dict[str, list[tuple[str, Claim]]]] = {name: {} for name in shipped}
    for run_name, each in sorted(sets, key=lambda entry: str(entry[1])):
        for name, claim in each.items():
            holders = versions.setdefault(name, {}).setdefault(claim.definition, [])
            holders.append((run_name, claim))
    declared, findings = {}, []
    for name, by_definition in versions.items():
        first = shipped[name].definition if name in shipped else None
        whose = []
        for number, key in enumerate(sorted(by_definition, key=lambda key: key != first), 1):
            new, holders = name if number == 1 else f"{name} ({number})", by_definition[key]
            # If it gates in any run, it gates.
            declared[new] = max((claim for _, claim in holders), key=lambda claim: claim.gates)
            whose.append(f"{new} from {text.listed(sorted(run for run, _ in holders))}")
        if len(whose) > 1:
            words = (
                f"The runs define the claim {name} differently, so every run is judged by each "
                f"definition: {'; '.join(whose)}. --matrix chooses one."
            )
            findings.append(Finding(finding.CLAIM_DIFFERS, None, words))
        elif len({claim.gates for each in by_definition.values() for _, claim in each}) > 1:
            words = f"The runs define the claim {name} differently: it gates in some, so it gates."
            findings.append(Finding(finding.CLAIM_DIFFERS, None, words))
    return declared, findings


def _absent(expected: Sequence[Trial], runs: Sequence[JudgedRun]) -> Iterator[str]:
    arrived = defaultdict(list)
    for series in (series for run in runs if not run.wine for series in run.run.series):
        arrived[series.trial.os, series.trial.engine, series.trial.venv].append(series.trial)
    oses = {os for os, *_ in arrived}
    for trial in expected:
        present = arrived.get((trial.os, trial.engine, trial.venv), [])
        if trial.engine and not present:
            venv = f" with venv {trial.venv}" if trial.venv else ""
            yield f"{trial.engine}{venv} on {trial.os}"
        elif trial.os in oses and not any(map(trial.same_work, present)):
            yield f"{trial.title} on {trial.os}"
