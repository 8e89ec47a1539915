"""Where a release's asset for this host lies, and what its executable must hash to."""

import json
from pathlib import Path
from urllib.parse import SplitResult, quote, urlsplit

from provision import host
from provision.engine import EngineSpec
from provision.errors import Unavailable

_PRERELEASE = "-prerelease"
_PUBLISHED = json.loads(Path(__file__).with_name("releases.json").read_text(encoding="utf-8"))


def asset(release: str) -> str:
    """The name of the file that holds `release` for this host."""
    suffixes = _PUBLISHED["suffixes"]
    here = f"{host.OS} {host.architecture()}"
    if here not in suffixes:
        raise Unavailable(
            f"RocketRide publishes no engine for {here}, only for {', '.join(suffixes)}, and a "
            "`url` mirror holds the same files. Give a build of your own as `archive` or `dir` "
            "in the matrix file, or as ENGINE_DIR; or select the reference engines, which run "
            "anywhere."
        )
    version = release.removesuffix(_PRERELEASE)  # Only the tag has it.
    return str(_PUBLISHED["asset"].format(release=version, suffix=suffixes[here]))


def address(release: str, mirror: str | None) -> str:
    """The asset's address. It keeps a mirror's credentials and query, so never show it."""
    base = parse_http(mirror or _PUBLISHED["base"].format(release=release), "The engine's `url`")
    path = f"{base.path.rstrip('/')}/{quote(asset(release))}"
    return base._replace(path=path, fragment="").geturl()


def is_nightly(spec: EngineSpec) -> bool:
    """Whether the release's assets are replaced each night, under the same names."""
    return (spec.release or "").endswith(_PRERELEASE)


def pin(spec: EngineSpec) -> str | None:
    """The SHA-256 that the executable must have on this OS, if one is known."""
    shipped = _PUBLISHED["executable_sha256"].get(spec.release, {})
    return spec.sha256.get(host.OS) or shipped.get(host.OS) or None


def parse_http(address: str, setting: str) -> SplitResult:
    """The parts of a mirror's address. An error names `setting`, and never the address."""
    try:
        parts = urlsplit(address)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return parts
    except ValueError:
        pass  # Its text may quote a password.
    raise Unavailable(
        f"{setting} is not an http or https address. Write it as https://host/path, "
        "with any password percent-encoded."
    )
