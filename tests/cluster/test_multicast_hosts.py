"""Multicast between Linux hosts on Ethernet, through gateways on a RoCE link.

                  +-- [gateway 1] --+
    near -- LAN --+                 +-- fabric -- [gateway 3] -- far
                  +-- [gateway 2] --+

The LAN is a Linux bridge that snoops, so it too has to understand the gateways' reports.
"""
import json

import pytest

from group_sockets import assert_each_arrives_once, listen, send, wait_until_heard
from harness.environment import isthmus
from harness.gateway import af_packet
from harness.packets import VERSIONS
from harness.probes import explain
from harness.site import addresses, ipoib_addresses, with_prefix
from harness.waiting import wait_for_value, wait_until

NEAR, FAR = ("198.18.1", "2001:db8:1"), ("198.18.2", "2001:db8:2")
HOST = 100
GROUPS = {4: "239.1.2.3", 6: "ff05::1:3"}
QUICK = {"last-member-interval": "200ms"}
INTO_FABRIC = {"multicast-forwarding": {"proxies": {"upstream": "eth0", "downstream": "ib0"} | QUICK}}
ROUTED_INTO_FABRIC = {"multicast-forwarding": {"routes": {"group": GROUPS[4], "from": "eth0", "to": "ib0"}}}
OUT_OF_FABRIC = {"multicast-forwarding": {"proxies": {"upstream": "ib0", "downstream": "eth0"} | QUICK}}


class Tree:
    def __init__(self, lab):
        self.lab = lab
        self.switches = lab.namespace("switches")
        self.switches.ip("link add fabric up type bridge mcast_snooping 0",
                         "link add lan up type bridge mcast_igmp_version 3 mcast_mld_version 2")
        self.near, self.far = lab.namespace("near"), lab.namespace("far")
        self.plug("lan", "near", self.near, "eth0")
        self.first, self.second, self.third = self.gateways = [self.add_gateway(number) for number in (1, 2, 3)]
        for host, lan, router in (self.near, NEAR, 1), (self.far, FAR, 3):
            host.configure("eth0", map(with_prefix, addresses(*lan, HOST).values()), addresses(*lan, router).values())
        for gateway in self.gateways:
            gateway.launch()
        for gateway in self.gateways:
            gateway.wait_until_up()

    def plug(self, bridge, port, namespace, device, mtu=1500):
        self.switches.connect(port, namespace, device, mtu)
        self.switches.ip(f"link set {port} master {bridge}")

    def add_gateway(self, number):
        namespace = self.lab.namespace("gateway")
        self.plug("fabric", f"fabric{number}", namespace, "fabric", 2200)
        if number == 3:
            namespace.connect("lan", self.far, "eth0")
        else:
            self.plug("lan", f"lan{number}", namespace, "lan")
        own, other, router = (FAR, NEAR, 1) if number == 3 else (NEAR, FAR, 3)
        networks = {4: f"{other[0]}.0/24", 6: f"{other[1]}::/64"}
        return self.lab.gateway(namespace, {
            "ports": {"lan": {"type": "ethernet", "device": af_packet(0, "lan")},
                      "fabric": {"type": "roce", "device": af_packet(1, "fabric", 2200), "mtu": 2200,
                                 "gids": {"main": {"address": f"192.0.2.{number}/24"}}}},
            "interfaces": {"eth0": {"port": "lan", "addresses": [*map(with_prefix, addresses(*own, number).values())]},
                           "ib0": {"port": "fabric", "link-local": f"fe80::{number}",
                                   "addresses": [*map(with_prefix, ipoib_addresses(number).values())]}},
            "routes": [{"to": networks[version], "via": ipoib_addresses(router)[version]} for version in VERSIONS]})

    def snooped(self, port):
        """The groups that the LAN's bridge has learned there, each with its source or None."""
        [table] = json.loads(self.switches.run("bridge", "-json", "mdb", "show", "dev", "lan").stdout)
        return {(entry["grp"], entry.get("src")) for entry in table["mdb"] if entry["port"] == port}


@pytest.fixture(scope="module")
def shared_tree(shared_lab):
    return Tree(shared_lab)


@pytest.fixture
def tree(shared_tree):
    """The first and the third gateway are proxies, and know no listener."""
    for gateway in shared_tree.gateways:
        gateway.reload()
    shared_tree.first.reload(INTO_FABRIC)
    shared_tree.third.reload(OUT_OF_FABRIC)
    return shared_tree


def states(gateway):
    return [row["state"] for row in gateway.show("multicast-queriers")]


def wait_for_listener(gateway, group):
    wait_until(lambda: gateway.show("multicast-routes", group=group), f"{gateway.name} knows of a listener")


@pytest.mark.parametrize("version, setting, value", [
    (4, "ipv4/conf/eth0/force_igmp_version", 3), (4, "ipv4/conf/eth0/force_igmp_version", 2),
    (6, "ipv6/conf/eth0/force_mld_version", 2), (6, "ipv6/conf/eth0/force_mld_version", 1)])
def test_a_join_and_a_leave_travel_up_the_tree(tree, version, setting, value):
    group = GROUPS[version]
    tree.far.sysctl(setting, value)
    try:
        with listen(tree.far, group) as listener:
            wait_until_heard(tree.near, group, listener)
            assert_each_arrives_once(tree.near, group, listener)
            wait_until(lambda: (group, None) in tree.snooped("lan1"), "the bridge has heard the report")
        for gateway in tree.third, tree.first:
            wait_for_value(lambda: gateway.show("multicast-routes"), [])
    finally:
        tree.far.sysctl(setting, 0)


def test_a_host_that_joined_earlier_answers_the_first_query(tree):
    tree.third.reload()
    tree.far.sysctl("ipv4/conf/eth0/igmpv3_unsolicited_report_interval", 1)
    before = tree.third.drops()
    with listen(tree.far, GROUPS[4]) as listener:
        wait_until(lambda: (tree.third.drops() - before)["not_forwarded"] >= 2, "its own reports are over")
        tree.third.reload(OUT_OF_FABRIC)
        wait_until_heard(tree.near, GROUPS[4], listener, size=4000)


@pytest.mark.parametrize("version, group", [(4, "232.1.2.3"), (6, "ff35::1:3")])
def test_a_source_is_named_all_the_way(tree, version, group):
    source = addresses(*NEAR, HOST)[version]
    with listen(tree.far, group, source) as listener:
        wait_until_heard(tree.near, group, listener)
        assert tree.first.row("multicast-routes")["sources"] == [source]
        wait_until(lambda: (group, source) in tree.snooped("lan1"), "the bridge has heard the report")


def test_of_two_proxies_one_forwards_and_hands_over_when_it_stops(tree):
    tree.second.reload(INTO_FABRIC)
    wait_for_value(lambda: states(tree.second), ["non-querier"] * 2)
    with listen(tree.far, GROUPS[4]) as listener:
        wait_for_listener(tree.second, GROUPS[4])
        wait_until_heard(tree.near, GROUPS[4], listener)
        assert_each_arrives_once(tree.near, GROUPS[4], listener)
        assert tree.second.drops()["other_forwarder"]

        tree.first.stop()
        try:
            wait_for_value(lambda: states(tree.second), ["querier"] * 2)
            assert_each_arrives_once(tree.near, GROUPS[4], listener)
        finally:
            tree.first.start()
        wait_for_value(lambda: states(tree.second), ["non-querier"] * 2)


@pytest.mark.parametrize("forwarding", [INTO_FABRIC, ROUTED_INTO_FABRIC], ids=["proxy", "route"])
def test_only_the_master_forwards_although_its_address_is_higher(tree, forwarding):
    group = GROUPS[4]
    for gateway, priority in (tree.first, 100), (tree.second, 200):
        keys = {"interface": "eth0", "id": 1, "interval": "500ms", "addresses": {"eth0": f"{NEAR[0]}.254"}}
        gateway.reload(forwarding, {"failover": {"main": keys | {"priority": priority}}})
    with listen(tree.far, group) as listener:
        for master, backup in (tree.second, tree.first), (tree.first, tree.second):
            if master is tree.first:
                isthmus("drain", "--instance", backup.name, check=True)
            for gateway in master, backup:
                wait_for_value(lambda: [row["active"] for row in gateway.show("multicast-routes")], [gateway is master])
            wait_until_heard(tree.near, group, listener)
            before = backup.drops()
            assert_each_arrives_once(tree.near, group, listener)
            wait_until(lambda: (backup.drops() - before)["other_forwarder"] >= 21, "the backup has refused them")
            assert explain(backup, group, "--from", "eth0")["reason"] == "other_forwarder"
    isthmus("drain", "--undo", "--instance", tree.second.name, check=True)


def test_of_two_masters_that_share_the_load_one_forwards(tree):
    group = GROUPS[4]
    for gateway, priorities in (tree.first, {2: 200, 1: 100}), (tree.second, {2: 100, 1: 200}):
        gateway.reload(ROUTED_INTO_FABRIC, {"failover": {
            name: {"interface": "eth0", "id": number, "interval": "500ms", "priority": priorities[number],
                   "addresses": {"eth0": f"{NEAR[0]}.{250 + number}"}} for name, number in (("a", 2), ("b", 1))}})
    for gateway, expected in (tree.first, ["master", "backup"]), (tree.second, ["backup", "master"]):
        wait_for_value(lambda: [gateway.row("failover", name=name)["state"] for name in "ab"], expected)
    assert [gateway.row("multicast-routes")["active"] for gateway in (tree.first, tree.second)] == [False, True]
    with listen(tree.far, group) as listener:
        wait_until_heard(tree.near, group, listener)
        assert_each_arrives_once(tree.near, group, listener)
        tree.second.reload()
        wait_until(lambda: tree.first.row("multicast-routes")["active"], "the other master takes over")
        assert_each_arrives_once(tree.near, group, listener)


def test_routes_that_point_at_each_other_make_no_loop(tree):
    group = GROUPS[4]
    tree.first.reload(ROUTED_INTO_FABRIC)
    tree.second.reload({"multicast-forwarding": {"routes": {"group": group, "from": "ib0", "to": "eth0"}}})
    with listen(tree.far, group) as listener:
        wait_until_heard(tree.near, group, listener)
        before = tree.second.drops()
        assert_each_arrives_once(tree.near, group, listener)
        wait_until(lambda: (tree.second.drops() - before)["wrong_ingress"] >= 21, "the way back is refused")
        assert send(tree.near, group) == [listener.recv(100)]
