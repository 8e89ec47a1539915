"""A resume repeats a rep when anything that it depended on has changed, and only then."""

import json
import shutil
import sys
from pathlib import Path

import pytest

from harness import shipped
from harness.cli.main import main
from harness.judge import bisection
from harness.model.provenance import Setup
from harness.sources import sources
from provision import host
from tests.support import bundles
from tests.support.bundles import make_bundle
from tests.support.cli import small_matrix, summary_in
from tests.support.nodes import make_node
from tests.support.running import POOL, run_here

PLUGIN = """\
import os, sys
from pathlib import Path
from rrmatrix import Bench, Settings, Trial, Variant

sys.path.insert(0, str(Path(__file__).parent))

async def run(rig):
    {imports}
    rig.metrics["answer"] = answer.VALUE + int(os.environ.get("OFFSET", 0))

BENCH = Bench(
    "mine",
    axes=(),
    settings=Settings,
    plan=lambda _, cell: [Trial("mine", "engine", cell.os)],
    variants={{"engine": Variant(run, lambda evidence: None)}},
    figures=("answer",),
    inputs=lambda *_: [os.environ["OFFSET"]] if "OFFSET" in os.environ else [],
)
"""
CLAIM = {
    "wording": "The answer is 1.",
    "gates": True,
    "where": {"bench": "mine"},
    "checks": [{"says": "it is", "metric": "answer", "equals": 1}],
}


def write(path, source):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(source, encoding="utf-8")


def write_plugin(home, statement="from . import answer", entry="mine/bench.py"):
    write(home / entry, PLUGIN.format(imports=statement))
    write(home / "mine/answer.py", "VALUE = 1")
    small_matrix(home, plugins=[entry.removesuffix("/__init__.py")], claims={"right": CLAIM})


def counted_attempt(home, bench="mine", expect=0):
    assert main(["run", "--matrix=matrix.yaml", f"--bench={bench}", "--out=run"]) == expect
    (rep,) = summary_in(home / "run/report")["reps"]
    return rep["attempt"]


@pytest.fixture(autouse=True)
def own_imports(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield
    sys.modules.pop("answer", None)


@pytest.mark.parametrize(
    ("statement", "entry"),
    [
        ("from . import answer", "mine/bench.py"),
        ("import answer", "mine/bench.py"),
        ("from . import answer", "mine/__init__.py"),
    ],
)
def test_a_helper_of_a_plug_in(home, statement, entry):
    write_plugin(home, statement, entry)
    assert counted_attempt(home) == 1
    write(home / "mine/answer.py", "VALUE = 1 + 1")
    assert counted_attempt(home, expect=1) == 2
    write(home / "mine/answer.py", "VALUE = 1")
    assert counted_attempt(home) == 1


def test_a_plug_ins_own_file_but_not_its_line_ends_or_an_unrelated_neighbour(home):
    write_plugin(home)
    assert counted_attempt(home) == 1
    bench = home / "mine/bench.py"
    bench.write_bytes(bench.read_bytes().replace(b"\r\n", b"\n").replace(b"\n", b"\r\n"))
    write(home / "mine/unrelated.py", "")
    assert counted_attempt(home) == 1
    bench.write_bytes(bench.read_bytes().replace(b"answer.VALUE", b"-answer.VALUE"))
    assert counted_attempt(home, expect=1) == 2


def test_a_data_file_in_a_plug_ins_package_but_not_a_run_that_lies_there(home):
    write_plugin(home, entry="mine/__init__.py")
    write(home / "mine/cases.json", "1")
    assert counted_attempt(home) == 1
    shutil.copytree(home / "run", home / "mine/runs/first")
    assert counted_attempt(home) == 1
    write(home / "mine/cases.json", "2")
    assert counted_attempt(home) == 2


def test_an_input_that_is_gone(home, monkeypatch):
    write_plugin(home)
    write(home / "mine/answer.py", "VALUE = 0")
    monkeypatch.setenv("OFFSET", "1")
    assert counted_attempt(home) == 1
    monkeypatch.delenv("OFFSET")
    assert counted_attempt(home, expect=1) == 2


def test_the_builds_that_are_counted(home):
    builds = shutil.copytree(shipped.SAMPLES / "builds", home / "builds")
    small_matrix(home, benches={"lines-of-code": {"builds": "builds"}})
    assert [counted_attempt(home, "lines-of-code") for _ in range(2)] == [1, 1]
    write(next(builds.rglob("*.py")), "print('shorter')\n")
    assert counted_attempt(home, "lines-of-code") == 2


@pytest.mark.skipif(host.OS == "windows", reason="a link needs a privilege there")
def test_builds_behind_a_link_that_also_leads_in_a_circle(home):
    real = shutil.copytree(shipped.SAMPLES / "builds", home / "real")
    (home / "builds").mkdir()
    for name in ("rocketride", "langchain"):
        (home / "builds" / name).symlink_to(real / name)
    (home / "builds" / "again").symlink_to(home / "builds")
    small_matrix(home, benches={"lines-of-code": {"builds": "builds"}})
    assert counted_attempt(home, "lines-of-code") == 1
    write(next(real.rglob("*.py")), "print('shorter')\n")
    assert counted_attempt(home, "lines-of-code") == 2


def test_a_python_file_of_a_dir_build_even_for_a_trial_that_is_not_selected(home):
    bundle = make_bundle(home / "bundle")
    small_matrix(home, {"dir": bundle}, m=[1, 2])
    run_here()
    assert [rep["attempt"] for rep in run_here()["reps"]] == [1, 1]
    write(bundle / "ai/eaas.py", "# Patched.\n")
    summary = run_here("--m", 1)
    assert [(rep["m"], rep["attempt"]) for rep in summary["reps"]] == [(1, 2)]
    assert [rep["m"] for rep in summary["missing_reps"]] == [2]


def test_reps_of_a_build_that_no_longer_starts_are_no_pass(home):
    small_matrix(home, {"dir": make_bundle(home / "bundle")}, m=1)
    run_here()
    make_bundle(home / "bundle", fault="needs_libcxx")
    run_here(expect=3)


def test_bisect_names_the_build_whose_python_files_have_changed(home, monkeypatch):
    """These builds have one executable, which takes its dispatch from a Python file."""
    from_file = "{settings!a}.replace('pool', runpy.run_path('ai/eaas.py')['DISPATCH'])"
    script = bundles._EXECUTABLE.replace("{settings!a}", from_file)
    monkeypatch.setattr(bundles, "_EXECUTABLE", script)
    monkeypatch.setattr(bisection, "CLEAN_REPS", 1)  # They have no race, so save the time.
    days = [make_bundle(home / name).name for name in ("mon", "tue", "wed")]
    small_matrix(home, m=1)

    def bisected(*rotating):
        for day in days:
            dispatch = "rotating" if day in rotating else "pinned"
            write(home / day / "ai/eaas.py", f"DISPATCH = {dispatch!r}")
        selectors = ["--matrix=matrix.yaml", f"--bench={POOL}", "--out=run"]
        assert main(["bisect", "one-thread-a-pipe", *days, *selectors]) == 0
        return json.loads((home / "run/report/bisect.json").read_bytes())["first_changed"]

    assert bisected("wed") == "wed"
    assert bisected("tue", "wed") == "tue"


NODE = """\
{top}
from rocketlib import IInstanceBase
class IInstance(IInstanceBase):
    def writeText(self, text):
        assert {condition}
"""
CASES = [{"text": "Hello"}]


def audited(expect, *more):
    assert main(["audit", "nodes/mine", "--out=run", *more]) == expect
    (rep,) = summary_in(Path("run/report"))["reps"]
    return rep["attempt"]


def test_a_helper_that_an_audited_node_imports_from_a_sibling_folder(home):
    code = NODE.format(top="from nodes.common.rules import IS_FINE", condition="IS_FINE")
    make_node(home / "nodes/mine", code, test={"cases": CASES})
    write(home / "nodes/common/__init__.py", "")
    write(home / "nodes/common/rules.py", "IS_FINE = True")
    assert [audited(0), audited(0)] == [1, 1]
    write(home / "nodes/common/rules.py", "IS_FINE = False")
    assert audited(1) == 2


def test_a_variable_that_an_audited_node_requires(home, monkeypatch):
    code = NODE.format(top="import os", condition="os.environ['ROCKETRIDE_MODE'] == 'first-value'")
    make_node(home / "nodes/mine", code, test={"cases": CASES, "requires": ["ROCKETRIDE_MODE"]})
    monkeypatch.setenv("ROCKETRIDE_MODE", "first-value")
    assert audited(0) == 1
    monkeypatch.setenv("ROCKETRIDE_MODE", "second-value")
    assert audited(1) == 2


def test_a_package_whose_absence_made_an_audited_node_fail(home):
    site = home / "bundle/lib/python3.12/site-packages"  # The stand-in must be told of it.
    top = f"import sys\nsys.path.append({str(site)!a})\nimport installed_later"
    make_node(home / "nodes/mine", NODE.format(top=top, condition="True"), test={"cases": CASES})
    small_matrix(home, {"dir": make_bundle(home / "bundle")})
    assert audited(1, "--matrix=matrix.yaml") == 1
    write(site / "installed_later.py", "")
    assert audited(0, "--matrix=matrix.yaml") == 2


def test_reps_without_the_sampler_never_count_for_the_engine_as_shipped():
    shipped_as_is, off = Setup(build="1"), Setup(build="1", sampler="off")
    assert not off.satisfies(shipped_as_is)
    assert not shipped_as_is.satisfies(off)
    assert off.satisfies(off)


def test_sources_follow_imports_through_packages_and_leave_ours_out(tmp_path):
    write(tmp_path / "bench.py", "import os, harness.api\ndef run():\n    from lib.a import f")
    write(tmp_path / "lib/a.py", "from .. import b\nfrom .deep import *")
    reached = ["b.py", "lib/__init__.py", "lib/deep/__init__.py"]
    for name in [*reached, "harness/api.py", "lib/other.py"]:
        write(tmp_path / name, "")
    found = {path.relative_to(tmp_path).as_posix() for path in sources(tmp_path / "bench.py")}
    assert found == {"bench.py", "lib/a.py", *reached}


@pytest.mark.parametrize(
    ("source", "helper"),
    [
        ("sys.path.insert(0, str(Path(__file__).parent / 'lib'))\nimport it", "mine/lib/it.py"),
        ("sys.path.append(os.path.join(HERE, '..', 'a', 'b'))\nimport it", "a/b/it.py"),
        ("def f():\n    sys.path += [str(Path(__file__).parents[1])]\n    import it", "it.py"),
        ("importlib.import_module('it')", "mine/it.py"),
        ("runpy.run_path(HERE / 'it.py')", "mine/it.py"),
        ("sys.path.append(os.environ['LIB'])\nimport it", "on the path/it.py"),
    ],
)
def test_sources_find_a_helper_that_is_reached_in_another_way(tmp_path, source, helper):
    write(bench := tmp_path / "mine/bench.py", source)
    write(tmp_path / helper, "")
    assert set(sources(bench, [str(tmp_path / "on the path")])) == {bench, tmp_path / helper}
