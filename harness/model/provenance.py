"""What a rep was made with. `None` means not known."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass, field

from provision.engine import Build


@dataclass(frozen=True)
class Setup:
    """What must be the same, beside the trial, for reps to be counted together."""

    node_hash: str | None = None
    release: str | None = None
    build: str | None = None
    """The engine's version, hash and SHA-256."""
    reference: bool | None = None
    dispatch: str | None = None
    """`pinned`, `pool`, `rotating`, or `shipped` for a real engine left as it is."""
    sdk: str | None = None
    langchain: str | None = None
    python: str | None = None
    wine: bool | None = None

    def updated(self, newer: "Setup") -> "Setup":
        known = {key: value for key, value in vars(newer).items() if value is not None}
        return dataclasses.replace(self, **known)

    def satisfies(self, wanted: "Setup") -> bool:
        return self.updated(wanted) == self


@dataclass(frozen=True)
class Host:
    system: str | None = None
    arch: str | None = None
    cpu: str | None = None
    cores: int | None = None
    memory_gib: float | None = None
    runner_image: str | None = None


@dataclass(frozen=True)
class Provenance:
    host: Host = field(default_factory=Host)
    load: float | None = None
    """The one-minute load average when the rep began."""
    engine: Build | None = None
    engine_pid: int | None = None
    engine_port: int | None = None
    harness: str | None = None
    harness_commit: str | None = None
    variables: Mapping[str, str] = field(default_factory=dict)
    """The environment variables that were in force."""
