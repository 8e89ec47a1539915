"""The plots' geometry holds whatever a run says, and stays bounded."""

import dataclasses
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.benches.concurrent_processing.timing import pool_timings
from harness.model.markers import Marker
from harness.report import axis, gallery, scaling, spread, timeline
from harness.report.page import Page, html
from tests.support.judged import summary_of
from tests.support.runs import MadeUpRun

SECONDS = st.floats(-1e12, 1e12)


def trace_of(documents):
    """Made without the parser, so that the geometry meets times which that would refuse."""
    pipes = {}
    for pid, tid, start, end in documents:
        pipes.setdefault(pid, []).append(Marker("it", "sqlite", end - start, tid, pid, start))
    return SimpleNamespace(pipes=pipes, crashes=[])


@pytest.fixture(scope="module")
def pool(tmp_path_factory):
    run = MadeUpRun(tmp_path_factory.mktemp("run")).pool().serial()
    return next(pool_timings(summary_of(run).runs[0].subjects))


@given(st.lists(st.floats(), max_size=4))
def test_any_number_has_a_place_on_every_axis(numbers):
    axes = [axis.logarithmic(numbers), axis.around_one(numbers), *map(axis.linear, numbers)]
    for each in axes:
        assert all(0 <= each.at(number) <= 100 for number in numbers)
        assert 1 <= len(each.ticks) <= 6
        assert all(len(tick.label) <= 8 for tick in each.ticks)


@given(
    st.lists(st.tuples(st.integers(0, 2), st.integers(0, 9), SECONDS, SECONDS), max_size=12),
    st.booleans(),
    st.booleans(),
)
def test_every_document_is_visible_inside_its_row(documents, warmed, timed):
    plot = timeline.timeline(trace_of(documents), warmed=warmed, timed=timed)
    assert sum(len(row.bars) + bool(row.warm_up) for row in plot.rows) == len(documents)
    for row in plot.rows:
        for bar in row.bars:
            assert 0 <= bar.x < bar.x + 1 < bar.x + bar.width <= 100.01
            assert row.top < bar.y < row.top + row.height


def test_an_early_warm_up_takes_none_of_the_axis_and_widening_is_declared():
    trace = trace_of([(1, 1, 0, 0.1), (1, 2, 60, 60.0001), (1, 1, 60.5, 61)])
    plot = timeline.timeline(trace, warmed=True, timed=True)
    assert [(bar.x, bar.thread) for bar in plot.rows[0].bars] == [(0, 2), (50, 1)]
    assert plot.notes == ["Widened to be seen: 1 of 2 bars, which took at most 0.1 ms."]


def test_a_large_trace_is_cut_but_keeps_its_rotating_pipe():
    documents = [(pid, 1, n, n + 1) for pid in range(50) for n in range(20)] + [(49, 2, 20, 21)]
    plot = timeline.timeline(trace_of(documents), warmed=False, timed=True)
    assert len(plot.rows) == timeline.MOST_PIPES
    assert sum(len(row.bars) for row in plot.rows) <= timeline.MOST_DOCUMENTS
    assert (plot.rows[-1].pid, plot.rows[-1].threads) == (49, 2)
    assert "32 of 50 pipes" in plot.notes[0]


def test_many_trials_give_a_bounded_gallery_that_opens_with_the_errors(tmp_path):
    run = MadeUpRun(tmp_path).control().pool("module", rotates=True, engine="z")
    for number in range(gallery.MOST):
        run.pool(m=1, engine=f"engine{number}")
    shown = gallery.gallery(summary_of(run))
    assert (len(shown.opened), len(shown.folded), shown.left_out) == (6, gallery.MOST - 6, 2)
    assert shown.opened[0].outcome.tone == "bad"


def test_a_trace_that_broke_after_judging_is_counted_as_not_drawn(tmp_path):
    page = Page.of(summary_of(MadeUpRun(tmp_path).pool()))
    next(tmp_path.rglob("*.gz")).write_bytes(b"broken")
    assert gallery.gallery(page.summary).left_out == 1
    assert "</html>" in html(page)


@given(*[st.lists(st.floats(-1e15, 1e15), max_size=5)] * 3, st.floats(-1e30, 1e30))
def test_any_times_stay_inside_their_charts(pool, walls, serial, langchain, ideal_s):
    odd = dataclasses.replace(
        pool, walls=walls, serial=serial, langchain=langchain, ideal_s=ideal_s
    )
    for chart in scaling.scaling([odd]).charts:
        points = [*chart.ideal, *(point for curve in chart.curves for point in curve.points)]
        assert all(0 < point.x < 100 and 0 <= point.y <= 100 for point in points)
    for strips in spread.spread([odd]).by_run.values():
        assert all(0 <= x <= 100 for strip in strips for x, _ in strip.dots)


def test_a_slower_pool_is_drawn_higher_and_equal_times_stand_apart(pool):
    (chart,) = scaling.scaling([dataclasses.replace(pool, langchain=pool.walls)]).charts
    engine, langchain = (curve.points[0] for curve in chart.curves)
    assert chart.serial.y < engine.y == langchain.y < chart.ideal[0].y
    assert engine.x < langchain.x


def test_many_reps_keep_their_extremes(pool):
    walls = [0.5, 2, *[1] * 500]
    (strips,) = spread.spread([dataclasses.replace(pool, walls=walls)]).by_run.values()
    places = [x for x, _ in strips[0].dots]
    assert (strips[0].n, len(places), places[0], places[-1]) == (502, spread.MOST_DOTS, 0, 100)
