"""From attempts to reps: which attempt stands for each rep, and which reps are missing."""

import dataclasses
import functools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from harness.judge.status import Assessment, Status, assess
from harness.judge.topology import Topology
from harness.model.evidence import Metrics, as_number
from harness.model.provenance import Build
from harness.model.run import Attempt, Run, Series
from harness.model.trial import Trial

_SOURCE_BUILD = ".9999"


@dataclass(frozen=True, eq=False)
class Rep:
    series: Series
    number: int
    attempt: Attempt | None
    """`None` for a rep that was due but never begun."""
    assessment: Assessment

    @property
    def trial(self) -> Trial:
        return self.series.trial

    @property
    def status(self) -> Status:
        return self.assessment.status

    @property
    def valid(self) -> bool:
        return self.status != "invalid"

    @property
    def metrics(self) -> Metrics:
        return self.assessment.metrics

    @property
    def topology(self) -> Topology | None:
        return self.assessment.topology

    @property
    def unavailable(self) -> bool:
        return self.attempt is None and self.series.unavailable is not None

    @property
    def path(self) -> str:
        return self.attempt.path if self.attempt else self.series.path

    @property
    def trace_path(self) -> str:
        return self.attempt.trace.path if self.attempt and self.attempt.trace else self.path

    def value(self, name: str) -> float | None:
        """A metric, a parameter or `m`, if it is a number."""
        of_trial = self.trial.m if name == "m" else self.trial.params.get(name)
        return as_number(self.metrics.get(name, of_trial))


@dataclass(frozen=True, eq=False)
class JudgedRun:
    run: Run
    reps: Sequence[Rep]
    failed_attempts: Sequence[Rep]
    """Those that a later attempt replaced."""
    other_setups: Sequence[Attempt]
    """Kept, but made with another node, engine build or parameters."""

    @property
    def name(self) -> str:
        return self.run.name

    @functools.cached_property
    def wine(self) -> bool:
        return any(series.setup.wine for series in self.run.series)

    @property
    def platform(self) -> str:
        return "Wine, not Windows" if self.wine else self.run.os or "unknown OS"

    @property
    def title(self) -> str:
        return self.name if self.name == self.platform else f"{self.name} ({self.platform})"

    @functools.cached_property
    def engines(self) -> list[str]:
        return sorted({each.trial.engine for each in self.run.series if each.trial.engine})

    @property
    def columns(self) -> Sequence[str | None]:
        """What a claim gets a verdict for: each engine, or none."""
        return self.engines or (None,)

    def only(self, trials: Iterable[Trial]) -> "JudgedRun":
        folders = {trial.folder for trial in trials}
        return dataclasses.replace(self, reps=[r for r in self.reps if r.trial.folder in folders])

    def builds(self, engine: str | None) -> list[Build]:
        return list(self._builds.get(engine, ()))

    def labels(self, engine: str | None) -> list[str]:
        """What a reader must know not to take this engine for a released RocketRide."""
        labels = []
        for setup in (each.setup for each in self.run.series if each.trial.engine == engine):
            if setup.reference:
                labels.append("reference engine")
            elif setup.dispatch not in {None, "shipped"}:
                labels.append(f"forced {setup.dispatch}")
        for build in self.builds(engine):
            if (build.version or "").endswith(_SOURCE_BUILD):
                labels.append("source build")
            if build.source == "release" and not build.verified:
                labels.append("unpinned")
        return list(dict.fromkeys(labels))

    def engine_title(self, engine: str | None) -> str:
        labels = self.labels(engine)
        return f"{engine} ({', '.join(labels)})" if labels else engine or "no engine"

    def valid_reps(self, bench: str, variant: str, engine: str | None) -> list[Rep]:
        return self._valid.get((bench, variant, engine), [])

    def engine_side(self, bench: str) -> list[Rep]:
        """The valid reps of a bench's main variant, on every engine."""
        return [rep for name in self.engines for rep in self.valid_reps(bench, "engine", name)]

    @functools.cached_property
    def _builds(self) -> Mapping[str | None, Iterable[Build]]:
        builds: dict[str | None, dict[Build, None]] = defaultdict(dict)
        for rep in self.reps:
            if rep.attempt and rep.attempt.provenance.engine:
                builds[rep.trial.engine][rep.attempt.provenance.engine] = None
        return builds

    @functools.cached_property
    def _valid(self) -> Mapping[tuple[str, str, str | None], list[Rep]]:
        groups = defaultdict(list)
        for rep in self.reps:
            if rep.valid:
                groups[rep.trial.bench, rep.trial.variant, rep.trial.engine].append(rep)
        return groups


def judge_run(run: Run) -> JudgedRun:
    reps: list[Rep] = []
    failed: list[Rep] = []
    others: list[Attempt] = []
    for series in sorted(run.series, key=_order):
        others += [attempt for attempt in series.attempts if not _is_current(attempt, series)]
        for standing, replaced in _reps_of(series):
            failed += replaced
            # A failure beyond the reps that are now due is no gap in them.
            (reps if standing.valid or standing.number <= series.reps else failed).append(standing)
    return JudgedRun(run, reps, failed, others)


def finished_reps(series: Series) -> set[int]:
    return {standing.number for standing, _ in _reps_of(series) if standing.valid}


def values(reps: Sequence[Rep], metric: str) -> list[float]:
    return [value for rep in reps if (value := rep.value(metric)) is not None]


def by_trial(reps: Sequence[Rep]) -> dict[Trial, list[Rep]]:
    groups = defaultdict(list)
    for rep in reps:
        groups[rep.trial].append(rep)
    return dict(groups)


def on_same_host(reps: Sequence[Rep], others: Sequence[Rep]) -> list[Rep]:
    """Those of `others` that did the same work on a machine of `reps`. A merged run has several."""
    homes = {(rep.series.part, rep.trial.written_params) for rep in reps}
    return [other for other in others if (other.series.part, other.trial.written_params) in homes]


def _reps_of(series: Series) -> Iterator[tuple[Rep, list[Rep]]]:
    attempts = defaultdict(list)
    for attempt in series.attempts:
        if _is_current(attempt, series):
            attempts[attempt.rep].append(Rep(series, attempt.rep, attempt, assess(attempt)))
    # The earlier harness's folders may count from 0, or be a selection.
    first = min(attempts, default=1) if any(each.imported for each in series.attempts) else 1
    for number in sorted({*attempts, *range(first, series.reps + 1)}):
        tried = attempts[number]
        if any(rep.valid for rep in tried) or (tried and not series.unavailable):
            standing = next((rep for rep in tried if rep.valid), tried[-1])
        else:
            missing = Assessment("invalid", series.unavailable or "not run")
            standing = Rep(series, number, None, missing)
        yield standing, [rep for rep in tried if rep is not standing and not rep.valid]


def _is_current(attempt: Attempt, series: Series) -> bool:
    setup = attempt.setup
    return setup is None or (attempt.trial == series.trial and setup.satisfies(series.setup))


def _order(series: Series) -> tuple[object, ...]:
    """The engine's side first, and `gap20000` before `gap100000`."""
    trial, case = series.trial, series.trial.case or ""
    side = trial.variant != "engine", not trial.engine, trial.variant
    axes = trial.engine or "", trial.conn or "", trial.m or 0
    return trial.bench, side, axes, len(case), case, series.part
