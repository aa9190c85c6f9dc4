"""Others' software reads what the gateway sends, and the gateway reads what others' hardware sent."""
import json
from collections import Counter
from contextlib import closing

import pytest
from scapy.contrib.roce import BTH
from scapy.layers.inet import IP
from scapy.utils import RawPcapReader, RawPcapWriter

from harness.environment import CAPTURES, isthmus, run
from harness.packets import VERSIONS, IcmpError
from harness.roce import UD_SEND_ONLY, Datagram, Framing, address_in, icrc
from harness.site import Site, with_prefix
from harness.wire import Frame

ETHERNET = 1
CM_REQUEST, CM_DISCONNECT_REQUEST = 0x10, 0x15
FOREIGN_CAPTURES = {
    "rocev1_mlx_rc_send.pcap": 250, "rocev2_mlx_cm_write.pcap": 17, "rocev2_rxe_atomic.pcap": 10,
    "rocev2_rxe_rping.pcap": 65, "rocev2_rxe_ud.pcap": 10, "vectors_mlx_rxe_interop.pcap": 4,
    "vectors_scapy_cnp_v1_ipv6.pcap": 4,
}


class Recording:
    """Every kind of frame that a gateway sends on its fabric."""

    def __init__(self, lab, framing, vlan):
        site = Site(lab, framing, vlan)
        recorder = lab.wire(site.namespace, "node")
        site.start()
        for version in VERSIONS:
            site.newcomer("ipoib").resolve(version)
            site.node.ping(version)
            for size in range(100, 104):
                site.host.reach(site.node, version, size=size)
            expired, wanted = site.node.udp(site.host.address[version], hops=1), site.newcomer("ipoib")
            site.node.send(expired)
            site.node.expect_error(IcmpError.TIME_EXCEEDED, expired)
            site.host.send(site.host.udp(wanted.address[version]))
            wanted.expect_solicitation(version)
        self.frames = recorder.take_all(lambda frame: frame.source == site.node.gateway_mac and frame)
        self.datagrams = [datagram for datagram in map(Datagram.parse, self.frames) if datagram]
        self.path = lab.folder / f"{site.gateway.name}.pcap"
        with RawPcapWriter(str(self.path), linktype=ETHERNET) as capture:
            for frame in self.frames:
                capture.write(bytes(frame))


@pytest.fixture(scope="module", params=[(Framing.V1, 100), (Framing.V2_IPV4, None), (Framing.V2_IPV6, 100)],
                ids=lambda link: str(link[0]))
def recording(shared_lab, request):
    with shared_lab.nested() as lab:
        return Recording(lab, *request.param)


def test_tshark_reads_ip_over_infiniband(recording):
    fields = ["frame.protocols", "_ws.malformed", "_ws.expert.severity", "infiniband.bth.opcode",
              "infiniband.bth.p_key", "infiniband.bth.destqp", "infiniband.deth.q_key", "infiniband.deth.srcqp"]
    # RoCEv2 leaves the UDP checksum zero over IPv6 too, as the ICRC covers the packet.
    options = ["-oip.check_checksum:TRUE", "-oudp.ignore_ipv6_zero_checksum:TRUE"]
    output = run("tshark", "-n", "-r", recording.path, *options, "-Tfields", *(f"-e{field}" for field in fields)).stdout
    rows = [line.split("\t") for line in output.splitlines()]
    assert len(rows) == len(recording.frames)
    error = str(0x800000)
    assert [row for row in rows if row[1] or error in row[2]] == []

    transport = [row for row in rows if ":infiniband" in row[0]]
    assert [[int(value, 0) for value in row[3:]] for row in transport] == [
        [UD_SEND_ONLY, sent.pkey, sent.destination_qpn, sent.qkey, sent.source_qpn] for sent in recording.datagrams]
    carried = {tuple(row[0].split(":infiniband:")[1].removeprefix("ethertype:").split(":")[:2]) for row in transport}
    assert carried == {("arp",), ("ip", "icmp"), ("ip", "udp"), ("ipv6", "icmpv6"), ("ipv6", "udp")}


def test_decode_verifies_what_the_gateway_sends(recording):
    lines = isthmus("decode", recording.path, "--json", check=True).stdout.splitlines()
    assert [(packet["dest_qp"], packet["icrc"]) for packet in map(json.loads, lines)] == [
        (sent.destination_qpn, "ok") for sent in recording.datagrams]


def test_scapy_computes_the_same_icrc(lab):
    """It knows the ICRC of RoCEv2 over IPv4 only."""
    site = Site(lab).start()
    for size in 60, 61, 62, 63, 1500:
        sent = site.host.reach(site.node, size=size).frame.payload
        rebuilt = IP(sent)
        rebuilt[BTH].icrc = None
        assert bytes(rebuilt) == sent

        packet = site.node.udp(site.host.address[4], size=size)
        datagram = site.node.datagram(packet)
        datagram[BTH].icrc = None
        site.node.underlay.send(datagram)
        site.host.expect_forwarded(packet)


def destination_of(frame):
    framing = Framing.of(frame)
    address = frame.payload[16:20] if framing is Framing.V2_IPV4 else frame.payload[24:40]
    return address_in(address), frame.destination, framing.version


def is_for_manager(frame):
    bth = frame.payload[Framing.of(frame).bth_offset:]
    return bth[0] == UD_SEND_ONLY and int.from_bytes(bth[5:8], "big") == 1


def icrc_offset(frame):
    if Framing.of(frame) is Framing.V2_IPV4:
        return int.from_bytes(frame.payload[2:4], "big") - 4
    return int.from_bytes(frame.payload[4:6], "big") + 40 - 4


def fate_of(frame):
    """Each of these reasons lies behind the ICRC check."""
    bth = frame.payload[Framing.of(frame).bth_offset:]
    if is_for_manager(frame) and (attribute := int.from_bytes(bth[36:38], "big")) != CM_REQUEST:
        return None if attribute == CM_DISCONNECT_REQUEST else "mad_unsolicited"
    if bth[0] != UD_SEND_ONLY:
        return "unknown_qp" if bth[0] < 0x20 or bth[0] == 0x81 else "unsupported_opcode"
    return "no_connection_manager" if int.from_bytes(bth[5:8], "big") == 1 else "unknown_qp"


@pytest.mark.skipif(not CAPTURES.is_dir(), reason=f"no public captures in {CAPTURES}; set ISTHMUS_CAPTURES")
@pytest.mark.parametrize("name", FOREIGN_CAPTURES)
class TestForeignFrames:
    @pytest.fixture(scope="class")
    def captures(self):
        def roce_frames(name):
            with closing(RawPcapReader(str(CAPTURES / name))) as capture:
                return [frame for frame in (Frame.parse(data) for data, _ in capture) if Framing.of(frame)]

        return {name: roce_frames(name) for name in FOREIGN_CAPTURES}

    @pytest.fixture(scope="class")
    def site(self, shared_lab, captures):
        """It has a GID entry for every destination in the captures."""
        destinations = sorted({destination_of(frame) for frames in captures.values() for frame in frames})
        # The connection manager answers some frames, so it needs the way back.
        senders = {destination_of(frame)[0]: {IP(frame.payload).src: frame.source}
                   for frames in captures.values() for frame in filter(is_for_manager, frames)}
        entries = {f"foreign{number}": {"address": with_prefix(address), "mac": mac, "roce": version,
                                        "neighbors": senders.get(address)}
                   for number, (address, mac, version) in enumerate(destinations)}
        return Site(shared_lab).start({"ports": {"fabric": {"gids": entries}}})

    def test_the_harness_computes_their_icrc(self, captures, name):
        assert len(captures[name]) == FOREIGN_CAPTURES[name]
        for frame in captures[name]:
            end = icrc_offset(frame)
            assert icrc(Framing.of(frame), frame.payload[:end]) == frame.payload[end:end + 4]

    def test_they_get_past_the_icrc_check(self, site, captures, name):
        with site.gateway.dropping(**Counter(filter(None, map(fate_of, captures[name])))):
            site.node.wire.send(*captures[name])

    def test_they_do_not_with_a_flipped_bit(self, site, captures, name):
        with site.gateway.dropping("bad_icrc", len(captures[name])):
            for frame in captures[name]:
                damaged = bytearray(frame.payload)
                damaged[icrc_offset(frame) - 1] ^= 0x10
                site.node.wire.send(frame._replace(payload=bytes(damaged)))
