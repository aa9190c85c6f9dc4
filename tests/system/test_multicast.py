"""How IPoIB's groups map to the underlay's, and how the gateway joins those with IGMP and MLD."""
import json
import struct
from ipaddress import ip_address

import pytest
from scapy.layers.inet import IP, IPOption_Router_Alert
from scapy.layers.inet6 import ICMPv6MLQuery, ICMPv6MLQuery2, IPv6, IPv6ExtHdrHopByHop, RouterAlert, in6_chksum
from scapy.packet import Raw
from scapy.utils import checksum

from harness.network import Network
from harness.packets import ALL_NODES, BROADCAST, ip, multicast_mac, solicited_node, version_of
from harness.roce import Framing, mgid, underlay_group
from harness.site import Site
from harness.waiting import wait_for_value

V2 = [Framing.V2_IPV4, Framing.V2_IPV6]
ALL_SYSTEMS, IGMP, ICMPV6 = "224.0.0.1", 2, 58
LEGACY_REPORT_TYPES = 0x16, 131
REPORTS = {4: (0x22, "224.0.0.22"), 6: (143, "ff02::16")}
MODE_IS_EXCLUDE, CHANGE_TO_EXCLUDE = 2, 4
ROBUSTNESS = 2


def groups_needed(peer):
    """The IP groups without which an interface could not be resolved."""
    return BROADCAST, ALL_NODES, solicited_node(peer.gateway_address[6])


def reported(delivery):
    """The kind and the group of each record in an IGMP or MLD report, which has to be well-formed."""
    packet = delivery.packet
    if isinstance(packet, IP) and packet.proto == IGMP:
        message, size = delivery.data[4 * packet.ihl:], 4
        assert packet.ttl == 1 and IPOption_Router_Alert in packet and checksum(message) == 0
    elif isinstance(packet, IPv6) and IPv6ExtHdrHopByHop in packet:
        message, size = delivery.data[48:], 16
        assert packet.hlim == 1 and RouterAlert in packet and in6_chksum(ICMPV6, packet, message) == 0
        assert ip_address(packet.src).is_link_local  # RFC 3810 section 5.2.13
    else:
        return []
    assert delivery.frame.destination == multicast_mac(packet.dst)
    if message[0] in LEGACY_REPORT_TYPES:
        assert packet.dst == str(ip_address(message[-size:]))
        return [("legacy", packet.dst)]
    assert (message[0], packet.dst) == REPORTS[packet.version]
    kinds = {MODE_IS_EXCLUDE: "current", CHANGE_TO_EXCLUDE: "join"}
    return [(kinds[kind], str(ip_address(group))) for kind, group in struct.iter_unpack(f"!B3x{size}s", message[8:])]


def expect_reports(station, kind, groups):
    missing = {(kind, group) for group in groups}
    while missing:
        missing -= set(reported(station.expect(lambda seen: missing & set(reported(seen)), f"reports of {missing}")))


def send_general_query(station, version, legacy):
    """It allows a tenth of a second for the answers."""
    if version == 6:
        query = (ICMPv6MLQuery if legacy else ICMPv6MLQuery2)(mrd=100)
        station.send(ip("fe80::2", ALL_NODES, hops=1) / IPv6ExtHdrHopByHop(options=[RouterAlert()]) / query,
                     group=ALL_NODES)
    else:
        rest = bytes(4 if legacy else 8)
        query = struct.pack("!BBH", 0x11, 1, checksum(b"\x11\x01\0\0" + rest)) + rest
        station.send(ip(station.address[4], ALL_SYSTEMS, hops=1, proto=IGMP, options=[IPOption_Router_Alert()])
                     / Raw(query), group=ALL_SYSTEMS)


@pytest.mark.parametrize("framing", Framing)
def test_groups_map_to_the_underlay_as_documented(lab, framing):
    site = Site(lab, framing)
    site.node = site.node.but(pkey=0x8123, group_range="239.7.0.0/16")
    site.start("interfaces: {ib0: {pkey: 0x8123, group-range: 239.7.0.0/16}}")
    rows = site.gateway.show("multicast", interface="ib0", membership="full")
    joined = {row["group"]: row["address"] for row in rows}
    for group in groups_needed(site.node):
        assert joined[mgid(group, 0x8123)] == site.node.underlay_group(group)
    assert site.node.is_to_group(site.node.expect_announcement(4), BROADCAST)
    assert site.node.is_to_group(site.node.expect_announcement(6), ALL_NODES)


def test_sending_to_a_group_does_not_join_it(lab):
    site = Site(lab).start("neighbor-cache: {retransmit-time: 1m}")
    wanted = site.newcomer("ipoib")
    site.host.send(site.host.udp(wanted.address[6]))
    wanted.expect_solicitation(6)
    assert site.gateway.row("multicast", group=mgid(solicited_node(wanted.address[6])))["membership"] == "send-only"
    with site.gateway.dropping("group_not_attached"):
        site.node.solicit(6, wanted.address[6])


@pytest.mark.parametrize("framing", V2)
def test_underlay_groups_are_reported_at_start_and_in_the_queriers_version(lab, framing):
    node = Site(lab, framing, vlan=100).start().node
    groups = [node.underlay_group(group) for group in groups_needed(node)]
    for _ in range(ROBUSTNESS):
        expect_reports(node.underlay, "join", groups)
    for kind in "current", "legacy":
        send_general_query(node.underlay, version_of(node.gid), legacy=kind == "legacy")
        expect_reports(node.underlay, kind, groups)


def test_solicited_node_group_is_reported_on_ethernet(lab):
    host = Site(lab).start().host
    expect_reports(host, "join", [solicited_node(host.gateway_address[6])])


@pytest.mark.parametrize("framing", V2)
def test_snooping_bridge_learns_the_groups_and_delivers_them(lab, framing):
    network, switch = Network(lab), lab.namespace("switch")
    if switch.run("ip", "link", "add", "br0", "type", "bridge", "mcast_snooping", 1, check=False).returncode != 0:
        pytest.skip("this kernel's bridge cannot snoop")
    # It forwards by its table only once it has been the querier for a response interval, here a tenth of a second.
    switch.ip("link set br0 type bridge mcast_query_response_interval 10 mcast_igmp_version 3 mcast_mld_version 2",
              "link set br0 type bridge mcast_querier 1")
    switch.configure("br0", [])
    for end in network.ends:
        end.plug_in_host()
        end.namespace.connect("fabric", switch, f"to{end.number}", 2200)
        switch.ip(f"link set to{end.number} master br0", f"link set to{end.number} type bridge_slave mcast_flood off")
        end.configure(framing=framing)
    network.start()

    def members():
        table = json.loads(switch.run("bridge", "-json", "mdb", "show").stdout)[0]["mdb"]
        return {row["port"] for row in table if row["grp"] == underlay_group(framing, mgid(BROADCAST))}

    wait_for_value(members, {"to1", "to2"})
    assert network.ping(4) and network.ping(6)
