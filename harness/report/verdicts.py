"""The verdicts: their table, the causes of those that differ or fail, and their evidence."""

import dataclasses
import statistics
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from harness import text
from harness.judge import checks, diff, pairing
from harness.judge.claims import Ruling
from harness.judge.finding import Finding
from harness.judge.reps import Subject, by_trial, values
from harness.judge.summary import Summary
from harness.model.claim import Claim
from harness.report import comparisons, names, reasons
from harness.report.parts import Cells, Entry, Table

_GROUPS = {
    "node": "The node",
    "published": "RocketRide's published results",
    "langchain": "LangChain's side (“holds” means that the sentence is true, not that it did well)",
    "support": "What the results rest on",
    None: "Other claims",
}
_EFFECTS = {
    "regressed": Entry("a regression", "bad"),
    "unproven": Entry("evidence is missing", "unsure"),
    "none": Entry("only listed", "absent"),
}
_MOST_COLUMNS = 6
_NOTE = "A rep is one repetition of a test. A required claim sets the exit code."


@dataclass(frozen=True)
class Outcome:
    """One verdict, for all the subjects that have the very same."""

    where: str
    verdict: Entry
    why: str
    files: Sequence[str]


@dataclass(frozen=True)
class Account:
    """What became of one claim."""

    id: str
    claim: Claim
    anchor: str
    outcomes: Sequence[Outcome]
    comparison: str = ""
    causes: Sequence[Finding] = ()
    engines: str = ""
    """Those that were compared, where the runs have several."""


def tables(summary: Summary) -> list[Table]:
    """Runs stand side by side for each engine that they share, and any other engines after them."""
    lineups = pairing.lineups(summary.runs) if len(summary.runs) > 1 else []
    groups = [lineup for lineup in lineups if len(lineup) > 1]
    featured = names.featured(summary)
    groups.sort(key=lambda lineup: lineup[0] not in featured)
    shared = {subject for lineup in groups for subject in lineup}
    for run in summary.runs:
        rest = [subject for subject in run.subjects if subject not in shared]
        groups += [rest[at : at + _MOST_COLUMNS] for at in range(0, len(rest), _MOST_COLUMNS)]
    found = {(ruling.id, ruling.subject): ruling for ruling in summary.rulings}
    return list(filter(None, (_table(subjects, found, summary) for subjects in groups)))


def verdict(ruling: Ruling, summary: Summary) -> Entry:
    if not (ruling.reps or ruling.lacks_evidence):
        return Entry("not run", "absent")
    claim, link, detail = ruling.claim, _anchor(ruling.id, summary), _measured(ruling)
    if ruling.rate and ruling.verdict == "inconclusive" and not ruling.lacks_evidence:
        share = f"{ruling.rate.hits} of {text.count(ruling.rate.n, 'rep')}"
        what = next(reasons.says(result.check) for result in ruling.results if result.rate)
        return Entry(f"{what} in {share}", "neutral", "A measured rate", link)
    if ruling.verdict in {"inconclusive", "no_data"}:
        words = ruling.verdict.replace("_", " ")
        reason = ". ".join(filter(None, [_why_unsure(ruling), detail]))
        return Entry(
            words, "unsure" if ruling.verdict == "inconclusive" else "absent", reason, link
        )
    if claim.group == "node":
        yes, no = "passes", "fails"
    elif summary.is_published(ruling):
        yes, no = "reproduced", "not reproduced"
    else:
        yes, no = "holds", "does not hold"
    if ruling.verdict == "not_reproduced":
        return Entry(no, "bad", detail, link)
    # That something fails as it was said to is no praise.
    return Entry(yes, "neutral" if claim.group == "langchain" else "good", detail, link)


def explanations(summary: Summary) -> list[Account]:
    """Each claim on which subjects differ, and then each other that failed, with the causes."""
    rows = [row for row in summary.diff if len(row.rulings) > 1]
    rows = [row for row in rows if row.state == "diverge" or row.verdicts_differ]
    several = any(len(run.subjects) > 1 for run in summary.runs)
    accounts = [
        dataclasses.replace(
            _account(row.rulings, summary, _comparison(row)),
            engines=comparisons.engine_title(row) if several else "",
        )
        for row in rows
    ]
    told = {ruling for row in rows for ruling in row.rulings}
    failed = defaultdict(list)
    for ruling in sorted(summary.rulings, key=lambda ruling: not ruling.claim.gates):
        if ruling not in told and (ruling.verdict == "not_reproduced" or summary.causes(ruling)):
            failed[ruling.id].append(ruling)
    return [*accounts, *(_account(rulings, summary) for rulings in failed.values())]


def evidence(summary: Summary) -> list[Account]:
    rulings = defaultdict(list)
    for ruling in summary.rulings:
        if ruling.reps or ruling.lacks_evidence:
            rulings[ruling.id].append(ruling)
    notes = defaultdict(list)
    for row in summary.diff:
        if len(row.rulings) > 1 and comparisons.why_row(row):
            notes[row.id].append(_comparison(row))
    return [
        _account(each, summary, " ".join(dict.fromkeys(notes[name])))
        for name, each in rulings.items()
    ]


def changes(summary: Summary) -> Table:
    rows: list[Cells] = [
        [
            Entry(change.after.claim.wording, detail=change.after.id),
            change.after.subject.title,
            verdict(change.before, summary),
            verdict(change.after, summary),
            text.listed(comparisons.also_changed(change)) or "nothing that was recorded",
            *([_EFFECTS[change.effect]] if summary.fail_on_change else []),
        ]
        for change in (summary.baseline.changes if summary.baseline else [])
    ]
    header = ["Claim", "Engine", "Baseline", "Now", "Also changed"]
    if summary.fail_on_change:
        header.append("For --fail-on-change")
    return Table("Changes against the baseline", header, rows)


def _table(
    subjects: Sequence[Subject], found: Mapping[tuple[str, Subject], Ruling], summary: Summary
) -> Table:
    groups: dict[str | None, list[Cells]] = {group: [] for group in _GROUPS}
    shown = {}
    for name, claim in summary.claims.items():
        rulings = [found[name, subject] for subject in subjects]
        if any(ruling.reps or ruling.lacks_evidence for ruling in rulings):
            shown[name] = claim, rulings
    has_published = any(claim.published for claim, _ in shown.values())
    for name, (claim, rulings) in shown.items():
        title = Entry(claim.wording, detail=f"{name}, required" if claim.gates else name)
        published = [claim.published or "–"] if has_published else []
        entries = (verdict(ruling, summary) for ruling in rulings)
        groups[claim.group if summary.is_shipped(name) else None].append(
            [title, *published, *entries]
        )
    rows = [row for key, own in groups.items() if own for row in ([_GROUPS[key]], *own)]
    header = ["Claim", *(["Published"] if has_published else [])]
    header += [names.column(subject, subjects, summary) for subject in subjects]
    if len({subject.run for subject in subjects}) == 1:
        about = names.machine(subjects[0].run, summary)
    else:
        about = text.listed(subject.engine_title for subject in subjects)
    return Table(f"Verdicts: {about}", header, rows, " ".join([_NOTE, *names.venvs(subjects)]))


def _measured(ruling: Ruling) -> str:
    """The figures of the failed checks, or else of the first and of those that only measure."""
    results = [result for result in ruling.results if result.values]
    failed = [result for result in results if result.outcome == "failed"]
    shown = failed or [*results[:1], *(result for result in results[1:] if result.check.report)]
    parts = dict.fromkeys(part for result in shown for part in _figures(result, ruling))
    return ". ".join(list(parts)[:2])


def _figures(result: checks.Result, ruling: Ruling) -> Iterator[str]:
    check = result.check
    where = ruling.claim.where.narrowed(check.where)
    metric = checks.matching(ruling.subject.reps, where)[0].metric(check.metric)
    if check.faster_than:
        yield f"{text.span(result.values, 2)}× the time of {reasons.says(check)}"
        starts = (values(reps, "warm_s") for reps in by_trial(ruling.reps).values())
        if medians := [statistics.median(each) for each in starts if each]:
            yield f"Start-up adds {text.span(medians, 2)} s"
    else:
        label = text.sentence(check.says)[:-1] if check.report and check.says else metric.label
        yield f"{label}: {names.value(result.values, metric)}"


def _why_unsure(ruling: Ruling) -> str:
    outcomes = {result.outcome for result in ruling.results}
    if invalid := sum(not rep.valid for rep in ruling.reps):
        return f"{invalid} of {text.count(len(ruling.reps), 'rep')} missing or invalid"
    if ruling.is_timing and any(result.values for result in ruling.results):
        return "Too few reps, or too close to call"
    if ruling.lacks_evidence:
        return "Not all that it needs was measured"
    return "Only part of it was run" if "not_run" in outcomes else ""


def _comparison(row: diff.Row) -> str:
    start = {
        "diverge": "The verdicts differ",
        "agree": "The verdicts agree",
        "not_comparable": "Not comparable",
    }
    return f"{start[row.state]}: {comparisons.why_row(row)}"


def _account(rulings: Sequence[Ruling], summary: Summary, comparison: str = "") -> Account:
    alike = defaultdict(list)
    for ruling in rulings:
        alike[verdict(ruling, summary), reasons.why(ruling)].append(ruling)
    outcomes = [
        Outcome(
            names.place((ruling.subject for ruling in same), summary),
            entry,
            why,
            list(dict.fromkeys(rep.path for each in same for rep in each.failures or each.reps)),
        )
        for (entry, why), same in alike.items()
    ]
    causes = [cause for ruling in rulings for cause in summary.causes(ruling)]
    name = rulings[0].id
    return Account(name, rulings[0].claim, _anchor(name, summary), outcomes, comparison, causes)


def _anchor(name: str, summary: Summary) -> str:
    """By its number, since a claim's name is the user's text."""
    return f"claim-{list(summary.claims).index(name) + 1}"
