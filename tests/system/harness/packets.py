"""IP, ICMP, ARP and neighbour discovery, as Scapy packets. An address chooses its IP version."""
import itertools
from enum import Enum
from ipaddress import ip_address

from scapy.layers.inet import ICMP, IP, UDP
from scapy.layers.inet6 import ICMPv6EchoReply, ICMPv6EchoRequest, ICMPv6ND_NA, ICMPv6ND_NS, IPv6
from scapy.layers.l2 import ARP
from scapy.packet import Raw

from harness.wire import octets

VERSIONS = 4, 6
ETHER_TYPES = {IP: 0x0800, ARP: 0x0806, IPv6: 0x86DD}
ICMP_PROTOCOL = {4: 1, 6: 58}
HEADER_SIZE = {4: 20, 6: 40}
BROADCAST, ALL_NODES = "255.255.255.255", "ff02::1"
ARP_REQUEST, ARP_REPLY = 1, 2
SOURCE_LINK_ADDRESS, TARGET_LINK_ADDRESS = 1, 2

_serial = itertools.count(1)


class IcmpError(Enum):
    """The type and code in IPv4, then in IPv6."""
    NO_ROUTE = (3, 0), (1, 0)
    HOST_UNREACHABLE = (3, 1), (1, 3)
    PORT_UNREACHABLE = (3, 3), (1, 4)
    UNKNOWN_PROTOCOL = (3, 2), (4, 1)
    PROHIBITED = (3, 13), (1, 1)
    BEYOND_SCOPE = None, (1, 2)
    TOO_BIG = (3, 4), (2, 0)
    TIME_EXCEEDED = (11, 0), (3, 0)

    def type_and_code(self, version):
        return self.value[VERSIONS.index(version)]


def version_of(address):
    return ip_address(address).version


def dissect(ether_type, data):
    layer = next((layer for layer, number in ETHER_TYPES.items() if number == ether_type), Raw)
    return layer(data)


def ip(source, destination, hops=64, **fields):
    if version_of(destination) == 4:
        return IP(src=source, dst=destination, ttl=hops, **fields)
    return IPv6(src=source, dst=destination, hlim=hops, **fields)


def _filled(headers, size):
    """Adds a payload that no other packet has, so that the packet is recognised wherever it turns up."""
    mark = b"<%06d>" % next(_serial)
    length = len(mark) if size is None else size - len(headers)
    return headers / Raw((mark * (length // len(mark) + 1))[:length])


def udp(source, destination, size=None, port=40000, **fields):
    return _filled(ip(source, destination, **fields) / UDP(sport=port, dport=40001), size)


def echo_request(source, destination, size=None, **fields):
    layer = ICMP if version_of(destination) == 4 else ICMPv6EchoRequest
    return _filled(ip(source, destination, **fields) / layer(id=7, seq=1), size)


def echo_reply_to(request):
    """The ICMP message that answers, without its IP header."""
    layer = ICMP(type="echo-reply", id=7, seq=1) if request.version == 4 else ICMPv6EchoReply(id=7, seq=1)
    return bytes(ip(request.dst, request.src) / layer / request[Raw])[HEADER_SIZE[request.version]:]


def forwarded(packet):
    """The bytes that a router makes of it."""
    aged = packet.copy()
    if aged.version == 4:
        aged.ttl -= 1
    else:
        aged.hlim -= 1
    return bytes(aged)


def icmp_message(packet):
    """The bytes after the IP header of an ICMP packet, and none of any other."""
    protocol = packet.proto if isinstance(packet, IP) else packet.nh if isinstance(packet, IPv6) else None
    if protocol is None or protocol != ICMP_PROTOCOL[packet.version]:
        return b""
    return bytes(packet)[HEADER_SIZE[packet.version]:]


def has_valid_checksums(packet):
    """Of the IP header and of the message in it, as Scapy computes them."""
    fresh = packet.copy()
    for layer in fresh, fresh.payload:
        for field in {"chksum", "cksum"} & layer.fields.keys():
            layer.delfieldval(field)
    return bytes(fresh) == bytes(packet)


def solicited_node(address):
    return str(ip_address(ip_address("ff02::1:ff00:0").packed[:13] + ip_address(address).packed[13:]))


def multicast_mac(group):
    packed = ip_address(group).packed
    if group == BROADCAST:
        return "ff:ff:ff:ff:ff:ff"
    if len(packed) == 4:
        return "01:00:5e:" + bytes([packed[1] & 0x7F, *packed[2:]]).hex(":")
    return "33:33:" + packed[12:].hex(":")


def arp(operation, sender_link, sender, target, target_link=None):
    """In the form of RFC 826 or of RFC 4391, by the size of the link address."""
    size = len(octets(sender_link))
    form = (lambda address: address) if size == 6 else octets
    return ARP(hwtype=1 if size == 6 else 32, hwlen=size, plen=4, op=operation, hwsrc=form(sender_link), psrc=sender,
               hwdst=form(target_link or bytes(size).hex(":")), pdst=target)


def link_option(kind, link_address):
    address = octets(link_address)
    return Raw(bytes([kind, 1] if len(address) == 6 else [kind, 3, 0, 0]) + address)


def solicitation(link_address, source, target, destination=None):
    """An ARP request or a neighbour solicitation."""
    if version_of(target) == 4:
        return arp(ARP_REQUEST, link_address, source, target)
    return (ip(source, destination or solicited_node(target), hops=255) / ICMPv6ND_NS(tgt=target)
            / link_option(SOURCE_LINK_ADDRESS, link_address))


def advertisement(link_address, address, asker_link, asker, router=False):
    """An ARP reply or a solicited neighbour advertisement."""
    if version_of(address) == 4:
        return arp(ARP_REPLY, link_address, address, asker, asker_link)
    return (ip(address, asker, hops=255) / ICMPv6ND_NA(tgt=address, R=router, S=1, O=1)
            / link_option(TARGET_LINK_ADDRESS, link_address))


def announcement(link_address, address, router=False):
    """A gratuitous ARP request or an unsolicited neighbour advertisement."""
    if version_of(address) == 4:
        return arp(ARP_REQUEST, link_address, address, address)
    return (ip(address, ALL_NODES, hops=255) / ICMPv6ND_NA(tgt=address, R=router, S=0, O=1)
            / link_option(TARGET_LINK_ADDRESS, link_address))


def same_message(seen, expected):
    """Equal in every byte, but for IPv6's traffic class and flow label, which the sender may choose."""
    start = 4 if isinstance(expected, IPv6) else 0
    return type(seen) is type(expected) and bytes(seen)[start:] == bytes(expected)[start:]


def asks_for(packet, address):
    if isinstance(packet, ARP):
        return packet.op == ARP_REQUEST and packet.pdst == address != packet.psrc
    return isinstance(packet.payload, ICMPv6ND_NS) and packet.payload.tgt == address
