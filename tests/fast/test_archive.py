import io
import random
import stat
import tarfile

import pytest

from provision import archive, host
from tests.support.mirror import File, Link, pack

pytestmark = pytest.mark.wine

posix_only = pytest.mark.skipif(host.OS == "windows", reason="needs modes and symbolic links")
both_kinds = pytest.mark.parametrize("kind", ["zip", "tar.gz"])


@pytest.fixture
def extract(tmp_path):
    def extract(packed):
        (tmp_path / "packed").write_bytes(packed)
        folder = tmp_path / "staging é" / "bundle"
        archive.extract(tmp_path / "packed", folder)
        return folder

    return extract


def files(folder):
    return sorted(p.relative_to(folder).as_posix() for p in folder.rglob("*") if p.is_file())


@both_kinds
@pytest.mark.parametrize("top", ["", "./", "engine/", "./dist 1/"])
def test_flat_and_one_folder_archives_give_the_same_bundle(extract, kind, top):
    members = {f"{top}engine": b"x", f"{top}ai/é.py": b"y", f"{top}empty/": b""}
    folder = extract(pack(kind, {top: b""} | members if top else members))
    assert files(folder) == ["ai/é.py", "engine"]
    assert (folder / "ai/é.py").read_bytes() == b"y"
    assert (folder / "empty").is_dir()
    assert list(folder.parent.iterdir()) == [folder]


def test_the_finders_litter_does_not_hide_the_one_folder(extract):
    packed = pack("zip", {"dist/engine": b"x", "__MACOSX/dist/._engine": b"", "._dist": b""})
    assert files(extract(packed)) == ["engine"]


def test_powershells_backslashes_separate_folders(extract):
    packed = pack("zip", {"engine.exe": b"x", "ai\\": b"", "ai\\eaas.py": b"y"})
    assert files(extract(packed)) == ["ai/eaas.py", "engine.exe"]


@posix_only
@both_kinds
def test_modes_are_kept_but_for_set_id_bits(extract, kind):
    folder = extract(pack(kind, {"a": File(b"", 0o4755), "b": File(b"", 0o640)}))
    assert [stat.S_IMODE((folder / name).stat().st_mode) for name in "ab"] == [0o755, 0o640]


@both_kinds
@pytest.mark.parametrize("name", ["../x", "a/../../x", "..\\x", "a\\..\\..\\x", "a/.. /x"])
def test_a_member_that_climbs_out_is_refused(extract, tmp_path, kind, name):
    with pytest.raises(archive.BadArchive):
        extract(pack(kind, {name: b"x"}))
    assert files(tmp_path) == ["packed"]


@both_kinds
@pytest.mark.parametrize("form", ["{}/x", "\\{}\\x", "C:{}/x", "a/C:{}/x"])
def test_an_absolute_member_is_refused(extract, tmp_path, kind, form):
    name = form.format(tmp_path.as_posix().removeprefix(tmp_path.drive))
    with pytest.raises(archive.BadArchive):
        extract(pack(kind, {name: b"x"}))
    assert files(tmp_path) == ["packed"]


@both_kinds
@pytest.mark.parametrize("top", ["", "dist/"])
@pytest.mark.parametrize("target", ["..", "../dist/engine", "/x", "C:\\x", "..\\x"])
def test_a_link_that_leads_out_is_refused(extract, kind, top, target):
    with pytest.raises(archive.BadArchive):
        extract(pack(kind, {f"{top}engine": b"x", f"{top}link": Link(target)}))


@posix_only
@both_kinds
def test_a_chain_of_links_that_leads_out_is_refused(extract, kind):
    with pytest.raises(archive.BadArchive):
        extract(pack(kind, {"engine": b"x", "out": Link("here/.."), "here": Link(".")}))


@posix_only
@both_kinds
def test_nothing_is_written_through_a_link(extract, tmp_path, kind):
    with pytest.raises(archive.BadArchive):
        extract(pack(kind, {"here": Link("."), "here/up": Link(".."), "here/up/x": b"x"}))
    assert files(tmp_path) == ["packed", "staging é/bundle/here/up/x"]


@posix_only
@both_kinds
@pytest.mark.parametrize("top", ["", "dist/"])
def test_a_link_that_stays_inside_is_kept(extract, kind, top):
    folder = extract(pack(kind, {f"{top}bin/a": Link("../lib/a"), f"{top}lib/a": b"x"}))
    assert (folder / "bin/a").is_symlink()
    assert (folder / "bin/a").read_bytes() == b"x"


def test_a_hard_link_has_its_originals_content(extract):
    folder = extract(pack("tar.gz", {"top/a": b"x", "top/b": Link("top/a", hard=True)}))
    assert (folder / "b").read_bytes() == b"x"


@pytest.mark.parametrize("target", ["../../packed", "absent"])
def test_a_hard_link_to_anything_else_is_refused(extract, target):
    with pytest.raises(archive.BadArchive):
        extract(pack("tar.gz", {"a": Link(target, hard=True)}))


def test_a_device_is_refused(extract):
    packed, device = io.BytesIO(), tarfile.TarInfo("pipe")
    device.type = tarfile.FIFOTYPE
    with tarfile.open(fileobj=packed, mode="w:gz") as tar:
        tar.addfile(device)
    with pytest.raises(archive.BadArchive):
        extract(packed.getvalue())


@both_kinds
@pytest.mark.parametrize("damage", ["cut", "flipped"])
def test_damage_is_noticed(extract, kind, damage):
    packed = bytearray(pack(kind, {"engine": random.Random(0).randbytes(50_000)}))
    if damage == "cut":
        del packed[-4:]
    else:
        packed[25_000] ^= 1
    with pytest.raises(archive.BadArchive):
        extract(packed)


@pytest.mark.parametrize("content", [b"", b"<html>Please sign in</html>"])
def test_anything_else_is_no_archive(extract, content):
    with pytest.raises(archive.BadArchive):
        extract(content)
