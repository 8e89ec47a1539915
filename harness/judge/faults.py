"""Diagnosis: faults of the harness and of the experiment, kept apart from findings."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from harness import text
from harness.judge.claims import Ruling
from harness.judge.finding import Finding
from harness.judge.reps import JudgedRun, Rep, values
from harness.judge.status import CONTRADICTION
from harness.judge.threads import BENCH


def within(run: JudgedRun, rulings: Sequence[Ruling]) -> Iterator[Finding]:
    for look in (_invalid_reps, _untested_siblings, _leftover_rows, _attempts_left_out):
        yield from look(run)
    for path, why in run.run.damaged:
        yield Finding("damaged-file", run.name, f"{why}.", [path], fault=True)
    for ruling in rulings:
        if ruling.run is run and ruling.claim.control and ruling.verdict == "not_reproduced":
            words = (
                f"The experiment failed: the control of {ruling.id} did not fail as it should on "
                f"{run.engine_title(ruling.engine)}, so clean cells prove less. {ruling.why}"
            )
            yield _fault("control-passed", run, words, ruling.reps)


def _invalid_reps(run: JudgedRun) -> Iterator[Finding]:
    for reason, reps in _by_reason(rep for rep in run.reps if not rep.valid).items():
        which = f"{text.count(len(reps), 'rep')} of {text.listed(rep.trial.bench for rep in reps)}"
        if reps[0].unavailable:
            yield _fault("engine-unavailable", run, f"{which} could not run: {reason}.", reps)
        elif reps[0].attempt is None:
            yield _fault("missing-evidence", run, f"{which} never ran.", reps)
        else:
            kind = "trace-mismatch" if CONTRADICTION in reason else "missing-evidence"
            yield _fault(kind, run, f"{which} can't be used: {reason}.", reps)


def _untested_siblings(run: JudgedRun) -> Iterator[Finding]:
    crashes = run.engine_side("fault-isolation")
    if untested := [rep for rep in crashes if rep.value("siblings_completed") is None]:
        words = (
            f"{text.count(len(untested), 'rep')} of fault-isolation never tested a sibling: no "
            "other pipe held a document during the crash, and the crash was not confirmed."
        )
        yield _fault("missing-evidence", run, words, untested)


def _leftover_rows(run: JudgedRun) -> Iterator[Finding]:
    pools = run.engine_side(BENCH)
    if littered := [rep for rep in pools if rep.value("leftover_rows")]:
        rows, due, extra = (
            text.span(values(littered, name))
            for name in ("sqlite_rows", "rows_expected", "leftover_rows")
        )
        left = {(rep.path, rep.value("leftover_rows")) for rep in littered}
        sources = [rep for rep in pools if (rep.path, rep.value("sqlite_rows")) in left]
        words = (
            f"{text.count(len(littered), 'rep')} at {_sizes(littered)} found {rows} rows where "
            f"{due} were due. The {extra} extra are exactly those left by the "
            f"{_sizes(sources) or 'previous'} cell, whose files were not deleted."
        )
        yield _fault("leftover-rows", run, words, littered)


def _attempts_left_out(run: JudgedRun) -> Iterator[Finding]:
    if failed := run.failed_attempts:
        counts = (f"{len(reps)} × {why:.160}" for why, reps in _by_reason(failed).items())
        words = (
            f"{text.count(len(failed), 'failed attempt')} did not count: {text.listed(counts, 4)}."
        )
        yield _fault("failed-attempts", run, words, failed)
    if others := run.other_setups:
        words = (
            f"{text.count(len(others), 'attempt')} made with another node, engine build, version "
            "or parameters: kept in the folder, and left out of this report."
        )
        yield Finding("other-setup", run.name, words, [each.path for each in others], fault=True)


def _fault(kind: str, run: JudgedRun, words: str, reps: Iterable[Rep]) -> Finding:
    return Finding(kind, run.name, words, list(dict.fromkeys(rep.path for rep in reps)), fault=True)


def _sizes(reps: Iterable[Rep]) -> str:
    return text.listed(f"M={rep.trial.m}" for rep in reps)


def _by_reason(reps: Iterable[Rep]) -> dict[str, list[Rep]]:
    groups = defaultdict(list)
    for rep in reps:
        groups[str(rep.assessment.reason).rstrip(".")].append(rep)
    return groups
