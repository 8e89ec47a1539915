"""Zips laid out as the published archive is, each with a list of digests of its own.

with Mirror() as mirror:
    variables = serve(mirror, tmp_path, made_up(tmp_path))
"""

import hashlib

from tests.support import ROOT, SHARED
from tests.support.earlier import earlier_run
from tests.support.mirror import pack

WRAPPER = "rocketride-benchmark-0123abc/"
NAME = "published.zip"


def made_up(folder):
    """A model-written macOS run and our sample builds, as {path in the archive: bytes}."""
    return from_run(earlier_run(folder / "made up", "macos", reps=(1, 2, 3), all_benches=True))


def recorded():
    """The recorded macOS run, with our sample builds: the published ones are not in ../shared."""
    return from_run(SHARED / "recorded" / "macos")


def from_run(run, builds=ROOT / "harness" / "benches" / "samples" / "builds"):
    files = {}
    for name, content in _read(run).items():
        prefix = "" if name.startswith("lines-of-code/") else "concurrent-work/runs/"
        files[prefix + name] = content
    return files | {f"lines-of-code/builds/{name}": each for name, each in _read(builds).items()}


def digest_list(files):
    lines = (f"{hashlib.sha256(content).hexdigest()}  {name}\n" for name, content in files.items())
    return "".join(lines)


def zip_of(files, wrapper=WRAPPER):
    return pack("zip", {wrapper + name: content for name, content in files.items()})


def serve(mirror, folder, files):
    """Offer a zip of `files`. Returns the variables with which rrmatrix takes it."""
    digests = folder / "digests.sha256"
    digests.write_text(digest_list(files), encoding="utf-8")
    mirror.offer(NAME, zip_of(files))
    return {
        "RRMATRIX_PUBLISHED_URL": f"{mirror.url}/{NAME}",
        "RRMATRIX_PUBLISHED_SHA256": str(digests),
    }


def _read(folder):
    paths = (p for p in sorted(folder.rglob("*")) if p.is_file() and "__pycache__" not in p.parts)
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}
