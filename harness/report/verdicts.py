"""The tables of verdicts: claims against runs, and conn modes against engines."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from harness import text
from harness.benches.concurrent_processing.experiment import NAME as BENCH
from harness.judge.claims import Ruling, Verdict
from harness.judge.diff import Row, State
from harness.judge.reps import Rep, values
from harness.judge.summary import Summary
from harness.model.claim import Claim
from harness.report.parts import Cells, Entry, Table, Tone

_TONES: Mapping[Verdict | State, Tone] = {
    "reproduced": "good",
    "not_reproduced": "bad",
    "inconclusive": "unsure",
    "no_data": "absent",
    "agree": "good",
    "diverge": "bad",
    "not_comparable": "unsure",
}
_CONNS = ("module", "thread_local", "per_call", None)
_GATES = "A claim marked * gates: its verdict sets the exit code."


@dataclass(frozen=True)
class LedgerLine:
    where: str
    verdict: Entry
    why: str


def verdict(ruling: Ruling | None) -> Entry:
    if ruling is None or not ruling.reps:
        return Entry("not run", "absent")
    return Entry(ruling.verdict.replace("_", " "), _TONES[ruling.verdict])


def comparison(row: Row) -> Entry:
    return Entry(
        row.state.replace("_", " ") + (f": {row.why}" if row.why else ""), _TONES[row.state]
    )


def claim_name(name: str, claim: Claim) -> str:
    return name + " *" * claim.gates


def grid(summary: Summary) -> Table:
    """One run shows its engines side by side. Several show the diff, divergences first."""
    if len(summary.runs) > 1:
        return diff_table(summary, summary.diff)
    run = summary.runs[0]
    rows: list[Cells] = []
    for name, claim in summary.claims.items():
        rulings = [ruling for ruling in summary.rulings if ruling.id == name]
        if any(ruling.reps for ruling in rulings):
            rows.append([claim_name(name, claim), *map(verdict, rulings)])
    header = ["Claim", *(subject.engine_title for subject in run.subjects)]
    return Table(f"Verdicts: {run.title}", header, rows, _GATES)


def diff_table(summary: Summary, rows: Sequence[Row]) -> Table:
    lines: list[Cells] = [
        [
            claim_name(row.id, summary.claims[row.id]),
            row.engine_title,
            *(
                verdict(next((r for r in row.rulings if r.run is run), None))
                for run in summary.runs
            ),
            comparison(row),
        ]
        for row in rows
    ]
    header = ["Claim", "Engine", *(run.title for run in summary.runs), "Comparison"]
    return Table("Verdicts", header, lines, _GATES)


def changes(summary: Summary) -> Table:
    rows: list[Cells] = [
        [
            change.after.id,
            change.after.run.title,
            change.after.subject.engine_title,
            verdict(change.before),
            verdict(change.after),
            text.listed(change.caveats),
        ]
        for change in (summary.baseline.changes if summary.baseline else [])
    ]
    header = ["Claim", "Run", "Engine", "Baseline", "Now", "Also changed"]
    return Table("Changes against the baseline", header, rows)


def ledger(summary: Summary) -> dict[str, list[LedgerLine]]:
    """Each claim's sentences. Runs and engines with the very same one share a line."""
    places: dict[str, dict[tuple[Entry, str], list[str]]] = defaultdict(lambda: defaultdict(list))
    for ruling in (ruling for ruling in summary.rulings if ruling.reps):
        engine = ruling.subject.engine_title
        where = f"{ruling.run.title} on {engine}" if len(summary.runs) > 1 else engine
        places[ruling.id][verdict(ruling), ruling.why].append(where)
    return {
        name: [LedgerLine(text.listed(wheres, 20), *said) for said, wheres in lines.items()]
        for name, lines in places.items()
    }


def conn_modes(summary: Summary) -> Table:
    pools: dict[tuple[str, str], dict[str | None, list[Rep]]] = defaultdict(
        lambda: defaultdict(list)
    )
    for run in summary.runs:
        for rep in run.reps:
            if (rep.trial.bench, rep.trial.variant) in {(BENCH, "engine"), (BENCH, "langchain")}:
                side = (
                    run.subject(rep.trial.engine).engine_title if rep.trial.engine else "LangChain"
                )
                pools[run.title, side][rep.trial.conn].append(rep)
    conns = [conn for conn in _CONNS if any(conn in row for row in pools.values())]
    first = 0 if len(summary.runs) > 1 else 1
    rows: list[Cells] = [
        [*key[first:], *(_errors(row[conn]) for conn in conns)] for key, row in pools.items()
    ]
    header = ["Run", "Engine", *(conn or "not recorded" for conn in conns)][first:]
    return Table("Conn mode against engine", header, rows, f"Node errors in {BENCH}, over all M.")


def _errors(reps: Sequence[Rep]) -> Entry:
    valid = [rep for rep in reps if rep.valid]
    gaps = f"; {len(reps) - len(valid)} missing" if len(valid) < len(reps) else ""
    if not valid:
        unavailable = any(rep.unavailable for rep in reps)
        return Entry("unavailable" if unavailable else "no data" if reps else "not run", "absent")
    if errors := [count for count in values(valid, "node_errors") if count]:
        return Entry(f"fails {len(errors)}/{len(valid)} ({text.span(errors)} errors){gaps}", "bad")
    return Entry(f"clean {len(valid)}/{len(valid)}{gaps}", "unsure" if gaps else "good")
