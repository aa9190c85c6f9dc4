"""What the gateway itself says: echo replies and ICMP errors."""
import time

import pytest
from scapy.layers.inet import ICMP, TCP, fragment
from scapy.layers.inet6 import ICMPv6DestUnreach
from scapy.packet import Raw

from harness.network import Network
from harness.packets import ALL_NODES, ETHER_TYPES, VERSIONS, IcmpError, echo_request, icmp_message, ip
from harness.site import Site

NOWHERE = {4: "198.18.99.1", 6: "2001:db8:99::1"}
ERRORS_PER_SECOND, ERROR_BURST = 1000, 50


@pytest.fixture(scope="module")
def site(shared_lab):
    return Site(shared_lab).start("neighbor-cache: {retransmit-time: 20ms}")


def errors_so_far(peer):
    peer.ping()
    kinds = {version: {error.type_and_code(version) for error in IcmpError} for version in VERSIONS}
    return peer.received(lambda seen: (message := icmp_message(seen.packet))
                         and tuple(message[:2]) in kinds[seen.packet.version])


@pytest.mark.parametrize("link", ["ethernet", "ipoib"])
@pytest.mark.parametrize("version", VERSIONS)
class TestEveryLinkAndVersion:
    def test_each_address_answers_echo_in_its_own_name(self, site, link, version):
        peer, other = site.sides(link)
        for address in peer.gateway_address[version], other.gateway_address[version]:
            assert peer.ping(version, address, size=333, hops=1).packet.src == address

    def test_echo_with_a_wrong_checksum_is_not_answered(self, site, link, version):
        peer, _ = site.sides(link)
        request = echo_request(peer.address[version], peer.gateway_address[version])
        with site.gateway.dropping("icmp_malformed"):
            peer.wire.send(peer.frame_of_bytes(ETHER_TYPES[type(request)], bytes(request)[:-1] + b"!"))

    @pytest.mark.parametrize("hops", [0, 1])
    def test_time_exceeded_comes_from_the_interface_of_arrival(self, site, link, version, hops):
        peer, other = site.sides(link)
        packet = peer.udp(other.address[version], hops=hops)
        with site.gateway.dropping("ttl_exceeded"):
            peer.send(packet)
        report = peer.expect_error(IcmpError.TIME_EXCEEDED, packet)
        assert report.src == peer.gateway_address[version]
        assert icmp_message(report)[8:] == bytes(packet)

    def test_no_route(self, site, link, version):
        peer, _ = site.sides(link)
        packet = peer.udp(NOWHERE[version])
        with site.gateway.dropping("no_route"):
            peer.send(packet)
        peer.expect_error(IcmpError.NO_ROUTE, packet)

    def test_silent_neighbour_is_unreachable(self, site, link, version):
        silent, (_, sender) = site.newcomer(link), site.sides(link)
        packet = sender.udp(silent.address[version])
        with site.gateway.dropping("unresolved"):
            sender.send(packet)
        sender.expect_error(IcmpError.HOST_UNREACHABLE, packet)
        assert len(silent.solicitations(version)) == 3

    def test_no_port_listens(self, site, link, version):
        peer, _ = site.sides(link)
        datagram = peer.udp(peer.gateway_address[version])
        segment = ip(datagram.src, datagram.dst) / TCP(sport=40000, dport=22)
        for packet in datagram, segment:
            with site.gateway.dropping("no_listener"):
                peer.send(packet)
            assert peer.expect_error(IcmpError.PORT_UNREACHABLE, packet).src == packet.dst


@pytest.mark.parametrize("version", VERSIONS)
class TestBothVersions:
    def test_unknown_protocol(self, site, version):
        experimental = {"proto" if version == 4 else "nh": 253}
        packet = ip(site.host.address[version], site.host.gateway_address[version], **experimental) / Raw(b"?" * 16)
        with site.gateway.dropping("no_listener"):
            site.host.send(packet)
        site.host.expect_error(IcmpError.UNKNOWN_PROTOCOL, packet)

    def test_error_quotes_as_much_as_the_smallest_mtu_holds(self, site, version):
        packet = site.host.udp(NOWHERE[version], size=1400)
        site.host.send(packet)
        assert len(site.host.expect_error(IcmpError.NO_ROUTE, packet)) == {4: 576, 6: 1280}[version]

    def test_no_error_about_an_error(self, site, version):
        error = ICMP(type="dest-unreach") if version == 4 else ICMPv6DestUnreach()
        with site.gateway.dropping("ttl_exceeded"):
            site.host.send(ip(site.host.address[version], site.node.address[version], hops=1) / error
                           / site.node.udp(site.host.address[version]))
        assert errors_so_far(site.host) == []

    def test_an_echo_request_does_get_its_error(self, site, version):
        site.host.send(echo_request(site.host.address[version], site.node.address[version], hops=1))
        assert len(errors_so_far(site.host)) == 1

    def test_no_error_about_multicast(self, site, version):
        group = {4: "224.0.0.1", 6: ALL_NODES}[version]
        with site.gateway.dropping("not_forwarded"):
            site.host.send(site.host.udp(group, hops=1), group=group)
        assert errors_so_far(site.host) == []


def test_no_error_about_a_later_fragment(site):
    first, later = fragment(site.node.udp(site.host.address[4], size=100, hops=1), 48)
    with site.gateway.dropping("ttl_exceeded", 2):
        site.node.send(later, first)
    assert [icmp_message(error.packet)[8:] for error in errors_so_far(site.node)] == [bytes(first)]


@pytest.mark.parametrize("link, name", [("ethernet", "eth0"), ("ipoib", "ib0")])
def test_link_local_address_answers_echo_to_all_nodes(site, link, name):
    peer, _ = site.sides(link)
    own = [address.split("/")[0] for address in site.gateway.row("interfaces", name=name)["addresses"]]
    assert peer.ping(6, next(address for address in own if address.startswith("fe80:")))
    request = echo_request(peer.address[6], ALL_NODES)
    peer.send(request, group=ALL_NODES)
    reply = peer.expect(lambda seen: icmp_message(seen.packet)[:1] == b"\x81", "an echo reply")
    assert reply.packet.src in own and reply.data.endswith(request[Raw].load)


def test_fragmented_echo_is_answered(lab):
    near, far = Network.back_to_back(lab).start().ends
    for version in VERSIONS:
        for address in near.lan_address[version], far.ipoib_address[version]:
            assert near.host.ping(address, "-s", 8000), address


def test_errors_are_rate_limited_and_too_big_has_its_own_allowance(lab):
    site = Site(lab, fabric_mtu=1500).start()
    expired = site.host.frame(site.host.udp(site.node.address[4], hops=1))
    large = site.host.udp(site.node.address[4], size=1400, flags="DF")
    frames = [expired] * 800 + [site.host.frame(large)]
    with site.gateway.dropping(ttl_exceeded=800, too_big=1):
        start = time.monotonic()
        site.host.wire.send(*frames)
        site.host.reach(site.node)
        elapsed = time.monotonic() - start
    site.host.expect_error(IcmpError.TOO_BIG, large)
    assert ERROR_BURST <= len(errors_so_far(site.host)) <= ERROR_BURST + ERRORS_PER_SECOND * elapsed + 1
