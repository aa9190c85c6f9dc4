"""The software transport's reliable connections, packet by packet, against a scripted peer."""
import struct

import pytest
from scapy.contrib.roce import BTH
from scapy.layers.l2 import Ether
from scapy.utils import wrpcap

from harness import packets
from harness.environment import run
from harness.roce import Framing
from harness.site import Site
from harness.waiting import wait_for_value, wait_until
from scripted_rc import (ACCESS_ERROR, ACK, ACKNOWLEDGE, CNP, FETCH_AND_ADD, FIRST, INVALID_REQUEST, IPV4_HEADER, LAST,
                         LAST_WITH_IMMEDIATE, MIDDLE, ONLY, READ_REQUEST, SEQUENCE_ERROR, WRITE_ONLY,
                         ScriptedConnection)

RNR_NAK, EXPERIENCED = 0x20, 3


def start(lab, framing):
    site = Site(lab, framing, lan_mtu=9000, fabric_mtu=4200)
    connected = {address: "80" + site.node.link_address[2:] for address in site.node.address.values()}
    return site.start({"interfaces": {"ib0": {"mode": "connected", "neighbors": connected}}})


@pytest.fixture(scope="module")
def site(shared_lab):
    return start(shared_lab, Framing.V2_IPV4)


@pytest.fixture(scope="module", params=Framing, ids=str)
def each_site(request, shared_lab):
    with shared_lab.nested() as lab:
        yield start(lab, request.param)


def to_host(site, size=100):
    return site.node.udp(site.host.address[4], size=size)


def row_of(site, connection):
    return site.gateway.row("connections", qpn=connection.reply.qpn)


def assert_carries(site, connection, size):
    """A message of that size, each way."""
    packet = to_host(site, size - len(IPV4_HEADER))
    connection.send_message(IPV4_HEADER + bytes(packet))
    site.host.expect_forwarded(packet)
    assert connection.expect_answer()[:2] == (ACK, -1)
    packet = site.host.udp(site.node.address[4], size=size - len(IPV4_HEADER))
    site.host.send(packet)
    received = connection.receive_message()
    expected = connection.segments(IPV4_HEADER + packets.forwarded(packet))
    assert [(each.opcode, each.body) for each in received] == expected
    return received


@pytest.mark.parametrize("mtu", [256, 512, 1024, 2048, 4096])
def test_sizes_around_each_path_mtu(site, mtu):
    connection = ScriptedConnection(site.node, mtu)
    with site.gateway.dropping("ipoib_truncated", 2):
        for size in 0, 1:
            connection.send_message(bytes(size))
            assert connection.expect_answer() == (ACK, -1, size + 1)
    for size in mtu - 1, mtu, mtu + 1, 9004:
        assert_carries(site, connection, size)


def test_every_framing_is_read_by_tshark_and_only_rocev2_is_ecn_capable(each_site, tmp_path):
    received = assert_carries(each_site, ScriptedConnection(each_site.node), 2501)
    assert {each.ecn for each in received} == {0 if each_site.node.framing is Framing.V1 else 2}
    wrpcap(str(tmp_path / "rc.pcap"), [Ether(bytes(each.frame)) for each in received])
    lines = run("tshark", "-r", tmp_path / "rc.pcap", "-Tfields", "-einfiniband.bth.opcode", "-einfiniband.bth.psn",
                "-einfiniband.bth.padcnt").stdout.splitlines()
    decoded = [tuple(map(int, line.split())) for line in lines]
    assert decoded == [(FIRST, 0xFFFFFE, 0), (MIDDLE, 0xFFFFFF, 0), (LAST, 0, 3)]


def test_gap_gets_one_nak_and_a_duplicate_is_not_delivered_again(site):
    connection, packet = ScriptedConnection(site.node), to_host(site)
    message = IPV4_HEADER + bytes(packet)
    with site.gateway.dropping(out_of_sequence=2, duplicate_packet=1):
        connection.send(connection.packet(ONLY, message, skip=1), connection.packet(ONLY, message, skip=2))
        assert connection.expect_answer() == (SEQUENCE_ERROR, 0, 0)
        connection.send_message(message)
        assert connection.expect_answer() == (ACK, -1, 1)
        connection.send(connection.packet(ONLY, message, skip=-1))
        assert connection.expect_answer() == (ACK, -1, 1)
    site.host.expect_forwarded(packet)
    site.host.ping()
    assert not site.host.received(lambda seen: seen.data == packets.forwarded(packet))


def test_immediate_data_is_not_part_of_the_message(site):
    connection, packet = ScriptedConnection(site.node), to_host(site, 1100)
    message = IPV4_HEADER + bytes(packet)
    connection.send(connection.packet(FIRST, message[:1024]),
                    connection.packet(LAST_WITH_IMMEDIATE, b"abcd" + message[1024:]))
    site.host.expect_forwarded(packet)


@pytest.mark.parametrize("syndrome", [SEQUENCE_ERROR, RNR_NAK | 20, None], ids=["nak", "rnr", "silence"])
def test_gateway_goes_back_to_the_packet_that_was_lost(site, syndrome):
    connection = ScriptedConnection(site.node, ack_timeout=20 if syndrome else 16)
    site.host.send(site.host.udp(site.node.address[4], size=2500))
    sent = [connection.expect(FIRST, MIDDLE, LAST) for _ in range(3)]
    connection.answer(*((syndrome, sent[1].psn) if syndrome else (ACK, sent[0].psn)))
    assert [connection.expect(MIDDLE, LAST)[:4] for _ in range(2)] == [each[:4] for each in sent[1:]]
    connection.answer(ACK, sent[2].psn)
    wait_for_value(lambda: row_of(site, connection)["tx_messages"], 1)


RETH = struct.pack("!QII", 0x1000, 1, 4)
BAD_REQUESTS = {
    "middle-without-first": ([(MIDDLE, bytes(1024))], INVALID_REQUEST),
    "first-within-a-message": ([(FIRST, bytes(1024)), (ONLY, bytes(4))], INVALID_REQUEST),
    "short-first": ([(FIRST, bytes(1020))], INVALID_REQUEST),
    "beyond-the-path-mtu": ([(ONLY, bytes(1025))], INVALID_REQUEST),
    "beyond-the-receive-mtu": ([(FIRST, bytes(1024)), *[(MIDDLE, bytes(1024))] * 62, (LAST, bytes(1013))],
                               INVALID_REQUEST),
    "write-without-its-header": ([(WRITE_ONLY, bytes(8))], INVALID_REQUEST),
    "atomic": ([(FETCH_AND_ADD, bytes(28))], INVALID_REQUEST),
    "write": ([(WRITE_ONLY, RETH + bytes(4))], ACCESS_ERROR),
    "read": ([(READ_REQUEST, RETH)], ACCESS_ERROR),
}


@pytest.mark.parametrize("name", BAD_REQUESTS)
def test_bad_request_gets_its_nak_and_ends_only_its_connection(site, name):
    requests, syndrome = BAD_REQUESTS[name]
    connection = ScriptedConnection(site.node)
    reason = "invalid_request" if syndrome == INVALID_REQUEST else "access_violation"
    with site.gateway.dropping(reason, **({"connection_lost": 1} if len(requests) > 1 else {})):
        connection.send(*(connection.packet(*request, wants_ack=False) for request in requests))
        assert connection.expect_answer() == (syndrome, -1, 0)
    connection.cm.send(connection.cm.expect("DREQ", recipient=connection.request.sender).answer("DREP"))
    site.node.reach(site.host)
    wait_for_value(lambda: site.gateway.row("ports", name="fabric")["buffers_in_use"], 0)


def test_large_messages_for_dead_hosts_cannot_take_the_ports_buffers(site):
    connection = ScriptedConnection(site.node, 2048)
    for host in range(6):
        message = IPV4_HEADER + bytes(site.node.udp(f"198.51.100.{200 + host}", size=65000))
        for _ in range(8):
            connection.send_message(message)
            connection.expect_answer()
    assert site.gateway.row("ports", name="fabric")["buffers_in_use"] <= 1024
    assert site.gateway.drops()["hold_queue_full"] + site.gateway.drops()["unresolved"] >= 16
    assert_carries(site, connection, 100)
    wait_for_value(lambda: site.gateway.row("workers")["held_packets"], 0)


def test_packets_of_strangers_leave_the_connection_alone(site):
    connection = ScriptedConnection(site.node)
    strangers = [connection.packet(MIDDLE, skip=1) for _ in range(4)]
    strangers[0].src = "192.0.2.3"
    strangers[1][BTH].pkey = 0x8001
    strangers[2][BTH].dqpn ^= 1 << 22
    strangers[3][BTH].opcode = ACKNOWLEDGE
    with site.gateway.dropping(wrong_peer=1, bad_pkey=1, unknown_qp=1, transport_truncated=1):
        connection.send(*strangers)
    assert_carries(site, connection, 100)


def test_marked_packet_gets_a_cnp(each_site):
    connection, framing = ScriptedConnection(each_site.node), each_site.node.framing
    marked = connection.packet(ONLY, IPV4_HEADER + bytes(to_host(each_site)))
    setattr(marked, "tos" if framing is Framing.V2_IPV4 else "tc", EXPERIENCED)
    connection.send(marked)
    connection.expect_answer()
    assert row_of(each_site, connection)["tx_cnps"] == (framing is not Framing.V1)
    if framing is not Framing.V1:
        cnp = connection.expect(CNP)
        assert cnp.bth == struct.pack("!BxHI4x", CNP, 0xFFFF, 1 << 30 | connection.request.qpn)
        assert cnp.body == bytes(16)


def notifying(connection):
    return connection.node.wire.repeating(connection.node.sealed(connection.packet(CNP, bytes(16), skip=1)), 0.0001)


def test_cnps_limit_the_sender_which_then_recovers(site):
    connection = ScriptedConnection(site.node)
    with notifying(connection):
        wait_until(lambda: 0 < (row_of(site, connection)["rate_limit_bits_per_second"] or 0) < 10e6,
                   "the rate is limited")
        assert_carries(site, connection, 9004)
    wait_until(lambda: not row_of(site, connection)["rate_limit_bits_per_second"], "the limit is lifted")
    assert row_of(site, connection)["rx_cnps"] > 0
