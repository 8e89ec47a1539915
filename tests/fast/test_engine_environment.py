"""What an engine from 3.5 would hand to its pipes."""

import json
import os
import re
import sys

import pytest

from harness.model.provenance import Build
from provision import server
from provision.engine import Bundle
from provision.errors import StartFailed

DUMP = "import json, os; json.dump(dict(os.environ), open('env.json', 'w', encoding='utf-8'))"


def inherited_by_a_pipe(env):
    """Such an engine's rule, less its list of system variables."""
    listed = re.split(r"[,\s]+", env.get("RR_SUBPROCESS_ENV", ""))
    return {name for name in env if name in listed or name.startswith("ROCKETRIDE_")}


def test_a_pipe_gets_what_its_node_requires_and_what_the_user_lists(tmp_path, monkeypatch):
    for name in "REQUIRED", "LISTED", "PRIVATE":
        monkeypatch.setenv(name, "value")
    monkeypatch.setenv("RR_SUBPROCESS_ENV", "LISTED")
    bundle = Bundle(tmp_path, (sys.executable, "-c", DUMP), Build())
    log = tmp_path / "log"
    with (
        pytest.raises(StartFailed),
        server.running(bundle, log=log, pipes=1, deadline_s=120, passed_on=["REQUIRED"]),
    ):
        pass
    env = json.loads((tmp_path / "env.json").read_bytes())
    assert inherited_by_a_pipe(env) & set(os.environ) == {"REQUIRED", "LISTED"}
