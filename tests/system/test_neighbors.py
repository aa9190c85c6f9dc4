"""ARP and neighbour discovery, in their Ethernet and IPoIB forms."""
from ipaddress import ip_address

import pytest
from scapy.layers.inet6 import ICMPv6ND_NA, ICMPv6ND_NS
from scapy.packet import Raw

from harness import packets
from harness.packets import ALL_NODES, BROADCAST, VERSIONS, forwarded, solicited_node
from harness.peers import IpoibPeer
from harness.site import Site, ipoib_addresses, lan_addresses, with_prefix
from harness.waiting import wait_until

HELD_PER_DESTINATION = 64
LINKS = "ethernet", "ipoib"


@pytest.fixture(scope="module")
def site(shared_lab):
    """No timer runs out during these tests."""
    return Site(shared_lab).start("neighbor-cache: {reachable-time: 1h, retransmit-time: 1m, stale-time: 1h}")


@pytest.fixture(scope="module")
def hasty(shared_lab):
    """Gives up on a silent neighbour soon."""
    return Site(shared_lab).start("neighbor-cache: {reachable-time: 100ms, retransmit-time: 40ms, stale-time: 1h}")


@pytest.fixture(scope="module")
def forgetful(shared_lab):
    return Site(shared_lab).start("neighbor-cache: {reachable-time: 50ms, retransmit-time: 20ms, stale-time: 100ms}")


@pytest.fixture(scope="module")
def curious(shared_lab):
    """Asks again soon, and waits long for the answer."""
    return Site(shared_lab).start("neighbor-cache: {reachable-time: 50ms, retransmit-time: 1m}")


def moved(peer):
    """The same station after a reboot or a change of adapter. On IPoIB it keeps its GID."""
    return peer.but(qpn=peer.qpn + 0x1000) if isinstance(peer, IpoibPeer) else peer.but(mac="06" + peer.mac[2:])


def everyone_asked_for(address):
    return BROADCAST if packets.version_of(address) == 4 else solicited_node(address)


@pytest.mark.parametrize("link", LINKS)
@pytest.mark.parametrize("version", VERSIONS)
class TestResolution:
    def test_gateway_answers_and_learns_who_asked(self, site, link, version):
        peer, (_, sender) = site.newcomer(link), site.sides(link)
        assert not peer.resolve(version).frame.is_multicast
        sender.reach(peer, version)
        row = site.gateway.row("neighbors", address=peer.address[version])
        assert (row["link_address"], row["state"]) == (peer.link_address, "stale")
        assert peer.solicitations(version) == []

    def test_gateway_asks_and_delivers_the_packet_that_waited(self, site, link, version):
        peer, (_, sender) = site.newcomer(link), site.sides(link)
        address = peer.address[version]
        packet = sender.udp(address)
        sender.send(packet)
        request = peer.expect_solicitation(version)
        asker = request.packet.psrc if version == 4 else request.packet.src
        assert packets.same_message(request.packet, packets.solicitation(peer.gateway_link_address, asker, address))
        assert asker == peer.gateway_address[version] or ip_address(asker).is_link_local
        assert peer.is_to_group(request, everyone_asked_for(address))
        site.wait_for_neighbor(address, "incomplete")

        peer.advertise(version)
        peer.expect_forwarded(packet)
        site.wait_for_neighbor(address, "reachable")

    def test_held_packets_are_bounded_and_leave_in_order(self, site, link, version):
        peer, (_, sender) = site.newcomer(link), site.sides(link)
        waiting = [sender.udp(peer.address[version]) for _ in range(HELD_PER_DESTINATION + 6)]
        with site.gateway.dropping("hold_queue_full", 6):
            sender.send(*waiting)
        assert site.gateway.row("workers")["held_packets"] == HELD_PER_DESTINATION
        peer.expect_solicitation(version)
        peer.advertise(version)
        expected = [forwarded(packet) for packet in waiting[:HELD_PER_DESTINATION]]
        assert [peer.expect(lambda seen: not seen.frame.is_multicast, "a held packet").data
                for _ in expected] == expected
        assert site.gateway.row("workers")["held_packets"] == 0

    def test_request_for_another_address_is_not_answered(self, site, link, version):
        """Not even for the gateway's own address on another link."""
        peer, (_, across) = site.newcomer(link), site.sides(link)
        with site.gateway.dropping("arp_not_for_us" if version == 4 else "nd_not_for_us"):
            peer.solicit(version, across.gateway_address[version])
        assert site.gateway.show("neighbors", address=peer.address[version]) == []

    def test_announcement_moves_a_known_neighbour(self, site, link, version):
        peer, (_, sender) = site.newcomer(link), site.sides(link)
        peer.resolve(version)
        sender.reach(peer, version)
        moved(peer).announce(version)
        moved(peer).ping(version)
        sender.reach(moved(peer), version)

    def test_request_moves_a_known_neighbour(self, site, link, version):
        peer, (_, sender) = site.newcomer(link), site.sides(link)
        for station in peer, moved(peer):
            station.resolve(version)
            sender.reach(station, version)

    def test_static_neighbour_does_not_move(self, site, link, version):
        peer, sender = site.sides(link)
        moved(peer).announce(version)
        peer.ping(version)
        sender.reach(peer, version)
        site.wait_for_neighbor(peer.address[version], "permanent")

    def test_claim_to_the_gateways_address_is_counted(self, site, link, version):
        peer = site.newcomer(link)
        with site.gateway.dropping("address_conflict"):
            peer.but(address=peer.gateway_address).announce(version)

    def test_link_address_of_the_other_form_is_malformed(self, site, link, version):
        peer, other = site.sides(link)
        request = packets.solicitation(other.link_address, peer.address[version], peer.gateway_address[version])
        with site.gateway.dropping("arp_malformed" if version == 4 else "nd_malformed"):
            peer.send(request)


@pytest.mark.parametrize("link", LINKS)
class TestDiscovery:
    @pytest.mark.parametrize("fault", ["routed", "code", "checksum", "empty-option", "multicast-target"])
    def test_invalid_solicitation(self, site, link, fault):
        """RFC 4861 section 7.1.1."""
        peer, _ = site.sides(link)
        target = peer.gateway_address[6]
        request = packets.solicitation(peer.link_address, peer.address[6], target, destination=target)
        layer, field, value = {"routed": (0, "hlim", 254), "code": (ICMPv6ND_NS, "code", 1),
                               "checksum": (ICMPv6ND_NS, "cksum", 1), "empty-option": (Raw, "load", bytes(8)),
                               "multicast-target": (ICMPv6ND_NS, "tgt", ALL_NODES)}[fault]
        setattr(request[layer], field, value)
        with site.gateway.dropping("nd_malformed"):
            peer.send(request)

    def test_address_is_defended_against_duplicate_detection(self, site, link):
        peer, _ = site.sides(link)
        address = peer.gateway_address[6]
        for _ in range(4):  # one more than there are announcements, which look the same
            peer.send(packets.ip("::", solicited_node(address), hops=255) / ICMPv6ND_NS(tgt=address),
                      group=solicited_node(address))
            assert peer.is_to_group(peer.expect_announcement(6), ALL_NODES)

    def test_advertisement_without_override_moves_nothing(self, site, link):
        peer, (_, sender) = site.newcomer(link), site.sides(link)
        peer.resolve(6)
        claim = packets.announcement(moved(peer).link_address, peer.address[6])
        claim[ICMPv6ND_NA].setfieldval("O", 0)
        peer.send(claim, group=ALL_NODES)
        peer.ping(6)
        sender.reach(peer, 6)


@pytest.mark.parametrize("link", LINKS)
@pytest.mark.parametrize("version", VERSIONS)
class TestAgeing:
    def test_unused_neighbour_is_forgotten_without_a_word(self, forgetful, link, version):
        peer = forgetful.newcomer(link)
        peer.resolve(version)
        peer.advertise(version)
        forgetful.wait_for_neighbor(peer.address[version], None)
        assert peer.solicitations(version) == []

    def test_silent_neighbour_in_use_is_asked_directly_and_then_by_multicast(self, hasty, link, version):
        peer, (_, sender) = hasty.newcomer(link), hasty.sides(link)
        peer.resolve(version)
        sender.reach(peer, version)
        to_everyone = [peer.expect_solicitation(version).frame.is_multicast for _ in range(5)]
        assert to_everyone == [False, False, True, True, True]
        hasty.wait_for_neighbor(peer.address[version], None)
        assert peer.solicitations(version) == []

    def test_traffic_goes_on_while_a_neighbour_is_probed(self, curious, link, version):
        peer, (_, sender) = curious.newcomer(link), curious.sides(link)
        peer.resolve(version)

        def probes_after_use():
            peer.advertise(version)
            sender.reach(peer, version)
            return peer.solicitations(version)

        with curious.gateway.dropping_nothing():
            assert not wait_until(probes_after_use, "the neighbour is probed")[0].frame.is_multicast

    def test_neighbour_that_moved_without_a_word_is_found_again(self, hasty, link, version):
        peer, (_, sender) = hasty.newcomer(link), hasty.sides(link)
        peer.resolve(version)
        packet = sender.udp(peer.address[version])

        def arrives_at_the_new_address():
            sender.send(packet)
            if moved(peer).solicitations(version):
                moved(peer).advertise(version)
            return moved(peer).received(lambda seen: seen.data == forwarded(packet))

        wait_until(arrives_at_the_new_address, "the new link address is learned")


def test_gateway_announces_itself_three_times_at_every_start(lab):
    site = Site(lab).start()
    for peer in site.host, site.node:
        for version, group in (4, BROADCAST), (6, ALL_NODES):
            assert all(peer.is_to_group(peer.expect_announcement(version), group) for _ in range(3))
    site.gateway.stop()
    site.gateway.start()
    for peer in site.host, site.node:
        for version in VERSIONS:
            peer.expect_announcement(version)


def test_scan_neither_fills_the_cache_nor_evicts_a_neighbour_in_use(lab):
    site = Site(lab).start("neighbor-cache: {size: 16, retransmit-time: 1m}")
    peer = site.newcomer("ethernet")
    peer.resolve(4)
    peer.advertise(4)
    site.wait_for_neighbor(peer.address[4], "reachable")
    site.node.send(*(site.node.udp(lan_addresses(number)[4]) for number in range(10, 100)))
    site.host.but(address=lan_addresses(99)).expect_solicitation(4)
    site.node.reach(peer)
    assert peer.solicitations(4) == []
    assert len(site.gateway.show("neighbors")) <= 16


@pytest.mark.parametrize("link", LINKS)
def test_interfaces_on_one_subnet_answer_only_for_their_own_addresses(lab, link):
    site = Site(lab)
    first = site.newcomer(link)
    if link == "ethernet":
        second = first.but(gateway_address=lan_addresses(3), vlan=7)
        interface = {"port": "lan", "vlan": 7}
    else:
        second = first.but(gateway_address=ipoib_addresses(3), gateway_qpn=0x58)
        interface = {"port": "fabric", "gid": "main", "qpn": 0x58}
    interface["addresses"] = [with_prefix(address) for address in second.gateway_address.values()]
    site.start({"interfaces": {"second": interface}})
    for version in VERSIONS:
        for own, other in (first, second), (second, first):
            own.resolve(version)
            own.solicit(version, other.gateway_address[version])
            own.resolve(version)
            assert own.received(lambda seen: not seen.frame.is_multicast) == []
            site.node.wire.clear()  # on IPoIB the owner heard the request too, and has answered
    assert len(site.gateway.show("neighbors", address=first.address[4])) == 2
