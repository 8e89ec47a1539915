"""comment.md: what it says, and what it gives up to fit."""

import dataclasses
import re

import pytest
from markdown_it import MarkdownIt

from harness.github.comment import compose
from harness.model.trial import Trial
from harness.report.page import COMMENT_ROOM, Page, comment
from harness.store.load import load_runs
from tests.support.judged import summary_of
from tests.support.runs import CLAIMS, MadeUpRun


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """Windows changes thread, so only there does a shared connection fail."""
    folder = tmp_path_factory.mktemp("runs")
    for os in ("macos", "windows"):
        run = MadeUpRun(folder / os, os).control()
        run.pool("module", rotates=os == "windows").pool(rotates=os == "windows")
    return load_runs([folder])


def many_claims(agreeing, diverging):
    claims = {f"same-{n}": CLAIMS["concurrent-processing"] for n in range(agreeing)}
    return claims | {f"apart-{n}": CLAIMS["one-thread-a-pipe"] for n in range(diverging)}


def written(runs, claims=CLAIMS, **more):
    body = comment(Page.of(summary_of(*runs, claims=claims, **more)))
    assert len(body) <= COMMENT_ROOM
    assert body.count("<details>") == body.count("</details>")
    assert all(line.endswith("|") for line in body.splitlines() if line.startswith("|"))
    return body


def listed_divergences(body):
    return re.findall(r"^\*\*.*\*\* <sub>(apart-\d+)", body, re.MULTILINE)


def test_gives_the_verdict_the_table_and_each_divergence_with_its_cause(runs):
    body = written(runs)
    unfolded, _, folded = body.partition("<details>")
    assert body.startswith("## rrmatrix: ✓ No required claim failed\n")
    assert "| Claim | Published | macOS | Windows |" in unfolded
    threads = unfolded.partition("<sub>one-thread-a-pipe</sub>\n")[2].partition("\n\n**")[0]
    assert "✗ does not hold on Windows" in threads
    assert "**Why:** On Windows, with v3.2.1, 8 of 8 pipes changed thread" in threads
    assert "**What to do:** If you write a node" in threads
    assert "Machines and versions" in folded
    assert "Some detail is left out" not in body
    assert MarkdownIt().enable("table").render(body).count("<table>") == body.count("\n| --- |")
    assert body == written(runs)


def test_says_why_a_gating_claim_failed(runs):
    gate = {"steady": CLAIMS["one-thread-a-pipe"].model_copy(update={"gates": True})}
    body = written(runs[1:], gate)
    assert body.startswith("## rrmatrix: ✗ A required claim failed\n")
    assert "<sub>steady</sub>\n\n- ✗ does not hold on Windows. " in body


def test_names_what_is_missing(runs):
    body = written(runs, expected={Trial("data-isolation", "engine", "linux", "v3.2.1"): 1})
    assert body.startswith("## rrmatrix: ? Evidence is missing\n")
    assert "No run arrived for v3.2.1 on linux." in body


def test_shows_the_changes_against_a_baseline(runs, tmp_path):
    MadeUpRun(tmp_path, "windows").pool()
    body = written(runs, baseline=tmp_path)
    assert re.search(r"one-thread-a-pipe</sub> \| v3.2.1 in windows \| ✓ .* \| ✗ ", body)


def test_a_runs_words_stay_text(runs):
    named = dataclasses.replace(runs[1], name="@mona </details> [x](y) | #1\n<!-- rrmatrix -->")
    page = MarkdownIt().enable("table").render(written([runs[0], named]))
    for live in ("@mona", "<a ", "<!--", "#1"):
        assert live not in page


def test_drops_rows_that_agree_before_any_divergence(runs):
    body = written(runs, many_claims(1_200, 20))
    assert len(listed_divergences(body)) == 20
    assert "same-" not in body
    assert "left out" in body


def test_500_divergences_all_fit_with_their_cause(runs):
    body = written(runs, many_claims(0, 500))
    assert len(listed_divergences(body)) == 500
    assert "8 of 8 pipes changed thread" in body
    assert body.strip() in compose(body, f"{'o' * 39}/{'r' * 100}", 10**18, "a" * 64)


def test_counts_the_divergences_that_cannot_fit(runs, monkeypatch):
    monkeypatch.setattr("harness.report.page.COMMENT_ROOM", 8_000)
    body = written(runs, many_claims(0, 240))
    assert 7_500 < len(body) <= 8_000
    assert f"{240 - len(listed_divergences(body))} more claims differ or fail." in body


def test_500_cells_fit(tmp_path):
    for os in ("macos", "windows"):
        MadeUpRun(tmp_path / os, os).pool(rotates=os == "windows")
    engines = [f"build-{n}" for n in range(250)]

    def on(engine, series):
        trial = dataclasses.replace(series.trial, engine=engine)
        attempts = [dataclasses.replace(each, trial=trial) for each in series.attempts]
        return dataclasses.replace(series, trial=trial, attempts=attempts)

    body = written(
        [
            dataclasses.replace(run, series=[on(engine, run.series[0]) for engine in engines])
            for run in load_runs([tmp_path])
        ]
    )
    assert all(f"one-thread-a-pipe, on {engine}<" in body for engine in engines)
    assert "left out" in body
