"""The GID table decides where a packet belongs: by its destination MAC, VLAN, RoCE version and GID together."""
import pytest
from scapy.layers.inet import fragment

from harness import packets
from harness.packets import BROADCAST, VERSIONS
from harness.roce import Framing, gid_of
from harness.site import FABRIC_MAC, Site, gid_entry_facing, interface_facing

SECOND_MAC = "02:00:00:00:0f:11"
LINK_LOCAL_GID = "fe80::ff:fe00:f01"  # FABRIC_MAC as modified EUI-64

# How each tenant's entry differs from `main`. All have the address 192.0.2.1, and the same IP addresses above it.
TENANTS = {
    "vlan": {"vlan": 100},
    "other-vlan": {"vlan": 200},
    "mac": {"gateway_mac": SECOND_MAC, "pkey": 0x8002},  # its own partition, as it shares a VLAN's multicast
    "version": {"framing": Framing.V1},
    "vlan-and-version": {"vlan": 100, "framing": Framing.V1},
}


@pytest.fixture(scope="module")
def site(shared_lab):
    site = Site(shared_lab)
    site.tenants = {"main": (site.node, site.host)}
    changes = []
    for number, (name, difference) in enumerate(TENANTS.items(), start=1):
        node, host = site.node.but(gateway_qpn=0x50 + number, **difference), site.host.but(vlan=number)
        site.tenants[name] = node, host
        changes.append({
            "vrfs": {name: {}},
            "ports": {"fabric": {"gids": {name: gid_entry_facing(node)}}},
            "interfaces": {
                f"eth-{name}": {"port": "lan", "vrf": name, "vlan": host.vlan} | interface_facing(host),
                f"ib-{name}": {"port": "fabric", "vrf": name, "gid": name, "qpn": node.gateway_qpn, "pkey": node.pkey}
                | interface_facing(node)}})
    return site.start(*changes)


def arrivals(gateway):
    return {row["name"]: row["rx_packets"] for row in gateway.show("interfaces", type="ipoib")}


@pytest.mark.parametrize("name", ["main", *TENANTS])
class TestEntriesWithOneAddress:
    def test_each_leads_to_its_own_vrf_and_back(self, site, name):
        node, host = site.tenants[name]
        for version in VERSIONS:
            node.reach(host, version)
            host.reach(node, version)
            node.ping(version)

    def test_multicast_reaches_its_own_interface_only(self, site, name):
        node, _ = site.tenants[name]
        before = arrivals(site.gateway)
        node.resolve(4)
        node.resolve(6)
        grown = {interface: count - before[interface] for interface, count in arrivals(site.gateway).items()
                 if count != before[interface]}
        assert grown == {"ib0" if name == "main" else f"ib-{name}": 2}

    def test_queue_pairs_of_the_other_entries_refuse_it(self, site, name):
        node, host = site.tenants[name]
        others = [other for other, _ in site.tenants.values() if other is not node]
        with site.gateway.dropping("gid_not_accepted", len(others)):
            for other in others:
                node.but(gateway_qpn=other.gateway_qpn, pkey=other.pkey).send(node.udp(host.address[4]))

    def test_show_gids_lists_it(self, site, name):
        node, _ = site.tenants[name]
        row = site.gateway.row("gids", name=name)
        assert gid_of(row["gid"]) == gid_of(node.gateway_gid)
        assert (row["roce"], row["vlan"], row["mac"]) == (node.framing.version, node.vlan, node.gateway_mac)
        assert row["interfaces"] == ["ib0" if name == "main" else f"ib-{name}"]


@pytest.mark.parametrize("difference", [
    {"gateway_gid": "192.0.2.9"}, {"vlan": 300}, {"gateway_mac": "02:00:00:00:0f:99"},
    {"vlan": 200, "framing": Framing.V1}, {"vlan": 100, "gateway_mac": SECOND_MAC},
], ids=["gid", "vlan", "mac", "version-of-another-vlan", "mac-of-another-vlan"])
def test_near_miss_matches_no_entry(site, difference):
    with site.gateway.dropping("no_gid_entry"):
        site.node.but(**difference).send(site.node.udp(site.host.address[4]))


def test_ipv4_gid_in_an_ipv6_header_is_refused(site):
    disguised = site.node.but(framing=Framing.V2_IPV6, gid="::ffff:192.0.2.2", gateway_gid="::ffff:192.0.2.1")
    datagram = disguised.datagram(site.node.udp(site.host.address[4]))
    with site.gateway.dropping("transport_malformed"):
        site.node.but(framing=Framing.V2_IPV6).send_datagram(datagram)


@pytest.mark.parametrize("difference", [{"vlan": 300}, {"vlan": 200, "framing": Framing.V1}, {"pkey": 0x8009}],
                         ids=["vlan", "version", "partition"])
def test_multicast_outside_an_attachment_is_dropped(site, difference):
    with site.gateway.dropping("group_not_attached"):
        site.node.but(**difference).solicit(4)


def test_tenants_fragments_do_not_mix(site):
    ours, theirs = site.tenants["main"][0], site.tenants["vlan"][0]
    request = packets.echo_request(ours.address[4], ours.gateway_address[4], size=100)
    first, last = fragment(request, 16)[0], fragment(request, 16)[1:]
    ours.send(first)
    theirs.send(*last)
    theirs.ping(4)
    ours.send(*last)
    ours.expect(lambda seen: packets.icmp_message(seen.packet) == packets.echo_reply_to(request), "the reply")


@pytest.mark.parametrize("name", ["main", "version"])
class TestBothRoceVersions:
    def test_priority_tag_counts_as_untagged(self, site, name):
        node, host = site.tenants[name]
        packet = node.udp(host.address[4])
        node.wire.send(node.frame(packet)._replace(vlan=0, priority=3))
        host.expect_forwarded(packet)
        node.but(vlan=0).solicit(4)
        assert node.expect(lambda seen: not seen.frame.is_multicast, "an untagged reply").packet.op == packets.ARP_REPLY

    def test_source_outside_the_entrys_subnet_is_unreachable(self, site, name):
        node, host = site.tenants[name]
        stranger = node.but(gid="198.18.0.2")
        with site.gateway.dropping("source_unreachable", 2):
            stranger.send(node.udp(host.address[4]))
            stranger.solicit(4)


def test_own_multicast_that_comes_back_is_dropped(site):
    mirror = site.node.but(gid=site.node.gateway_gid, qpn=site.node.gateway_qpn, address=site.node.gateway_address)
    with site.gateway.dropping("own_multicast"):
        mirror.announce(4)


class TestInterfaceOnSeveralEntries:
    @pytest.fixture(scope="class")
    def site(self, shared_lab):
        site = Site(shared_lab)
        site.ways = {"main": site.node, "tagged": site.node.but(vlan=100), "v1": site.node.but(framing=Framing.V1),
                     "ipv6": site.node.but(framing=Framing.V2_IPV6, gid="2001:db8:100::2",
                                           gateway_gid="2001:db8:100::1")}
        return site.start({"ports": {"fabric": {"gids": {name: gid_entry_facing(node)
                                                         for name, node in site.ways.items()}}},
                           "interfaces": {"ib0": {"gid": list(site.ways)}},
                           "routes": [{"to": "198.18.9.0/24", "via": site.node.address[4]}],
                           "neighbor-cache": {"retransmit-time": "1m"}})

    @staticmethod
    def newcomer_on(site, entry):
        newcomer = site.newcomer("ipoib")
        return site.ways[entry].but(address=newcomer.address, qpn=newcomer.qpn)

    @pytest.mark.parametrize("entry", ["main", "tagged", "v1", "ipv6"])
    @pytest.mark.parametrize("version", VERSIONS)
    def test_reply_leaves_through_the_entry_that_the_request_matched(self, site, entry, version):
        node = self.newcomer_on(site, entry)
        node.resolve(version)
        node.ping(version)
        site.host.reach(node, version)
        assert site.gateway.row("neighbors", address=node.address[version])["gid_name"] == entry

    @pytest.mark.parametrize("entry", ["tagged", "v1"])
    def test_reply_does_so_although_the_neighbour_was_met_through_another(self, site, entry):
        site.ways[entry].ping(4)
        site.ways[entry].but(address={4: "198.18.9.9"}).ping(4)

    def test_request_goes_through_every_entry_and_the_answer_chooses_one(self, site):
        node = self.newcomer_on(site, "v1")
        packet = site.host.udp(node.address[4])
        site.host.send(packet)
        for way in site.ways.values():
            request = way.but(address=node.address).expect_solicitation(4)
            assert way.is_to_group(request, BROADCAST) and request.packet.hwsrc.hex(":") == way.gateway_link_address
        node.advertise(4)
        node.expect_forwarded(packet)


@pytest.mark.parametrize("roce, accepted, refused", [(None, Framing.V1, Framing.V2_IPV6),
                                                     ("v2", Framing.V2_IPV6, Framing.V1)], ids=["unasked", "v2"])
def test_default_entry_has_one_roce_version(lab, roce, accepted, refused):
    site = Site(lab)
    node = site.node.but(framing=accepted, gid="fe80::ff:fe00:f02", gateway_gid=LINK_LOCAL_GID)
    site.start({"ports": {"fabric": {"gids": {"main": None, "default": roce and {"roce": roce}}}},
                "interfaces": {"ib0": {"gid": None} | interface_facing(node)}})
    row = site.gateway.row("gids")
    assert (row["name"], row["gid"], row["roce"], row["mac"]) == ("default", LINK_LOCAL_GID, accepted.version,
                                                                  FABRIC_MAC)
    node.reach(site.host)
    with site.gateway.dropping("no_gid_entry"):
        node.but(framing=refused).send(node.udp(site.host.address[4]))
