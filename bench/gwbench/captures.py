"""The traffic, as pcap files. A size is that of the Ethernet frame on the LAN, with its FCS."""
import math
import socket
import struct
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from gwbench.addresses import (FAR_LAN, GATEWAY, GATEWAY_QPN, HOSTS, NEAR_LAN, PEER_QPN, QKEY, SENDER, UNDERLAY, VNI,
                               mac)

IMIX = "imix"
FLOWS = 256
SMALLEST, LARGEST = 64, 1518
FCS = 4
PREAMBLE_AND_GAP = 20

# Seven, four and one of twelve, spread out.
_IMIX_SIZES = (64, 594, 64, 64, 594, 64, 1518, 64, 594, 64, 594, 64)
_ETHERNET, _IP, _UDP = 14, 20, 8
_ROCE_PORT, _VXLAN_PORT, _DISCARD_PORT = 4791, 4789, 9
_UD_SEND_ONLY = 0x64
# Of the IP header's TOS, TTL and checksum, the UDP checksum, and the BTH's congestion bits.
_VARIANT_OFFSETS = (1, 8, 10, 11, _IP + 6, _IP + 7, _IP + _UDP + 4)


def lan_sizes(size: str) -> tuple[int, ...]:
    return _IMIX_SIZES if size == IMIX else (int(size),)


def mean_lan_size(size: str) -> float:
    return sum(lan_sizes(size)) / len(lan_sizes(size))


def _datagram(source: str, destination: str, ports: tuple[int, int], payload: bytes) -> bytes:
    header = bytearray(struct.pack("!BxH2xHBB2x", 0x45, _IP + _UDP + len(payload), 0x4000, 64, socket.IPPROTO_UDP))
    header += socket.inet_aton(source) + socket.inet_aton(destination)
    header[10:12] = (-int.from_bytes(header, "big") % 0xFFFF).to_bytes(2, "big")
    return bytes(header) + struct.pack("!3H2x", *ports, _UDP + len(payload)) + payload


def _to_gateway(network: str, host: int, packet: bytes) -> bytes:
    return bytes.fromhex((mac(network, GATEWAY) + mac(network, host)).replace(":", "")) + b"\x08\x00" + packet


def _host_of(flow: int) -> int:
    return HOSTS[flow % len(HOSTS)]


def _in_underlay(flow: int, port: int, payload: bytes) -> bytes:
    return _datagram(f"{UNDERLAY}.{_host_of(flow)}", f"{UNDERLAY}.{GATEWAY}", (0xC000 + flow, port), payload)


def _lan_frame(_flow: int, packet: bytes) -> bytes:
    return _to_gateway(NEAR_LAN, SENDER, packet)


def _roce_frame(flow: int, packet: bytes) -> bytes:
    pad = -len(packet) % 4
    bth = struct.pack("!BBHII", _UD_SEND_ONLY, pad << 4, 0xFFFF, GATEWAY_QPN, flow)
    deth = struct.pack("!II", QKEY, PEER_QPN)
    ipoib = struct.pack("!H2x", 0x0800)
    outer = bytearray(_in_underlay(flow, _ROCE_PORT, bth + deth + ipoib + packet + bytes(pad + 4)))
    covered = bytes(0xFF if offset in _VARIANT_OFFSETS else byte for offset, byte in enumerate(outer[:-4]))
    absent_lrh = b"\xff" * 8
    outer[-4:] = zlib.crc32(absent_lrh + covered).to_bytes(4, "little")
    return _to_gateway(UNDERLAY, _host_of(flow), bytes(outer))


def _vxlan_frame(flow: int, packet: bytes) -> bytes:
    header = struct.pack("!B3xI", 0x08, VNI << 8)
    return _to_gateway(UNDERLAY, _host_of(flow), _in_underlay(flow, _VXLAN_PORT, header + _lan_frame(flow, packet)))


_FRAMINGS: dict[str, Callable[[int, bytes], bytes]] = {"lan": _lan_frame, "roce": _roce_frame, "vxlan": _vxlan_frame}


@dataclass(frozen=True)
class Capture:
    path: Path
    lengths: tuple[int, ...]  # of its frames, which have no FCS

    @property
    def needs_jumbo_frames(self) -> bool:
        return max(self.lengths) + FCS > LARGEST


def write_capture(folder: Path, framing: str, size: str) -> Capture:
    sizes = lan_sizes(size)
    frames = []
    for number in range(math.lcm(FLOWS, len(sizes))):
        flow = number % FLOWS
        length = sizes[number % len(sizes)] - _ETHERNET - _IP - _UDP - FCS
        payload = bytes((number + offset) % 256 for offset in range(length))
        packet = _datagram(f"{NEAR_LAN}.{SENDER}", f"{FAR_LAN}.{_host_of(flow)}", (10000 + flow, _DISCARD_PORT),
                           payload)
        frames.append(_FRAMINGS[framing](flow, packet))

    path = folder / f"{framing}-{size}.pcap"
    header = struct.pack("<IHH8xII", 0xA1B2C3D4, 2, 4, 0xFFFF, 1)
    path.write_bytes(header + b"".join(struct.pack("<8xII", len(frame), len(frame)) + frame for frame in frames))
    return Capture(path, tuple(map(len, frames)))
