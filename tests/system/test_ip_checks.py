"""Each fault in an Ethernet or IP header is counted under its own reason."""
import pytest
from scapy.layers.inet import IP, IPOption, IPOption_LSRR, IPOption_SSRR
from scapy.layers.inet6 import IPv6

from harness.packets import BROADCAST, ETHER_TYPES, VERSIONS, IcmpError
from harness.site import Site

IPV4_FAULTS = {
    "version": ({"version": 5}, "ip_bad_header"),
    "header-length": ({"ihl": 4}, "ip_bad_header"),
    "header-beyond-packet": ({"ihl": 15}, "ip_truncated"),
    "length-below-header": ({"len": 19}, "ip_bad_header"),
    "length-beyond-frame": ({"len": 37}, "ip_truncated"),
    "checksum": ({"chksum": 0x1234}, "ip_bad_checksum"),
    "option-length": ({"options": [IPOption(b"\x44\x09\x00\x00")]}, "ip_bad_header"),
    "loose-source-route": ({"options": [IPOption_LSRR(routers=["198.51.100.9"])]}, "ip_source_route"),
    "strict-source-route": ({"options": [IPOption_SSRR(routers=["198.51.100.9"])]}, "ip_source_route"),
    "from-multicast": ({"src": "224.0.0.5"}, "ip_bad_source"),
    "from-broadcast": ({"src": BROADCAST}, "ip_bad_source"),
    "from-loopback": ({"src": "127.0.0.1"}, "ip_bad_source"),
    "from-unspecified": ({"src": "0.0.0.0"}, "ip_bad_source"),
    "from-link-local": ({"src": "169.254.0.1"}, "beyond_scope"),
    "to-loopback": ({"dst": "127.0.0.1"}, "ip_bad_destination"),
    "to-unspecified": ({"dst": "0.0.0.0"}, "ip_bad_destination"),
    "to-multicast": ({"dst": "239.1.2.3"}, "not_forwarded"),
    "to-broadcast": ({"dst": BROADCAST}, "not_forwarded"),
    "to-subnet-broadcast": ({"dst": "203.0.113.255"}, "not_forwarded"),
}
IPV6_FAULTS = {
    "version": ({"version": 4}, "ip_bad_header"),
    "length-beyond-frame": ({"plen": 17}, "ip_truncated"),
    "from-multicast": ({"src": "ff02::1"}, "ip_bad_source"),
    "from-loopback": ({"src": "::1"}, "ip_bad_source"),
    "from-unspecified": ({"src": "::"}, "ip_bad_source"),
    "from-ipv4-mapped": ({"src": "::ffff:198.51.100.2"}, "ip_bad_source"),
    "to-loopback": ({"dst": "::1"}, "ip_bad_destination"),
    "to-unspecified": ({"dst": "::"}, "ip_bad_destination"),
    "to-ipv4-mapped": ({"dst": "::ffff:203.0.113.2"}, "ip_bad_destination"),
    "to-multicast": ({"dst": "ff0e::1"}, "not_forwarded"),
    "to-foreign-link-local": ({"dst": "fe80::99"}, "not_for_us"),
}
FAULTS = [pytest.param(version, *fault, id=f"ipv{version}-{name}")
          for version, faults in ((4, IPV4_FAULTS), (6, IPV6_FAULTS)) for name, fault in faults.items()]


@pytest.fixture(scope="module")
def site(shared_lab):
    return Site(shared_lab).start("""
        interfaces:
          eth0: {neighbors: {"fe80::2": "02:00:00:00:0a:02"}}
          ipv4-only: {port: lan, vlan: 4, addresses: [198.18.4.1/24], link-local: []}
    """)


@pytest.mark.parametrize("link", ["ethernet", "ipoib"])
@pytest.mark.parametrize("version, fields, reason", FAULTS)
def test_header_fault(site, link, version, fields, reason):
    sender, receiver = site.sides(link)
    packet = sender.udp(receiver.address[version])
    for field, value in fields.items():
        setattr(packet, field, value)
    with site.gateway.dropping(reason):
        sender.send(packet)


@pytest.mark.parametrize("layer", [IP, IPv6])
def test_packet_that_ends_within_its_header(site, layer):
    header = bytes(site.host.udp(site.node.address[layer().version]))[:len(layer()) - 1]
    with site.gateway.dropping("ip_truncated"):
        site.host.wire.send(site.host.frame_of_bytes(ETHER_TYPES[layer], header))


@pytest.mark.parametrize("link", ["ethernet", "ipoib"])
def test_unknown_ether_type(site, link):
    sender, _ = site.sides(link)
    with site.gateway.dropping("unknown_ether_type"):
        sender.wire.send(sender.frame_of_bytes(0x88B5, bytes(46)))


@pytest.mark.parametrize("change, reason", [({"gateway_mac": "02:00:00:00:0a:99"}, "foreign_mac"),
                                            ({"vlan": 99}, "unknown_vlan"), ({"vlan": 4}, "ipv6_disabled")])
def test_frame_for_nobody(site, change, reason):
    with site.gateway.dropping(reason):
        site.host.but(**change).send(site.host.udp(site.node.address[6]))


@pytest.mark.parametrize("link", ["ethernet", "ipoib"])
@pytest.mark.parametrize("version", VERSIONS)
def test_unicast_in_a_link_broadcast_is_not_forwarded(site, link, version):
    """RFC 1812 section 5.3.4: every router on the link would forward a copy."""
    sender, receiver = site.sides(link)
    with site.gateway.dropping("not_for_us"):
        sender.send(sender.udp(receiver.address[version]), group=BROADCAST)


def test_link_local_source_is_told_that_it_cannot_leave(site):
    sender = site.host.but(address={6: "fe80::2"})
    packet = sender.udp(site.node.address[6])
    with site.gateway.dropping("beyond_scope"):
        sender.send(packet)
    sender.expect_error(IcmpError.BEYOND_SCOPE, packet)
