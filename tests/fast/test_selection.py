"""From axes, profiles and filters to cells."""

import itertools
import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.cli.main import main
from harness.model.section import folder_key
from harness.model.trial import Cell
from harness.plan import cells
from harness.plan.schema import Matrix, Pattern
from tests.support.inputs import refusal, selected, write_matrix

POOL = "concurrent-processing"
SMALL = """
engines: {a: {reference: pinned}, b: {reference: pool}}
matrix: {os: [windows, linux], engine: a, conn: module, m: [2, 4]}
"""


@pytest.fixture(autouse=True)
def _no_matrix_here(tmp_path_factory, monkeypatch):
    monkeypatch.chdir(tmp_path_factory.mktemp("empty"))


def ids(*arguments, **options):
    return [cell.id for cell in selected(*arguments, **options).cells]


def pools(tmp_path, more, **options):
    """The cells of `SMALL` and `more` that have every axis, as `os engine m`."""
    chosen = selected(write_matrix(tmp_path, SMALL + more), bench=POOL, **options).cells
    return {f"{cell.os} {cell.engine} {cell.m}" for cell in chosen}


ALL = {"windows a 2", "windows a 4", "linux a 2", "linux a 4"}


@pytest.mark.parametrize(
    ("more", "expected"),
    [
        ("", ALL),
        ("exclude: {os: windows, m: 4}", ALL - {"windows a 4"}),
        ("exclude: [{os: windows}, {m: [4, 64]}]", {"linux a 2"}),
        ("include: {os: linux, engine: b, m: 8}", ALL | {"linux b 8"}),
        ("include: {engine: b, m: 2}", ALL | {"windows b 2", "linux b 2"}),
        ("include: {os: macos, m: [2, 8]}", ALL | {"macos a 2", "macos a 8"}),
        ("include: [{os: linux, m: 8}, {m: 8}]", ALL | {"linux a 8", "windows a 8"}),
        ("exclude: {m: 4}\ninclude: {os: linux, m: 4}", ALL - {"windows a 4"}),
        ("exclude: {os: windows, m: 4}\ninclude: {m: 4}", ALL - {"windows a 4"}),
    ],
)
def test_include_and_exclude(tmp_path, more, expected):
    assert pools(tmp_path, more) == expected


LISTED = """
matrix:
  include:
    - {os: windows-latest, engine: v3.2.1, conn: module, m: 8}
    - {os: linux, engine: reference-pool, conn: per_call, m: 4}
profiles: {small: {m: 4}, large: {m: 32}}
"""


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, ["windows-v3.2.1-module-m8", "linux-reference-pool-per_call-m4"]),
        ({"profile": "small"}, ["linux-reference-pool-per_call-m4"]),
        ({"profile": "large"}, ["windows-v3.2.1-module-m32", "linux-reference-pool-per_call-m32"]),
        ({"m": 2, "os": "windows"}, ["windows-v3.2.1-module-m2"]),
    ],
)
def test_include_alone_lists_the_combinations(tmp_path, options, expected):
    assert ids(write_matrix(tmp_path, LISTED), bench=POOL, **options) == expected


def test_an_incomplete_include_alone_still_adds_to_the_defaults_and_says_so(tmp_path):
    selection = selected(write_matrix(tmp_path, "include: {m: 4}"), bench=POOL)
    assert {cell.m for cell in selection.cells} == {4, 8, 16}
    assert ["`include`" in warning for warning in selection.warnings] == [True]


def labelled(tmp_path, labels, more="", engine="v3.2.1"):
    return write_matrix(tmp_path, f"matrix: {{os: [{labels}], engine: {engine}}}\n{more}")


@pytest.mark.parametrize(
    ("labels", "excluded", "left"),
    [
        ("macos-13, macos-14, windows-latest", "macos-13", {"macos", "windows"}),
        ("macos-13, macOS-latest, windows", "MACOS-13", {"macos", "windows"}),
        ("macos-14, windows", "macos-13", {"macos", "windows"}),
        ("macos-13, macos-14, windows", "[macos-13, macos-14]", {"windows"}),
        ("macos-13, macos-14, windows", "darwin", {"windows"}),
        ("macos-14, windows", "macos-latest", {"windows"}),
        ("macos, windows", "macos-13", {"windows"}),
    ],
)
def test_exclude_tells_the_labels_of_one_os_apart(tmp_path, labels, excluded, left):
    selection = selected(labelled(tmp_path, labels, f"exclude: {{os: {excluded}}}"))
    assert ({cell.os for cell in selection.cells}, selection.warnings) == (left, ())


def test_labels_that_share_their_cells_are_named(tmp_path, capsys):
    assert main(["plan", "--matrix", str(labelled(tmp_path, "macos-13, macos-14"))]) == 0
    warnings = capsys.readouterr().err.splitlines()
    named = [re.findall(r"macos-\d+", warning) for warning in warnings if "macos" in warning]
    assert named == [["macos-13", "macos-14"], ["macos-13"]]


@pytest.mark.parametrize(
    "label", ["macos-13", "macos-15-intel", "macos-latest-large", "ubuntu-24.04-arm"]
)
def test_a_release_is_refused_on_a_label_that_has_none(tmp_path, label):
    path = labelled(tmp_path, f"{label}, windows-2022")
    assert re.search(f"{label}.*v3.2.1", refusal(selected, path))
    assert selected(path, only_os="windows").cells
    (warning,) = selected(labelled(tmp_path, label, engine="reference-pool")).warnings
    assert label in warning


def test_apple_silicon_has_a_release(tmp_path):
    assert not selected(labelled(tmp_path, "macos-13-xlarge")).warnings


@pytest.mark.parametrize("profile", [None, "quick", "full"])
def test_an_m_outside_the_matrix_is_run(profile):
    usual = ids(profile=profile, m=8, bench=POOL)
    assert ids(profile=profile, m=2, bench=POOL) == [each.replace("m8", "m2") for each in usual]


def test_an_m_that_is_added_can_still_be_excluded(tmp_path):
    more = "exclude: {os: windows}"
    assert pools(tmp_path, more, m=[2, 3]) == {"linux a 2", "linux a 3"}
    assert "--m 4" in refusal(pools, tmp_path, "exclude: {m: 4}", m=4)


def test_the_affinity_profile_is_the_original_investigation():
    selection = selected(profile="affinity", os="windows")
    pools = itertools.product(["v3.2.1", "v3.2.1-pinned"], VALUES["conn"])
    expected = {("engine", engine, conn, 8) for engine, conn in pools}
    found = {(t.variant, t.engine, t.conn, t.m) for t in selection.trials if t.variant == "engine"}
    assert found == expected
    others = [(t.bench, t.variant) for t in selection.trials if t.variant != "engine"]
    assert (others, selection.reps) == ([(POOL, "threads4")] * 2, 10)


def test_a_profile_replaces_axes_and_keeps_to_them(tmp_path):
    more = """
profiles: {Big: {engine: b, m: 32}}
exclude: {os: windows, m: 32}
include: [{os: macos}, {m: 8}]
"""
    assert pools(tmp_path, more, profile="big") == {"linux b 32", "macos b 32"}


def test_a_profile_sets_benches_reps_and_parameters(tmp_path):
    more = """
reps: 2
benches: {data-isolation: {docs: 10, pipes: 5}}
profiles: {p: {bench: Data_Isolation, reps: 7, benches: {data-isolation: {pipes: 2}}}}
"""
    path = write_matrix(tmp_path, SMALL + more)
    selection = selected(path, "p")
    found = {(trial.bench, trial.m, trial.params["docs"]) for trial in selection.trials}
    assert found == {("data-isolation", 2, 10)}
    assert [selected(path).reps, selection.reps, selected(path, "p", reps=4).reps] == [2, 7, 4]


def test_an_axis_that_a_bench_does_not_depend_on_is_null(tmp_path):
    selection = selected(write_matrix(tmp_path, SMALL), os="linux")
    assert {cell: selection.benches(cell) for cell in selection.cells} == {
        Cell("linux", "a"): ["authoring-effort", "data-isolation", "fault-isolation"],
        Cell("linux", "a", "module", 2): [POOL],
        Cell("linux", "a", "module", 4): [POOL],
        Cell("linux"): ["lines-of-code"],
    }


def test_a_null_axis_passes_its_filter(tmp_path):
    more = "profiles: {size: {bench: lines-of-code}}"
    path = write_matrix(tmp_path, SMALL + more)
    assert ids(path, os="Linux", m=2) == ["linux-a", "linux-a-module-m2", "linux-no-engine"]
    assert ids(path, "size", os="linux", engine="a") == ["linux-no-engine"]


def test_filters_are_exact_and_repeatable(tmp_path):
    path = write_matrix(tmp_path, SMALL.replace("[2, 4]", "[1, 16, 2]"))
    expected = ["linux-a-module-m1", "linux-a-module-m2"]
    assert ids(path, os="ubuntu-latest", m=[1, 2], bench=POOL) == expected
    assert ids(path, cell=expected) == expected


@pytest.mark.parametrize(
    ("filters", "profile"),
    [
        ({}, "quick"),
        ({"engine": "reference-pinned", "conn": "thread-local", "m": 8}, "quick"),
        ({"bench": "fault-isolation", "os": "darwin"}, "quick"),
        ({"engine": "v3.2.1"}, None),
        ({"engine": ["reference-pinned", "reference-pool"]}, None),
        ({"m": 16}, None),
        ({"m": 2}, "quick"),
        ({"m": [2, 16]}, None),
        ({"cell": "linux-v3.2.1-module-m16"}, None),
    ],
)
def test_quick_unless_a_filter_names_a_value_outside_it(filters, profile):
    assert selected(**filters).profile == profile


def test_a_named_file_means_its_whole_matrix_and_a_file_here_its_quick(tmp_path, monkeypatch):
    path = write_matrix(tmp_path, SMALL + "profiles: {quick: {m: 2}}")
    assert len(ids(path, bench=POOL)) == 4
    monkeypatch.chdir(tmp_path)
    assert ids(bench=POOL) == ["windows-a-module-m2", "linux-a-module-m2"]


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"engine": "v3.2"}, "--engine v3.2 .*'v3.2.1'"),
        ({"m": "8,16"}, "--m 8,16 "),
        ({"m": 0}, "--m 0 "),
        ({"m": 10**6}, "--m 1000000 .*256"),
        ({"profile": "ful"}, "'full'"),
        ({"profile": "quick", "engine": "v3.2.1"}, "'quick'.*--engine v3.2.1"),
        ({"os": "linux", "cell": "macos-no-engine"}, "`rrmatrix plan`"),
        ({"os": "linux", "only_os": "macos"}, "macos"),
        ({"reps": 0}, r"--reps.* 1000\b"),
        ({"reps": 10**9}, r"--reps.* 1000\b"),
    ],
)
def test_a_selection_of_nothing_is_an_error(options, named):
    assert re.search(named, refusal(selected, **options))


@pytest.mark.parametrize(
    ("source", "named"),
    [
        (SMALL + "exclude: {conn: module}", "`exclude`"),
        ("engines: {3.2.1: {dir: a}}\nmatrix: {engine: [3.2.1, v3.2.1]}", "3.2.1"),
        ("engines: {no-engine: {dir: a}}", "'no-engine'"),
    ],
)
def test_a_matrix_that_gives_no_usable_cells(tmp_path, source, named):
    assert named in refusal(selected, write_matrix(tmp_path, source))


def test_identical_work_is_planned_once():
    trials = selected(profile="full", os="linux", bench=POOL).trials
    variants = [trial.variant for trial in trials]
    counts = [variants.count(name) for name in ("engine", "langchain", "threads4", "seq")]
    assert counts == [5 * 3 * 2, 3 * 2, 5, 1]


def test_ten_times_the_full_profile_is_within_the_limits():
    assert selected(profile="full", reps=100).reps == 100


def test_ids_are_legal_and_distinct_as_folder_and_artifact_names(tmp_path):
    source = "engines: {3.10: {release: 3.10}, 3.1: {release: 3.1}, A+b_c: {dir: a}}"
    for selection in (selected(profile="full"), selected(write_matrix(tmp_path, source))):
        names = [cell.id for cell in selection.cells]
        folders = [trial.folder for trial in selection.trials]
        for group in (names, folders):
            assert len(set(map(folder_key, group))) == len(group)
        for name in [*names, *(part for folder in folders for part in folder.split("/"))]:
            assert re.fullmatch(r"[a-z][\w.+-]*[A-Za-z0-9]", name, re.ASCII)
    assert {"linux-v3.10", "linux-v3.1"} <= set(names)


def test_plan_prints_json_for_machines_and_a_list_for_people(tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("REPS", "2")
    arguments = [
        "plan",
        "--matrix",
        str(write_matrix(tmp_path, SMALL)),
        "--cell",
        "linux-no-engine",
    ]
    assert main([*arguments, "--json"]) == 0
    printed = capsys.readouterr()
    nulls = dict.fromkeys(["engine", "conn", "m", "venv"])
    cell = {"id": "linux-no-engine", "os": "linux", **nulls, "benches": ["lines-of-code"]}
    cell["pins"] = {"rocketride": "1.2.0", "langchain-core": "0.3.86"}
    assert json.loads(printed.out)["cells"] == [cell]
    assert "REPS=2\n" in printed.err
    assert main(arguments) == 0
    assert capsys.readouterr().out.startswith("linux-no-engine  lines-of-code\n")
    assert main([*arguments, "--conn", "per_call"]) == 2


VALUES = {
    "os": ["windows", "macos", "linux"],
    "engine": ["a", "b", "c"],
    "conn": ["module", "thread_local", "per_call"],
    "m": [1, 2, 16],
}
SOME = {
    axis: st.lists(st.sampled_from(values), min_size=1, max_size=3, unique=True)
    for axis, values in VALUES.items()
}
axes_st = st.fixed_dictionaries(SOME)
pattern_st = st.fixed_dictionaries({}, optional=SOME)
patterns_st = st.lists(pattern_st.filter(bool), max_size=3)


def expand(axes, exclude=(), include=(), profile=None):
    matrix = Matrix.model_validate({"matrix": {**axes, "exclude": exclude, "include": include}})
    return cells.combinations(matrix, Pattern.model_validate(profile))


def fits(cell, pattern):
    return all(getattr(cell, axis) in values for axis, values in pattern.items())


@given(axes_st, patterns_st)
def test_exclude_takes_from_the_product_exactly_what_fits(axes, exclude):
    product = itertools.starmap(Cell, itertools.product(*(axes[axis] for axis in VALUES)))
    expected = [cell for cell in product if not any(fits(cell, each) for each in exclude)]
    assert expand(axes, exclude) == expected


@given(axes_st, patterns_st, patterns_st)
def test_include_adds_only_what_it_names_in_any_order(axes, exclude, include):
    before, after = expand(axes, exclude), expand(axes, exclude, include)
    assert after[: len(before)] == before
    assert len(set(after)) == len(after)
    assert all(any(fits(cell, each) for each in include) for cell in after[len(before) :])
    assert all(any(fits(cell, each) for cell in after) for each in include)
    assert set(expand(axes, exclude, include[::-1])) == set(after)


@given(axes_st, patterns_st, patterns_st, pattern_st)
def test_no_point_lies_outside_its_profile(axes, exclude, include, profile):
    points = expand(axes, exclude, include, profile)
    assert all(fits(cell, profile) for cell in points)
    assert set(points) >= set(expand({**axes, **profile}, exclude))
