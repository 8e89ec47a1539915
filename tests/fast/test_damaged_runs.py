"""Seeded damage to each file of a run: never a traceback, and never a clean rep made of it."""

import copy
import gzip
import json
import random

import pytest

from harness.cli.main import main
from tests.support.cli import summary_in
from tests.support.earlier import as_lines, earlier_run, read_json
from tests.support.inputs import outcomes, reps_in
from tests.support.runs import MadeUpRun

# As JSON text, since Python can't write them all.
NEVER_A_FIGURE = [
    "-1",
    "-1e308",
    "1e308",
    "1e999",
    "NaN",
    "9" * 400,
    "9" * 5000,
    '"many"',
    '"\\ud800"',
    '"\\u001b[2J\\u0000|<b>"',
    '{"a": 1}',
    "[[1]]",
    "[" * 150 + "]" * 150,
    "[" * 50_000 + "]" * 50_000,
]
ANYTHING = [*NEVER_A_FIGURE, "null", "true", "0", "0.5", "1e-320", "1e14", '""', "[]", "{}"]
ROUNDS = 12


def ours(path):
    return MadeUpRun(path).pool("module", rotates=True).path


def theirs(path):
    return earlier_run(path, all_benches=True)


FILES = [
    (ours, "run.json"),
    (ours, "*/*/trial.json"),
    (ours, "*/*/*/results.json"),
    (theirs, "concurrent-processing/*/results.json"),
    (theirs, "data-isolation/*/results.json"),
    (theirs, "fault-isolation/*/results.json"),
    (theirs, "authoring-effort/results.json"),
    (theirs, "lines-of-code/results.json"),
]


def places(value, keys=()):
    """The keys that lead to each value below `value`."""
    inner = dict(enumerate(value)) if isinstance(value, list) else value
    for key, each in inner.items() if isinstance(inner, dict) else ():
        yield (*keys, key)
        yield from places(each, (*keys, key))


def replaced(document, keys, text):
    holder = damaged = copy.deepcopy(document)
    for key in keys[:-1]:
        holder = holder[key]
    holder[keys[-1]] = "@here@"
    return json.dumps(damaged).replace('"@here@"', text).encode()


def scrambled(content, chance):
    at = chance.randrange(len(content))
    flipped = bytes([content[at] ^ chance.randrange(1, 256)])
    return content[:at] + chance.choice([b"", content[at + 9 :], flipped + content[at + 1 :]])


@pytest.mark.parametrize(("make", "pattern"), FILES)
def test_no_damage_to_a_json_file_stops_the_report(tmp_path, make, pattern):
    run = make(tmp_path / "run")
    (path,) = run.glob(pattern)
    sound, document, chance = path.read_bytes(), read_json(path), random.Random(pattern)
    for _ in range(ROUNDS):
        keys, text = chance.choice(list(places(document))), chance.choice(ANYTHING)
        by_value = chance.random() < 0.8
        path.write_bytes(replaced(document, keys, text) if by_value else scrambled(sound, chance))
        code = main(["report", str(run), "--out", str(tmp_path / "report")])
        assert code == 0 or keys == ("format",)
        if make is ours:
            assert "ok" not in {rep["status"] for rep in summary_in(tmp_path / "report")["reps"]}


@pytest.mark.parametrize("text", NEVER_A_FIGURE, ids=lambda text: text[:12])
@pytest.mark.parametrize("make", [lambda path: MadeUpRun(path).pool().path, earlier_run])
def test_a_damaged_figure_never_reads_as_a_clean_rep(tmp_path, make, text):
    (path,) = make(tmp_path).rglob("results.json")
    document = read_json(path)
    figures = ("metrics",) if "metrics" in document else ("rocketride", 0)
    assert reps_in(tmp_path)[0].status == "ok"
    for name in ("wall_s", "p50_ms", "markers", "node_errors", "sqlite_rows", "rows_expected"):
        path.write_bytes(replaced(document, (*figures, name), text))
        rep = reps_in(tmp_path)[0]
        assert (rep.status, rep.metrics) == ("invalid", {}), name
        assert rep.path == path.relative_to(tmp_path).as_posix()


def test_a_damaged_gzip_file_reads_as_it_was_or_not_at_all(tmp_path):
    (path,) = ours(tmp_path).rglob("*.gz")
    sound, before, chance = path.read_bytes(), outcomes(tmp_path), random.Random(1)
    for _ in range(100):
        path.write_bytes(scrambled(sound, chance))
        assert (after := outcomes(tmp_path)) == before or after[0][2] == "invalid"


def test_no_damaged_event_or_marker_hides_a_reps_errors(tmp_path):
    (path,) = ours(tmp_path).rglob("*.gz")
    sound, chance = gzip.decompress(path.read_bytes()), random.Random(2)
    events = list(map(json.loads, sound.splitlines()))
    for _ in range(100):
        index = chance.randrange(len(events))
        keys = chance.choice(list(places(events[index])))
        line = replaced(events[index], keys, chance.choice(ANYTHING)) + b"\n"
        by_value = as_lines(events[:index]).encode() + line + as_lines(events[index + 1 :]).encode()
        for content in (by_value, scrambled(sound, chance)):
            path.write_bytes(content)
            assert reps_in(tmp_path)[0].status != "ok"
