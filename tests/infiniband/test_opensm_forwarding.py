"""Forwarding between Ethernet and a fabric that OpenSM manages, with the link parameters that it hands out."""
import json
import struct
from ipaddress import ip_address

import pytest

from cluster import DEFAULT_PKEY, Cluster, interface_in, partitions_with
from harness import packets
from harness.environment import isthmus, run
from harness.namespace import Namespace
from harness.packets import BROADCAST, VERSIONS, IcmpError, icmp_message
from harness.wire import Frame
from scripted_host import MULTICAST_QPN, PACKET_TYPE, Datagram, with_crcs, with_vcrc

BLUE, SMALL = 0x8010, 0x8011
PARTITIONS = partitions_with("blue=0x10, ipoib, sl=3, Q_Key=0x1234 : ALL=full;",
                             "small=0x11, ipoib, mtu=3, rate=2, sl=1, Q_Key=0x5678 : ALL=full;")
# The P_Key, Q_Key, IP MTU, SL and IP versions of each interface.
LINKS = {
    "ib0": (DEFAULT_PKEY, 0x0B1B, 2044, 0, VERSIONS),
    "blue": (BLUE, 0x1234, 2044, 3, VERSIONS),
    "small": (SMALL, 0x5678, 1020, 1, [4]),
}
each_link = pytest.mark.parametrize("name, version", [(name, v) for name, link in LINKS.items() for v in link[-1]])


@pytest.fixture(scope="module")
def cluster(shared_lab):
    cluster = Cluster(shared_lab, PARTITIONS, nodes=["node", "crowd"])
    cluster.start({"interfaces": {name: interface_in(pkey, versions) for name, (pkey, *_, versions) in LINKS.items()}})
    cluster.nodes = {name: cluster.node(pkey) for name, (pkey, *_) in LINKS.items()}
    return cluster


@pytest.fixture(scope="module")
def cable(cluster):
    """The switch's end of the gateway's link, for what the switch would never deliver."""
    switch = Namespace("switch")
    switch.name = cluster.fabric.namespace
    index = cluster.namespace.link("wire")["link_index"]
    links = json.loads(switch.run("ip", "-json", "link").stdout)
    return cluster.lab.wire(switch, next(link["ifname"] for link in links if link["ifindex"] == index))


@each_link
def test_packets_cross_both_ways_with_the_partitions_parameters(cluster, name, version):
    pkey, qkey, _, level, _ = LINKS[name]
    node, port = cluster.nodes[name], cluster.fabric.port
    seen = cluster.reach(node, version)
    assert (seen.pkey, seen.qkey, seen.sl) == (pkey, qkey, level)
    assert (seen.slid, seen.dlid, seen.qpn, seen.dgid) == (port("gateway").lid, port("node").lid, node.qpn, None)
    node.reach(cluster.host, version)


@pytest.mark.parametrize("name", LINKS)
def test_multicast_has_the_partitions_parameters(cluster, name):
    pkey, qkey, _, level, _ = LINKS[name]
    node = cluster.nodes[name]
    target = ip_address(node.address[4]) + 200
    cluster.host.send(cluster.host.udp(str(target)))
    seen = node.host.receive(lambda seen: seen.payload.endswith(target.packed))
    assert (seen.pkey, seen.qkey, seen.sl) == (pkey, qkey, level)
    assert (seen.dlid, seen.dgid, seen.qpn) == (node.broadcast.mlid, node.broadcast.mgid, MULTICAST_QPN)
    assert seen.sgid == str(cluster.fabric.port("gateway").gid)


@pytest.mark.parametrize("name", LINKS)
def test_interface_shows_what_it_has_joined(cluster, name):
    row = cluster.interface(name)
    assert (row["pkey"], row["qkey"], row["mtu"], row["problem"]) == (*LINKS[name][:3], None)


@each_link
def test_joined_mtu_passes_and_one_more_byte_is_too_big(cluster, name, version):
    node, mtu = cluster.nodes[name], LINKS[name][2]
    fields = {"flags": "DF"} if version == 4 else {}
    cluster.reach(node, version, size=mtu, **fields)
    too_big = cluster.host.udp(node.address[version], size=mtu + 1, **fields)
    cluster.host.send(too_big)
    assert int.from_bytes(icmp_message(cluster.host.expect_error(IcmpError.TOO_BIG, too_big))[4:8], "big") == mtu


def test_partitions_of_one_port_are_closed_to_each_other(cluster):
    sender = cluster.nodes["blue"]
    gateway = sender.resolve(sender.gateway_address[4])
    with cluster.dropping("partition_closed"):
        sender.send(packets.udp(sender.address[4], cluster.nodes["ib0"].address[4]), gateway)


def test_neighbours_behind_one_gid_share_one_path_query_in_each_partition(cluster):
    crowd = [cluster.node(pkey, "crowd", number) for pkey in (DEFAULT_PKEY, BLUE) for number in range(10, 15)]
    sent = [(node, cluster.host.udp(node.address[version])) for node in crowd for version in VERSIONS]
    cluster.host.send(*(packet for _, packet in sent))
    for node, packet in sent:
        assert node.expect_forwarded(packet).qpn == node.qpn
    assert sorted(query.pkey for query in cluster.path_queries("crowd")) == [BLUE, DEFAULT_PKEY]


def with_bad_icrc(datagram):
    data = bytes(datagram)
    return with_vcrc(data[:-3] + bytes([data[-3] ^ 1]))


def cut_to(size):
    """A packet that ends early, though its LRH and CRCs are right."""
    def cut(datagram):
        data = bytes(datagram)
        return with_crcs(data[:4] + struct.pack("!H", size // 4 + 1) + data[6:size])
    return cut


DAMAGE = {
    "icrc": ("bad_icrc", with_bad_icrc),
    "vcrc": ("bad_vcrc", lambda good: bytes(good)[:-1] + bytes([bytes(good)[-1] ^ 1])),
    "pkey-of-no-partition": ("bad_pkey", lambda good: good._replace(pkey=0x8077)),
    "pkey-of-another-interface": ("bad_pkey", lambda good: good._replace(pkey=BLUE)),
    "qkey": ("bad_qkey", lambda good: good._replace(qkey=LINKS["blue"][1])),
    "dlid": ("no_gid_entry", lambda good: good._replace(dlid=good.dlid + 100)),
    "dgid": ("no_gid_entry", lambda good: good._replace(sgid="fe80::7", dgid="fe80::8")),
    "qpn": ("unknown_qp", lambda good: good._replace(qpn=0x777)),
    "beyond-the-mtu": ("payload_too_long", lambda good: good._replace(payload=good.payload.ljust(2052))),
    "within-the-lrh": ("transport_truncated", lambda good: bytes(good)[:6]),
    "shorter-than-the-lrh-says": ("transport_truncated", lambda good: bytes(good)[:-8]),
    "without-vcrc": ("transport_truncated", lambda good: bytes(good)[:-2]),
    "within-the-bth": ("transport_truncated", cut_to(16)),
    "within-the-deth": ("transport_truncated", cut_to(24)),
    "within-the-ipoib-header": ("ipoib_truncated", lambda good: good._replace(payload=b"\x08\x00")),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_bad_packet_is_counted_under_its_reason(cluster, cable, damage):
    reason, spoil = DAMAGE[damage]
    node, port = cluster.nodes["ib0"], cluster.fabric.port
    packet = packets.udp(node.address[4], cluster.host.address[4])
    good = Datagram(port("node").lid, port("gateway").lid, node.qpn, cluster.interface()["qpn"], node.broadcast.qkey,
                    b"\x08\0\0\0" + bytes(packet))
    with cluster.dropping(reason):
        cable.send(*(Frame("ff:ff:ff:ff:ff:ff", "02:00:00:00:00:01", PACKET_TYPE, bytes(each))
                     for each in (good, spoil(good), good)))
    for _ in range(2):
        cluster.host.expect_forwarded(packet)


def test_group_is_known_by_its_mlid_and_its_mgid_together(cluster):
    node = cluster.nodes["ib0"]
    broadcast = node.groups[BROADCAST]
    stray = Datagram(node.host.status.lid, cluster.nodes["blue"].broadcast.mlid, node.qpn, MULTICAST_QPN,
                     broadcast.qkey, bytes(64), sgid=node.host.status.gid, dgid=broadcast.mgid)
    with cluster.dropping("group_not_attached"):
        node.host.send(stray)


class TestCapture:
    @pytest.fixture(scope="class")
    def capture(self, cluster):
        """A copy, because the original grows."""
        cluster.assert_forwards(cluster.nodes["blue"])
        copy = cluster.capture.with_suffix(".copy")
        copy.write_bytes(cluster.capture.read_bytes())
        return copy

    def test_wireshark_reads_what_the_gateway_sends(self, cluster, capture):
        fields = "infiniband.mad.attributeid", "arp.hw.type", "icmpv6.type", "udp.dstport", "_ws.malformed"
        lines = run("tshark", "-r", capture, "-Y", f"infiniband.lrh.slid == {cluster.fabric.port('gateway').lid}",
                    "-T", "fields", "-E", "separator=,", *(f"-e{field}" for field in fields)).stdout.split()
        assert {"0x0035,,,,", "0x0038,,,,", ",32,,,", ",,136,,", ",,,40001,"} <= set(lines)
        assert all(line.endswith(",") for line in lines)

    def test_isthmus_decodes_it(self, cluster, capture):
        rows = [json.loads(line) for line in isthmus("decode", capture, "--json", check=True).stdout.splitlines()]
        assert {(row["network"], row["icrc"], row["vcrc"]) for row in rows} == {("InfiniBand", "ok", "ok")}
        forwarded = {(row["ipoib"]["dest"], row["qkey"], row["service_level"]) for row in rows
                     if row["pkey"] == BLUE and row.get("ipoib", {}).get("source") in cluster.host.address.values()}
        assert {(address, 0x1234, 3) for address in cluster.nodes["blue"].addresses} <= forwarded
