"""The digests by which two runs' outputs are compared."""

import random
import uuid
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.benches.audit.outputs import agree, digests

THEN = datetime(2026, 6, 9, 4, 7, 3, tzinfo=UTC)
LATER = datetime(2027, 11, 23, 17, 48, 30, tzinfo=UTC)


def run(*texts, now=THEN, document=b"a document"):
    return digests(texts, document, now)


@given(st.text(max_size=60), st.text(max_size=60))
def test_steady_outputs_agree_only_if_they_are_the_same(one, other):
    assert agree(run(one), run(one, now=LATER))
    assert agree(run(one), run(other, now=LATER)) == (one == other)


@pytest.mark.parametrize("other", ["{} done\r\n", "{}  done\n", "{} gone\n", "{}\r done\n", "{}"])
@pytest.mark.parametrize("size", [1, 40_000])
def test_a_difference_beside_noise_counts_and_the_noise_does_not(other, size):
    chance, start = random.Random(0), "word " * size

    def noisy(form):
        ids = (uuid.UUID(int=chance.getrandbits(128)) for _ in range(3))
        texts = (f"{each} {start}{form.format(1 if size > 1 else each)}" for each in ids)
        return run(*texts, document=start.encode())

    assert agree(noisy("{} done\n"), noisy("{} done\n"))
    assert not agree(noisy("{} done\n"), noisy(other))


def test_what_lies_round_a_stretch_of_varying_length_is_compared():
    varying = run("start a b c end\n", "start d end\n")
    assert agree(varying, run("start e f end\n"))
    assert not agree(varying, run("begin e f end\n"))
    assert not agree(varying, run("start e f end\r\n"))
    assert not agree(varying, "")


@pytest.mark.parametrize(
    "form",
    [
        *("%Y-%m-%d", "%Y-%m-%dT%H:%M:%S+00:00", "%d/%m/%y %H:%M", "%Y%m%d_%H%M%S", "%I:%M %p"),
        *("%a %b %d %H:%M:%S %Y", "%A, %d %B %Y", "%c", "epoch"),
    ],
)
def test_the_time_of_a_run_is_no_difference_though_it_never_varied(form):
    def stamped(written, now):
        stamp = int(written.timestamp()) if form == "epoch" else written.strftime(form)
        return run(f"made {stamp} by us", now=now)

    assert agree(stamped(THEN, THEN), stamped(LATER, LATER))
    other = LATER + timedelta(days=100, minutes=25)
    assert not agree(stamped(other, THEN), stamped(other + timedelta(days=9, minutes=1), THEN))


def test_a_small_number_counts_even_if_it_is_the_day_of_the_month():
    assert not agree(run("pages: 9", now=THEN), run("pages: 23", now=LATER))


def test_words_cannot_be_tried_against_the_digests_without_the_document():
    assert run("Okafor", document=b"her letter") != run("Okafor", document=b"a guess")
