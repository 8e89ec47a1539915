"""Set subjects side by side, across runs, venvs or engines, and say what was compared."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from harness import text
from harness.judge import axes, finding, stats
from harness.judge.axes import Axis, Difference
from harness.judge.claims import Ruling, rule
from harness.judge.finding import Finding
from harness.judge.reps import JudgedRun, Rep, Subject
from harness.model.provenance import Setup

State = Literal["diverge", "not_comparable", "agree"]
_ORDER: tuple[State, ...] = ("diverge", "not_comparable", "agree")
DECIDED = {"reproduced", "not_reproduced"}
_MOST_FOR_EVERY_PAIR = 12
"""With more subjects than this, each is compared only with the next."""
Engine = tuple[Subject, ...]
"""One engine of one run, with a subject for each venv."""
_Aspects = Mapping[str, Callable[[Rep], object]]

_KINDS = {True: "reference", False: "real", None: None}
CONDITIONS: _Aspects = {
    "kind of engine": lambda rep: _KINDS[rep.series.setup.reference],
    "dispatch": lambda rep: rep.series.setup.dispatch,
    "node": lambda rep: rep.series.setup.own_node or rep.series.setup.node_hash,
}
"""Reps that differ in one of these did different work, and can't be compared."""
WORK: _Aspects = {
    **CONDITIONS,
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
    differences: Sequence[Difference] = ()
    """Every axis on which the subjects differ, whether or not it bears on this claim."""
    about: Sequence[Axis] = ()
    """The axes that the row isolates. Empty if no cause can be assigned."""

    @property
    def engine_title(self) -> str:
        titles = list(dict.fromkeys(each.subject.engine_title for each in self.rulings))
        return " / ".join(titles if len(titles) <= 4 else [*titles[:3], "…"])

    @property
    def verdicts_differ(self) -> bool:
        """One subject reproduced it and another did not, whether or not they can be compared."""
        return {each.verdict for each in self.rulings} >= DECIDED


def lineups(runs: Sequence[JudgedRun]) -> list[list[Subject]]:
    """The subjects to set against each other: an engine's, in every run and venv.

    Where each run has just one engine, those. Engines that no other run has are set against
    those of their own run that do the same work.
    """
    sides = [by_engine(run) for run in runs]
    if all(len(side) == 1 for side in sides):
        return [[subject for (engine,) in sides for subject in engine]]
    groups: dict[object, list[Subject]] = defaultdict(list)
    for number, group in enumerate(corresponding(sides)):
        first = group[0][0]
        is_alone = len(group) == 1 and first.setup.dispatch
        key = (first.run, _kind(first)) if is_alone else number
        groups[key] += [subject for engine in group for subject in engine]
    return list(groups.values())


def diff(runs: Sequence[JudgedRun], rulings: Sequence[Ruling]) -> list[Row]:
    """Divergences first."""
    found = {(ruling.id, ruling.subject): ruling for ruling in rulings}
    claims = dict.fromkeys(ruling.id for ruling in rulings)
    rows = []
    for name, lineup in itertools.product(claims, lineups(runs)):
        line = _distinct([found[name, subject] for subject in lineup])
        if any(ruling.reps for ruling in line) and (line[1:] or runs[1:]):
            rows.append(_Comparison(line).row())
    return sorted(rows, key=lambda row: _ORDER.index(row.state))


def differences(sides: Mapping[str, Sequence[Rep]], aspects: _Aspects | None = None) -> list[str]:
    """What differs between groups of reps, of all that they recorded."""
    found = []
    for aspect, read in (aspects or {**WORK, **_VERSIONS}).items():
        seen = {name: set(map(read, reps)) - {None} for name, reps in sides.items()}
        told = {name: tuple(sorted(map(str, values))) for name, values in seen.items() if values}
        if len(set(told.values())) > 1:
            each = "; ".join(f"{name}: {text.listed(values)}" for name, values in told.items())
            found.append(f"{aspect} ({each})")
    return found


def runs_of(subjects: Iterable[Subject]) -> list[JudgedRun]:
    return list(dict.fromkeys(subject.run for subject in subjects))


def by_engine(run: JudgedRun) -> list[Engine]:
    return [tuple(same) for _, same in itertools.groupby(run.subjects, lambda each: each.engine)]


def corresponding(sides: Sequence[Sequence[Engine]]) -> list[list[Engine]]:
    """By the engine's name; or else the only engine on each side with that dispatch."""
    groups: dict[str | None, list[Engine]] = defaultdict(list)
    only: dict[tuple[object, ...], set[str | None]] = defaultdict(set)
    for side in sides:
        kinds = [_kind(engine[0]) for engine in side]
        for engine, kind in zip(side, kinds, strict=True):
            groups[engine[0].engine].append(engine)
            if kinds.count(kind) == 1 and engine[0].setup.dispatch:
                only[kind].add(engine[0].engine)
    in_order = [engine for side in sides for engine in side]
    for names in only.values():
        joined = [engine for name in names for engine in groups[name]]
        if len(runs_of(engine[0] for engine in joined)) == len(joined):
            groups |= {name: [] for name in names}
            groups[min(names, key=str)] = sorted(joined, key=in_order.index)
    return [groups[name] for name in sorted(groups, key=str) if groups[name]]


def _kind(subject: Subject) -> tuple[object, ...]:
    return subject.setup.reference, subject.setup.dispatch


def _distinct(rulings: Sequence[Ruling]) -> list[Ruling]:
    """Engines of one run share the reps that need none, and reps can't agree with themselves."""
    kept: dict[object, Ruling] = {}
    for ruling in rulings:
        kept.setdefault(tuple(ruling.reps) or ruling, ruling)
    return list(kept.values())


class _Comparison:
    """Of the rulings on one claim. The row takes the gravest state among its pairs."""

    def __init__(self, rulings: Sequence[Ruling]) -> None:
        self._rulings = rulings
        self._names = axes.short_names([ruling.subject for ruling in rulings])

    def row(self) -> Row:
        rulings = self._rulings
        left_out = [reason for reason in map(self._why_left_out, rulings) if reason]
        able = [ruling for ruling in rulings if not self._why_left_out(ruling)]
        if len(rulings) < 2:
            return self._row("not_comparable", [f"only {self._name(rulings[0])} has this engine"])
        if len(able) < 2:
            return self._row("not_comparable", left_out)
        many = len(able) > _MOST_FOR_EVERY_PAIR
        pairs = itertools.pairwise(able) if many else itertools.combinations(able, 2)
        results = {pair: self._compare_two(*pair) for pair in pairs}
        state = min((state for state, _ in results.values()), key=_ORDER.index)
        deciding = [pair for pair, (each, _) in results.items() if each == state]
        notes = [note for pair in deciding for note in results[pair][1]]
        differences = self._between(able)
        if state == "not_comparable":
            return self._row(state, [*notes, *left_out], differences)
        if state == "agree" and left_out:
            return self._row("not_comparable", [*left_out, "the others agree"], differences)
        if state == "agree":
            about = [each.axis for each in differences if each.bears]
            words = axes.in_words(differences)
            if about[1:] and len(able) == 2:
                words += ", so the cause of any change can't be assigned"
            return self._row(state, [words, *notes], differences, [] if about[1:] else about)
        about, words = self._cause(deciding, differences)
        failed = self._with_verdict(able, "not_reproduced")
        notes = [failed and f"not reproduced on {failed}", words, *notes, *left_out]
        return self._row(state, notes, differences, about)

    def _row(
        self,
        state: State,
        notes: Iterable[str],
        differences: Sequence[Difference] = (),
        about: Sequence[Axis] = (),
    ) -> Row:
        why = "; ".join(dict.fromkeys(filter(None, notes)))
        return Row(self._rulings[0].id, self._rulings, state, why and f"{why}.", differences, about)

    def _name(self, ruling: Ruling) -> str:
        return self._names[ruling.subject]

    def _with_verdict(self, rulings: Iterable[Ruling], verdict: str) -> str:
        return text.listed(self._name(ruling) for ruling in rulings if ruling.verdict == verdict)

    def _between(self, rulings: Iterable[Ruling]) -> list[Difference]:
        return axes.between({self._name(ruling): ruling for ruling in rulings})

    def _cause(
        self, diverging: Sequence[tuple[Ruling, Ruling]], differences: Sequence[Difference]
    ) -> tuple[list[Axis], str]:
        """An axis is a cause only where two subjects that differ in nothing else diverge."""
        bearing = {
            pair: [each.axis for each in self._between(pair) if each.bears] for pair in diverging
        }
        words = axes.in_words(differences)
        if alike := next((pair for pair in diverging if not bearing[pair]), None):
            both = text.listed(map(self._name, alike))
            chance = f"nothing recorded explains why {both} diverge: perhaps chance or the machine"
            return [], "; ".join(filter(None, [words, chance]))
        clear = [pair for pair in diverging if len(bearing[pair]) == 1]
        about = list(dict.fromkeys(bearing[pair][0] for pair in clear))
        if not about:
            return [], f"{words}, so the cause can't be assigned"
        if sum(each.bears for each in differences) > 1:
            words += f"; some that differ in {' alone or '.join(about)} alone diverge"
        explained = {ruling for pair in clear for ruling in pair}
        if rest := [ruling for pair in diverging for ruling in pair if ruling not in explained]:
            words += f"; for {text.listed(map(self._name, rest))} the cause can't be assigned"
        return about, words

    def _why_left_out(self, ruling: Ruling) -> str | None:
        if ruling.verdict == "no_data":
            return f"{self._name(ruling)} has no data"
        if ruling.is_timing and ruling.run.wine:
            return f"{self._name(ruling)} ran under Wine, whose timings are not compared"
        return None

    def _compare_two(self, first: Ruling, second: Ruling) -> tuple[State, list[str]]:
        """On the trials that both ran."""
        one, other = on_shared_trials(first, second), on_shared_trials(second, first)
        sides = {self._name(each): each.reps for each in (first, second)}
        if not (one.reps and other.reps):
            unlike = differences(sides, WORK) or ["the trials that they ran"]
            return "not_comparable", [f"they differ in {', '.join(unlike)}"]
        if unlike := differences(sides, CONDITIONS):
            return "not_comparable", [f"they differ in {', '.join(unlike)}"]
        notes = [*self._unshared(first, one), *self._unshared(second, other), *_unrecorded(sides)]
        if {one.verdict, other.verdict} == DECIDED:
            return "diverge", notes
        if one.rate and other.rate:
            test = stats.compare_rates(one.rate, other.rate)
            if test.outcome == "too few reps":
                return "not_comparable", ["too few reps to compare the rates"]
            if test.outcome == "no clear difference":
                return "not_comparable", ["the rates show no clear difference"]
            rates = f"the rate is {test.outcome} on {self._name(one)} than on {self._name(other)}"
            return "diverge", [f"{rates} (p={test.p:.1g})", *notes]
        if undecided := [
            each for each in (first, second, one, other) if each.verdict not in DECIDED
        ]:
            return "not_comparable", [f"{self._name(each)} is inconclusive" for each in undecided]
        if first.verdict != second.verdict:
            failed = self._with_verdict([first, second], "not_reproduced")
            return "not_comparable", [f"it failed only in trials that {failed} alone ran", *notes]
        return "agree", notes

    def _unshared(self, whole: Ruling, shared: Ruling) -> Iterator[str]:
        kept = {rep.trial for rep in shared.reps}
        if titles := [rep.trial.title for rep in whole.reps if rep.valid and rep.trial not in kept]:
            yield f"left out, as only {self._name(whole)} has it: {text.listed(titles, 3)}"


def on_shared_trials(ruling: Ruling, other: Ruling) -> Ruling:
    theirs, own = other.subject.valid_trials, ruling.subject.trials
    shared = {trial for trial in own if any(map(trial.same_work, theirs))}
    if shared == own:
        return ruling
    reps = [rep for rep in ruling.subject.reps if rep.trial in shared]
    return rule(ruling.id, ruling.claim, ruling.subject, reps)


def _unrecorded(sides: Mapping[str, Sequence[Rep]]) -> Iterator[str]:
    for aspect, read in {**WORK, **_VERSIONS}.items():
        silent = [name for name, reps in sides.items() if not any(map(read, reps))]
        if 0 < len(silent) < len(sides):
            yield f"{aspect} is not recorded in {text.listed(silent)}"


def findings(runs: Sequence[JudgedRun]) -> Iterator[Finding]:
    """Did the runs measure the same thing as each other?"""
    for lineup in lineups(runs):
        yield from _same_build(lineup)
        yield from _same_work(lineup)
    yield from _same_python(runs)
    yield from copied_runs(runs)
    for run in runs:
        yield from _merged_unlike(run)


def _same_build(lineup: Sequence[Subject]) -> Iterator[Finding]:
    builds = [(subject.run, build) for subject in lineup for build in subject.builds]
    short = axes.short_names(lineup)
    names = list(dict.fromkeys(run.name for run, _ in builds))
    titles = list(dict.fromkeys(build.title for _, build in builds))
    digests = {(run.platform, build.sha256) for run, build in builds if build.sha256}
    files = [f"{each.run.name}/{rep.path}" for each in lineup for rep in each.engine_reps[:1]]
    if len(titles) > 1:
        ran = (f"{short[each]} ran {build.title}" for each in lineup for build in each.builds)
        each = "; ".join(ran)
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
    for subject, name in axes.short_names(lineup).items():
        for rep in subject.reps:
            if rep.valid and rep.role == "subject":
                sides[rep.trial.bench][name].append(rep)
    benches = defaultdict(list)
    for bench, reps in sorted(sides.items()):
        for difference in differences(reps, WORK):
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


def copied_runs(runs: Sequence[JudgedRun]) -> Iterator[Finding]:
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
