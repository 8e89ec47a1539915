"""The nouns of provisioning: what was asked for, what was found, and where it is."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

Dispatch = Literal["pinned", "pool", "rotating"]
Source = Literal["release", "archive", "dir", "reference", "attached"]


@dataclass(frozen=True)
class EngineSpec:
    """Where an engine comes from. Exactly one of the first five fields after `name` is set."""

    name: str
    release: str | None = None
    archive: Path | None = None
    dir: Path | None = None
    reference: Dispatch | None = None
    uri: str | None = None
    """The loopback address of an engine that is already running."""
    url: str | None = None
    """A mirror: the address under which a release's assets lie."""
    sha256: Mapping[str, str] = field(default_factory=dict)
    """Digests of the executable, by OS."""
    dispatch: Dispatch | None = None
    """The dispatch to force on a real engine."""
    trim: bool = True
    """Whether to set aside unneeded requirement files in a bundle that we extract."""


@dataclass(frozen=True)
class Build:
    """Which engine this is, as stored with every rep. `None` means not known."""

    source: Source | None = None
    version: str | None = None
    hash: str | None = None
    stamp: str | None = None
    executable: str | None = None
    """The file's name, without its folder."""
    sha256: str | None = None
    verified: bool | None = None
    """Whether `sha256` matched a pin. An unpinned release has `False`."""
    set_aside: tuple[str, ...] = ()
    """Requirement files that we renamed, relative to the bundle."""
    packages: tuple[str, ...] = ()
    """What the engine's first start resolved, as `name==version`."""


@dataclass(frozen=True)
class Bundle:
    """A folder from which an engine can be started."""

    folder: Path
    command: tuple[str, ...]
    build: Build
    env: Mapping[str, str] = field(default_factory=dict)
    """Variables that the command needs, over the caller's own."""
