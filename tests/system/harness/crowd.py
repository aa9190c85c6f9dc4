"""Tens of thousands of IPoIB peers on RoCEv2 over IPv4, each on a node of its own.

Scapy is far too slow for so many, so their frames are patched copies of the first peer's. Peers are numbered from 0.
"""
import struct
from collections import Counter
from ipaddress import ip_address

from harness import packets, roce

FIRST_ADDRESS, FIRST_GID = int(ip_address("10.1.0.0")), int(ip_address("172.17.0.0"))
GATEWAY_ADDRESS, GATEWAY_GID = "10.0.0.1", "172.16.0.1"
# The link has room for 10.2.0.0/16, where nobody lives.
FIRST_DEAD_ADDRESS = int(ip_address("10.2.0.0"))
CHANGES_TO_SITE = {
    "ports": {"fabric": {"gids": {"main": {"address": f"{GATEWAY_GID}/15", "neighbors": None}}}},
    "interfaces": {"ib0": {"addresses": [f"{GATEWAY_ADDRESS}/14"], "neighbors": None}},
}

# Offsets in a frame.
NETWORK, IPOIB, INNER = 14, 62, 66
ARP, IPV4 = b"\x08\x06", b"\x08\x00"


def mac_of(number):
    return b"\x02\x01" + (FIRST_GID + number).to_bytes(4, "big")


def number_at(frame, offset):
    return int.from_bytes(frame[offset:offset + 4], "big")


def with_address(frame, offset, address):
    """Changes an address in the IPv4 header that follows the Ethernet header."""
    changed = bytearray(frame)
    struct.pack_into("!I", changed, NETWORK + offset, address)
    struct.pack_into("!H", changed, NETWORK + 10, 0)
    struct.pack_into("!H", changed, NETWORK + 10, -int.from_bytes(changed[NETWORK:NETWORK + 20], "big") % 0xFFFF)
    return changed


class Crowd:
    """Answers ARP, on the link and on the underlay, while it waits for packets."""

    def __init__(self, site, size):
        self.size = size
        self.broadcast_requests = Counter()  # by the address that was asked for, as a number
        self._wire = site.node.wire
        first = site.node.but(address={4: str(ip_address(FIRST_ADDRESS))}, gateway_address={4: GATEWAY_ADDRESS},
                              gid=str(ip_address(FIRST_GID)), gateway_gid=GATEWAY_GID, mac=mac_of(0).hex(":"))
        self._packet = bytes(site.host.frame(site.host.udp(first.address[4])))
        self._reply, self._underlay_reply = (
            bytes(peer.frame(packets.advertisement(peer.link_address, peer.address[4], peer.gateway_link_address,
                                                   peer.gateway_address[4])))
            for peer in (first, first.underlay))

    def frame_to(self, address):
        """For the site's host to send."""
        return with_address(self._packet, 16, address)

    def expect_packets(self, numbers):
        """One for each of these peers, at its own MAC and GID."""
        waiting = set(numbers)
        for frame in self._wire.stream(lambda: f"packets to {len(waiting)} peers, such as number {min(waiting)}"):
            if frame[12:14] == ARP:
                self._answer(frame, number_at(frame, NETWORK + 24), FIRST_GID, self._reply_on_underlay)
            elif frame[IPOIB:IPOIB + 2] == ARP:
                self._answer(frame, number_at(frame, INNER + 52), FIRST_ADDRESS, self._reply_on_link)
            elif frame[IPOIB:IPOIB + 2] == IPV4:
                number = number_at(frame, INNER + 16) - FIRST_ADDRESS
                assert (frame[:6], number_at(frame, NETWORK + 16)) == (mac_of(number), FIRST_GID + number)
                waiting.remove(number)
                if not waiting:
                    return

    def _answer(self, request, target, first, reply):
        self.broadcast_requests[target] += request[0] & 1
        if 0 <= target - first < self.size:
            self._wire.send(reply(target - first))

    def _reply_on_underlay(self, number):
        frame = bytearray(self._underlay_reply)
        frame[6:12] = mac_of(number)
        struct.pack_into("!6sI", frame, NETWORK + 8, mac_of(number), FIRST_GID + number)
        return frame

    def _reply_on_link(self, number):
        frame = with_address(self._reply, 12, FIRST_GID + number)
        frame[6:12] = mac_of(number)
        struct.pack_into("!II", frame, INNER + 24, FIRST_GID + number, FIRST_ADDRESS + number)
        frame[-4:] = roce.icrc(roce.Framing.V2_IPV4, frame[NETWORK:-4])
        return frame
