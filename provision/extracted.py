"""Bundles that we extract, from a release or an archive, and keep in the cache.

bundles/<key>/engine/       the bundle
bundles/<key>/data/         what the engine writes beside itself
bundles/<key>/origin.json   what we found and changed
bundles/new/                the one being made, which becomes <key> by a single rename
"""

import hashlib
import json
from pathlib import Path
from urllib.parse import urlsplit

from rich.console import Console

from harness import limits
from harness.model.provenance import Build
from provision import archive, cache, host, releases
from provision.engine import Bundle, EngineSpec
from provision.errors import Unavailable

_BUNDLE = "engine"
_ORIGIN = "origin.json"
_REQUIREMENTS = ("requirement*.txt", "ai/**/requirement*.txt", "nodes/**/requirement*.txt")
_NEEDED_BY_BENCHES = (
    "ai",
    "ai/account",
    "ai/account/oss",
    "ai/common",
    "ai/modules/task",
    "ai/web",
    "nodes",
    "nodes/webhook",
)


def bundle(spec: EngineSpec, console: Console) -> Bundle:
    """The verified bundle of a `release` or an `archive`, extracted first if it is not cached."""
    home = cache.root() / "bundles" / _key(spec)
    try:
        if not _is_complete(home):
            # One lock for all keys, since they share the staging folder.
            with cache.locked("bundles", lambda line: console.out(line, highlight=False)):
                if not _is_complete(home):
                    _install(spec, home, console)
    except OSError as error:
        raise cache.unwritable(error) from error
    return _cached(spec, home)


def verify(executable: Path, pin: str | None) -> str:
    """The executable's SHA-256, which must equal `pin` if there is one."""
    digest = cache.sha256(executable)
    _check_pin(digest, pin, str(executable), "get the build again")
    return digest


def _key(spec: EngineSpec) -> str:
    if spec.archive is not None:
        origin = cache.sha256(spec.archive)
    else:
        assert spec.release is not None
        parts = urlsplit(releases.address(spec.release, spec.url))
        # Leave the login out, so that a new password keeps the cached bundle.
        origin = parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()
    return hashlib.sha256(f"{origin} {spec.trim}".encode()).hexdigest()[:10]


def _is_complete(home: Path) -> bool:
    return (home / _ORIGIN).is_file() and (home / _BUNDLE / host.EXECUTABLE).is_file()


def _install(spec: EngineSpec, home: Path, console: Console) -> None:
    with cache.staging(home) as staging:
        name = _unpack(spec, staging / _BUNDLE, console)
        executable = staging / _BUNDLE / host.EXECUTABLE
        if not executable.is_file():
            raise Unavailable(
                f"{name} has no {host.EXECUTABLE} at its top or inside a single folder. "
                f"Use an engine bundle that was built for {host.OS}."
            )
        digest = cache.sha256(executable)
        _check_pin(digest, releases.pin(spec), f"{executable.name} in {name}", "check its source")
        if not executable.stat().st_mode & 0o100:
            executable.chmod(0o755)  # A zip that was made on Windows has no modes.
        set_aside = _set_aside_requirements(staging / _BUNDLE) if spec.trim else []
        origin = json.dumps({"from": name, "sha256": digest, "set_aside": set_aside}, indent=2)
        (staging / _ORIGIN).write_text(origin, encoding="utf-8")


def _unpack(spec: EngineSpec, folder: Path, console: Console) -> str:
    """Fill `folder`, and return the name by which the user knows the archive."""
    if spec.archive is not None:
        packed, name, fix = spec.archive, str(spec.archive), "Get or build the archive again."
    else:
        from provision.download import Source, download  # httpx is slow to import.

        assert spec.release is not None
        packed, name = folder.with_name("download"), releases.asset(spec.release)
        fix = "Nothing was cached. Try again, or set `url` to a mirror that has an intact copy."
        source = Source(
            releases.address(spec.release, spec.url),
            if_not_found="Check `release`, and that any `url` is the folder that holds the assets.",
            alternative="set `url` to a mirror, or give a copy of the file as `archive`",
            max_bytes=limits.ENGINE_DOWNLOAD_BYTES,
        )
        download(source, packed, console)
    console.out(f"Extracting {name}", highlight=False)
    try:
        archive.extract(packed, folder)
    except archive.BadArchive as error:
        raise Unavailable(f"{name} {error}. {fix}") from error
    if spec.archive is None:
        host.remove(packed)
    return name


def _set_aside_requirements(folder: Path) -> list[str]:
    """The engine resolves all these files together, and one bad line in any of them stops it."""
    found = (path.relative_to(folder) for pattern in _REQUIREMENTS for path in folder.glob(pattern))
    names = sorted(p.as_posix() for p in found if p.parent.as_posix() not in _NEEDED_BY_BENCHES)
    for name in names:
        host.replace(folder / name, folder / f"{name}.set-aside")
    return names


def _cached(spec: EngineSpec, home: Path) -> Bundle:
    executable = home / _BUNDLE / host.EXECUTABLE
    fix = f"delete {home} to have it extracted again"
    try:
        origin = json.loads((home / _ORIGIN).read_text(encoding="utf-8"))
        extracted_as, set_aside = origin["sha256"], tuple(origin["set_aside"])
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise Unavailable(f"The cached engine's {_ORIGIN} can't be read: {fix}.") from error
    digest, pin = cache.sha256(executable), releases.pin(spec)
    if digest != extracted_as:
        raise Unavailable(f"The SHA-256 of {executable} has changed since it was cached: {fix}.")
    _check_pin(digest, pin, str(executable), fix)
    build = Build(
        source="release" if spec.archive is None else "archive",
        executable=executable.name,
        sha256=digest,
        verified=pin is not None,
        set_aside=set_aside,
    )
    return Bundle(executable.parent, (str(executable),), build)


def _check_pin(digest: str, pin: str | None, what: str, fix: str) -> None:
    if pin and digest != pin.lower():
        raise Unavailable(
            f"{what} has the SHA-256 {digest}, but {pin} is pinned, so it was not run. If this is "
            f"the build that you mean, set the engine's `sha256` for {host.OS}; if not, {fix}."
        )
