import os
import socket
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--kills", type=int, default=5, help="hard kills in the soak (in full: 50)")
    parser.addoption("--real-engine", type=Path, help="a bundle on which to audit tests/nodes")


@pytest.fixture
def home(_own_environment, tmp_path, monkeypatch):
    """An awkwardly named folder in which every process of a run has its cwd and its files."""
    home = tmp_path / "my runs é 日本"
    (home / "temp").mkdir(parents=True)
    monkeypatch.setenv("RRMATRIX_CACHE", str(home / "cache"))
    for name in ("TMPDIR", "TEMP", "TMP"):
        monkeypatch.setenv(name, str(home / "temp"))
    monkeypatch.setattr(tempfile, "tempdir", None)
    monkeypatch.chdir(home)
    return home


@pytest.fixture(scope="session", autouse=True)
def closed_address():
    """A port of our own that does not listen, so that no test asks GitHub for the published run."""
    with socket.socket() as closed, pytest.MonkeyPatch.context() as patch:
        closed.bind(("127.0.0.1", 0))
        address = f"http://127.0.0.1:{closed.getsockname()[1]}/published.zip"
        patch.setenv("RRMATRIX_PUBLISHED_URL", address)  # For the fixtures of a whole module too.
        yield address


@pytest.fixture(autouse=True)
def _own_environment(monkeypatch, tmp_path_factory, closed_address):
    """No test sees the user's engine cache or variables."""
    for name in list(os.environ):
        if name.startswith(("ROCKETRIDE_", "BENCH_", "RR_", "RRMATRIX_", "GITHUB_")):
            monkeypatch.delenv(name)
    monkeypatch.delenv("ENGINE_DIR", raising=False)
    monkeypatch.delenv("REPS", raising=False)
    monkeypatch.setenv("RRMATRIX_PUBLISHED_URL", closed_address)
    monkeypatch.setenv("RRMATRIX_CACHE", str(tmp_path_factory.mktemp("cache")))
