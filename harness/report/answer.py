"""The few plain sentences with which every report opens."""

from collections import defaultdict
from collections.abc import Iterator

from harness import text
from harness.benches.registry import BENCHES
from harness.judge.summary import Summary
from harness.judge.threads import rotation_by_run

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
    """The published results are the claims named after a bench."""
    columns: dict[tuple[str, str], dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    published = [ruling for ruling in summary.rulings if ruling.id in BENCHES and ruling.reps]
    # A result that needs no engine says nothing of one on which no other was run.
    tested = {(each.run, rep.trial.engine) for each in published for rep in each.reps}
    for ruling in published:
        if (ruling.run, ruling.engine) in tested:
            column = ruling.run.title, ruling.run.engine_title(ruling.engine)
            columns[column][ruling.verdict].append(ruling.id)
    alike: dict[str, list[tuple[str, str]]] = defaultdict(list)
    for column, verdicts in columns.items():
        total = text.count(sum(map(len, verdicts.values())), "published result")
        rest = [
            f"; {words}: {text.listed(verdicts[v])}" for v, words in _PHRASES.items() if verdicts[v]
        ]
        alike[f"{len(verdicts['reproduced'])} of {total} reproduced{''.join(rest)}"].append(column)
    for outcome, where in list(alike.items())[: 2 * _MOST]:
        runs, engines = (list(dict.fromkeys(names)) for names in zip(*where, strict=True))
        if len(runs) * len(engines) == len(where):
            yield f"In {text.listed(runs)}, on {text.listed(engines)}: {outcome}."
        else:
            pairs = text.listed(f"{run} on {engine}" for run, engine in where)
            yield f"In {pairs}: {outcome}."


def _divergences(summary: Summary) -> Iterator[str]:
    if len(summary.runs) < 2:
        return
    diverging = [row for row in summary.diff if row.state == "diverge"]
    for row in diverging[:_MOST]:
        yield f"The runs diverge on {row.id} ({row.engine_title}): {row.why}"
    if len(diverging) > _MOST:
        yield f"They diverge in {len(diverging) - _MOST} more rows of the table."
    if not diverging:
        agreeing = sum(row.state == "agree" for row in summary.diff)
        apart = len(summary.diff) - agreeing
        yield f"No verdict diverges: {agreeing} agree, and {apart} can't be compared."


def _changes(summary: Summary) -> Iterator[str]:
    if summary.changes:
        which = text.listed(change.after.id for change in summary.changes)
        verdicts = text.count(len(summary.changes), "verdict")
        yield f"{verdicts} changed against the baseline: {which}."
    elif summary.changes is not None:
        yield "No verdict changed against the baseline."


def _rotation(summary: Summary) -> Iterator[str]:
    """Of real engines as they were shipped: any other's rotation is our own doing."""
    seen = rotation_by_run(summary.runs)
    rotating, steady = ([run.name for run in seen if seen[run] is state] for state in (True, False))
    if rotating:
        contrast = f", and were not seen to in {text.listed(steady)}" if steady else ""
        yield f"The real engine's pipes change thread in {text.listed(rotating)}{contrast}."


def _causes(summary: Summary) -> Iterator[str]:
    for kind in _CAUSES:
        found = [finding for finding in summary.findings if finding.kind == kind]
        runs = text.listed(str(finding.run) for finding in found)
        if found and kind == "thread-affinity":
            yield (
                f"In {runs}, a shared SQLite connection fails because pipes change thread; a "
                "careful connection does not fail under the same rotation."
            )
        elif found:
            yield f"In {found[0].run}, {found[0].text[0].lower()}{found[0].text[1:]}"


def _faults(summary: Summary) -> Iterator[str]:
    faults = [finding for finding in summary.findings if finding.fault]
    if unavailable := [finding for finding in faults if finding.kind == "engine-unavailable"]:
        yield from (f"In {finding.run}, {finding.text}" for finding in unavailable[:_MOST])
    if summary.absent:
        yield f"No run arrived for {text.listed(summary.absent, 20)}."
    if faults:
        kinds = text.listed(finding.kind for finding in faults)
        yield f"Faults of the harness, which are no findings about an engine: {kinds}."


def _caveats(summary: Summary) -> Iterator[str]:
    if any(series.setup.reference for run in summary.runs for series in run.run.series):
        yield "The reference engine is this project's control. It is not RocketRide."
    if any(run.wine for run in summary.runs):
        yield "Wine is not Windows, and its timings are left out."
