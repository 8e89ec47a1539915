import io
import shutil
import socket
import ssl
import subprocess
import traceback

import httpx
import pytest
from rich.console import Console

from provision import download
from provision.errors import Unavailable
from tests.support.mirror import Cut, Held, Mirror, Redirect

BODY = bytes(range(256)) * 1000


@pytest.fixture
def mirror(monkeypatch):
    monkeypatch.setattr(download, "_FIRST_PAUSE_S", 0)
    with Mirror() as mirror:
        yield mirror


@pytest.fixture
def screen():
    return io.StringIO()


@pytest.fixture
def fetch(tmp_path, screen):
    def fetch(address, terminal=False, max_bytes=2**20):
        console = Console(file=screen, force_terminal=terminal, legacy_windows=False)
        source = download.Source(address, "Check `release`.", "use a mirror", max_bytes)
        download.download(source, tmp_path / "got", console)
        return (tmp_path / "got").read_bytes()

    return fetch


def test_a_redirect_is_followed_and_a_log_gets_plain_lines(mirror, fetch, screen):
    mirror.offer("a", Redirect("/b"))
    mirror.offer("b", BODY)
    assert fetch(f"{mirror.url}/a") == BODY
    assert f"{mirror.url}/a" in screen.getvalue()
    assert "256.0/256.0 kB" in screen.getvalue()
    assert not set(screen.getvalue()) & {"\x1b", "\r"}


def test_a_terminal_gets_a_bar(mirror, fetch, screen, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    mirror.offer("a", BODY)
    assert fetch(f"{mirror.url}/a", terminal=True) == BODY
    assert "256.0/256.0 kB" in screen.getvalue()


def test_a_temporary_failure_is_retried(mirror, fetch):
    mirror.offer("a", 503, Cut(BODY), BODY)
    assert fetch(f"{mirror.url}/a") == BODY
    assert len(mirror.requests) == 3


@pytest.mark.parametrize(
    ("answer", "cause", "requests"),
    [
        (404, "404.*`release`", 1),
        (403, "403", 1),
        (429, "429", 1),
        (500, "500", 4),
        (Cut(BODY), "/a", 4),
        (Redirect("/a"), "/a", 21),
    ],
    ids=["404", "403", "429", "500", "cut", "loop"],
)
def test_a_permanent_failure_leaves_no_file(mirror, fetch, tmp_path, answer, cause, requests):
    mirror.offer("a", answer)
    with pytest.raises(Unavailable, match=cause):
        fetch(f"{mirror.url}/a")
    assert len(mirror.requests) == requests
    assert not (tmp_path / "got").exists()


def test_a_file_past_the_limit_is_not_kept(mirror, fetch, tmp_path):
    mirror.offer("a", BODY * 5)
    with pytest.raises(Unavailable, match="1 MiB"):
        fetch(f"{mirror.url}/a")
    assert not (tmp_path / "got").exists()


def test_a_stalled_transfer_times_out(mirror, fetch, monkeypatch):
    monkeypatch.setattr(download, "_TIMEOUT", httpx.Timeout(30, read=0.05))
    mirror.offer("a", Held(BODY))
    with pytest.raises(Unavailable, match="/a"):
        fetch(f"{mirror.url}/a")
    assert len(mirror.requests) > 1


@pytest.mark.usefixtures("mirror")
def test_a_refusal_is_retried_only_once(fetch, screen, monkeypatch):
    monkeypatch.setattr(download, "_TIMEOUT", httpx.Timeout(3))  # macOS ignores, not refuses.
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with pytest.raises(Unavailable, match="use a mirror"):
            fetch(f"http://127.0.0.1:{deaf.getsockname()[1]}/a")
    assert len(screen.getvalue().splitlines()) == 2  # One line for each try.


def test_loopback_is_never_reached_through_a_proxy(mirror, fetch, monkeypatch):
    mirror.offer("a", BODY)
    with Mirror() as proxy:
        for name in ("http_proxy", "all_proxy"):
            monkeypatch.setenv(name, proxy.url)
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        assert fetch(f"{mirror.url}/a") == BODY
    assert proxy.requests == []


def test_secrets_are_sent_and_never_shown(mirror, fetch, screen):
    mirror.offer("a", 503, 401)
    address = mirror.url.replace("//", "//someone:hunter2@") + "/a?token=sesame"
    with pytest.raises(Unavailable) as failure:
        fetch(address)
    assert mirror.requests[0] == "/a?token=sesame"
    assert mirror.headers[0]["Authorization"].startswith("Basic ")
    shown = screen.getvalue() + "".join(traceback.format_exception(failure.value))
    assert not [secret for secret in ("someone", "hunter2", "sesame") if secret in shown]


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl to make a certificate")
@pytest.mark.usefixtures("mirror")
def test_a_private_certificate_is_trusted_only_through_ssl_cert_file(fetch, tmp_path, monkeypatch):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    request = "req -x509 -nodes -newkey rsa:2048 -subj /CN=a -addext subjectAltName=IP:127.0.0.1"
    command = ["openssl", *request.split(), "-keyout", key, "-out", certificate]
    subprocess.run(command, check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    with Mirror(tls) as private:
        private.offer("a", BODY)
        with pytest.raises(Unavailable, match="SSL_CERT_FILE"):
            fetch(f"{private.url}/a")
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        assert fetch(f"{private.url}/a") == BODY
