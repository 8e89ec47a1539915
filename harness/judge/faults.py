"""Diagnosis: faults of the harness and of the experiment, kept apart from findings."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from harness import text
from harness.judge.claims import Ruling
from harness.judge.finding import Finding
from harness.judge.reps import JudgedRun, Rep, values
from harness.judge.status import CONTRADICTION


def within(run: JudgedRun, rulings: Sequence[Ruling]) -> Iterator[Finding]:
    for kind, words, files in (*_gaps(run), *_blemishes(run), *_controls(run, rulings)):
        yield Finding(kind, run.name, words, list(dict.fromkeys(files)), fault=True)


_Found = tuple[str, str, Iterable[str]]


def _gaps(run: JudgedRun) -> Iterator[_Found]:
    for reason, reps in _by_reason(rep for rep in run.reps if not rep.valid).items():
        benches = text.listed(rep.trial.bench for rep in reps)
        which = f"{text.count(len(reps), 'rep')} of {benches}"
        files = [rep.path for rep in reps]
        if reps[0].unavailable:
            yield "engine-unavailable", f"{which} could not run: {reason}", files
        elif reps[0].attempt is None:
            yield "missing-evidence", f"{which} never ran.", files
        else:
            kind = "trace-mismatch" if CONTRADICTION in reason else "missing-evidence"
            yield kind, f"{which} can't be used: {reason}", files
    for path, why in run.run.damaged:
        yield "damaged-file", f"{why}.", [path]
    crashes = [
        rep for name in run.engines for rep in run.valid_reps("fault-isolation", "engine", name)
    ]
    if untested := [rep for rep in crashes if rep.value("siblings_completed") is None]:
        words = f"{text.count(len(untested), 'rep')} of fault-isolation never tested a sibling: no "
        words += "other pipe held a document during the crash, and the crash was not confirmed."
        yield "missing-evidence", words, (rep.path for rep in untested)


def _blemishes(run: JudgedRun) -> Iterator[_Found]:
    if littered := [rep for rep in run.reps if rep.value("leftover_rows")]:
        rows, due, left = (
            text.span(values(littered, name) or [0])
            for name in ("sqlite_rows", "rows_expected", "leftover_rows")
        )
        sizes = text.listed(f"M={rep.trial.m}" for rep in littered)
        before = [rep for rep in run.reps if rep.path == littered[0].path and rep not in littered]
        source = next(
            (f"M={r.trial.m}" for r in before if text.figure(r.value("sqlite_rows") or 0) == left),
            "previous",
        )
        words = f"{text.count(len(littered), 'rep')} at {sizes} found {rows} rows where {due} were "
        words += (
            f"due. The {left} extra are exactly the rows of the {source} cell, whose files were "
        )
        yield (
            "leftover-rows",
            words + "not deleted. No document was doubled.",
            (r.path for r in littered),
        )
    if failed := run.failed_attempts:
        reasons = text.listed((f"{n} × {why:.160}" for why, n in _counted(failed).items()), most=4)
        words = f"{text.count(len(failed), 'attempt')} failed and did not count: {reasons}."
        yield "failed-attempts", words, (rep.path for rep in failed)
    if others := run.other_setups:
        words = f"{text.count(len(others), 'attempt')} made with another node, engine build, "
        words += "version or parameters: kept in the folder, and left out of this report."
        yield "other-setup", words, (attempt.path for attempt in others)


def _controls(run: JudgedRun, rulings: Sequence[Ruling]) -> Iterator[_Found]:
    for ruling in rulings:
        if ruling.run is run and ruling.claim.control and ruling.verdict == "not_reproduced":
            words = (
                f"The experiment failed: the control of {ruling.id} did not fail as it should on "
            )
            words += f"{run.engine_title(ruling.engine)}, so clean cells prove less. {ruling.why}"
            yield "control-passed", words, (rep.path for rep in ruling.reps)


def _by_reason(reps: Iterable[Rep]) -> dict[str, list[Rep]]:
    groups = defaultdict(list)
    for rep in reps:
        groups[str(rep.assessment.reason).rstrip(".") + "."].append(rep)
    return groups


def _counted(reps: Iterable[Rep]) -> dict[str, int]:
    return {reason.rstrip("."): len(group) for reason, group in _by_reason(reps).items()}
