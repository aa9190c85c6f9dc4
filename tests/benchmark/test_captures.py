"""The captures, as Scapy reads them."""
from collections import Counter

import pytest
from scapy.contrib.roce import BTH
from scapy.layers.inet import IP, UDP
from scapy.layers.l2 import Ether
from scapy.utils import rdpcap

from gwbench.captures import write_capture

DETH_AND_IPOIB = 12


def frames_of(folder, framing, size):
    return [packet.original for packet in rdpcap(str(write_capture(folder, framing, size).path))]


def test_imix_has_its_mix_and_its_flows(tmp_path):
    frames = frames_of(tmp_path, "lan", "imix")
    assert Counter(len(frame) + 4 for frame in frames) == {64: 7 * 64, 594: 4 * 64, 1518: 64}
    packets = [Ether(frame) for frame in frames]
    assert len({(packet[IP].dst, packet[UDP].sport) for packet in packets}) == 256
    assert len({packet[IP].dst for packet in packets}) == 250


@pytest.mark.parametrize("size", ["64", "65", "1518"])
def test_roce_carries_the_lans_packets_with_right_checksums(tmp_path, size):
    pairs = list(zip(frames_of(tmp_path, "roce", size), frames_of(tmp_path, "lan", size), strict=True))
    for frame, lan_frame in pairs[::15]:
        assert len(lan_frame) + 4 == int(size)
        packet, inner = Ether(frame), Ether(lan_frame)
        assert bytes(packet[BTH].payload)[DETH_AND_IPOIB:] == lan_frame[14:] + bytes(packet[BTH].padcount)
        assert len(packet[BTH].payload) % 4 == 0
        del packet[BTH].icrc, packet[IP].chksum, packet[IP].len, packet[UDP].len, inner[IP].chksum, inner[IP].len
        assert (bytes(packet), bytes(inner)) == (frame, lan_frame)
