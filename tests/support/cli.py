"""Run the command line as a user would: in a process of its own."""

import json
import os
import subprocess
import sys

import yaml

from tests.support import ROOT

COMMAND = [sys.executable, "-m", "harness"]


def environment(**variables):
    return {**os.environ, "PYTHONPATH": str(ROOT), **{k: str(v) for k, v in variables.items()}}


def rrmatrix(*arguments, cwd=None, expect=0, **variables):
    """Returns all that it printed. No outcome may show a traceback."""
    done = subprocess.run(
        [*COMMAND, *map(str, arguments)],
        cwd=cwd,
        env=environment(**variables),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        timeout=280,
        check=False,
    )
    assert "Traceback" not in done.stdout, done.stdout
    assert done.returncode == expect, done.stdout
    return done.stdout


def small_matrix(folder, engine=None, *, conn="thread_local", m=2, variants="engine", **top):
    """Write a matrix with one engine, `it`, and work that takes a moment. Returns its path."""
    document = {
        "engines": {"it": engine or {"reference": "pinned"}},
        "matrix": {"conn": conn, "m": m},
        "benches": {
            "concurrent-processing": {"docs": 8, "io_s": 0.02, "variants": variants},
            "data-isolation": {"docs": 8, "pipes": 2, "variants": "engine"},
            "fault-isolation": {"variants": "engine"},
            "authoring-effort": {"variants": "engine"},
        },
        **top,
    }
    path = folder / "matrix.yaml"
    path.write_text(yaml.safe_dump(json.loads(json.dumps(document, default=str))), encoding="utf-8")
    return path


def summary_in(report_folder):
    return json.loads((report_folder / "summary.json").read_text(encoding="utf-8"))


def verdicts(summary, **wanted):
    """By claim id, of the claims whose other keys are as `wanted`."""
    claims = (claim for claim in summary["claims"] if wanted.items() <= claim.items())
    return {claim["id"]: claim["verdict"] for claim in claims}


def findings(summary, kind):
    return [finding for finding in summary["findings"] if finding["kind"] == kind]
