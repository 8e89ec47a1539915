"""Judge any number of runs: the stages of judging, in order."""

import dataclasses
import functools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from harness import text
from harness.errors import Exit
from harness.judge import claims, diff, faults, finding, likeness, pairing
from harness.judge.baseline import Baseline, against_baseline
from harness.judge.claims import Ruling, rule_on
from harness.judge.finding import Diagnosis, Finding
from harness.judge.reps import JudgedRun, judge_run
from harness.model.bench import Experiments
from harness.model.claim import Claim, corrected
from harness.model.run import Run, Series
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
    selected: Sequence[Trial] | None = None
    """The work that a command was asked to do. Only that sets its exit code."""
    changed: Sequence[Finding] = ()
    """The findings that are changes against the baseline."""

    @functools.cached_property
    def deciding(self) -> list[Ruling]:
        """The rulings that set the exit code. Only of these may a report say that they do."""
        rulings = self.rulings if self.selected is None else rule_on(self._own, self.claims)
        return [each for each in rulings if each.claim.gates and each.run.sets_exit_code]

    @functools.cached_property
    def _own(self) -> list[JudgedRun]:
        own = [run for run in self.runs if run.sets_exit_code]
        return own if self.selected is None else [run.only(self.selected) for run in own]

    @property
    def exit_code(self) -> Exit:
        """A failure comes before missing evidence."""
        missing = Exit.NO_EVIDENCE if self.gaps else Exit.OK
        codes = claims.exit_code(self.deciding), missing, self.change_code
        return min(filter(None, codes), default=Exit.OK)

    @property
    def rest_code(self) -> Exit:
        """What `report --check` makes of the whole folder, selected or not."""
        return dataclasses.replace(self, selected=None).exit_code

    @property
    def change_code(self) -> Exit:
        """The part of the exit code that `--fail-on-change` sets."""
        if not self.fail_on_change:
            return Exit.OK
        if self.changed:
            return Exit.CLAIM_FAILED
        code = self.baseline.exit_code if self.baseline else Exit.NO_EVIDENCE
        return code or (Exit.NO_EVIDENCE if self.absent else Exit.OK)

    @property
    def gaps(self) -> list[str]:
        """Evidence that is lacking whatever the claims need."""
        gaps = [f"no run of {name} arrived" for name in self.absent]
        reps = [rep for run in self._own for rep in run.reps]
        if self.selected is None:
            notices = (each for run in self._own for each in run.run.notices)
            gaps += [each.text for each in notices if each.kind in {"damaged", "missing"}]
        else:
            reached = {rep.trial.folder for rep in reps if not rep.series.unreached}
            gaps += [f"{x.title} was not run" for x in self.selected if x.folder not in reached]
        return [*gaps, *{str(rep.series.unavailable): None for rep in reps if rep.unavailable}]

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
            and (ruling.subject.is_as_shipped or not ruling.subject.engine)
            and not ruling.run.wine
            and bool(ruling.reps)
            and not any(rep.series.setup.own_node for rep in ruling.reps)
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
    expected: Mapping[Trial, int] | None = None,
    published: Sequence[Run] = (),
    fail_on_change: bool = False,
    selected: Sequence[Trial] | None = None,
) -> Summary:
    """`expected` has the reps that each trial must have. `published` runs set no exit code."""
    benches = rules.benches
    own = [judge_run(run, benches) for run in runs]
    judged = [*(judge_run(run, benches, sets_exit_code=False) for run in published), *own]
    earlier = [judge_run(run, benches) for run in baseline]
    declared, findings = _claims_for(runs, rules)
    rulings = rule_on(judged, declared)
    diagnoses = [bench for bench in benches.values() if isinstance(bench, Diagnosis)]

    def between(subjects: Iterable[pairing.Pair]) -> list[Finding]:
        return [each for pair in subjects for bench in diagnoses for each in bench.compare(*pair)]

    findings += likeness.findings(judged)
    findings += likeness.copied_runs(judged, earlier)
    for run in judged:
        for bench in diagnoses:
            findings += bench.diagnose(run, judged)
        findings += faults.within(run, rulings)
    for lineup in pairing.lineups(judged):
        findings += between(pairing.pairs_within(lineup))
    absent = list(dict.fromkeys(_absent(expected or {}, own)))
    findings += [Finding(finding.MISSING, None, f"No run of {name} arrived.") for name in absent]
    compared, since = None, []
    if baseline:
        now = [ruling for ruling in rulings if ruling.run in own]
        compared = against_baseline(rule_on(earlier, declared), now, pairs)
        since = between(compared.pairs)
    return Summary(
        *(rules, judged, declared, rulings, diff.diff(judged, rulings), [*findings, *since]),
        baseline=compared,
        absent=absent,
        fail_on_change=fail_on_change,
        selected=selected,
        changed=[each for each in since if each.kind.is_change],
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


def _absent(expected: Mapping[Trial, int], runs: Sequence[JudgedRun]) -> Iterator[str]:
    arrived: dict[tuple[object, ...], list[Series]] = defaultdict(list)
    for series in (series for run in runs if not run.wine for series in run.run.series):
        arrived[series.trial.os, series.trial.engine, series.trial.venv].append(series)
    oses = {os for os, *_ in arrived}
    for trial, reps in expected.items():
        present = arrived.get((trial.os, trial.engine, trial.venv), [])
        same = [series for series in present if trial.same_work(series.trial)]
        if trial.engine and not present:
            venv = f" with venv {trial.venv}" if trial.venv else ""
            yield f"{trial.engine}{venv} on {trial.os}"
        elif trial.os in oses and not same:
            yield f"{trial.title} on {trial.os}"
        # Each claim asks for itself whether a trial that stopped early has enough reps.
        elif same and not any(x.stopped_early or x.reps >= reps for x in same):
            yield f"{trial.title} on {trial.os} with {text.count(reps, 'rep')}"
