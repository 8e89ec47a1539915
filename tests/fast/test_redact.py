import base64
import gzip
import html
import json
import os
import textwrap
from urllib.parse import quote, quote_plus

import pytest
from hypothesis import assume, example, given
from hypothesis import strategies as st

from harness.store.folder import _LOG_BYTES, RunFolder
from harness.store.redact import redact, redact_all
from harness.store.secrets import REMOVED
from provision import host
from tests.support.inputs import outcomes
from tests.support.runs import MadeUpRun, output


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
    assert redact_all({"my own key": ["my own key", 1]}, frozenset({"my own key"})) == {
        "(key)": ["(key)", 1]
    }


def test_the_cut_in_a_long_log_leaves_no_half_of_a_key(tmp_path, monkeypatch):
    (tmp_path / "engine.log").write_bytes(b"first-second\n".ljust(_LOG_BYTES + 6, b"."))
    folder = RunFolder(tmp_path / "run", frozenset({"first-second"}))
    monkeypatch.setattr(folder, "_folder_of", lambda attempt: folder.path)
    folder.write_evidence(None, folder.packed([]), tmp_path)
    assert set((folder.path / "engine.log").read_bytes()) == set(b".")


ENCODINGS = {
    "plain": str,
    "upper case": str.upper,
    "json": lambda secret: json.dumps(secret)[1:-1],
    "json twice": lambda secret: json.dumps(json.dumps(secret)[1:-1])[1:-1],
    "repr": lambda secret: repr(secret)[1:-1],
    "bytes": lambda secret: repr(secret.encode())[2:-1],
    "url": lambda secret: quote(secret, safe=""),
    "form": quote_plus,
    "html": html.escape,
    "base64": lambda secret: base64.b64encode(secret.encode()).decode(),
    "base64url": lambda secret: base64.urlsafe_b64encode(secret.encode()).decode(),
    "hex": lambda secret: secret.encode().hex().upper(),
}
LONG = "sk-Zq81_xWv09LmT4c7Hb2-JdYe56RnAu3oKp"


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize(
    "secret", [LONG, 'p"ä/ss\\w ör?d>>>&~~x', "hunter2", "7391", "é&z", "line one\nline two"]
)
def test_a_secret_is_removed_in_each_usual_encoding(secret, encoding):
    written = f"[{ENCODINGS[encoding](secret)}] then [{LONG[::-1]}]"
    assert redact(written, frozenset({secret, LONG[::-1]})) == f"[{REMOVED}] then [{REMOVED}]"


@pytest.mark.parametrize("before", ["", "a:", "ab:", "abc:", "user:"])
@pytest.mark.parametrize("secret", [LONG, "hunter2"])
def test_a_secret_inside_a_longer_base64_value_is_removed(before, secret):
    header = base64.b64encode(f"{before}{secret}:more".encode()).decode()
    start, end = redact(header, frozenset({secret})).split(REMOVED)
    assert len(start) <= len(before) * 4 / 3 + 1
    assert len(end) <= 10


@pytest.mark.parametrize("gap", ["\n", "\r\n    ", "\\n"])
@pytest.mark.parametrize("width", [5, 16, 35])
def test_a_wrapped_secret_is_removed(gap, width):
    wrapped = gap.join(textwrap.wrap(LONG, width, break_on_hyphens=False))
    assert redact(f"İ <{wrapped}>", frozenset({LONG})) == f"İ <{REMOVED}>"


@given(st.integers(0, len(LONG) - 12), st.integers(12, len(LONG)), st.text("<> \né"))
def test_any_long_piece_is_removed_and_nothing_else(start, length, around):
    written = f"{around}{LONG[start : start + length]}{around}"
    assert redact(written, frozenset({LONG})) == f"{around}{REMOVED}{around}"


def test_the_password_of_an_address_is_removed_by_itself():
    secrets = frozenset({"postgresql://app:hunter2@db/orders"})
    assert redact("wrong: hunter2", secrets) == f"wrong: {REMOVED}"


def test_a_very_short_secret_goes_only_as_a_word_and_a_second_pass_changes_nothing():
    secrets = frozenset({"us", "key", " "})
    once = redact("status: REGION=us", secrets)
    assert redact(once, secrets) == once == f"status: REGION={REMOVED}"


@pytest.mark.parametrize("secret", ["1", "0.1", "100", "linux", "engine", "module", "begin", "pid"])
def test_a_secret_that_is_also_a_word_of_ours_changes_no_result(tmp_path, secret):
    plain, secretive = MadeUpRun(tmp_path / "plain"), MadeUpRun(tmp_path / "secretive")
    secretive.folder = RunFolder(secretive.path, frozenset({secret}))
    for run in (plain, secretive):
        run.pool("thread_local").pool("module", rotates=True, error="E: it failed")
    assert outcomes(secretive.path) == outcomes(plain.path)


def test_a_short_secret_goes_from_what_a_node_printed_or_raised(tmp_path):
    events = [output("task", "pin 7391\nRRBENCH_ERR\tValueError: bad pin 7391")]
    stored = gzip.decompress(RunFolder(tmp_path, frozenset({"7391"})).packed(events)).decode()
    assert ("7391" in stored, stored.count(REMOVED)) == (False, 2)


@given(
    st.text("ntrk3_-\\ \né", min_size=4, max_size=20).map(str.strip), st.text("a\\ \n", max_size=4)
)
@example("token-123456", "\\")
def test_no_secret_survives_whatever_stands_before_it(secret, before):
    assume(len(secret) >= 4)
    assert secret not in redact(before + secret, frozenset({secret}))
