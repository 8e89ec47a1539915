"""Digests that tell one real engine from another, and the check against a pin."""

import hashlib
import os
from pathlib import Path

from harness.model.provenance import Build, Source
from provision import cache, host, node_folder, nodes
from provision.errors import Unavailable

_LIBRARIES = ("engine.dll", "libengine.dylib", "libengine.so")
"""From 3.5 the executable is a stub, and one of these beside it is the engine."""
_WRITTEN_BY_THE_ENGINE = {"__pycache__", "site-packages"}
_TOP_FOLDERS_LEFT_OUT = {"bin", "cache", "Scripts", nodes.LEDGER}


def of_bundle(folder: Path, source: Source, pin: str | None, fix: str) -> Build:
    """What the files say of a build. It is refused if they don't match `pin`."""
    executable = folder / host.EXECUTABLE
    digest = program_digest(folder)
    # A pin of a stub alone is met, but it vouches for nothing.
    if pin and pin.lower() != digest and pin.lower() != cache.sha256(executable):
        raise Unavailable(
            f"{executable} has the SHA-256 {digest}, but {pin} is pinned, so it was not run. If "
            f"this is the build that you mean, set the engine's `sha256` for {host.OS}; if not, "
            f"{fix}."
        )
    return Build(
        source,
        executable=executable.name,
        sha256=digest,
        verified=pin is not None and pin.lower() == digest,
        # A release's executable stands for all its files. Other builds may share theirs.
        code=None if source == "release" else _code_digest(folder),
    )


def program_digest(folder: Path) -> str:
    """The SHA-256 of the executable's bytes, followed by its library's if it is a stub."""
    libraries = filter(Path.is_file, (folder / name for name in _LIBRARIES))
    return cache.sha256(folder / host.EXECUTABLE, *libraries)


def _code_digest(bundle: Path) -> str:
    """Of the Python files and node definitions, without those that we or the engine add."""
    digest = hashlib.sha256()
    for parent, folders, names in os.walk(bundle, followlinks=True):
        here = Path(parent)
        left_out = _WRITTEN_BY_THE_ENGINE | (_TOP_FOLDERS_LEFT_OUT if here == bundle else set())
        folders[:] = sorted(name for name in set(folders) - left_out if _belongs(here / name))
        for name in sorted(names):
            if (name.endswith(".py") or node_folder.is_definition(name)) and (here / name).exists():
                digest.update(os.fsencode((here / name).relative_to(bundle).as_posix()))
                digest.update(cache.sha256(here / name).encode())
    return digest.hexdigest()[:16]


def _belongs(folder: Path) -> bool:
    loops = folder.is_symlink() and folder.parent.resolve().is_relative_to(folder.resolve())
    return not (loops or (folder / nodes.MARK).exists())
