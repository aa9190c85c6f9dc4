"""RoCE's three framings, the ICRC, and IPoIB's addresses, written from the specifications."""
import struct
import zlib
from enum import Enum
from ipaddress import ip_address, ip_network
from typing import NamedTuple

from scapy.contrib.roce import BTH
from scapy.layers.inet import IP, UDP
from scapy.layers.inet6 import IPv6
from scapy.packet import Raw

from harness.packets import BROADCAST, dissect

ROCE_PORT = 4791
NEXT_IS_BTH = 0x1B
UD_SEND_ONLY = 0x64
MULTICAST_QPN = 0xFFFFFF
DEFAULT_PKEY, DEFAULT_QKEY, DEFAULT_GROUP_RANGE = 0xFFFF, 0x0B1B, "239.192.0.0/14"

_GRH_VARIANT = {0: 0x0F, 1: 0xFF, 2: 0xFF, 3: 0xFF, 7: 0xFF}


class Framing(Enum):
    """The EtherType, where the BTH starts, and the bits before it that the ICRC leaves out, by their offset."""
    V1 = 0x8915, 40, _GRH_VARIANT
    V2_IPV4 = 0x0800, 28, dict.fromkeys([1, 8, 10, 11, 26, 27], 0xFF)
    V2_IPV6 = 0x86DD, 48, _GRH_VARIANT | {46: 0xFF, 47: 0xFF}

    def __init__(self, ether_type, bth_offset, variant_bits):
        self.ether_type = ether_type
        self.bth_offset = bth_offset
        self.variant_bits = variant_bits | {bth_offset + 4: 0xFF}

    def __str__(self):
        return self.name.lower()

    @property
    def version(self):
        return "v1" if self is Framing.V1 else "v2"

    @classmethod
    def of(cls, frame):
        """None unless the frame is RoCE."""
        framing = next((framing for framing in cls if framing.ether_type == frame.type), None)
        if framing in (None, cls.V1):
            return framing
        protocol = frame.payload[9 if framing is cls.V2_IPV4 else 6]
        port = frame.payload[framing.bth_offset - 6:framing.bth_offset - 4]
        return framing if protocol == 17 and port == struct.pack("!H", ROCE_PORT) else None


def gid_of(address):
    return ip_address(address if ":" in address else f"::ffff:{address}")


def address_in(packed):
    address = ip_address(packed)
    return str(getattr(address, "ipv4_mapped", None) or address)


def link_address(qpn, address):
    return (struct.pack("!I", qpn) + gid_of(address).packed).hex(":")


def mgid(group, pkey=DEFAULT_PKEY):
    """RFC 4391 section 4."""
    address = ip_address(group)
    if address.version == 6:
        signature, low_bits = 0x601B, int(address) % (1 << 80)
    else:
        signature, low_bits = 0x401B, int(address) % (1 << (32 if group == BROADCAST else 28))
    return str(ip_address(struct.pack("!HHH", 0xFF12, signature, pkey | 0x8000) + low_bits.to_bytes(10, "big")))


def underlay_group(framing, group_mgid, group_range=DEFAULT_GROUP_RANGE):
    if framing is not Framing.V2_IPV4:
        return group_mgid
    groups = ip_network(group_range)
    return str(groups[zlib.crc32(ip_address(group_mgid).packed) % groups.num_addresses])


def icrc(framing, packet):
    """Of a packet from its network header up to the ICRC."""
    masked = bytearray(packet)
    for offset, bits in framing.variant_bits.items():
        masked[offset] |= bits
    return struct.pack("<I", zlib.crc32(b"\xff" * 8 + masked))


def build_datagram(framing, source, destination, source_qpn, destination_qpn, pkey, qkey, payload):
    """A Scapy packet, so that a test can change any field before it is sealed."""
    if framing is Framing.V1:
        network = IPv6(src=str(gid_of(source)), dst=str(gid_of(destination)), nh=NEXT_IS_BTH)  # a GRH has this layout
    else:
        network = IP(flags="DF") if framing is Framing.V2_IPV4 else IPv6()
        network.src, network.dst = source, destination
        network /= UDP(sport=0xC000, dport=ROCE_PORT, chksum=0)
    pad = -len(payload) % 4
    bth = BTH(opcode=UD_SEND_ONLY, padcount=pad, pkey=pkey, dqpn=destination_qpn, icrc=0)
    return network / bth / Raw(struct.pack("!II", qkey, source_qpn) + payload + bytes(pad))


def seal(framing, packet):
    unsealed = bytes(packet)[:-4]
    return unsealed + icrc(framing, unsealed)


class Datagram(NamedTuple):
    framing: Framing
    source: str
    destination: str
    traffic_class: int
    source_port: int | None
    source_qpn: int
    destination_qpn: int
    pkey: int
    qkey: int
    payload: bytes

    @property
    def packet(self):
        """What follows the IPoIB header."""
        return dissect(int.from_bytes(self.payload[:2], "big"), self.payload[4:])

    @classmethod
    def parse(cls, frame):
        """None unless the frame is RoCE. Every datagram that any test receives has to pass these checks."""
        framing, packet = Framing.of(frame), frame.payload
        if framing is None:
            return None
        if framing is Framing.V2_IPV4:
            traffic_class, size, source, destination = struct.unpack_from("!xBH8x4s4s", packet)
        else:
            first_word, length, source, destination = struct.unpack_from("!IH2x16s16s", packet)
            traffic_class, size = first_word >> 20 & 0xFF, 40 + length
        port = None if framing is Framing.V1 else struct.unpack_from("!H", packet, framing.bth_offset - 8)[0]
        opcode, flags, pkey, to_qpn, qkey, from_qpn = struct.unpack_from("!BBHI4xII", packet, framing.bth_offset)
        padded, pad = packet[framing.bth_offset + 20:-4], flags >> 4 & 3
        assert size == len(packet) and len(padded) % 4 == 0 and padded.endswith(bytes(pad)), frame
        assert opcode == UD_SEND_ONLY, frame
        assert packet[-4:] == icrc(framing, packet[:-4]), frame
        return cls(framing, address_in(source), address_in(destination), traffic_class, port, from_qpn, to_qpn, pkey,
                   qkey, padded[:len(padded) - pad])
