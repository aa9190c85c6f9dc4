"""Which way a packet leaves: prefixes, metrics, equal-cost paths, VLANs and VRFs."""
from collections import Counter

import pytest
from scapy.layers.inet import IPOption_Router_Alert
from scapy.layers.inet6 import IPv6ExtHdrDestOpt

from harness.packets import VERSIONS, IcmpError, forwarded, ip
from harness.site import Site, addresses, interface_facing, lan_addresses
from harness.waiting import wait_for_value

ROUTES = """
routes:
  - {to: default, via: 198.51.100.10}
  - {to: 10.0.0.0/8, via: 198.51.100.11}
  - {to: 10.1.0.0/17, via: 198.51.100.12}
  - {to: 10.1.2.3, via: 198.51.100.13}
  - {to: 172.16.0.0/16, via: 198.51.100.11, metric: 20}
  - {to: 172.16.0.0/16, via: 198.51.100.12, metric: 10}
  - {to: 172.16.0.0/16, via: 198.51.100.13, metric: 30}
  - {to: 172.16.1.0/24, via: 198.51.100.13, metric: 99}
  - {to: 172.17.0.0/16, via: [198.51.100.11, 198.51.100.12, 198.51.100.13]}
  - {to: 172.18.0.0/16, interface: eth0}

  - {to: default, via: "2001:db8:a::10"}
  - {to: "fd00::/8", via: "2001:db8:a::11"}
  - {to: "fd01::/65", via: "2001:db8:a::12"}
  - {to: "fd01::3", via: "2001:db8:a::13"}
  - {to: "fd16::/16", via: "2001:db8:a::11", metric: 20}
  - {to: "fd16::/16", via: "2001:db8:a::12", metric: 10}
  - {to: "fd16:1::/32", via: "2001:db8:a::13", metric: 99}
  - {to: "fd17::/16", via: ["2001:db8:a::11", "2001:db8:a::12", "2001:db8:a::13"]}
  - {to: "fd18::/16", interface: eth0}
  - {to: "fd19::/16", via: "fe80::11", interface: eth0}
"""


@pytest.fixture(scope="module")
def site(shared_lab):
    """Besides the usual: four routers on the LAN, a VLAN, and two VRFs that reuse the default one's addresses."""
    site = Site(shared_lab)
    site.routers = {number: site.host.but(address=lan_addresses(number), mac=f"02:00:00:00:0b:{number}")
                    for number in (10, 11, 12, 13)}
    neighbors = {address: router.mac for router in site.routers.values() for address in router.address.values()}

    def in_vlan(vlan, *networks):
        if not networks:
            return site.host.but(vlan=vlan)
        return site.host.but(vlan=vlan, address=addresses(*networks, 2), gateway_address=addresses(*networks, 1))

    site.tagged = in_vlan(4094, "198.18.0", "2001:db8:b")
    site.tenants = {"blue": (in_vlan(10), in_vlan(11, "203.0.113", "2001:db8:f")),
                    "red": (in_vlan(20), in_vlan(21, "203.0.113", "2001:db8:f"))}
    interfaces = {"eth0": {"neighbors": neighbors | {"fe80::11": site.routers[11].mac}}}
    for vrf, peers in (site.tenants | {"default": [site.tagged]}).items():
        for peer in peers:
            interfaces[f"vlan{peer.vlan}"] = {"port": "lan", "vlan": peer.vlan, "vrf": vrf} | interface_facing(peer)
    return site.start(ROUTES, {"vrfs": {"blue": {}, "red": {}}, "interfaces": interfaces})


def assert_leaves_through(site, destination, router):
    packet = site.node.udp(destination)
    site.node.send(packet)
    site.routers[router].expect_forwarded(packet)


@pytest.mark.parametrize("destination, router", [
    ("9.255.255.255", 10), ("11.0.0.0", 10), ("10.0.0.0", 11), ("10.1.128.0", 11), ("10.1.127.255", 12),
    ("10.1.2.2", 12), ("10.1.2.3", 13), ("10.1.2.4", 12),
    ("fc00::1", 10), ("fd00::1", 11), ("fd01::8000:0:0:0", 11), ("fd01::7fff:ffff:ffff:ffff", 12), ("fd01::2", 12),
    ("fd01::3", 13)])
def test_longest_prefix_wins(site, destination, router):
    assert_leaves_through(site, destination, router)


@pytest.mark.parametrize("destination, router", [("172.16.0.1", 12), ("172.16.1.1", 13), ("fd16::1", 12),
                                                 ("fd16:1::1", 13)])
def test_lowest_metric_wins_among_equal_prefixes_only(site, destination, router):
    assert_leaves_through(site, destination, router)


def test_show_routes_marks_the_route_in_use(site):
    rows = site.gateway.show("routes", to="172.16.0.0/16", vrf="default", type="static")
    assert {row["metric"]: row["active"] for row in rows} == {10: True, 20: False, 30: False}
    assert site.gateway.row("routes", to="172.16.0.0/16", active=True)["next_hops"] == [
        {"interface": "eth0", "via": "198.51.100.12"}]


def test_next_hop_may_be_link_local(site):
    assert_leaves_through(site, "fd19::1", 11)


@pytest.mark.parametrize("destination", ["172.17.0.1", "fd17::1"])
def test_equal_cost_paths_share_the_flows_and_split_none(site, destination):
    def router_for(port):
        packet = site.node.udp(destination, port=port)
        site.node.send(packet)
        expected = forwarded(packet)
        return site.host.wire.take(lambda frame: frame.payload == expected and frame.destination, packet.summary())

    ports = range(41000, 41090)
    chosen = [router_for(port) for port in ports]
    assert [router_for(port) for port in ports] == chosen
    shares = Counter(chosen)
    assert shares.keys() == {site.routers[number].mac for number in (11, 12, 13)} and min(shares.values()) >= 15


@pytest.mark.parametrize("version", VERSIONS)
class TestBothVersions:
    def test_route_without_via_resolves_the_destination(self, site, version):
        on_link = site.newcomer("ethernet").but(address={4: "172.18.0.5", 6: "fd18::5"})
        packet = site.node.udp(on_link.address[version])
        site.node.send(packet)
        on_link.expect_solicitation(version)
        on_link.advertise(version)
        on_link.expect_forwarded(packet)

    def test_only_the_hop_limit_changes(self, site, version):
        fields = {4: {"tos": 0xBB, "id": 0xBEEF, "flags": "DF"}, 6: {"tc": 0xBB, "fl": 0xABCDE}}[version]
        for hops in 2, 255:
            site.host.reach(site.node, version, hops=hops, **fields)
            site.node.reach(site.host, version, hops=hops, **fields)

    def test_options_pass(self, site, version):
        header = ip(site.host.address[version], site.node.address[version])
        if version == 4:
            header.options = [IPOption_Router_Alert()]
        else:
            header /= IPv6ExtHdrDestOpt()
        packet = header / site.host.udp(site.node.address[version]).payload
        site.host.send(packet)
        site.node.expect_forwarded(packet)

    def test_ethernet_padding_is_not_forwarded(self, site, version):
        packet = site.host.udp(site.node.address[version])
        frame = site.host.frame(packet)
        site.host.wire.send(frame._replace(payload=frame.payload + b"\xee" * 10))
        site.node.expect_forwarded(packet)

    def test_tags_are_added_and_removed(self, site, version):
        for untagged in site.host, site.node:
            untagged.reach(site.tagged, version)
            site.tagged.reach(untagged, version)

    def test_priority_tag_counts_as_untagged(self, site, version):
        packet = site.host.udp(site.node.address[version])
        site.host.wire.send(site.host.frame(packet)._replace(vlan=0, priority=5))
        site.node.expect_forwarded(packet)

    def test_same_addresses_stay_within_their_vrf(self, site, version):
        for left, right in (site.host, site.node), *site.tenants.values():
            left.reach(right, version)
            right.reach(left, version)
            left.ping(version)

    def test_vrf_has_neither_the_routes_nor_the_addresses_of_another(self, site, version):
        blue, _ = site.tenants["blue"]
        for destination in site.tagged.address[version], site.tagged.gateway_address[version]:
            packet = blue.udp(destination)
            with site.gateway.dropping("no_route"):
                blue.send(packet)
            blue.expect_error(IcmpError.NO_ROUTE, packet)

    def test_neighbour_is_learned_in_one_vrf_only(self, site, version):
        newcomer = site.newcomer("ethernet").but(vlan=10)
        newcomer.resolve(version)
        assert [row["interface"] for row in site.gateway.show("neighbors", address=newcomer.address[version])] == [
            "vlan10"]


def test_routes_with_a_choice_leave_a_link_that_is_down_and_come_back(lab):
    """There are more of them than the control thread goes through at a time."""
    site, count = Site(lab), 1500
    fabric, lan = site.node.address[4], site.host.address[4]
    prefixes = [f"10.{number >> 8}.{number & 255}.0/24" for number in range(count)]
    site.start({"routes": [{"to": "172.16.0.0/16", "via": [fabric, lan]},
                           *({"to": to, "via": via, "metric": metric}
                             for to in prefixes for via, metric in ((lan, 2), (fabric, 1)))]})

    def active_metrics():
        return Counter(row["metric"] for row in site.gateway.show("routes", type="static", active=True))

    def assert_leaves_by(peer, destination, port=40000):
        packet = site.host.udp(destination, port=port)
        site.host.send(packet)
        peer.expect_forwarded(packet)

    for _ in range(2):
        wait_for_value(active_metrics, {0: 1, 1: count})
        assert_leaves_by(site.node, "10.5.219.1")
        site.namespace.ip("link set node down")
        wait_for_value(active_metrics, {0: 1, 2: count})
        assert_leaves_by(site.host, "10.5.219.1")
        for port in range(41000, 41016):
            assert_leaves_by(site.host, "172.16.0.1", port)
        site.namespace.ip("link set node up")


def test_interfaces_and_ports_count_what_passes(lab):
    site = Site(lab).start()
    for _ in range(5):
        site.host.reach(site.node)
    for topic, inward, outward in ("interfaces", "eth0", "ib0"), ("ports", "lan", "fabric"):
        assert site.gateway.row(topic, name=inward)["rx_packets"] == 5
        assert site.gateway.row(topic, name=outward)["rx_packets"] == 0
        assert site.gateway.row(topic, name=outward)["tx_packets"] >= 5
