"""`isthmus reload` and SIGHUP."""
import json
import os
import random
import re
from concurrent.futures import ThreadPoolExecutor
from signal import SIGHUP

import pytest

from clients import METRICS_PORT, scrape
from harness import packets
from harness.churn import random_changes, unbroken_flows
from harness.environment import CPUS, isthmus
from harness.gateway import af_packet, merge
from harness.network import Network
from harness.packets import VERSIONS, IcmpError
from harness.roce import Framing
from harness.site import Site, addresses, gid_entry_facing, interface_facing, underlay_address
from harness.waiting import wait_for_value, wait_until

FAILED, BAD_INPUT = 1, 2
ROUTE = "routes: [{to: 10.0.0.0/8, via: 203.0.113.2}]"
# What differs between two gateways with one configuration.
INCIDENTAL = {"rx_packets", "rx_bytes", "tx_packets", "tx_bytes", "qpn", "link_address", "index"}


@pytest.fixture(scope="module")
def shared_site(shared_lab):
    return Site(shared_lab).start()


@pytest.fixture
def site(shared_site):
    """Each test also shows that its changes can be taken back without a trace."""
    before = state_of(shared_site.gateway)
    yield shared_site
    shared_site.gateway.reload()
    wait_for_value(lambda: state_of(shared_site.gateway), before)
    for version in VERSIONS:
        shared_site.host.reach(shared_site.node, version)
        shared_site.node.reach(shared_site.host, version)


def state_of(gateway):
    def rows(topic, **wanted):
        return sorted(json.dumps({key: value for key, value in row.items()
                                  if key not in INCIDENTAL or topic == "neighbors"})
                      for row in gateway.show(topic, **wanted))

    return {"interfaces": rows("interfaces"), "gids": rows("gids"), "routes": rows("routes"),
            "neighbors": rows("neighbors", state="permanent"), "multicast": rows("multicast", membership="full")}


def passes(source, destination, address):
    packet = source.udp(address)
    source.send(packet)
    destination.expect_forwarded(packet)


def assert_unroutable(source, address):
    packet = source.udp(address)
    source.send(packet)
    source.expect_error(IcmpError.NO_ROUTE, packet)


def with_peer(peer, number, **changes):
    """A station on another link of the same wire."""
    subnets = f"198.19.{number}", f"2001:db8:{number}"
    return peer.but(address=addresses(*subnets, 2), gateway_address=addresses(*subnets, 1), **changes)


def test_unchanged_file_changes_nothing(site):
    config = site.gateway.config
    reordered = {key: dict(reversed(config[key].items())) for key in ("ports", "interfaces")}
    site.host.reach(site.node)
    before = site.gateway.show("interfaces")
    assert site.gateway.reload("{ports: null, interfaces: null}", reordered) == ["no changes"]
    assert [(row["name"], row["port"], row["rx_packets"]) for row in site.gateway.show("interfaces")] == [
        (row["name"], row["port"], row["rx_packets"]) for row in before]


def test_routes_come_change_and_go(site):
    assert site.gateway.reload(ROUTE) == ["add route 10.0.0.0/8 via 203.0.113.2 on ib0"]
    passes(site.host, site.node, "10.1.2.3")
    assert site.gateway.reload("routes: [{to: 10.0.0.0/8, via: 198.51.100.2, metric: 4}]") == [
        "remove route 10.0.0.0/8 via 203.0.113.2 on ib0", "add route 10.0.0.0/8 via 198.51.100.2 on eth0 metric 4"]
    passes(site.node, site.host, "10.1.2.3")
    site.gateway.reload()
    assert_unroutable(site.host, "10.1.2.3")


@pytest.mark.parametrize("link, name", [("ethernet", "eth0"), ("ipoib", "ib0")])
def test_addresses_are_announced_answered_and_given_up(site, link, name):
    peer, other = site.sides(link)
    added = with_peer(peer, 1)
    both = interface_facing(peer)["addresses"] + interface_facing(added)["addresses"]
    assert site.gateway.reload({"interfaces": {name: {"addresses": both}}}) == [
        f"add address {address} on {name}" for address in both[2:]]
    for version in VERSIONS:
        added.expect_announcement(version)
        added.resolve(version)
        added.ping(version)
        other.reach(added, version)
    site.gateway.reload()
    for version in VERSIONS:
        assert_unroutable(other, added.gateway_address[version])


@pytest.mark.parametrize("link, name", [("ethernet", "eth0"), ("ipoib", "ib0")])
def test_static_neighbors_come_change_and_go(site, link, name):
    first, other = site.newcomer(link), site.sides(link)[1]
    second = site.newcomer(link).but(address=first.address)
    for action, station in ("add", first), ("change", second):
        assert site.gateway.reload({"interfaces": {name: {"neighbors": {station.address[4]: station.link_address}}}}
                                   ) == [f"{action} neighbor {station.address[4]} on {name}"]
        other.reach(station)
    site.gateway.reload()
    packet = other.udp(first.address[4])
    other.send(packet)
    first.expect_solicitation(4)
    first.advertise(4)
    first.expect_forwarded(packet)


def test_vlan_interface_comes_moves_and_goes(site):
    def configured(peer):
        return {"interfaces": {"extra": {"port": "lan", "vlan": peer.vlan} | interface_facing(peer)}}

    first = with_peer(site.host, 2, vlan=5)
    second = first.but(vlan=6)
    assert site.gateway.reload(configured(first)) == ["add interface extra"]
    first.reach(site.node)
    assert site.gateway.reload(configured(second)) == ["replace interface extra: vlan"]
    site.node.reach(second, 6)
    with site.gateway.dropping("unknown_vlan"):
        first.send(first.udp(site.node.address[4]))
    assert site.gateway.reload() == ["remove interface extra"]
    with site.gateway.dropping("unknown_vlan"):
        second.send(second.udp(site.node.address[4]))


def test_partition_comes_is_opened_to_another_and_goes(site):
    blue = with_peer(site.node, 3, pkey=0x8123, gateway_qpn=0x77)
    partition = {"interfaces": {"blue": {"port": "fabric", "pkey": 0x8123, "qpn": 0x77} | interface_facing(blue)}}
    site.gateway.reload(partition)
    for version in VERSIONS:
        blue.resolve(version)
        site.host.reach(blue, version)
    with site.gateway.dropping("partition_closed"):
        site.node.send(site.node.udp(blue.address[4]))
    assert site.gateway.reload(partition, "interfaces: {ib0: {forward-to: [blue]}}") == [
        "change interface ib0: forward-to"]
    site.node.reach(blue)
    site.gateway.reload()
    with site.gateway.dropping("unknown_qp"):
        blue.send(blue.udp(site.host.address[4]))


@pytest.mark.parametrize("framing, vlan", [(Framing.V2_IPV6, None), (Framing.V2_IPV4, 9), (Framing.V1, None)])
def test_interface_moves_to_a_new_gid_entry(site, framing, vlan):
    node = site.node.but(framing=framing, vlan=vlan, gid=underlay_address(framing, 12),
                         gateway_gid=underlay_address(framing, 11))
    changes = site.gateway.reload({"ports": {"fabric": {"gids": {"main": None, "new": gid_entry_facing(node)}}},
                                   "interfaces": {"ib0": {"gid": "new"} | interface_facing(node)}})
    assert changes[:3] == ["remove gid main on fabric", "add gid new on fabric", "replace interface ib0: gid"]
    node.underlay.resolve(packets.version_of(node.gid), router=False)
    node.resolve(6)
    site.host.reach(node)
    node.reach(site.host)
    with site.gateway.dropping("no_gid_entry"):
        site.node.send(site.node.udp(site.host.address[4]))


def test_neighbor_of_an_entry_changes_without_replacing_it(site):
    moved = site.node.but(mac="02:00:00:00:0f:77")
    assert site.gateway.reload({"ports": {"fabric": {"gids": {"main": gid_entry_facing(moved)}}}}) == [
        "change neighbor 192.0.2.2 on fabric/main"]
    site.host.reach(moved)


def test_interfaces_move_between_vrfs(site):
    assert site.gateway.reload("{vrfs: {red: {}}, interfaces: {ib0: {vrf: red}}}") == [
        "add vrf red", "change interface ib0: vrf"]
    assert_unroutable(site.host, site.node.address[4])
    assert_unroutable(site.node, site.host.address[6])
    site.gateway.reload("{vrfs: {red: {}}, interfaces: {ib0: {vrf: red}, eth0: {vrf: red}}}")
    site.host.reach(site.node)
    assert site.gateway.show("routes", vrf="default") == []


def test_subscriptions_follow_the_file_and_those_of_the_command_stay(site):
    def subscriptions():
        return site.gateway.row("interfaces", name="ib0")["subscriptions"]

    def multicast(action):
        isthmus("multicast", action, "239.9.9.9", "--interface", "ib0", "--instance", site.gateway.name, check=True)

    multicast("join")
    assert site.gateway.reload("interfaces: {ib0: {multicast: [239.1.1.1]}}") == ["add subscription 239.1.1.1 on ib0"]
    with site.gateway.dropping("not_forwarded"):
        site.node.send(site.node.udp("239.1.1.1"), group="239.1.1.1")
    site.gateway.reload("interfaces: {ib0: {multicast: [239.1.1.2], mtu: 2000}}")
    assert subscriptions() == ["239.1.1.2", "239.9.9.9"]
    multicast("leave")


def test_packets_held_for_a_removed_interface_are_counted(site):
    peer = with_peer(site.host, 4, vlan=5)
    site.gateway.reload({"interfaces": {"extra": {"port": "lan", "vlan": 5, "addresses": ["198.19.4.1/24"]}},
                         "neighbor-cache": {"retransmit-time": "1m"}})
    with site.gateway.dropping("unresolved", 3):
        site.node.send(*[site.node.udp(peer.address[4])] * 3)
        peer.expect_solicitation(4)
        site.gateway.reload()
    assert site.gateway.row("workers")["held_packets"] == 0


def test_dry_run_prints_the_plan_and_changes_nothing(site):
    before = state_of(site.gateway)
    site.gateway.edit(ROUTE, "interfaces: {ib0: {pkey: 0x8001, mtu: 1500}}")
    plan = site.gateway.ask_to_reload("--dry-run")
    assert plan.returncode == 0 and plan.stdout.splitlines() == [
        "replace interface ib0: mtu, pkey", "add route 10.0.0.0/8 via 203.0.113.2 on ib0"]
    report = json.loads(site.gateway.ask_to_reload("--dry-run", "--json").stdout)["reload"]
    assert (report["outcome"], report["change_count"], report["errors"], report["changes"][0]) == (
        "planned", 2, [], {"action": "replace", "kind": "interface", "subject": "ib0: mtu, pkey"})
    assert state_of(site.gateway) == before
    assert site.gateway.ask_to_reload().stdout == plan.stdout


def test_long_plan_is_cut_short_and_applied_whole(site):
    routes = [{"to": f"10.{number // 256}.{number % 256}.0/24", "via": "203.0.113.2"} for number in range(1500)]
    lines = site.gateway.reload({"routes": routes})
    assert (len(lines), lines[-1]) == (1001, "and 500 more")
    assert len(site.gateway.show("routes", type="static")) == len(routes)


@pytest.mark.parametrize("change, status, message", [
    ("interfaces: {ib0: {adresses: []}}", BAD_INPUT, r"\.yaml:\d+:\d+: .*adresses"),
    ("interfaces: {ib0: {vrf: absent}}", BAD_INPUT, r"\.yaml:\d+:\d+: .*absent"),
    ("name: other", FAILED, "changing `name` needs a restart"),
    ("idle: poll", FAILED, "changing `idle` needs a restart"),
    ({"cpus": {"workers": [CPUS[-1]] * 2}}, FAILED, "changing `cpus` needs a restart"),
    ("{hugepages: auto, eal: [--log-level=1]}", FAILED, "(?s)`hugepages` needs a restart.*`eal` needs a restart"),
    ("ports: {lan: {mtu: 1400}}", FAILED, r"\.yaml:\d+:\d+: port lan: changing `mtu` needs a restart"),
    ("ports: {lan: {mac: '02:00:00:00:00:99'}}", FAILED, "port lan: changing `mac` needs a restart"),
    ({"ports": {"lan": {"device": af_packet(0, "other")}}}, FAILED, "port lan: changing `device` needs a restart"),
    ("ports: {more: {type: ethernet, device: net_null0}}", FAILED, "port more: adding it needs a restart"),
    ("{ports: {lan: null}, interfaces: {eth0: null}}", FAILED, "port lan: removing it needs a restart"),
    ("interfaces: {ib0: {mode: connected}}", FAILED, "its first interface in connected mode needs a restart"),
])
def test_any_error_keeps_the_whole_old_configuration(site, change, status, message):
    before = state_of(site.gateway)
    site.gateway.edit(ROUTE, change)
    for options in [], ["--dry-run"]:
        result = site.gateway.ask_to_reload(*options)
        assert (result.returncode, result.stdout) == (status, "") and re.search(message, result.stderr), result.stderr
    assert state_of(site.gateway) == before


def test_flow_keeps_its_way_while_the_routes_around_it_change(lab):
    """A shorter prefix that leads elsewhere and the one that overrides it are several slices apart."""
    network = Network.back_to_back(lab)
    default = [{"to": "default", "via": via} for via in network.far.ipoib_address.values()]
    gateway = network.near.configure({"routes": default})
    astray = [{"to": to, "via": "198.18.1.77"} for to in ["192.0.0.0/4", *(f"193.{n >> 8}.{n & 255}.0/24"
                                                                           for n in range(3000))]]
    network.start()
    with unbroken_flows(network) as wait_for_progress:
        for routes in [*default, *astray, {"to": "198.18.2.0/24", "via": network.far.ipoib_address[4]}], default:
            gateway.reload({"routes": routes})
            wait_for_progress()


def test_qpn_that_was_chosen_for_another_interface_is_refused(site):
    first = "interfaces: {first: {port: fabric, pkey: 0x8001}}"
    site.gateway.reload(first)
    before = state_of(site.gateway)
    qpn = site.gateway.row("interfaces", name="first")["qpn"]
    site.gateway.edit(ROUTE, first, {"interfaces": {"second": {"port": "fabric", "pkey": 0x8002, "qpn": qpn}}})
    result = site.gateway.ask_to_reload()
    assert result.returncode == FAILED and "was chosen for interface first" in result.stderr
    assert state_of(site.gateway) == before


def test_file_that_is_gone_or_is_a_pipe_is_refused(site):
    site.gateway.config_path.unlink()
    result = site.gateway.ask_to_reload()
    assert result.returncode == BAD_INPUT and "cannot read the file" in result.stderr
    os.mkfifo(site.gateway.config_path)
    result = site.gateway.ask_to_reload()
    site.gateway.config_path.unlink()
    assert result.returncode == BAD_INPUT and "only a regular file" in result.stderr


def test_requests_at_the_same_time_are_all_answered_and_apply_the_change_once(site):
    site.gateway.edit(ROUTE)
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda options: site.gateway.ask_to_reload(*options), [[], ["--dry-run"]] * 4))
    assert [result.returncode for result in results] == [0] * 8
    assert len(site.gateway.show("routes", type="static")) == 1


def test_metrics_endpoint_comes_moves_and_goes_and_counts_reloads(lab):
    def listening():
        return [line.split()[3] for line in site.namespace.run("ss", "-Hltn").stdout.splitlines()]

    site = Site(lab).start()
    site.namespace.ip("link set lo up")
    assert site.gateway.reload("metrics: {}") == ["change setting metrics"]
    before = state_of(site.gateway)
    site.gateway.edit(ROUTE, "metrics: {address: 192.0.2.99}")
    for result in site.gateway.ask_to_reload("--dry-run"), site.gateway.ask_to_reload():
        assert result.returncode == FAILED and "cannot listen" in result.stderr and state_of(site.gateway) == before
    metrics = scrape(site.gateway)
    assert metrics.values("isthmus_reloads_total", "result") == {"applied": 1, "failed": 1}
    assert metrics("isthmus_last_reload_failed") == 1
    site.gateway.reload("metrics: {address: 0.0.0.0}")
    assert listening() == [f"0.0.0.0:{METRICS_PORT}"] and scrape(site.gateway)("isthmus_last_reload_failed") == 0
    site.gateway.edit("metrics: {port: 9999}")
    assert site.gateway.ask_to_reload("--dry-run").returncode == 0 and listening() == [f"0.0.0.0:{METRICS_PORT}"]
    site.gateway.reload()
    assert listening() == []


def test_sighup_reloads_and_logs_what_came_of_it(lab):
    site = Site(lab).start("cpus: null")  # the default CPUs must not move once the threads are pinned
    site.gateway.edit(ROUTE, "idle: poll")
    site.gateway.process.send_signal(SIGHUP)
    wait_until(lambda: "not reloaded" in site.gateway.log, "the refusal is logged")
    assert "`idle` needs a restart" in site.gateway.log and "`cpus`" not in site.gateway.log
    site.gateway.edit(ROUTE)
    for _ in range(50):
        site.gateway.process.send_signal(SIGHUP)
    wait_until(lambda: "reloaded: changes 1" in site.gateway.log, "the reload is logged")
    passes(site.host, site.node, "10.1.2.3")


def test_hundred_reloads_lose_no_packet_of_other_flows_and_end_as_a_start_would(lab):
    macs = {"ports": {"lan": {"mac": "02:00:00:00:0a:01"}, "fabric": {"mac": "02:00:00:00:0f:01"}}}
    network, spare = Network.back_to_back(lab), Network.back_to_back(lab)
    gateway = network.near.configure(macs)
    network.start()
    chance = random.Random(7)
    with unbroken_flows(network) as wait_for_progress:
        for count in range(1, 101):
            changes = random_changes(chance, gateway.config)
            gateway.reload(changes)
            wait_for_progress()
            if count % 25 == 0:
                fresh = spare.near.configure(merge(macs, changes)).start()
                wait_for_value(lambda: state_of(gateway), state_of(fresh))
                fresh.stop()
    gateway.reload()
    wait_for_value(lambda: [port["buffers_in_use"] for port in gateway.show("ports")], [0, 0])
