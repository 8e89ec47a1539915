"""Runs on an engine whose sampler can be turned off, on a host that is made to seem busy."""

import json

import pytest

from harness import text
from harness.cli.main import main
from harness.drive import sampler
from provision import node_folder
from tests.support.cli import findings, small_matrix, summary_in, verdicts
from tests.support.pages import open_part
from tests.support.running import POOL, attempts, run_here
from tests.support.sampling_engine import make_sampling_bundle

TWO_DOCUMENTS = {POOL: {"docs": 2, "io_s": 0.01, "variants": "engine"}}


@pytest.fixture
def busy_host(monkeypatch):
    monkeypatch.setattr(sampler, "time_a_scan", lambda: (2500, 125.0))


@pytest.fixture
def quiet_host(monkeypatch):
    monkeypatch.setattr(sampler, "time_a_scan", lambda: (90, 3.0))


def starts(bundle):
    """Those after the first start, which installs packages."""
    lines = (bundle / "starts.jsonl").read_text(encoding="utf-8").splitlines()
    return [json.loads(line) for line in lines[1:]]


def sampler_was_on(bundle):
    return [start["sampler"] for start in starts(bundle)]


def test_a_stalled_pool_gets_one_control_and_is_itself_timed_as_shipped(home, busy_host):
    bundle = make_sampling_bundle(home / "bundle", sampler_s=2)
    small_matrix(home, {"dir": bundle}, conn=["thread_local", "per_call"], benches=TWO_DOCUMENTS)
    summary = run_here()
    assert sampler_was_on(bundle) == [True, False, True]
    metrics = [rep["metrics"] for rep in summary["reps"]]
    for each in metrics:
        assert (each["host_processes"], each["scan_ms"], each["sampler_off"]) == (2500, 125, False)
        assert each["server_lag_ms"] > 1900
        assert each["wall_s"] > 1.9
    (control_s,) = [each[sampler.CONTROL] for each in metrics if sampler.CONTROL in each]
    (finding,) = findings(summary, "sampler-stalls")
    opening = open_part((home / "run/report/summary.md").read_text(encoding="utf-8"))
    for shown in finding["text"], opening:
        assert f"{text.figure(control_s, 3)} s" in shown
    assert opening.count("rrmatrix doctor") == 1


def test_a_delay_elsewhere_in_the_server_is_not_put_down_to_the_sampler(home, busy_host):
    bundle = make_sampling_bundle(home / "bundle", other_s=1)
    small_matrix(home, {"dir": bundle}, benches=TWO_DOCUMENTS)
    summary = run_here()
    assert summary["reps"][0]["metrics"][sampler.CONTROL] > 0.9
    assert findings(summary, "time-outside-node")
    assert not findings(summary, "sampler-stalls")


@pytest.mark.parametrize(("host", "off"), [("busy_host", True), ("quiet_host", False)])
def test_work_that_is_not_timed_goes_without_the_sampler_on_a_busy_host(home, request, host, off):
    request.getfixturevalue(host)
    bundle = make_sampling_bundle(home / "bundle")
    small_matrix(home, {"dir": bundle})
    assert main(["run", "--matrix=matrix.yaml", "--bench=data-isolation", "--out=run"]) == 0
    summary = summary_in(home / "run" / "report")
    assert verdicts(summary)["data-isolation"] == "reproduced"
    assert summary["reps"][0]["metrics"]["sampler_off"] is off
    assert sampler_was_on(bundle) == [not off]


def test_sampler_off_is_confirmed_and_changes_no_file(home, quiet_host):
    bundle = make_sampling_bundle(home / "bundle", sampler_s=30)
    before = node_folder.files(bundle / "ai"), node_folder.files(bundle / "nodes")
    small_matrix(home, {"dir": bundle, "sampler": "off"}, benches=TWO_DOCUMENTS)
    (rep,) = run_here()["reps"]
    assert (rep["status"], rep["setup"]["sampler"]) == ("ok", "off")
    assert rep["metrics"]["sampler_off"] is True
    assert (node_folder.files(bundle / "ai"), node_folder.files(bundle / "nodes")) == before


def test_an_engine_that_goes_on_sampling_gives_no_valid_rep(home, quiet_host):
    bundle = make_sampling_bundle(home / "bundle", method="sample_in_a_later_way")
    small_matrix(home, {"dir": bundle, "sampler": "off"}, benches=TWO_DOCUMENTS, attempts=1)
    run_here(expect=3)
    assert attempts()["run-01"]["status"] == "invalid"
    assert sampler_was_on(bundle) == [True]


def test_each_engine_has_a_store_of_its_own_that_ends_with_it(home, monkeypatch, quiet_host):
    monkeypatch.setenv("STORE_URL", "filesystem://the-users-own")
    bundle = make_sampling_bundle(home / "bundle")
    small_matrix(home, {"dir": bundle}, m=1, reps=2, benches=TWO_DOCUMENTS)
    run_here()
    stores = [(each["env"]["STORE_URL"], each["env"]["RR_STORE_URL"]) for each in starts(bundle)]
    assert len(set(stores)) == 2
    for start, (old_name, new_name) in zip(starts(bundle), stores, strict=True):
        assert old_name == new_name
        assert old_name.replace("\\", "/").startswith(
            f"filesystem://{start['env']['TEMP']}/".replace("\\", "/")
        )
