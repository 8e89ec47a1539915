"""The opening of a report, as a stranger reads it."""

import re

import pytest

from harness.cli.main import main
from harness.report import verdicts
from tests.support import ROOT
from tests.support.judged import judged, summary_of
from tests.support.runs import CLAIMS, MadeUpRun

EXAMPLES = ROOT / "runs" / "examples"


@pytest.fixture
def two(tmp_path):
    mac = MadeUpRun(tmp_path / "a", "macos", reps=4).pool(wall_s=0.425).idioms()
    windows = MadeUpRun(tmp_path / "b", "windows", reps=4).pool(wall_s=10.2, rotates=True).idioms()
    return mac, windows


def cells(summary):
    """Each claim's entries, by its id."""
    rows = (row for row in verdicts.tables(summary)[0].rows if len(row) > 1)
    return {row[0].detail.split(",")[0]: row[2:] for row in rows}


def test_it_says_what_was_tested_what_differs_and_why(two):
    tested, *answer = judged(*two)["answer"]
    assert tested.startswith("This tests RocketRide 3.2.1 against LangChain 0.3.86 on macOS (A CPU")
    assert "1 January 2026" in tested
    said = " ".join(answer)
    assert "4 times faster on macOS, but 6 times slower on Windows, where most of the time" in said
    assert "Starting RocketRide took 2 s" in said
    assert "thread to another on Windows (we saw none move on macOS)" in said


@pytest.mark.parametrize("names", [["linux-source-build"], ["linux-reference", "wine-reference"]])
def test_it_has_five_sentences_at_most_and_none_of_our_ids(two, names):
    summary = summary_of(*(EXAMPLES / name for name in names), *two)
    document = judged(*(EXAMPLES / name for name in names), *two)
    ids = {*CLAIMS, *(each.kind.id for each in summary.findings)}
    ids |= {name for rep in document["reps"] for name in rep["metrics"] if "_" in name}
    assert 1 < len(document["answer"]) <= 6
    for sentence in document["answer"]:
        assert not re.search("|".join([*ids, r"\bmacos\b", r"\bwindows\b"]), sentence)
        assert not re.search(r"\. [A-Z]", sentence)


def test_a_failed_gate_is_the_first_thing_said(two):
    two[1].control(fails=False)
    first = judged(*two)["answer"][1]
    assert first.startswith("The claim “The test can see errors")
    assert first.endswith("failed on Windows.")


def test_runs_with_no_engine_in_common_get_one_sentence(two):
    summary = summary_of(EXAMPLES / "linux-reference", two[0])
    assert "no engine in common" in " ".join(judged(EXAMPLES / "linux-reference", two[0])["answer"])
    assert not any(each.comparison for each in verdicts.evidence(summary))


def test_the_table_gives_values_and_rates_and_praises_no_failure():
    entries = cells(summary_of(EXAMPLES / "linux-source-build"))
    assert str(entries["concurrent-processing"][0]) == "✓ reproduced"
    assert entries["controls-fail"][0].detail == "Documents that raised an error: 30"
    assert str(entries["data-isolation"][0]) == "✓ holds"  # It is not of the published size.
    assert str(entries["langchain-idioms"][0]) == "• holds"
    assert str(entries["naive-connection"][0]) == "• errors in 1 of 1 rep"
    assert "Start-up adds" in entries["warm-pool-speed"][0].detail


def test_the_terminal_says_first_that_it_was_the_stand_in(tmp_path, capsys):
    assert main(["report", str(EXAMPLES / "linux-reference"), f"--out={tmp_path}"]) == 0
    printed = capsys.readouterr().out
    assert printed.strip().startswith(
        "This was rrmatrix's bundled stand-in engine, not RocketRide."
    )
    assert "published result" not in " ".join(judged(EXAMPLES / "linux-reference")["answer"])
