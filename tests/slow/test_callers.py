"""Our code as a guest in another program's process, and as a module."""

import sys

from harness import __version__
from tests.support import ROOT
from tests.support.checkout import succeed

CALLER = """\
import gc, sys, rrmatrix
for enabled in (False, True):
    gc.enable() if enabled else gc.disable()
    summary = rrmatrix.run(sys.argv[1], bench="lines-of-code", quiet=True)
    rrmatrix.report(sys.argv[1])
    assert (summary.exit_code, gc.isenabled(), gc.get_freeze_count()) == (0, enabled, frozen)
"""


def test_a_callers_garbage_collector_is_left_as_it_was(home):
    program = f"import gc; frozen = gc.get_freeze_count()\n{CALLER}"
    succeed(sys.executable, "-c", program, home / "run", cwd=ROOT)


def test_python_m_rrmatrix_is_the_command():
    printed = succeed(sys.executable, "-m", "rrmatrix", "--version", cwd=ROOT)
    assert printed == f"rrmatrix {__version__}\n"


def test_plan_imports_nothing_that_only_running_or_reporting_needs():
    program = "import sys; from harness.cli.main import main; main(['plan']); print(*sys.modules)"
    imported = set(succeed(sys.executable, "-c", program, cwd=ROOT).splitlines()[-1].split())
    slow = {"asyncio.events", "psutil._common", "filelock", "rich", "jinja2", "harness.judge.reps"}
    assert "harness.plan.selection" in imported
    assert not imported & slow
