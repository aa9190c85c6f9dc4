"""The frames of each flood, as strangers would send them to the subject."""
import struct
import zlib
from collections.abc import Callable
from functools import cache
from ipaddress import ip_address

from iblab import link as lab_link
from iblab import mads, packets
from iblab.status import PortStatus

from gwsoak import layout
from gwsoak.layout import SUBJECT, lan_address

STRANGERS = 1000  # always the same, so that the tables which they fill have a level to settle at
_ICMP, _IGMP, _UDP, _ICMPV6, _VRRP = 1, 2, 17, 58, 112
_BROADCAST = b"\xff" * 6
_ROUTER_ALERT = {4: bytes.fromhex("94040000"), 6: bytes([_ICMPV6, 0, 5, 2, 0, 0, 1, 0])}


def _packed(address: str) -> bytes:
    return ip_address(address).packed


def _subject_mac(port: str) -> bytes:
    return bytes.fromhex(layout.mac(SUBJECT, port).replace(":", ""))


def _mac(stranger: int) -> bytes:
    return struct.pack("!HI", 0x0266, stranger)


def _address(version: int, stranger: int) -> str:
    return lan_address(SUBJECT, version, 0x1000 + stranger)


def _with_checksum(message: bytes, offset: int, pseudo_header: bytes = b"") -> bytes:
    total = int.from_bytes(pseudo_header + message + bytes(len(message) % 2), "big") % 0xFFFF
    return message[:offset] + struct.pack("!H", 0xFFFF - total) + message[offset + 2:]


def _ip(source: str, destination: str, protocol: int, message: bytes, hops: int = 64, alert: bool = False) -> bytes:
    """With the EtherType before it, and the message's checksum filled in."""
    ends = _packed(source) + _packed(destination)
    pseudo_header = ends + struct.pack("!HH", protocol, len(message))
    if protocol in (_ICMP, _IGMP):
        message = _with_checksum(message, 2)
    elif protocol in (_ICMPV6, _VRRP):
        message = _with_checksum(message, 2 if protocol == _ICMPV6 else 6, pseudo_header)
    if ":" in source:
        message = _ROUTER_ALERT[6] * alert + message
        return struct.pack("!HIHBB", 0x86DD, 6 << 28, len(message), 0 if alert else protocol, hops) + ends + message
    size = 20 + 4 * alert
    header = struct.pack("!BxHIBBxx", 0x40 | size // 4, size + len(message), 0x4000, hops, protocol) + ends
    return b"\x08\x00" + _with_checksum(header + _ROUTER_ALERT[4] * alert, 10) + message


def _udp(source_port: int, destination_port: int, payload: bytes) -> bytes:
    return struct.pack("!HHHxx", source_port, destination_port, 8 + len(payload)) + payload


def _on_lan(stranger: int, source: str, destination: str, protocol: int, message: bytes, hops: int = 64,
            alert: bool = False) -> bytes:
    to = ip_address(destination)
    group_mac = b"\x33\x33" + to.packed[12:] if to.version == 6 else b"\x01\x00\x5e" + to.packed[1:]
    to_mac = _BROADCAST if destination == "255.255.255.255" else group_mac if to.is_multicast else _subject_mac("lan")
    return to_mac + _mac(stranger) + _ip(source, destination, protocol, message, hops, alert)


def arp(stranger: int) -> bytes:
    return (_BROADCAST + _mac(stranger) + struct.pack("!HHHBBH", 0x0806, 1, 0x0800, 6, 4, 1) + _mac(stranger)
            + _packed(_address(4, stranger)) + bytes(6) + _packed(lan_address(SUBJECT, 4)))


def solicitation(stranger: int) -> bytes:
    message = struct.pack("!B7x16sBB6s", 135, _packed(lan_address(SUBJECT, 6)), 1, 1, _mac(stranger))
    return _on_lan(stranger, _address(6, stranger), "ff02::1:ff00:1", _ICMPV6, message, 255)


def router_solicitation(stranger: int) -> bytes:
    return _on_lan(stranger, f"fe80::1:{stranger:x}", "ff02::2", _ICMPV6, struct.pack("!B7x", 133), 255)


def echo(stranger: int) -> bytes:
    """From the host, which the subject knows, so that each costs it one answer."""
    version = layout.VERSIONS[stranger % 2]
    protocol, kind = (_ICMP, 8) if version == 4 else (_ICMPV6, 128)
    return _on_lan(stranger, layout.host_address(SUBJECT, version, layout.ROCE_UD), lan_address(SUBJECT, version),
                   protocol, struct.pack("!B3xI", kind, stranger))


def igmp(stranger: int) -> bytes:
    group = f"239.1.0.{stranger % 32}"
    return _on_lan(stranger, _address(4, stranger), group, _IGMP, b"\x16\0\0\0" + _packed(group), 1, alert=True)


def mld(stranger: int) -> bytes:
    group = f"ff05::1:{stranger % 32:x}"
    return _on_lan(stranger, f"fe80::1:{stranger:x}", group, _ICMPV6, struct.pack("!B7x16s", 131, _packed(group)), 1,
                   alert=True)


def dhcp(stranger: int) -> bytes:
    discover = struct.pack("!BBBxI20x16s192x", 1, 1, 6, stranger, _mac(stranger)) + bytes.fromhex("63825363 350101 ff")
    return _on_lan(stranger, "0.0.0.0", "255.255.255.255", _UDP, _udp(68, 67, discover))


def vrrp(stranger: int) -> bytes:
    """Of a lower priority than the subject's."""
    message = struct.pack("!BBBBHxx4s", 0x31, layout.VRRP_ID, 50, 1, 20, _packed(lan_address(SUBJECT, 4, 2)))
    return _on_lan(stranger, _address(4, stranger), "224.0.0.18", _VRRP, message, 255)


def scan(stranger: int) -> bytes:
    """Mostly of RoCE: on InfiniBand each address costs the lab's switch a broadcast, or OpenSM a join."""
    version = layout.VERSIONS[stranger % 2]
    link = layout.IB_UD if stranger % 50 < 2 else layout.ROCE_UD
    return _on_lan(stranger, layout.host_address(SUBJECT, version, link), link.address(version, 0x1000 + stranger),
                   _UDP, _udp(9, 9, b"scan"))


def _connection_request(stranger: int, link: layout.Link, lids: tuple[int, int], gids: bytes) -> bytes:
    """A REQ for the link's connected mode, whose REP nobody will answer."""
    number = 0x10000 + stranger
    return (struct.pack("!BBBB4xQH6x", 1, 0x07, 2, 0x03, number, 0x10)
            + struct.pack("!I4xQQ8xI", number, 1 << 60 | layout.qpn(SUBJECT, link), number, number << 8)
            + struct.pack("!4xIIHBBHH", 16 << 3, 16 << 3 | 7, link.pkey, 3 << 4 | 7, 3 << 4, *lids) + gids
            + struct.pack("!IBBBB44xII", 3, 0, 64 * (link.port == "roce"), 0, 14 << 3, number, 2048)).ljust(256, b"\0")


def roce_request(stranger: int) -> bytes:
    source, destination = layout.underlay_address(100 + stranger % 16), layout.underlay_address(SUBJECT + 1)
    gids = _packed(f"::ffff:{source}") + _packed(f"::ffff:{destination}")
    datagram = (struct.pack("!BxHIIII", 0x64, layout.ROCE_RC.pkey, packets.GSI_QPN, 0, packets.GSI_QKEY,
                            packets.GSI_QPN) + _connection_request(stranger, layout.ROCE_RC, (0xFFFF, 0xFFFF), gids))
    unsealed = _ip(source, destination, _UDP, _udp(0xC000, 4791, datagram + bytes(4)))[:-4]
    invariant = bytearray(unsealed[2:])
    for offset in 1, 8, 10, 11, 26, 27, 32:
        invariant[offset] = 0xFF
    return _subject_mac("roce") + _mac(stranger) + unsealed + struct.pack("<I", zlib.crc32(b"\xff" * 8 + invariant))


def infiniband_mads(sender: PortStatus, subject: PortStatus) -> Callable[[int], bytes]:
    """Connection requests, and answers of an SA that was not asked, by turns."""
    def frame(stranger: int) -> bytes:
        mad = (_connection_request(stranger, layout.IB_RC, (sender.lid, subject.lid),
                                   sender.gid.packed + subject.gid.packed) if stranger % 2 else
               struct.pack("!BBBB4xQH238x", 1, mads.SA_CLASS, 2, 0x81, stranger, mads.Attribute.PATH_RECORD))
        return (_BROADCAST + _mac(stranger) + struct.pack("!H", lab_link.PACKET_TYPE)
                + packets.packet_around(mad, sender.lid, subject.lid, 0))

    return frame


ON_LAN = arp, solicitation, router_solicitation, echo, igmp, mld, dhcp, vrrp, scan


@cache
def frames(kind: Callable[[int], bytes]) -> list[bytes]:
    return [kind(stranger) for stranger in range(STRANGERS)]
