"""The job matrix of a profile: one job for each OS and engine build."""

import hashlib
import json

from harness.errors import BadInput
from harness.limits import MATRIX_JOBS
from harness.plan.selection import Selection
from provision.engine import EngineSpec

RUNNERS = {"windows": "windows-latest", "macos": "macos-latest", "linux": "ubuntu-latest"}
ARTIFACT_PREFIX = "run-"


def matrix(selection: Selection) -> list[dict[str, str | bool]]:
    """Cells that need no engine run in every job."""
    due = selection.engines_by_os
    if not 1 <= len(due) <= MATRIX_JOBS:
        raise BadInput(
            f"the profile has {len(due)} pairs of an OS and an engine, and a workflow takes 1 to "
            f"{MATRIX_JOBS} jobs. Change its `os`, `engine` or `bench`."
        )
    return [
        {
            "os": os,
            "engine": engine,
            "runner": RUNNERS[os],
            "artifact": f"{ARTIFACT_PREFIX}{os}-{engine}",
            "real": not selection.engines[engine].reference,
            "download": _download_key(selection.engines[engine]),
        }
        for os, engine in due
    ]


def _download_key(spec: EngineSpec) -> str:
    """Empty if there is nothing to download. A forced dispatch shares its release's bundle."""
    if not spec.release:
        return ""
    identity = json.dumps([spec.url, spec.trim, dict(spec.sha256)], sort_keys=True)
    return f"{spec.release}-{hashlib.sha256(identity.encode()).hexdigest()[:10]}"
