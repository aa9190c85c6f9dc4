"""`isthmus decode` against public captures, tshark, and packets whose CRCs are computed here."""
import json
import os
import select
import struct
import subprocess
import zlib
from pathlib import Path

import pytest
from scapy.contrib.roce import AETH, BTH
from scapy.layers.inet import IP, UDP, IPOption_Router_Alert
from scapy.layers.inet6 import IPv6
from scapy.utils import RawPcapReader

ROOT = Path(__file__).resolve().parents[2]
ISTHMUS = os.environ.get("ISTHMUS", ROOT / "build/isthmus")
CAPTURES = Path(os.environ.get("ISTHMUS_CAPTURES", ROOT.parent / "shared/captures"))
needs_captures = pytest.mark.skipif(not CAPTURES.is_dir(), reason=f"no public captures in {CAPTURES}")

ETHERNET, RAW_IP, COOKED_V1, ERF, RAW_IPV4, RAW_IPV6, INFINIBAND, COOKED_V2 = 1, 101, 113, 197, 228, 229, 247, 276

# Frames, and the transport packets among them.
COUNTS = {
    "ib_sample_ipoib_cm.pcap": (43, 43),
    "ipoib_linktype242.pcap": (30, 0),
    "rocev1_mlx_rc_send.pcap": (250, 250),
    "rocev2_mlx_cm_write.pcap": (17, 17),
    "rocev2_rxe_atomic.pcap": (48, 10),
    "rocev2_rxe_rping.pcap": (65, 65),
    "rocev2_rxe_ud.pcap": (21, 10),
    "vectors_mlx_rxe_interop.pcap": (4, 4),
    "vectors_scapy_cnp_v1_ipv6.pcap": (4, 4),
}

# The bits that may change in flight, by their offset from the first header. The last is the BTH's FECN and BECN.
GRH_VARIANT = {0: 0x0F, 1: 0xFF, 2: 0xFF, 3: 0xFF, 7: 0xFF}
VARIANT = {
    "native": {0: 0xF0, 12: 0xFF},
    "v1": GRH_VARIANT | {44: 0xFF},
    "ipv4": dict.fromkeys([1, 8, 10, 11, 26, 27, 32], 0xFF),
    "ipv6": GRH_VARIANT | dict.fromkeys([46, 47, 52], 0xFF),
}
VARIANT["native+grh"] = dict.fromkeys(range(8), 0xFF) | {8 + at: bits for at, bits in VARIANT["v1"].items()}

# The bits that make a packet a transport packet at all, or say where it ends without the ICRC covering them.
IDENTIFYING = {
    "native": {1: 0x02},
    "native+grh": {1: 0x03, 4: 0x07, 5: 0xFF},
    "v1": {},
    "ipv4": {0: 0x0A, 6: 0x1F, 7: 0xFF, 9: 0xFF, 22: 0xFF, 23: 0xFF},
    "ipv6": {6: 0xFF, 42: 0xFF, 43: 0xFF},
}


def decode(source, *options):
    """Runs the command on a path, or on bytes given as standard input."""
    piped = isinstance(source, bytes)
    run = subprocess.run([ISTHMUS, "decode", "-" if piped else source, *options], input=source if piped else b"",
                         capture_output=True, timeout=30)
    return run.returncode, run.stdout.decode(), run.stderr.decode()


def decode_json(source):
    status, output, _ = decode(source, "--json")
    return status, [json.loads(line) for line in output.splitlines()]


def output_of(*command):
    return subprocess.run(command, check=True, capture_output=True).stdout


def pcap(link_type, frames, snap=65535):
    records = (struct.pack("<4I", 0, 0, len(frame[:snap]), len(frame)) + frame[:snap] for frame in frames)
    return struct.pack("<I2H4I", 0xA1B2C3D4, 2, 4, 0, 0, snap, link_type) + b"".join(records)


def ethernet(ether_type, packet, tags=()):
    return bytes(12) + b"".join(struct.pack("!2H", *tag) for tag in tags) + struct.pack("!H", ether_type) + packet


def erf(record_type, frame, extensions=0, kept=None):
    body = (b"\x81" + bytes(7)) * (extensions - 1) + (b"\x01" + bytes(7)) * bool(extensions)
    body += bytes(2 if record_type == 2 else 0) + frame[:kept]
    body += b"\xee" * (-len(body) % 8)
    return struct.pack("!Q2B3H", 0, record_type | 0x80 * bool(extensions), 4, 16 + len(body), 0, len(frame)) + body


def with_icrc(framing, packet):
    masked = bytes(byte | VARIANT[framing].get(at, 0) for at, byte in enumerate(packet))
    return packet + struct.pack("<I", zlib.crc32(masked if "native" in framing else b"\xff" * 8 + masked))


def with_vcrc(packet):
    crc = 0xFFFF
    for byte in packet:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ 0xD008 * (crc & 1)
    return packet + struct.pack("<H", crc ^ 0xFFFF)


def build(framing, opcode=0x04, body=b"payload!", qp=0x123456):
    """A packet from its first header through the ICRC."""
    bth = BTH(opcode=opcode, dqpn=qp, psn=0xABCDEF)
    if framing == "ipv4":
        return bytes(IP(src="192.0.2.1", dst="192.0.2.2") / UDP(sport=49152, dport=4791) / bth / body)
    transport = struct.pack("!2BH2I", opcode, 0, 0xFFFF, qp, 0xABCDEF) + body
    if framing == "ipv6":
        head = IPv6(src="2001:db8::1", dst="2001:db8::2") / UDP(sport=49152, dport=4791)
        return with_icrc(framing, bytes(head / (transport + bytes(4)))[:-4])
    if framing != "native":
        transport = bytes(IPv6(src="fe80::1", dst="fe80::2", nh=0x1B, plen=len(transport) + 4)) + transport
    if framing != "v1":
        transport = struct.pack("!2B3H", 0x10, 0x52 + ("grh" in framing), 2, len(transport) // 4 + 3, 1) + transport
    return with_icrc(framing, transport)


def capture_of(framing, packets, snap=65535):
    if "native" in framing:
        return pcap(INFINIBAND, map(with_vcrc, packets), snap)
    ether_type = {"v1": 0x8915, "ipv4": 0x0800, "ipv6": 0x86DD}[framing]
    return pcap(ETHERNET, (ethernet(ether_type, packet) for packet in packets), snap)


def check_every_flip(framing, packet):
    variant, covered = [], []
    for at in range(len(packet)):
        for bit in (1 << shift for shift in range(8)):
            if not IDENTIFYING[framing].get(at, 0) & bit:
                flipped = packet[:at] + bytes([packet[at] ^ bit]) + packet[at + 1:]
                (variant if VARIANT[framing].get(at, 0) & bit else covered).append(flipped)

    status, output, _ = decode(capture_of(framing, variant))
    assert status == 0 and f"ICRC {len(variant)} ok" in output
    status, output, _ = decode(capture_of(framing, covered))
    assert status == 1 and f"ICRC {len(covered)} bad" in output


@needs_captures
@pytest.mark.parametrize("name", sorted(COUNTS.keys() | {path.name for path in CAPTURES.glob("*.pcap")}))
class TestPublicCapture:
    def test_verifies_and_agrees_with_tshark(self, name):
        status, packets = decode_json(CAPTURES / name)
        assert status == 0
        assert all(packet["icrc"] == packet.get("vcrc", "ok") == "ok" for packet in packets)

        fields = ["frame.number", "infiniband.bth.opcode", "infiniband.bth.destqp", "infiniband.bth.psn"]
        table = output_of("tshark", "-nr", CAPTURES / name, "-Tfields", *(f"-e{field}" for field in fields))
        rows = [[int(cell, 0) for cell in line.split()] for line in table.splitlines()]
        ours = [[packet[key] for key in ("frame", "opcode", "dest_qp", "psn")] for packet in packets]
        assert ours == [row for row in rows if len(row) > 1]
        assert name not in COUNTS or (len(rows), len(packets)) == COUNTS[name]

    def test_reads_the_same_as_pcapng(self, name):
        assert decode(output_of("editcap", "-F", "pcapng", CAPTURES / name, "-")) == decode(CAPTURES / name)


@needs_captures
@pytest.mark.parametrize("framing, name, number, extent", [
    ("native", "ib_sample_ipoib_cm.pcap", 11, slice(16, 16 + 28)),
    ("native+grh", "ib_sample_ipoib_cm.pcap", 5, slice(16, 16 + 132)),
    ("v1", "vectors_scapy_cnp_v1_ipv6.pcap", 2, slice(14, None)),
    ("ipv4", "vectors_mlx_rxe_interop.pcap", 1, slice(14, None)),
    ("ipv6", "vectors_scapy_cnp_v1_ipv6.pcap", 4, slice(14, None)),
])
def test_only_variant_bits_of_a_public_packet_may_flip(framing, name, number, extent):
    with open(CAPTURES / name, "rb") as file:
        frame, _ = list(RawPcapReader(file))[number - 1]
    check_every_flip(framing, frame[extent])


@needs_captures
def test_a_capture_on_an_ipoib_interface_is_described():
    lines = decode(CAPTURES / "ipoib_linktype242.pcap")[1].splitlines()
    assert lines[0] == "    1  IPoIB 192.168.56.10 > 192.168.56.24 ICMP"
    assert lines[30:] == ["30 frames: 0 transport packets, 30 IPoIB without transport headers"]


@pytest.mark.parametrize("framing", VARIANT)
class TestFraming:
    def test_only_variant_bits_may_flip(self, framing):
        check_every_flip(framing, build(framing))

    def test_a_snapped_packet_is_neither_ok_nor_a_failure(self, framing):
        capture = capture_of(framing, [build(framing, body=bytes(256))], snap=96)
        status, [packet] = decode_json(capture)
        assert (status, packet["icrc"], packet["payload_length"]) == (0, "truncated", 256)
        assert "ICRC 1 truncated" in decode(capture)[1]

    def test_a_whole_frame_that_claims_more_is_bad(self, framing):
        status, [packet] = decode_json(capture_of(framing, [build(framing)[:-4]]))
        assert (status, packet["icrc"]) == (1, "bad")


@pytest.mark.parametrize("link_type, frame, expected", [
    (ETHERNET, ethernet(0x0800, build("ipv4", body=b"") + bytes(6)), {"network": "RoCEv2/IPv4", "dest": "192.0.2.2"}),
    (ETHERNET, ethernet(0x8915, build("v1"), [(0x8100, 0x6005)]), {"network": "RoCEv1", "vlans": [5]}),
    (ETHERNET, ethernet(0x86DD, build("ipv6"), [(0x88A8, 7), (0x9100, 8), (0x8100, 9)]), {"vlans": [7, 8, 9]}),
    (COOKED_V1, bytes(2) + ethernet(0x8915, build("v1"), [(0x8100, 5)]), {"source": "fe80::1", "vlans": [5]}),
    (COOKED_V2, b"\x08\x00" + bytes(18) + build("ipv4"), {"source": "192.0.2.1", "source_port": 49152}),
    (RAW_IP, build("ipv6"), {"network": "RoCEv2/IPv6", "source": "2001:db8::1"}),
    (RAW_IPV4, build("ipv4"), {"network": "RoCEv2/IPv4"}),
    (RAW_IPV6, build("ipv6"), {"network": "RoCEv2/IPv6"}),
    (INFINIBAND, with_vcrc(build("native")),
     {"network": "InfiniBand", "source_lid": 1, "dest_lid": 2, "service_level": 5, "virtual_lane": 1, "vcrc": "ok"}),
    (ERF, erf(21, with_vcrc(build("native+grh")), extensions=2), {"dest": "fe80::2", "vcrc": "ok"}),
    (ERF, erf(21, build("native")), {"vcrc": None}),
    (ERF, erf(21, with_vcrc(build("native")), kept=24), {"icrc": "truncated", "vcrc": "truncated"}),
    (ERF, erf(2, ethernet(0x0800, build("ipv4")), extensions=1), {"network": "RoCEv2/IPv4"}),
], ids=lambda value: value if isinstance(value, int) else "")
def test_link_type(link_type, frame, expected):
    expected = {"frame": 2, "opcode": 4, "dest_qp": 0x123456, "psn": 0xABCDEF, "icrc": "ok"} | expected
    status, [packet] = decode_json(pcap(link_type, [bytes(64), frame]))
    assert status == 0
    assert {key: packet.get(key) for key in expected} == expected


@pytest.mark.parametrize("opcode, qp, body, expected", [
    (0x0B, 9, struct.pack("!Q3I", 2**63 + 1, 2, 3, 4) + bytes(8),
     {"opcode_name": "RC Write Only with Immediate", "virtual_address": "0x8000000000000001", "rkey": 2,
      "dma_length": 3, "immediate": 4, "payload_length": 8, "pkey": 0xFFFF, "ack_request": False}),
    (0x13, 9, struct.pack("!QI2Q", 8, 2, 3, 4), {"rkey": 2, "swap_or_add": f"{3:#018x}", "compare": f"{4:#018x}"}),
    (0x12, 9, bytes(AETH(syndrome=31, msn=7)) + struct.pack("!Q", 5),
     {"syndrome": 31, "msn": 7, "original_value": f"{5:#018x}", "payload_length": 0}),
    (0x17, 9, struct.pack("!I", 6), {"invalidate_rkey": 6}),
    (0x64, 9, struct.pack("!2I2H", 0xB1B, 0x48, 0x0800, 0) + bytes(IP(src="10.0.0.1", dst="10.0.0.2") / UDP()),
     {"qkey": 0xB1B, "source_qp": 0x48,
      "ipoib": {"ether_type": 0x0800, "source": "10.0.0.1", "dest": "10.0.0.2", "protocol": 17}}),
    (0x64, 1, struct.pack("!2I4B2HQH238x", 0x80010000, 1, 1, 7, 2, 3, 0, 0, 9, 0x10),
     {"mad": {"class": 7, "method": 3, "attribute": 0x10, "status": 0, "transaction_id": f"{9:#018x}"}}),
    (0xFF, 9, bytes(8), {"opcode_name": "Unknown 0xff", "payload_length": None}),
], ids=["write", "atomic", "atomic-ack", "invalidate", "ipoib", "mad", "unknown"])
def test_json_fields(opcode, qp, body, expected):
    status, [packet] = decode_json(capture_of("ipv4", [build("ipv4", opcode, body, qp)]))
    assert status == 0
    assert {key: packet.get(key) for key in expected} == expected


def test_ipv4_options_are_covered():
    packet = bytes(IP(src="192.0.2.1", options=IPOption_Router_Alert()) / UDP(dport=4791) / BTH(opcode=4))
    _, packets = decode_json(pcap(RAW_IP, [packet, packet[:23] + b"\x01" + packet[24:]]))
    assert [packet["icrc"] for packet in packets] == ["ok", "bad"]


def test_a_bad_vcrc_alone_fails():
    status, [packet] = decode_json(pcap(INFINIBAND, [build("native") + b"\x12\x34"]))
    assert (status, packet["icrc"], packet["vcrc"]) == (1, "ok", "bad")


def test_a_packet_without_a_whole_bth_goes_to_standard_error():
    status, output, errors = decode(capture_of("ipv4", [build("ipv4")[:32]]), "--json")
    assert (status, output) == (1, "")
    assert errors.startswith("frame 1: ") and errors.endswith("icrc bad\n")


def test_standard_input_is_decoded_as_it_arrives():
    with subprocess.Popen([ISTHMUS, "decode", "-", "--json"], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as run:
        run.stdin.write(capture_of("v1", [build("v1")]))
        run.stdin.flush()
        assert select.select([run.stdout], [], [], 10)[0]
        assert json.loads(run.stdout.readline())["icrc"] == "ok"
    assert run.returncode == 0


@pytest.mark.parametrize("source, cause", [
    (ROOT / "absent.pcap", "No such file"),
    (ROOT, "Is a directory"),
    (ROOT / "LICENSE", "not a pcap or pcapng"),
    (b"", "not a pcap or pcapng"),
    (pcap(105, []), "unsupported link type 105"),
], ids=["absent", "directory", "text", "empty", "wireless"])
def test_a_bad_file_gets_one_line(source, cause):
    status, output, errors = decode(source)
    assert (status, output, errors.count("\n")) == (2, "", 1)
    assert cause in errors


def test_a_file_cut_short_is_decoded_up_to_the_cut():
    status, output, errors = decode(capture_of("v1", [build("v1")] * 3)[:-5], "--json")
    assert (status, output.count("\n"), errors.count("\n")) == (2, 2, 1)
    assert "cut short" in errors


@pytest.mark.parametrize("link_type, snap, cause", [(RAW_IP, 65535, "link type"), (ETHERNET, 1000, "snap length")])
def test_unlike_interfaces_are_named_as_the_cause(tmp_path, link_type, snap, cause):
    (tmp_path / "a").write_bytes(capture_of("v1", [build("v1")]))
    (tmp_path / "b").write_bytes(pcap(link_type, [bytes(64)], snap))
    status, _, errors = decode(output_of("mergecap", "-w", "-", tmp_path / "a", tmp_path / "b"))
    assert status == 2 and f"interfaces differ in {cause}" in errors
