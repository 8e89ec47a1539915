"""The few plain sentences with which every report opens."""

from collections import defaultdict
from collections.abc import Iterator

from harness import text
from harness.benches.concurrent_processing.diagnosis import rotation_by_run
from harness.benches.registry import BENCHES
from harness.judge import faults
from harness.judge.reps import Subject
from harness.judge.summary import Summary

_PHRASES = {
    "not_reproduced": "not reproduced",
    "inconclusive": "inconclusive",
    "no_data": "no data",
}
_CAUSES = ("thread-affinity", "missing-control", "unexplained-errors", "time-outside-node")
_MOST = 4


def sentences(summary: Summary) -> list[str]:
    parts = (_published, _divergences, _changes, _rotation, _causes, _faults, _caveats)
    return [sentence for part in parts for sentence in part(summary)]


def _published(summary: Summary) -> Iterator[str]:
    """Only a real engine at the published parameters can reproduce a published result."""
    tallies: dict[tuple[Subject, str], dict[str, list[str]]] = defaultdict(
        lambda: defaultdict(list)
    )
    rulings = [ruling for ruling in summary.rulings if ruling.id in BENCHES and ruling.reps]
    # A result that needs no engine says nothing of one on which no other was run.
    tested = {each.subject for each in rulings if any(rep.trial.engine for rep in each.reps)}
    for ruling in (each for each in rulings if each.subject in tested):
        noun = "published result" if summary.is_published(ruling) else "claim"
        tallies[ruling.subject, noun][ruling.verdict].append(ruling.id)
    for (subject, noun), verdicts in list(tallies.items())[: 2 * _MOST]:
        total = text.count(sum(map(len, verdicts.values())), noun)
        rest = [
            f"; {words}: {text.listed(verdicts[v])}" for v, words in _PHRASES.items() if verdicts[v]
        ]
        held = len(verdicts["reproduced"])
        yield f"On {subject.title}: {held} of {total} reproduced{''.join(rest)}."


def _divergences(summary: Summary) -> Iterator[str]:
    if len(summary.runs) < 2:
        return
    diverging = [row for row in summary.diff if row.state == "diverge"]
    for row in diverging[:_MOST]:
        yield f"The runs diverge on {row.id} ({row.engine_title}): {row.why}"
    if len(diverging) > _MOST:
        yield f"They diverge in {len(diverging) - _MOST} more rows of the table."
    if differing := [r.id for r in summary.diff if r.verdicts_differ and r.state != "diverge"]:
        yield f"The verdicts on {text.listed(differing)} differ, but can't be compared."
    elif not diverging:
        agreeing = sum(row.state == "agree" for row in summary.diff)
        apart = len(summary.diff) - agreeing
        words = f"No verdict diverges: {agreeing} agree, and {apart} can't be compared."
        yield words if agreeing else "No verdict can be compared between the runs."


def _changes(summary: Summary) -> Iterator[str]:
    if not (baseline := summary.baseline):
        return
    if baseline.changes:
        which = text.listed(change.after.id for change in baseline.changes)
        verdicts = text.count(len(baseline.changes), "verdict")
        yield f"{verdicts} changed against the baseline: {which}."
    elif baseline.compared:
        yield f"No verdict changed against the baseline, of {baseline.compared} compared."
    else:
        yield "Nothing could be compared with the baseline."
    if baseline.unpaired:
        yield f"Not compared, for want of a counterpart: {text.listed(baseline.unpaired)}."


def _rotation(summary: Summary) -> Iterator[str]:
    """Of real engines as they were shipped: any other's rotation is our own doing."""
    seen = rotation_by_run(summary.runs)
    rotating, steady = ([run.name for run in seen if seen[run] is state] for state in (True, False))
    if rotating:
        contrast = f", and were not seen to in {text.listed(steady)}" if steady else ""
        yield f"The real engine's pipes change thread in {text.listed(rotating)}{contrast}."


def _causes(summary: Summary) -> Iterator[str]:
    for kind in _CAUSES:
        found = [each for each in summary.findings if each.kind.id == kind and each.run]
        if found and (run := found[0].run):
            yield f"In {run.name}, {found[0].text[0].lower()}{found[0].text[1:]}"


def _faults(summary: Summary) -> Iterator[str]:
    found = [finding for finding in summary.findings if finding.kind.fault]
    yield from [each.text for each in found if each.kind.id == "engine-unavailable"][:_MOST]
    if lost := sum(len(faults.lost_attempts(run)) for run in summary.runs):
        yield f"{text.count(lost, 'attempt')} lost because the engine died or hung."
    if summary.absent:
        yield f"No run arrived for {text.listed(summary.absent, 20)}."
    if found:
        kinds = text.listed(finding.kind.id for finding in found)
        yield f"Faults of the harness, which are no findings about an engine: {kinds}."


def _caveats(summary: Summary) -> Iterator[str]:
    if any(series.setup.reference for run in summary.runs for series in run.run.series):
        yield "The reference engine is this project's control. It is not RocketRide."
    if any(run.wine for run in summary.runs):
        yield "Wine is not Windows, and its timings are left out."
