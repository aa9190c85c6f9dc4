"""The RFC 2544 search of bench/trials.lua, on paths whose answer is known."""
import json
import subprocess
from pathlib import Path

import pytest

from harness.environment import ROOT, require_tool

SIMULATOR = Path(__file__).with_name("simulated_pktgen.lua")


@pytest.fixture
def search(tmp_path):
    require_tool("lua5.4")

    def run(path, **changes):
        plan = {"task": "search", "sending_port": 0, "receiving_port": 1, "wire_bytes": 84, "seconds": 1,
                "loss_percent": 0, "lateness_percent": 1, "resolution_percent": 1, "patience": 5} | changes
        fields = ",".join(f"{name}={json.dumps(value)}" for name, value in plan.items())
        (tmp_path / "plan.lua").write_text(f"return {{{fields}}}")
        subprocess.run(["lua5.4", SIMULATOR, ROOT / "bench/trials.lua", f"{{{path}}}"], cwd=tmp_path, check=True,
                       timeout=60)
        events = [json.loads(line) for line in (tmp_path / "events").read_text().splitlines()]
        return [event for event in events if event["event"] == "trial"], events[-1]

    return run


@pytest.mark.parametrize("mpps", [0.06, 3.3, 120])
def test_finds_the_highest_rate_without_loss(search, mpps):
    trials, result = search(f"capacity={mpps}e6, megabits=100000")
    assert 0.99 * mpps <= result["mpps"] <= mpps
    assert (result["limit"], result["loss_percent"]) == ("loss", 0)
    assert trials[0]["offered_mpps"] == pytest.approx(148.8, abs=0.1)
    assert len(trials) < 12


def test_allows_the_stated_loss_and_no_more(search):
    trials, result = search("capacity=4e6, megabits=10000", loss_percent=20)
    assert max(trial["offered_mpps"] for trial in trials if trial["verdict"] == "pass") == pytest.approx(5, rel=0.01)
    assert 19 < result["loss_percent"] <= 20
    assert result["mpps"] <= 4


def test_a_link_that_holds_the_sender_back_does_not_pass_at_every_rate(search):
    trials, result = search("capacity=2e6, megabits=200000, holds_back=true")
    assert max(trial["offered_mpps"] for trial in trials if trial["verdict"] == "pass") < 2.05
    assert 1.96 <= result["mpps"] <= 2.02
    assert result["limit"] == "late"


def test_stops_at_the_line_rate(search):
    trials, result = search("capacity=1e9, megabits=10000", wire_bytes=1538)
    assert len(trials) == 1
    assert (result["mpps"], result["limit"]) == (pytest.approx(0.8127, rel=0.011), "line")


def test_a_long_trial_stays_within_pktgens_count(search):
    _, result = search("capacity=1e9, megabits=100000", seconds=60)
    assert (result["mpps"], result["limit"]) == (pytest.approx(148.8, rel=0.01), "line")


@pytest.mark.parametrize("path, cause", [
    ("capacity=0, megabits=10000", "did not come back"),
    ("capacity=1e6, megabits=false", "link is down"),
    ("capacity=1e6, megabits=10000, dies_at=3", "stopped coming back"),
])
def test_a_zero_rate_is_no_result(search, path, cause):
    _, last = search(path)
    assert last["event"] == "zero" and cause in last["cause"]


def test_a_failure_of_the_script_is_reported(search):
    _, last = search("capacity=1e6, megabits=10000", task="unknown")
    assert last["event"] == "error" and "nil" in last["cause"]
