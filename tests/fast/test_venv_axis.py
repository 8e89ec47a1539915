import pytest

from harness.model.provenance import Build
from harness.plan import matrix_file
from harness.plan.pins import possible_mismatch, unmet
from tests.support.inputs import refusal, selected, write_matrix

ONE_POINT = "os: linux, engine: reference-pool, conn: module, m: 2"
VENVS = """
venvs:
  old: {langchain-core: 0.3.86}
  new: {langchain-core: 1.9.6, python: 3.10}
"""
CELL = "linux-reference-pool-module-m2"


@pytest.fixture
def pool(tmp_path):
    def select(source, **filters):
        return selected(write_matrix(tmp_path, source), bench="concurrent-processing", **filters)

    return select


def ids(selection):
    return [cell.id for cell in selection.cells]


def test_each_named_venv_goes_over_the_pins_and_has_its_own_trials(pool):
    selection = pool(
        VENVS + f"venv: {{rocketride: 1.4.0}}\nmatrix: {{{ONE_POINT}, venv: [OLD, new]}}"
    )
    assert {cell.id: selection.pins(cell) for cell in selection.cells} == {
        f"{CELL}-old": {"rocketride": "1.4.0", "langchain-core": "0.3.86"},
        f"{CELL}-new": {"rocketride": "1.4.0", "langchain-core": "1.9.6", "python": "3.10"},
    }
    old, new = ({trial.folder for trial in trials} for trials in selection.cells.values())
    assert {folder.removesuffix("old") + "new" for folder in old} == new


def test_without_the_axis_ids_and_folders_name_no_venv(pool):
    selection = pool(VENVS + f"matrix: {{{ONE_POINT}}}")
    assert ids(selection) == [CELL]
    folders = {trial.folder.partition("/")[2] for trial in selection.trials}
    assert {"linux-engine-reference-pool-module-m2", "linux-seq"} <= folders


@pytest.mark.parametrize(
    ("matrix", "filters", "expected"),
    [
        (f"{ONE_POINT}, venv: [old, new]", {"venv": "New"}, ["-new"]),
        (f"{ONE_POINT}, venv: old", {"venv": ["old", "latest"]}, ["-old", "-latest"]),
        (ONE_POINT, {"venv": "new"}, ["-new"]),
        (ONE_POINT, {"venv": "new", "m": [2, 25]}, ["-new", "5-new"]),
        (f"{ONE_POINT}, venv: [old, new], exclude: {{venv: old}}", {}, ["-new"]),
        (f"{ONE_POINT}, include: {{venv: new}}", {}, ["", "-new"]),
        (f"include: [{{{ONE_POINT}}}, {{{ONE_POINT}, venv: new}}]", {}, ["", "-new"]),
        (f"include: [{{{ONE_POINT}}}]", {"venv": "old"}, ["-old"]),
    ],
)
def test_the_axis_is_selected_excluded_and_included_like_any(pool, matrix, filters, expected):
    assert ids(pool(VENVS + f"matrix: {{{matrix}}}", **filters)) == [CELL + end for end in expected]


@pytest.mark.parametrize(
    ("source", "filters", "advice"),
    [
        (VENVS + "matrix: {venv: [olde]}", {}, "'old'"),
        (VENVS + "profiles: {p: {venv: neww}}", {}, "'new'"),
        (VENVS, {"venv": "olde"}, "'old'"),
        ("venvs: {a-b: {}, A_b: {}}", {}, "'A_b'"),
        ("venvs: {a: {langchain: 1.9.6}}", {}, "'langchain-core'"),
        ("venvs: {a: {rocketride: '>=1'}}", {}, "'>=1'"),
        ("venvs: {'1': {}, v1: {}}\nmatrix: {venv: ['1', v1]}", {}, "-v1"),
        (f"venvs: {{{', '.join(f'v{n}: {{}}' for n in range(21))}}}", {}, " 20 "),
        ("claims: {one-thread-a-pip: {gates: true}}", {}, "'one-thread-a-pipe'"),
        ("claims: {one-thread-a-pipe: {gates: maybe}}", {}, "'maybe'"),
    ],
)
def test_mistakes_come_with_their_fix(pool, source, filters, advice):
    assert advice in refusal(pool, source, **filters)


@pytest.mark.parametrize(
    ("engine", "top", "sdk"),
    [
        ("release: 3.2.1", "", "1.2.0"),
        ("release: 3.4.0", "", "1.4.0"),
        ("release: 9.0.0", "", "1.6.0"),
        ("release: 3.4.0", "venv: {langchain-core: 1.9.6}", "1.4.0"),
        ("release: 3.4.0", "venv: {rocketride: 1.2.0}", "1.2.0"),
        ("dir: bundle, sdk: 1.3.0", "venv: {rocketride: 1.2.0}", "1.3.0"),
        ("release: 3.4.0, sdk: 1.3.0", "matrix: {venv: latest}", "1.5.0"),
        ("release: 3.4.0", f"{VENVS}matrix: {{venv: new}}", "1.4.0"),
    ],
)
def test_the_sdk_is_paired_with_the_engine(pool, engine, top, sdk):
    selection = pool(f"engines: {{it: {{{engine}}}}}\n{top}")
    assert {selection.pins(cell)["rocketride"] for cell in selection.cells} == {sdk}


def test_another_release_by_variable_brings_its_own_sdk(pool, monkeypatch):
    monkeypatch.setenv("RR_ENGINE_VERSION", "3.5.0")
    selection = pool("engines: {it: {release: 3.2.1, sdk: 1.2.0}}")
    assert {selection.pins(cell)["rocketride"] for cell in selection.cells} == {"1.5.0"}


@pytest.mark.parametrize("engine", ["3.2.1.30", "reference"])
def test_only_a_pair_that_is_not_known_to_work_is_suspected(engine):
    build = Build(version=engine)
    assert [possible_mismatch(build, sdk, "silence") for sdk in ("1.2.0", "1.5.0")] == [None, None]
    assert {engine, "1.9.0"} <= set(possible_mismatch(build, "1.9.0", "silence").split())


def test_a_pin_is_met_as_pip_and_nox_would_meet_it():
    installed = {"python": "3.13.2", "rocketride": "1.2.0", "langchain-core": "1.9.6"}
    assert not unmet({"python": "3.13", "rocketride": "1.2"}, installed)
    others = {"python": "3.1", "rocketride": "1.20", "langchain-core": "1.9"}
    assert unmet(others, installed) == others


def test_only_the_profile_latest_has_the_axis():
    profiles = matrix_file.shipped_matrix().profiles
    venvs = {name: {cell.venv for cell in selected(profile=name).cells} for name in profiles}
    assert venvs == {name: {"latest" if name == "latest" else None} for name in profiles}


@pytest.mark.parametrize("gates", [True, False])
def test_gates_alone_keeps_a_shipped_claims_definition(tmp_path, gates):
    shipped = matrix_file.shipped_matrix().claims
    lines = "".join(f"\n  {name.upper()}: {{Gates: {gates}}}" for name in shipped)
    own = matrix_file.load(write_matrix(tmp_path, f"claims:{lines}")).claims
    assert own == {name: each.model_copy(update={"gates": gates}) for name, each in shipped.items()}
    assert [each.definition for each in own.values()] == [c.definition for c in shipped.values()]
