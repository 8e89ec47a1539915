import os

import pytest

from harness.store.folder import _LOG_BYTES, RunFolder
from harness.store.redact import redact, redact_all
from provision import host


@pytest.mark.parametrize(
    ("written", "stored"),
    [
        ("at /data/Zoë Smith/x", "at ~/x"),
        ("at /data/Zo%C3%AB%20Smith/x", "at ~/x"),
        ("/home/bob/x /Users/bob/x", "~/x ~/x"),
        (r"C:\Users\bob\x c:\\users\\bob\\x", r"~\x ~\\x"),
        ("C%3A%5CUsers%5Cbob%5Cx", "~%5Cx"),
        ("/srv/home/page", "/srv/home/page"),
        (f"tk_{'0a' * 16}", "tk_redacted"),
        ("https://bob:secret@mirror/x", "https://(login)@mirror/x"),
    ],
)
def test_homes_and_secrets_in_every_spelling(monkeypatch, written, stored):
    monkeypatch.setenv("HOME", "/data/Zoë Smith")
    assert redact(written) == stored


@pytest.mark.wine
@pytest.mark.skipif(not host.under_wine(), reason="only there has a user two homes")
def test_the_linux_home_is_redacted_under_wine(monkeypatch):
    assert os.environ["WINEHOMEDIR"].startswith("\\??\\")
    monkeypatch.setenv("WINEHOMEDIR", r"\??\Z:\home\bob")
    assert redact(r"Z:\home\bob\.cache") == r"~\.cache"


def test_a_secret_is_found_in_a_name_too():
    assert redact_all({"my own key": ["my own key", 1]}, "my own key") == {"(key)": ["(key)", 1]}


def test_the_cut_in_a_long_log_leaves_no_half_of_a_key(tmp_path, monkeypatch):
    (tmp_path / "engine.log").write_bytes(b"first-second\n".ljust(_LOG_BYTES + 6, b"."))
    folder = RunFolder(tmp_path / "run", "first-second")
    monkeypatch.setattr(folder, "_folder_of", lambda attempt: folder.path)
    folder.write_evidence(None, folder.packed([]), tmp_path)
    assert set((folder.path / "engine.log").read_bytes()) == set(b".")
