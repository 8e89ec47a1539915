"""Set subjects side by side, across runs or against a baseline, and say what was compared."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from harness import text
from harness.errors import BadInput, suggest
from harness.judge import finding, stats
from harness.judge.claims import Ruling, rule
from harness.judge.finding import Finding
from harness.judge.reps import JudgedRun, Rep, Subject
from harness.model.provenance import Setup

State = Literal["diverge", "not_comparable", "agree"]
_ORDER: tuple[State, ...] = ("diverge", "not_comparable", "agree")
_DECIDED = {"reproduced", "not_reproduced"}
_Aspects = Mapping[str, Callable[[Rep], object]]

_KINDS = {True: "reference", False: "real", None: None}
_CONDITIONS: _Aspects = {
    "kind of engine": lambda rep: _KINDS[rep.series.setup.reference],
    "dispatch": lambda rep: rep.series.setup.dispatch,
    "node": lambda rep: rep.series.setup.own_node or rep.series.setup.node_hash,
}
"""Reps that differ in one of these did different work, and can't be compared."""
_WORK: _Aspects = {
    "conn mode": lambda rep: rep.trial.conn,
    "M": lambda rep: rep.trial.m,
    "case": lambda rep: rep.trial.case,
    "parameters": lambda rep: rep.trial.written_params or None,
}
_VERSIONS: _Aspects = {
    "SDK": lambda rep: rep.series.setup.sdk,
    "LangChain": lambda rep: rep.series.setup.langchain,
}


@dataclass(frozen=True)
class Row:
    id: str
    rulings: Sequence[Ruling]
    """One for each subject that is compared."""
    state: State
    why: str

    @property
    def engine_title(self) -> str:
        return " / ".join(dict.fromkeys(each.subject.engine_title for each in self.rulings))

    @property
    def verdicts_differ(self) -> bool:
        """One subject reproduced it and another did not, whether or not they can be compared."""
        return {each.verdict for each in self.rulings} >= _DECIDED


@dataclass(frozen=True)
class Change:
    before: Ruling
    after: Ruling
    caveats: Sequence[str]
    """What else differs between the two."""


@dataclass(frozen=True)
class Baseline:
    pairs: Sequence[tuple[Subject, Subject]]
    unpaired: Sequence[str]
    compared: int
    """How many verdicts rest on valid reps on both sides."""
    changes: Sequence[Change]


def lineups(runs: Sequence[JudgedRun]) -> list[list[Subject]]:
    """The subjects to set against each other. Where each run has just one, those."""
    if all(len(run.subjects) == 1 for run in runs):
        return [[run.subjects[0] for run in runs]]
    return _corresponding([run.subjects for run in runs])


def diff(runs: Sequence[JudgedRun], rulings: Sequence[Ruling]) -> list[Row]:
    """Divergences first."""
    found = {(ruling.id, ruling.subject): ruling for ruling in rulings}
    claims = dict.fromkeys(ruling.id for ruling in rulings)
    rows = []
    for name, lineup in itertools.product(claims, lineups(runs)):
        line = [found[name, subject] for subject in lineup]
        if any(ruling.reps for ruling in line):
            state, notes = _compare(line)
            why = "; ".join(dict.fromkeys(notes))
            rows.append(Row(name, line, state, why and f"{why}."))
    return sorted(rows, key=lambda row: _ORDER.index(row.state))


def against_baseline(
    before: Sequence[Ruling], after: Sequence[Ruling], named: Sequence[tuple[str, str]]
) -> Baseline:
    """`named` pairs an engine of the baseline with one of now, where the user has said so."""
    old, new = ([*dict.fromkeys(each.subject for each in side)] for side in (before, after))
    for side, names in ((old, [o for o, _ in named]), (new, [n for _, n in named])):
        known = {str(subject.engine) for subject in side}
        for name in set(names) - known:
            raise BadInput(f"--pair names {name!r}, which is not there. {suggest(name, known)}")
    pairs = [
        pair
        for old_run, new_run in itertools.product(_runs_of(old), _runs_of(new))
        if old_run.platform == new_run.platform
        for pair in _pairs(old_run.subjects, new_run.subjects, named)
    ]
    paired = {subject for pair in pairs for subject in pair}
    unpaired = [f"{each.title} of the baseline" for each in old if each not in paired]
    unpaired += [each.title for each in new if each not in paired]
    found = {(ruling.id, ruling.subject): ruling for ruling in (*before, *after)}
    claims = dict.fromkeys(ruling.id for ruling in after)
    both = [(found[name, was], found[name, now]) for name in claims for was, now in pairs]
    changes = [
        Change(was, now, differences({"baseline": was.reps, "now": now.reps}))
        for was, now in both
        if was.reps and was.verdict != now.verdict
    ]
    compared = sum("no_data" not in {was.verdict, now.verdict} for was, now in both)
    return Baseline(pairs, unpaired, compared, changes)


def differences(sides: Mapping[str, Sequence[Rep]], aspects: _Aspects | None = None) -> list[str]:
    """What differs between groups of reps, of all that they recorded."""
    found = []
    for aspect, read in (aspects or {**_CONDITIONS, **_WORK, **_VERSIONS}).items():
        seen = {name: set(map(read, reps)) - {None} for name, reps in sides.items()}
        told = {name: tuple(sorted(map(str, values))) for name, values in seen.items() if values}
        if len(set(told.values())) > 1:
            each = "; ".join(f"{name}: {text.listed(values)}" for name, values in told.items())
            found.append(f"{aspect} ({each})")
    return found


def _runs_of(subjects: Iterable[Subject]) -> list[JudgedRun]:
    return list(dict.fromkeys(subject.run for subject in subjects))


def _pairs(
    old: Sequence[Subject], new: Sequence[Subject], named: Sequence[tuple[str, str]]
) -> list[tuple[Subject, Subject]]:
    told = [(o, n) for o, n in itertools.product(old, new) if (o.engine, n.engine) in named]
    rest = [
        [each for each in side if all(each not in pair for pair in told)] for side in (old, new)
    ]
    return told + [(group[0], group[1]) for group in _corresponding(rest) if len(group) == 2]


def _corresponding(sides: Sequence[Sequence[Subject]]) -> list[list[Subject]]:
    """By the engine's name; or else the only engine on each side with that dispatch."""
    groups: dict[str | None, list[Subject]] = defaultdict(list)
    only: dict[tuple[object, ...], set[str | None]] = defaultdict(set)
    for side in sides:
        kinds = [(subject.setup.reference, subject.setup.dispatch) for subject in side]
        for subject, kind in zip(side, kinds, strict=True):
            groups[subject.engine].append(subject)
            if kinds.count(kind) == 1 and subject.setup.dispatch:
                only[kind].add(subject.engine)
    in_order = [subject for side in sides for subject in side]
    for names in only.values():
        joined = [subject for name in names for subject in groups[name]]
        if len(_runs_of(joined)) == len(joined):
            groups |= {name: [] for name in names}
            groups[min(names, key=str)] = sorted(joined, key=in_order.index)
    return [groups[name] for name in sorted(groups, key=str) if groups[name]]


def _compare(rulings: Sequence[Ruling]) -> tuple[State, list[str]]:
    """The row takes the gravest state among its pairs."""
    if len(rulings) < 2:
        return "not_comparable", [f"only {rulings[0].run.name} has this engine"]
    left_out = [reason for reason in map(_why_left_out, rulings) if reason]
    able = [ruling for ruling in rulings if not _why_left_out(ruling)]
    if len(able) < 2:
        return "not_comparable", left_out
    pairs = list(itertools.starmap(_compare_two, itertools.combinations(able, 2)))
    state = min((state for state, _ in pairs), key=_ORDER.index)
    notes = [note for each, said in pairs if each == state for note in said]
    if state == "agree" and left_out:
        return "not_comparable", [*left_out, "the others agree"]
    if state == "diverge" and (failed := _names(able, "not_reproduced")):
        notes.insert(0, f"not reproduced on {failed}")
    return state, [*notes, *left_out]


def _why_left_out(ruling: Ruling) -> str | None:
    if ruling.verdict == "no_data":
        return f"{ruling.run.name} has no data"
    if ruling.is_timing and ruling.run.wine:
        return f"{ruling.run.name} ran under Wine, whose timings are not compared"
    return None


def _compare_two(first: Ruling, second: Ruling) -> tuple[State, list[str]]:
    """On the trials that both ran."""
    one, other = _on_shared_trials(first, second), _on_shared_trials(second, first)
    sides = {each.run.name: each.reps for each in (first, second)}
    if not (one.reps and other.reps):
        unlike = differences(sides, {**_CONDITIONS, **_WORK}) or ["the trials that they ran"]
        return "not_comparable", [f"they differ in {', '.join(unlike)}"]
    if unlike := differences(sides, {**_CONDITIONS, **_VERSIONS}):
        return "not_comparable", [f"they differ in {', '.join(unlike)}"]
    if _confounded(one, other):
        return "not_comparable", ["they differ in both OS and engine build"]
    notes = [*_left_out(first, one), *_left_out(second, other), *_unrecorded(sides)]
    if {one.verdict, other.verdict} == _DECIDED:
        return "diverge", notes
    if one.rate and other.rate:
        test = stats.compare_rates(one.rate, other.rate)
        if test.outcome == "too few reps":
            return "not_comparable", ["too few reps to compare the rates"]
        if test.outcome == "no clear difference":
            return "not_comparable", ["the rates show no clear difference"]
        rates = f"the rate is {test.outcome} on {one.run.name} than on {other.run.name}"
        return "diverge", [f"{rates} (p={test.p:.1g})", *notes]
    if undecided := [r.run.name for r in (first, second, one, other) if r.verdict not in _DECIDED]:
        return "not_comparable", [f"{name} is inconclusive" for name in undecided]
    if first.verdict != second.verdict:
        failed = _names([first, second], "not_reproduced")
        return "not_comparable", [f"it failed only in trials that {failed} alone ran", *notes]
    return "agree", notes


def _on_shared_trials(ruling: Ruling, other: Ruling) -> Ruling:
    theirs = {rep.trial for rep in other.subject.reps if rep.valid}
    own = {rep.trial for rep in ruling.subject.reps}
    shared = {trial for trial in own if any(map(trial.same_work, theirs))}
    if shared == own:
        return ruling
    reps = [rep for rep in ruling.subject.reps if rep.trial in shared]
    return rule(ruling.id, ruling.claim, ruling.subject, reps)


def _left_out(whole: Ruling, shared: Ruling) -> Iterator[str]:
    kept = {rep.trial for rep in shared.reps}
    if titles := [rep.trial.title for rep in whole.reps if rep.valid and rep.trial not in kept]:
        yield f"left out, as only {whole.run.name} has it: {text.listed(titles, 3)}"


def _unrecorded(sides: Mapping[str, Sequence[Rep]]) -> Iterator[str]:
    for aspect, read in {**_CONDITIONS, **_WORK, **_VERSIONS}.items():
        silent = [name for name, reps in sides.items() if not any(map(read, reps))]
        if 0 < len(silent) < len(sides):
            yield f"{aspect} is not recorded in {text.listed(silent)}"


def _confounded(one: Ruling, other: Ruling) -> bool:
    """Another build is the point of a diff on one OS, and a confounder across two."""
    if one.run.platform == other.run.platform or not any(rep.trial.engine for rep in one.reps):
        return False
    builds = [{build.hash for build in each.subject.builds} for each in (one, other)]
    releases = [{build.release for build in each.subject.builds} for each in (one, other)]
    return all(builds) and (builds[0], releases[0]) != (builds[1], releases[1])


def _names(rulings: Iterable[Ruling], verdict: str) -> str:
    return text.listed(ruling.run.name for ruling in rulings if ruling.verdict == verdict)


def findings(runs: Sequence[JudgedRun]) -> Iterator[Finding]:
    """Did the runs measure the same thing as each other?"""
    for lineup in lineups(runs):
        yield from _same_build(lineup)
        yield from _same_work(lineup)
    yield from _same_python(runs)
    yield from _copied_runs(runs)
    for run in runs:
        yield from _merged_unlike(run)


def _same_build(lineup: Sequence[Subject]) -> Iterator[Finding]:
    builds = [(subject.run, build) for subject in lineup for build in subject.builds]
    names = list(dict.fromkeys(run.name for run, _ in builds))
    titles = list(dict.fromkeys(build.title for _, build in builds))
    digests = {(run.platform, build.sha256) for run, build in builds if build.sha256}
    files = [f"{each.run.name}/{rep.path}" for each in lineup for rep in each.engine_reps[:1]]
    if len(titles) > 1:
        each = "; ".join(dict.fromkeys(f"{run.name} ran {build.title}" for run, build in builds))
        yield Finding(finding.BUILD_MISMATCH, None, f"The builds differ: {each}.", files)
    elif len(digests) > len({platform for platform, _ in digests}):
        words = f"The builds are all named {titles[0]}, but their SHA-256 differs on one OS."
        yield Finding(finding.BUILD_MISMATCH, None, words, files)
    elif len(names) > 1:
        words = f"{text.listed(names)} ran the same build: {titles[0]}."
        if len({digest for _, digest in digests}) > 1:
            words += " Only the SHA-256 differs, as it must between platforms."
        yield Finding(finding.SAME_BUILD, None, words, files)


def _same_work(lineup: Sequence[Subject]) -> Iterator[Finding]:
    sides: dict[str, dict[str, list[Rep]]] = defaultdict(lambda: defaultdict(list))
    for subject in lineup:
        for rep in subject.reps:
            if rep.valid and rep.role == "subject":
                sides[rep.trial.bench][subject.run.name].append(rep)
    benches = defaultdict(list)
    for bench, reps in sorted(sides.items()):
        for difference in differences(reps):
            benches[difference].append(bench)
    engines = text.listed(subject.engine or "no engine" for subject in lineup)
    for difference, names in benches.items():
        words = f"For {text.listed(names)} on {engines}, the runs differ in {difference}."
        yield Finding(finding.NOT_COMPARABLE, None, words)


def _same_python(runs: Sequence[JudgedRun]) -> Iterator[Finding]:
    """Worth saying, but no bar to a comparison: the engine's side does not run on it."""
    minors = {
        run.name: text.listed(sorted(".".join(version.split(".")[:2]) for version in versions))
        for run in runs
        if (versions := {each.setup.python for each in run.run.series if each.setup.python})
    }
    if len(set(minors.values())) > 1:
        each = "; ".join(f"{name}: {minor}" for name, minor in minors.items())
        words = f"The SDK and LangChain ran on different Pythons ({each})."
        yield Finding(finding.PYTHON_DIFFERS, None, words)


def _copied_runs(runs: Sequence[JudgedRun]) -> Iterator[Finding]:
    timed = [
        (run, rep.attempt.fingerprint)
        for run in runs
        for rep in run.reps
        if rep.attempt and (rep.attempt.seconds or rep.value("wall_s"))
    ]
    times = Counter(fingerprint for _, fingerprint in timed)
    if names := [run.name for run, fingerprint in timed if times[fingerprint] > 1]:
        words = f"{text.listed(names)} hold copies of the same reps, so they are one measurement."
        yield Finding(finding.COPIES, None, words)


def _merged_unlike(run: JudgedRun) -> Iterator[Finding]:
    """Only a run that merges several folders can hold one trial twice."""
    first = {series.trial.folder: series for series in reversed(run.run.series)}
    for series in run.run.series:
        other = first[series.trial.folder]
        if series.trial != other.trial or not _agree_where_known(series.setup, other.setup):
            words = (
                f"{series.trial.title} merges reps made with different nodes, builds, versions or "
                "parameters. Report on its folders as separate runs."
            )
            yield Finding(finding.NOT_COMPARABLE, run, words, [other.path, series.path])


def _agree_where_known(one: Setup, other: Setup) -> bool:
    return one.updated(other) == other.updated(one)
