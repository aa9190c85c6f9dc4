"""The software UD transport, in each framing: what it writes, what it accepts and what it refuses."""
import struct

import pytest
from scapy.contrib.roce import BTH
from scapy.layers.inet import IP, UDP, IPOption_Router_Alert
from scapy.packet import Raw

from harness.packets import VERSIONS
from harness.roce import Framing
from harness.site import Site

TRAFFIC_CLASS = 104
GENERAL_SERVICES_QKEY = 0x80010000
SUBNET, ADMINISTRATION, PERFORMANCE, CONNECTION, DIRECTED_ROUTE = 0x01, 0x03, 0x04, 0x07, 0x81

V1, IPV4, IPV6 = ([framing] for framing in Framing)
ANY, V2 = V1 + IPV4 + IPV6, IPV4 + IPV6
NETWORK = 0  # the index of the GRH or IP header among a datagram's layers

FREE_FIELDS = {
    "ttl": (IPV4, NETWORK, {"ttl": 1}),
    "dscp-and-ecn": (IPV4, NETWORK, {"tos": 0xBB}),
    "identification": (IPV4, NETWORK, {"id": 0xBEEF}),
    "without-df": (IPV4, NETWORK, {"flags": 0}),
    "hop-limit": (V1 + IPV6, NETWORK, {"hlim": 1}),
    "class-and-flow-label": (V1 + IPV6, NETWORK, {"tc": 0xBB, "fl": 0xABCDE}),
    "source-port-of-a-qpn": (V2, UDP, {"sport": 69}),
    "source-port-zero": (V2, UDP, {"sport": 0}),
    "udp-checksum": (V2, UDP, {"chksum": 0x1234}),
    "migreq": (ANY, BTH, {"migreq": 1}),
    "solicited-and-ackreq": (ANY, BTH, {"solicited": 1, "ackreq": 1}),
    "congestion-bits": (ANY, BTH, {"fecn": 1, "becn": 1}),
    "reserved-bits": (ANY, BTH, {"resv6": 0x3F, "resv7": 0x7F}),
    "psn": (ANY, BTH, {"psn": 0xFFFFFF}),
}
FAULTS = {
    "rc-send": (ANY, BTH, {"opcode": 0x04}, "unknown_qp"),
    "uc-send": (ANY, BTH, {"opcode": 0x24}, "unsupported_opcode"),
    "congestion-notification": (ANY, BTH, {"opcode": 0x81}, "unknown_qp"),
    "transport-version": (ANY, BTH, {"version": 1}, "transport_malformed"),
    "unknown-qpn": (ANY, BTH, {"dqpn": 0x4848}, "unknown_qp"),
    "next-header": (V1, NETWORK, {"nh": 17}, "transport_malformed"),
    "network-version": (ANY, NETWORK, {"version": 5}, "transport_malformed"),
    "length-beyond-frame": (V1, NETWORK, {"plen": 1000}, "transport_truncated"),
    "udp-length": (V2, UDP, {"len": 32}, "transport_malformed"),
    "ip-checksum": (IPV4, NETWORK, {"chksum": 0x1234}, "transport_malformed"),
    "ip-options": (IPV4, NETWORK, {"options": [IPOption_Router_Alert()]}, "transport_malformed"),
}


def cases(table):
    return [pytest.param(framing, *case, id=f"{framing}-{name}")
            for name, (framings, *case) in table.items() for framing in framings]


@pytest.fixture(scope="module")
def sites(shared_lab):
    return {framing: Site(shared_lab, framing).start({"interfaces": {"ib0": {"traffic-class": TRAFFIC_CLASS}}})
            for framing in Framing}


@pytest.fixture
def site(sites, framing):
    return sites[framing]


def send_changed(site, layer, fields):
    packet = site.node.udp(site.host.address[4])
    datagram = site.node.datagram(packet)
    for field, value in fields.items():
        setattr(datagram[layer], field, value)
    site.node.send_datagram(datagram)
    return packet


def management_datagram(management_class):
    version, method, attribute = (2, 0x03, 0x0010) if management_class == CONNECTION else (1, 0x01, 0x0001)
    return struct.pack("!BBBB4xQH", 1, management_class, version, method, 1, attribute).ljust(256, b"\0")


@pytest.mark.parametrize("framing, layer, fields", cases(FREE_FIELDS))
def test_what_vendors_and_routers_choose_freely_is_accepted(site, layer, fields):
    site.host.expect_forwarded(send_changed(site, layer, fields))


@pytest.mark.parametrize("framing, layer, fields, reason", cases(FAULTS))
def test_fault_is_counted_under_its_reason(site, layer, fields, reason):
    with site.gateway.dropping(reason):
        send_changed(site, layer, fields)


@pytest.mark.parametrize("framing", Framing)
class TestEveryFraming:
    def test_payload_of_any_size_is_padded_and_sealed(self, site):
        """The peer checks the lengths, the pad and the ICRC. The sizes cross the CRC's vector widths."""
        for size in [*range(28, 100), 255, 256, 257, 511, 1024, 1499, 1500]:
            site.host.reach(site.node, size=size)
            site.node.reach(site.host, size=size)

    def test_traffic_class_is_the_links(self, site):
        assert site.host.reach(site.node, tos=0x20).datagram.traffic_class == TRAFFIC_CLASS

    def test_variant_fields_may_change_after_sealing(self, site, framing):
        packet = site.node.udp(site.host.address[4])
        frame = site.node.frame(packet)
        if framing is Framing.V2_IPV4:
            header = IP(frame.payload[:20])
            header.ttl, header.tos, header.chksum = 7, 0xBB, None
            changed = bytes(header) + frame.payload[20:]
        else:
            changed = b"\x6b\xba\xbc\xde" + frame.payload[4:7] + b"\x07" + frame.payload[8:]
        site.node.wire.send(frame._replace(payload=changed))
        site.host.expect_forwarded(packet)

    def test_any_flipped_bit_from_the_bth_on_is_a_bad_icrc(self, site, framing):
        frame = site.node.frame(site.node.udp(site.host.address[4], size=37))
        flipped = [frame._replace(payload=frame.payload[:at] + bytes([byte ^ 1 << bit]) + frame.payload[at + 1:])
                   for at, byte in enumerate(frame.payload) for bit in range(8)
                   if at >= framing.bth_offset and at not in framing.variant_bits]
        with site.gateway.dropping("bad_icrc", len(flipped)):
            site.node.wire.send(*flipped)

    def test_icrc_is_found_by_the_packets_length_not_the_frames(self, site):
        packet = site.node.udp(site.host.address[4])
        frame = site.node.frame(packet)
        site.node.wire.send(frame._replace(payload=frame.payload + b"\xee" * 6))
        site.host.expect_forwarded(packet)

    def test_immediate_data_and_reserved_fields_are_skipped(self, site):
        packet = site.node.udp(site.host.address[4])
        datagram = site.node.but(qpn=0xFF000000 | site.node.qpn).datagram(b"imm!\x08\x00\xff\xff" + bytes(packet))
        datagram[BTH].opcode = 0x65
        site.node.send_datagram(datagram)
        site.host.expect_forwarded(packet)

    def test_datagram_without_a_whole_ipoib_header(self, site):
        with site.gateway.dropping("ipoib_truncated", 2):
            for payload in b"", b"\x08\x00\x00":
                site.node.send_datagram(site.node.datagram(payload))

    def test_datagram_without_a_whole_deth(self, site):
        datagram = site.node.datagram(b"")
        datagram[Raw].load = datagram[Raw].load[:4]
        with site.gateway.dropping("transport_truncated"):
            site.node.send_datagram(datagram)

    @pytest.mark.parametrize("qpn, management_class, reason", [
        (0, SUBNET, "management_unsupported"), (0, DIRECTED_ROUTE, "management_unsupported"),
        (1, ADMINISTRATION, "management_unsupported"), (1, PERFORMANCE, "management_unsupported"),
        (1, CONNECTION, "mad_malformed")])
    def test_only_connection_management_gets_past_qp1(self, site, qpn, management_class, reason):
        manager = site.node.but(qpn=qpn, gateway_qpn=qpn, qkey=GENERAL_SERVICES_QKEY if qpn else 0)
        with site.gateway.dropping(reason):
            manager.send_datagram(manager.datagram(management_datagram(management_class)))


@pytest.mark.parametrize("framing", V2)
@pytest.mark.parametrize("version", VERSIONS)
def test_udp_source_port_follows_the_inner_flow(site, version):
    def source_ports(**fields):
        return [site.host.reach(site.node, version, port=port, **fields).datagram.source_port
                for port in range(41000, 41032)]

    ports = source_ports()
    assert source_ports(size=200, hops=9) == ports
    assert len(set(ports)) >= 30 and min(ports) >= 0xC000


def test_roce_port_shows_its_link_layer_and_what_it_supports(sites):
    row = sites[Framing.V1].gateway.row("ports", name="fabric")
    assert row["link_layer"] == "Ethernet"
    assert set(row["supports"]) == {"ip-over-ib", "roce-v1", "roce-v2", "local-sa", "qp1-cm"}
