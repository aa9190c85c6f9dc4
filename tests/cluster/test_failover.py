"""A redundant pair between a Linux host and a RoCE fabric."""
import json

import pytest

from clients import scrape
from failover_pair import (ON_FABRIC, ON_LAN, VIRTUAL_LINK_LOCAL, VIRTUAL_MAC, Pair, drain, group, neighbor_on,
                           state_of, wait_for_states)
from harness.environment import isthmus
from harness.packets import VERSIONS
from harness.probes import explain
from harness.site import lan_addresses
from harness.waiting import wait_for_value, wait_until


@pytest.fixture(scope="module")
def shared_pair(shared_lab):
    pair = Pair(shared_lab, {"metrics": {}})
    for gateway in pair.first, pair.second:
        gateway.namespace.ip("link set lo up")
    return pair


@pytest.fixture
def pair(shared_pair):
    return shared_pair.settle()


def held_by(gateway):
    return {row["to"].split("/")[0] for row in gateway.show("routes", type="virtual", active=True)}


def test_only_the_master_has_the_addresses(pair):
    pair.assert_forwards_by(pair.first)
    assert held_by(pair.first) == {*ON_LAN.values(), *ON_FABRIC.values()} and held_by(pair.second) == set()
    assert pair.host.ping(f"{VIRTUAL_LINK_LOCAL}%eth0")
    for version in VERSIONS:
        assert pair.host.ping(ON_LAN[version]) and pair.far.host.ping(ON_FABRIC[version])
        assert neighbor_on(pair.host, ON_LAN[version]) == VIRTUAL_MAC[version]
        assert pair.host.ping(lan_addresses(11)[version])
        assert neighbor_on(pair.host, lan_addresses(11)[version]) == pair.first.row("ports", name="lan")["mac"]
    assert [explain(gateway, ON_LAN[4], "--from", "eth0")["verdict"] == "local"
            for gateway in (pair.first, pair.second)] == [True, False]


def test_state_is_shown_and_scraped(pair):
    assert pair.second.show("failover", name="main", state="backup", problem=None, interface="eth0", id=51,
                            priority=100, interval_ms=200, master_priority=200)
    text = isthmus("show", "failover", "--instance", pair.first.name, check=True).stdout
    assert "master" in text and f"{VIRTUAL_LINK_LOCAL} interface ib0" in text
    first, second = scrape(pair.first), scrape(pair.second)
    assert first.values("isthmus_failover_state", "state") == {"master": 1, "backup": 0, "fault": 0, "draining": 0,
                                                               "drained": 0}
    assert second("isthmus_failover_state", group="main", state="backup") == 1
    assert first("isthmus_failover_takeovers_total") and first("isthmus_failover_tx_advertisements_total")
    assert second("isthmus_failover_rx_advertisements_total")


def test_backup_takes_over_from_a_killed_master_and_gives_back(pair):
    pair.assert_forwards_by(pair.first)
    pair.first.kill()
    wait_for_states((pair.second, "master"))
    pair.assert_forwards_by(pair.second)
    pair.settle().assert_forwards_by(pair.first)
    assert held_by(pair.second) == set()


def test_drain_loses_nothing_and_can_be_undone(pair):
    pair.assert_forwards_by(pair.first)
    with pair.losing_nothing():
        result = drain(pair.first)
        assert (result.returncode, result.stdout.splitlines()[0]) == (0, f"main: {lan_addresses(12)[4]} is master")
        assert [state_of(pair.first), state_of(pair.second)] == ["drained", "master"]
        pair.assert_forwards_by(pair.second)
    pair.first.reload()
    assert json.loads(drain(pair.first, "--json").stdout)["drain"][0]["state"] == "drained"
    assert drain(pair.first, "--undo").returncode == 0
    pair.settle().assert_forwards_by(pair.first)


def test_drain_without_a_peer_fails_and_keeps_forwarding(pair):
    assert drain(pair.second).returncode == 0
    pair.assert_forwards_by(pair.first)
    with pair.losing_nothing():
        result = drain(pair.first)
    assert result.returncode == 1 and "no peer took over failover group main" in result.stderr
    assert [state_of(pair.first), state_of(pair.second)] == ["master", "drained"]
    assert drain(pair.second, "--undo").returncode == 0


def test_drain_needs_failover(pair):
    result = drain(pair.far.gateway)
    assert result.returncode == 1 and "nothing to hand over" in result.stderr


def test_master_needs_its_fabric(pair):
    pair.fabric.namespace.ip("link set first down")
    wait_for_states((pair.first, "fault"), (pair.second, "master"))
    assert pair.first.row("failover")["problem"].startswith("ib0 is down") and held_by(pair.first) == set()
    pair.assert_forwards_by(pair.second)
    pair.fabric.namespace.ip("link set first up")
    pair.settle().assert_forwards_by(pair.first)


def test_two_masters_become_one_and_the_fabric_follows(pair):
    pair.lan.namespace.ip("link set second nomaster")
    wait_for_states((pair.first, "master"), (pair.second, "master"))
    wait_until(lambda: "claims our address" in pair.first.log, "the first warns of the second")
    pair.lan.namespace.ip("link set second master bridge")
    pair.settle().assert_forwards_by(pair.first)


def test_reload_changes_a_group_in_place(pair):
    more = group(addresses={"ib0": [*ON_FABRIC.values(), "203.0.113.253"]})
    takeovers = pair.first.row("failover")["takeovers"]
    pair.first.edit(more)
    assert pair.first.ask_to_reload("--dry-run").stdout == "change setting failover.main\n"
    assert "203.0.113.253" not in held_by(pair.first)
    with pair.losing_nothing():
        assert pair.first.reload(more) == ["change setting failover.main"]
        assert pair.far.host.ping("203.0.113.253")
        pair.first.reload()
    assert "203.0.113.253" not in held_by(pair.first) and pair.first.row("failover")["takeovers"] == takeovers

    pair.second.reload(group(priority=250))
    wait_for_states((pair.first, "backup"), (pair.second, "master"))
    pair.second.reload()


def test_group_follows_interfaces_that_are_replaced(pair):
    for change in {"interfaces": {"eth0": {"mtu": 1400}, "ib0": {"mtu": 1400}}}, {}:
        assert "replace interface eth0: mtu" in pair.first.reload(change)
        pair.settle().assert_forwards_by(pair.first)
        assert len(pair.first.show("routes", type="virtual")) == 4


def test_reload_removes_and_adds_a_group(pair):
    assert pair.first.reload({"failover": None}) == ["remove setting failover.main"]
    assert pair.first.show("failover") == [] and held_by(pair.first) == set()
    wait_for_value(lambda: pair.first.show("multicast", group="224.0.0.18"), [])
    wait_for_states((pair.second, "master"))
    pair.assert_forwards_by(pair.second)
    assert pair.first.reload() == ["add setting failover.main"]
    pair.settle().assert_forwards_by(pair.first)
