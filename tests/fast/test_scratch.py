import pytest

from provision import host, scratch

pytestmark = pytest.mark.wine


def next_run(parent):
    scratch._sweep.cache_clear()
    with scratch.folder(parent):
        pass


def test_only_a_folder_that_is_ours_and_has_no_owner_is_swept(tmp_path):
    for name in ("rrmatrix-abandoned", "rrmatrix-checkout"):
        (tmp_path / name / "tmp").mkdir(parents=True)
    (tmp_path / "rrmatrix-abandoned" / f"owned-on-{host.OS}").touch()
    with scratch.folder(tmp_path) as in_use:
        next_run(tmp_path)
        assert in_use.is_dir()
    assert [path.name for path in tmp_path.iterdir()] == ["rrmatrix-checkout"]


@pytest.mark.skipif(host.OS != "windows", reason="only Windows keeps a file that is open")
def test_a_file_that_was_open_goes_with_the_next_run(tmp_path):
    with scratch.folder(tmp_path) as folder:
        file = (folder / "a.db").open("wb")
    with file:
        assert folder.exists()
    next_run(tmp_path)
    assert not list(tmp_path.iterdir())
