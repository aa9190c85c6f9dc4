"""From a 9000-byte Ethernet onto IPoIB links of each MTU, and from IPoIB onto a smaller Ethernet."""
import pytest
from scapy.layers.inet import IP, IPOption, defragment, fragment
from scapy.layers.inet6 import IPv6, IPv6ExtHdrFragment, fragment6

from harness.packets import VERSIONS, IcmpError, forwarded, has_valid_checksums, icmp_message
from harness.site import Site

ROCE_HEADERS, IPOIB_HEADER = 96, 4


@pytest.fixture(scope="module", params=[1024, 2048, 4096], ids="ib-mtu-{}".format)
def jumbo(shared_lab, request):
    """The port's MTU is the least that gives this InfiniBand MTU."""
    with shared_lab.nested() as lab:
        site = Site(lab, lan_mtu=9000, fabric_mtu=request.param + ROCE_HEADERS).start()
        site.mtu = request.param - IPOIB_HEADER
        site.versions = VERSIONS if site.mtu >= 1280 else [4]
        yield site


@pytest.fixture(scope="module")
def site(shared_lab):
    """The port could carry 4096."""
    return Site(shared_lab, fabric_mtu=9000).start("interfaces: {ib0: {ib-mtu: 2048}, eth0: {mtu: 1400}}")


def unfragmentable(sender, receiver, version, size):
    return sender.udp(receiver.address[version], size=size, **({"flags": "DF"} if version == 4 else {}))


def assert_largest_packet(gateway, sender, receiver, version, mtu):
    fitting, too_big = (unfragmentable(sender, receiver, version, size) for size in (mtu, mtu + 1))
    with gateway.dropping("too_big"):
        sender.send(too_big, fitting)
    receiver.expect_forwarded(fitting)
    assert int.from_bytes(icmp_message(sender.expect_error(IcmpError.TOO_BIG, too_big))[4:8], "big") == mtu


def fragments_of(packet, receiver, mtu):
    """Those that have arrived, which is all of them once a later packet has."""
    pieces = [seen.packet for seen in receiver.received(lambda seen: IP in seen.packet and seen.packet.id == packet.id)]
    assert all(len(piece) <= mtu and has_valid_checksums(IP(bytes(piece)[:4 * piece.ihl])) for piece in pieces)
    return pieces


def assert_fragmented(sender, receiver, size, mtu):
    packet = sender.udp(receiver.address[4], size=size, id=size, tos=0x20)
    sender.send(packet)
    sender.reach(receiver)
    pieces = fragments_of(packet, receiver, mtu)
    assert len(pieces) == -(-(size - 20) // ((mtu - 20) // 8 * 8))
    assert [bytes(whole) for whole in defragment(pieces)] == [forwarded(packet)]


def test_ipoib_mtu_follows_from_the_port(jumbo):
    assert jumbo.gateway.row("interfaces", name="ib0")["mtu"] == jumbo.mtu


def test_mtu_passes_and_one_more_byte_is_too_big(jumbo):
    for version in jumbo.versions:
        assert_largest_packet(jumbo.gateway, jumbo.host, jumbo.node, version, jumbo.mtu)


def test_ipv4_without_df_is_fragmented(jumbo):
    for size in jumbo.mtu + 1, 9000:
        assert_fragmented(jumbo.host, jumbo.node, size, jumbo.mtu)


def test_full_datagram_is_received(jumbo):
    for version in jumbo.versions:
        jumbo.node.reach(jumbo.host, version, size=jumbo.mtu)


def test_jumbo_echo_is_answered_whole(jumbo):
    for version in VERSIONS:
        assert len(jumbo.host.ping(version, size=9000).data) == 9000


def test_configured_ib_mtu_is_enforced_on_arrival(site):
    assert site.gateway.row("interfaces", name="ib0")["mtu"] == 2044
    site.node.ping(size=2044)
    with site.gateway.dropping("payload_too_long"):
        site.node.send(site.node.udp(site.host.address[4], size=2045))


@pytest.mark.parametrize("version", VERSIONS)
def test_interface_mtu_limits_the_way_to_ethernet(site, version):
    assert_largest_packet(site.gateway, site.node, site.host, version, 1400)


def test_ipv4_is_fragmented_on_the_way_to_ethernet(site):
    assert_fragmented(site.node, site.host, 2044, 1400)


def test_fragments_are_fragmented_further(site):
    packet = site.node.udp(site.host.address[4], size=4020, id=0x4020)
    site.node.send(*fragment(packet, 2000))
    site.node.reach(site.host)
    pieces = fragments_of(packet, site.host, 1400)
    assert len(pieces) == 4
    assert [bytes(whole) for whole in defragment(pieces)] == [forwarded(packet)]


def test_later_fragments_get_only_the_options_marked_for_copying(site):
    copied, not_copied = b"\x94\x04\x00\x00", b"\x1e\x04\xab\xcd"
    packet = site.node.udp(site.host.address[4], size=2000, id=0x2000, options=[IPOption(not_copied), IPOption(copied)])
    site.node.send(packet)
    site.node.reach(site.host)
    first, later = (bytes(piece) for piece in fragments_of(packet, site.host, 1400))
    later_header = 4 * (later[0] & 0xF)
    assert first[20:28] == not_copied + copied
    assert copied in later[20:later_header] and not_copied not in later[20:later_header]
    assert first[28:] + later[later_header:] == bytes(packet.payload)


@pytest.mark.parametrize("link", ["ethernet", "ipoib"])
@pytest.mark.parametrize("version", VERSIONS)
def test_fragments_in_transit_pass_one_by_one(site, link, version):
    """A router does not reassemble: the other fragments may take another path."""
    sender, receiver = site.sides(link)
    packet = sender.udp(receiver.address[version], size=2000)
    if version == 4:
        first = fragment(packet, 1000)[0]
    else:
        first = fragment6(IPv6(src=packet.src, dst=packet.dst) / IPv6ExtHdrFragment(id=1) / packet.payload, 1280)[0]
    sender.send(first)
    receiver.expect_forwarded(first)
