import os

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _own_environment(monkeypatch, tmp_path_factory):
    """No test sees the user's engine cache or variables."""
    for name in list(os.environ):
        if name.startswith(("ROCKETRIDE_", "BENCH_", "RR_", "RRMATRIX_", "GITHUB_")):
            monkeypatch.delenv(name)
    monkeypatch.delenv("ENGINE_DIR", raising=False)
    monkeypatch.delenv("REPS", raising=False)
    monkeypatch.setenv("RRMATRIX_CACHE", str(tmp_path_factory.mktemp("cache")))
