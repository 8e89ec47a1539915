import errno
import hashlib
import io
import os
import tarfile
from dataclasses import replace

import pytest
from rich.console import Console

from harness.model.provenance import Build
from provision import cache, download, extracted, host, releases
from provision.engine import EngineSpec
from provision.errors import Unavailable
from tests.support.mirror import Cut, File, Mirror, Redirect, Tagged, pack

pytestmark = pytest.mark.wine

PROGRAM = b"a stand-in for the engine"
DIGEST = hashlib.sha256(PROGRAM).hexdigest()
KEPT = ["ai/account/oss/requirements.txt", "lib/x/requirements.txt", "nodes/requirements.txt"]
UNNEEDED = ["ai/common/torch/requirements_gpu.txt", "nodes/ocr/requirements.txt"]


@pytest.fixture(autouse=True)
def pose_as(monkeypatch):
    def pose(os, architecture):
        monkeypatch.setattr(host, "OS", os)
        monkeypatch.setattr(host, "EXECUTABLE", "engine.exe" if os == "windows" else "engine")
        monkeypatch.setattr(host, "architecture", lambda: architecture)

    pose("linux", "x64")
    return pose


@pytest.fixture
def mirror(monkeypatch):
    monkeypatch.setattr(download, "_FIRST_PAUSE_S", 0)
    with Mirror() as mirror:
        for release in ("3.2.1", "9.9.9"):
            mirror.offer(releases.asset(release), packed())
        yield mirror


@pytest.fixture
def spec(mirror):
    return EngineSpec("e", release="9.9.9", url=mirror.url)


def packed(suffix="tar.gz", program=PROGRAM):
    return pack(suffix, {host.EXECUTABLE: File(program, 0)} | dict.fromkeys(KEPT + UNNEEDED, b""))


def obtain(spec):
    return extracted.bundle(spec, Console(file=io.StringIO()))


def cached():
    return list(cache.root().glob("engines/*"))


@pytest.mark.parametrize(
    ("here", "suffix"),
    [
        (("windows", "x64"), "win64.zip"),
        (("macos", "arm64"), "darwin-arm64.tar.gz"),
        (("linux", "x64"), "linux-x64.tar.gz"),
    ],
)
def test_each_kind_of_asset_is_downloaded_once(mirror, spec, pose_as, here, suffix):
    pose_as(*here)
    mirror.offer(f"rocketride-server-v9.9.9-{suffix}", packed(suffix))
    spec = replace(spec, sha256={host.OS: DIGEST.upper()})
    bundle = obtain(spec)
    assert bundle.command == (str(bundle.folder / host.EXECUTABLE),)
    assert os.access(bundle.command[0], os.X_OK)
    assert bundle.build == Build(
        source="release",
        executable=host.EXECUTABLE,
        sha256=DIGEST,
        verified=True,
        set_aside=tuple(UNNEEDED),
    )
    assert cached() == [bundle.folder.parent]
    assert sorted(path.name for path in cached()[0].iterdir()) == ["engine", "origin.json"]
    assert obtain(spec) == bundle
    assert len(mirror.requests) == 1


def test_an_unpinned_release_is_recorded_and_not_verified(spec):
    build = obtain(spec).build
    assert (build.sha256, build.verified) == (DIGEST, False)


def test_a_mirror_is_held_to_the_shipped_pin(spec):
    with pytest.raises(Unavailable, match=f"{DIGEST}.*cf1fbf9c"):
        obtain(replace(spec, release="3.2.1"))
    assert cached() == []


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (lambda: 404, "404"),
        (lambda: Cut(packed()), "9.9.9"),
        (lambda: Cut(packed(), declared=False), "9.9.9"),
        (lambda: pack("tar.gz", {"engine": PROGRAM, "../../x": b""}), "../../x"),
        (lambda: pack("zip", {"engine.exe": PROGRAM}), "9.9.9.*linux"),
    ],
)
def test_a_failure_caches_nothing_and_spoils_nothing(mirror, spec, answer, cause):
    mirror.offer(releases.asset(spec.release), answer())
    with pytest.raises(Unavailable, match=cause):
        obtain(spec)
    assert cached() == []
    mirror.offer(releases.asset(spec.release), packed())
    assert obtain(spec).build.sha256 == DIGEST


def test_a_full_disk_caches_nothing(spec, monkeypatch):
    def no_space(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(tarfile, "copyfileobj", no_space)
    with pytest.raises(Unavailable, match=cache.VARIABLE) as refusal:
        obtain(spec)
    assert refusal.value.__cause__.errno == errno.ENOSPC
    assert cached() == []


def test_every_use_checks_the_executable(spec):
    bundle = obtain(spec)
    with pytest.raises(Unavailable, match="0" * 64):
        obtain(replace(spec, sha256={host.OS: "0" * 64}))
    (bundle.folder / host.EXECUTABLE).write_bytes(b"another")
    with pytest.raises(Unavailable, match=bundle.folder.parent.name):
        obtain(spec)


def test_a_bundle_that_lost_its_executable_is_extracted_again(spec):
    bundle = obtain(spec)
    (bundle.folder / host.EXECUTABLE).unlink()
    assert obtain(spec) == bundle


@pytest.mark.parametrize("trim", [True, False])
def test_trimming_hides_only_the_unneeded_requirements(spec, trim):
    bundle = obtain(replace(spec, trim=trim))
    seen = {p.relative_to(bundle.folder).as_posix() for p in bundle.folder.rglob("require*.txt")}
    assert seen == set(KEPT if trim else KEPT + UNNEEDED)
    assert list(bundle.build.set_aside) == (UNNEEDED if trim else [])


def test_variants_of_one_build_share_a_folder_and_other_builds_do_not(mirror, spec):
    for name in (f"other/{releases.asset('9.9.9')}", releases.asset("9.9.8")):
        mirror.offer(name, packed())
    same = [{"name": "f", "dispatch": "pinned"}, {"url": mirror.url.replace("//", "//me:pw@")}]
    other = [{"release": "9.9.8"}, {"url": f"{mirror.url}/other"}, {"trim": False}]
    assert len({obtain(replace(spec, **change)).folder for change in [{}, *same]}) == 1
    assert len({obtain(replace(spec, **change)).folder for change in [{}, *other]}) == 4


def test_a_changed_archive_is_a_new_bundle(tmp_path):
    spec = EngineSpec("nightly", archive=tmp_path / "nightly build é")
    spec.archive.write_bytes(packed("zip"))
    first = obtain(spec)
    assert (first.build.source, first.build.verified) == ("archive", False)
    spec.archive.write_bytes(packed("zip", program=b"tomorrow's"))
    assert obtain(spec).build.sha256 != first.build.sha256
    assert spec.archive.exists()


NIGHTLY = "rocketride-server-v3.5.0-linux-x64.tar.gz"


@pytest.mark.parametrize("etags", [True, False])
def test_a_prerelease_has_no_suffix_in_its_asset_and_is_never_stale(mirror, spec, etags):
    spec = replace(spec, release="3.5.0-prerelease")
    mirror.offer(NIGHTLY, Redirect("/blob"))
    for night, program in enumerate([PROGRAM, b"tomorrow's"]):
        body = packed(program=program)
        mirror.offer("blob", Tagged(body, f'"{night}"') if etags else body)
        bundle = obtain(spec)
        assert bundle.build.sha256 == hashlib.sha256(program).hexdigest()
        assert (bundle.build.source, bundle.build.verified) == ("release", False)
        assert obtain(spec) == bundle
        assert mirror.headers[-1]["If-None-Match"] == (f'"{night}"' if etags else None)
    assert "/server-v3.5.0-prerelease/" in releases.address(spec.release, None)


def test_a_damaged_prerelease_is_downloaded_again_under_the_same_etag(mirror, spec):
    spec = replace(spec, release="3.5.0-prerelease")
    mirror.offer(NIGHTLY, Tagged(packed()[:-20], '"1"'), Tagged(packed(), '"1"'))
    with pytest.raises(Unavailable, match=releases.asset(spec.release)):
        obtain(spec)
    assert obtain(spec).build.sha256 == DIGEST


def test_a_pinned_prerelease_stays_as_it_was_cached(mirror, spec):
    spec = replace(spec, release="3.5.0-prerelease", sha256={host.OS: DIGEST})
    mirror.offer(NIGHTLY, packed(), packed(program=b"tomorrow's"))
    assert obtain(spec) == obtain(spec)


def test_a_missing_archive_is_named(tmp_path):
    with pytest.raises(Unavailable, match=r"absent\.zip"):
        obtain(EngineSpec("nightly", archive=tmp_path / "absent.zip"))
