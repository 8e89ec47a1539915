"""The axes along which subjects are compared, and which of them can bear on a claim."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from harness import text
from harness.judge import checks
from harness.judge.claims import Ruling
from harness.judge.reps import Rep, Subject
from harness.model.provenance import Build
from harness.model.trial import OS_NAMES

Axis = Literal["OS", "engine", "SDK", "LangChain", "Python"]


@dataclass(frozen=True)
class Difference:
    axis: Axis
    values: Mapping[str, str]
    """By the name of each side that recorded it."""
    bears: bool
    """Whether it can have changed the claim's reps."""


def short_names(subjects: Sequence[Subject]) -> dict[Subject, str]:
    """For each, only what tells it from the others: its run, or else its engine and venv too."""
    runs = {subject.run for subject in subjects}

    def name(subject: Subject) -> str:
        siblings = [each for each in subjects if each.run is subject.run]
        parts = [subject.run.name] if len(runs) > 1 or len(siblings) == 1 else []
        if len({each.engine for each in siblings}) > 1:
            parts.append(subject.engine or "no engine")
        if len({each.venv for each in siblings}) > 1:
            parts.append(f"venv {subject.venv}" if subject.venv else "the default venv")
        return " with ".join(parts)

    return {subject: name(subject) for subject in subjects}


def between(sides: Mapping[str, Ruling]) -> list[Difference]:
    """All that differs among rulings on one claim, each under a name of the caller's."""
    reps = {name: evidence_of(ruling) for name, ruling in sides.items()}
    every = [rep for each in reps.values() for rep in each]
    same_os = len({ruling.run.platform for ruling in sides.values()}) == 1

    def versions(read: Callable[[Rep], str | None]) -> dict[str, str]:
        """As the claim's reps recorded it, or else as the subject's others did."""
        return {
            name: _listed(map(read, reps[name])) or _listed(map(read, ruling.subject.reps))
            for name, ruling in sides.items()
        }

    pythons = versions(lambda rep: rep.series.setup.python)
    minors = {".".join(version.split(".")[:2]) for version in pythons.values() if version}
    on_engine = any(rep.trial.engine for rep in every)
    # A real engine has its own Python. The driver's then matters only to times.
    on_our_python = any(not rep.trial.engine or rep.series.setup.reference for rep in every)
    is_timed = any(checks.is_timing(x, every) for x in next(iter(sides.values())).claim.checks)
    found = [
        Difference("OS", {name: _system(each.subject) for name, each in sides.items()}, True),
        Difference("engine", _engines(sides, same_os=same_os), on_engine),
        Difference(
            "SDK", versions(lambda rep: rep.trial.engine and rep.series.setup.sdk), on_engine
        ),
        Difference(
            "LangChain",
            versions(lambda rep: rep.series.setup.langchain),
            any(not rep.trial.engine and rep.role != "subject" for rep in every),
        ),
        # Two OSes seldom have the same patch release, and that is part of what an OS brings.
        Difference("Python", pythons, (on_our_python or is_timed) and (same_os or len(minors) > 1)),
    ]
    known = [
        Difference(each.axis, {k: v for k, v in each.values.items() if v}, each.bears)
        for each in found
    ]
    return [each for each in known if len(set(each.values.values())) > 1]


def evidence_of(ruling: Ruling) -> list[Rep]:
    """Its reps, and those that it is timed against."""
    rivals = (check.faster_than for check in ruling.claim.checks if check.faster_than)
    return [
        *ruling.reps,
        *(r for each in rivals for r in checks.matching(ruling.subject.reps, each)),
    ]


def _system(subject: Subject) -> str:
    return "Wine" if subject.run.wine else OS_NAMES.get(str(subject.run.run.os), "")


def _engines(sides: Mapping[str, Ruling], *, same_os: bool) -> dict[str, str]:
    """Each side's build, in the fewest words that tell them apart. A SHA-256 differs by OS."""
    builds = {name: ruling.subject.builds for name, ruling in sides.items()}
    every = [build for each in builds.values() for build in each]

    def title(build: Build) -> str:
        alike = [each for each in every if each.version == build.version]
        if len({each.hash for each in alike} - {None}) > 1:
            return f"{build.version}, hash {build.hash}"
        if same_os and build.sha256 and len({each.sha256 for each in alike} - {None}) > 1:
            return f"{build.version}, SHA-256 {build.sha256:.12}"
        return build.version or ""

    return {name: _listed(map(title, each)) for name, each in builds.items()}


def _listed(values: Iterable[str | None]) -> str:
    return text.listed(sorted(set(filter(None, values))))
