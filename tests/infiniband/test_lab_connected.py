"""The guest's reliable connections: ib_ipoib in connected mode, libibverbs' examples, and the rules on the wire."""
import itertools
import socket
import struct
from contextlib import contextmanager
from ipaddress import ip_address
from typing import NamedTuple

import pytest

from harness.environment import require_tool
from harness.waiting import PATIENCE, wait_for_value, wait_until
from iblab.fabric import Fabric
from iblab.faults import CmAttribute, Fault
from iblab.guest import Guest
from scripted_host import GSI_QKEY, GSI_QPN, PACKET_TYPE, Datagram, ScriptedHost, with_crcs

PARTITIONS = """Default=0x7fff, ipoib : ALL=full;
blue=0x0010, ipoib : {left}=limited, {right}=full;"""
LEFT, RIGHT, BLUE_LEFT, BLUE_RIGHT = "198.18.0.1", "198.18.0.2", "198.18.1.1", "198.18.1.2"
PATIENT_ACK_TIMEOUT = 19  # 2 s. The examples ask for 67 ms, which a starved guest can miss eight times
FIRST, MIDDLE, LAST, ONLY, WRITE_ONLY, READ, ACKNOWLEDGE = 0x00, 0x01, 0x02, 0x04, 0x0A, 0x0C, 0x11
ACK, SEQUENCE_NAK, INVALID_REQUEST_NAK = 0x1F, 0x60, 0x61
MTU, MTU_CODE, PSNS = 256, 1, 1 << 24


class Site(NamedTuple):
    fabric: Fabric
    left: Guest
    right: Guest
    peer: ScriptedHost
    peers_link: socket.socket
    ipoib_qpn: int  # of the left guest


@pytest.fixture(scope="module")
def shared_site(shared_lab):
    for tool in "qemu-system-x86_64", "ibv_rc_pingpong", "iperf3":
        require_tool(tool)
    fabric = shared_lab.enter_context(Fabric(shared_lab.folder, ["left", "right", "peer"], PARTITIONS))
    guests = [shared_lab.enter_context(Guest(shared_lab.folder, fabric.namespace, fabric.tap(name)))
              for name in ("left", "right")]
    for guest, address in zip(guests, (LEFT, RIGHT)):
        guest.set_connected_mode()
        guest.bring_up(f"{address}/24")
        guest.adapter.set_limits(min_ack_timeout=PATIENT_ACK_TIMEOUT)
    namespace = shared_lab.namespace("peer")
    fabric.connect("peer", namespace.name, "wire")
    link = shared_lab.enter_context(namespace.socket(socket.AF_PACKET, socket.SOCK_DGRAM))
    link.bind(("wire", PACKET_TYPE))
    link.settimeout(PATIENCE)
    qpn = int(guests[0].read("/sys/class/net/ib0/address").replace(":", "")[2:8], 16)
    return Site(fabric, *guests, shared_lab.enter_context(ScriptedHost(namespace, "wire")), link, qpn)


@pytest.fixture
def site(shared_site):
    yield shared_site
    for guest in shared_site.left, shared_site.right:
        guest.check_health()


@contextmanager
def counting(site):
    """Gives a list that afterwards holds the counters that have risen, left and right. None may be a fault."""
    guests = site.left, site.right
    before, risen = [guest.counters() for guest in guests], []
    yield risen
    risen += [guest.counters() - earlier for guest, earlier in zip(guests, before)]
    assert not [name for counters in risen for name in counters if "_bad_" in name]


# Stock programs.

def test_largest_ping_takes_one_connection_each_way(site):
    with counting(site) as risen:
        site.left.run(f"ping -c 1 -W 60 -M do -s 65492 {RIGHT}")
    for counters in risen:
        assert (counters["rx_rc_messages"], counters["rx_rc_packets"], counters["live_kernel_rc_qps"]) == (1, 32, 2)


def test_tcp_loses_no_packet(site):
    site.fabric.clear_records()
    with counting(site) as risen, site.right.start("iperf3 --server --one-off") as server:
        site.right.wait_until("ss --listening --tcp --numeric | grep -q :5201")
        site.left.run(f"iperf3 --client {RIGHT} --bytes 4M")
        server.wait(check=True)
    assert risen[1]["rx_rc_packets"] > 250
    assert not risen[0]["tx_rc_retransmissions"] + risen[0]["tx_rc_retries_exceeded"] + risen[1]["tx_rc_naks"]
    assert not {"overrun", "link_refused"} & set(site.fabric.drops())


def test_limited_member_connects_without_any_rtu(site):
    site.fabric.clear_records()
    with counting(site) as risen, site.fabric.faulty(Fault(kind="cm", attribute=CmAttribute.RTU, drop=1)):
        for guest, address in (site.left, BLUE_LEFT), (site.right, BLUE_RIGHT):
            guest.run("ip link add link ib0 name blue type ipoib pkey 0x8010")
            guest.set_connected_mode("blue")
            guest.bring_up(f"{address}/24", device="blue")
        site.left.run(f"ping -c 1 -W 60 -s 65000 {BLUE_RIGHT}")
        wait_until(lambda: site.fabric.drops()["fault"] >= 2, "both RTUs are dropped")
    assert [counters["rx_rc_packets"] for counters in risen] == [32, 32]


def pingpong(site, command):
    command += " --ib-dev iblab0 --chk --events"
    with site.right.start(command) as server:
        site.right.wait_until("ss --listening --tcp --numeric | grep -q :18515")
        site.left.run(f"{command} {RIGHT}")
        server.wait(check=True)


def test_srq_pingpong(site):
    with counting(site) as risen:
        pingpong(site, "ibv_srq_pingpong --num-qp 4 --size 5000 --iters 40 --gid-idx 0")
    assert all(counters["user_sends"] >= 40 for counters in risen)


def test_rc_pingpong_recovers_from_loss(site):
    site.left.set_datagram_mode()  # so that the programs' TCP is spared
    with (counting(site) as risen,
          site.fabric.faulty(Fault(host="left", direction="from_host", kind="rc_data", first=2, drop=1))):
        pingpong(site, "ibv_rc_pingpong --size 9000 --iters 5")
    site.left.set_connected_mode()
    left, right = risen
    assert (left["tx_rc_retransmissions"], left["rx_rc_sequence_naks"], right["rx_rc_out_of_sequence"]) == (9, 1, 7)


# The rules on the wire.

class Packet(NamedTuple):
    opcode: int
    psn: int
    body: bytes = b""
    requests_ack: bool = False


def acknowledgement(syndrome, psn, msn):
    return Packet(ACKNOWLEDGE, psn % PSNS, struct.pack("!I", syndrome << 24 | msn))


class ScriptedEnd:
    """The peer's end of a connection to the left guest."""
    _numbers = itertools.count(0x200)

    def __init__(self, site):
        self.site, self.own, self.guest = site, site.peer.status, site.fabric.port("left")
        self.qpn, self.guest_qpn = next(self._numbers), None

    def send(self, opcode, psn, body=b"", requests_ack=False, slid=None, pkey=0xFFFF):
        pad = -len(body) % 4
        rest = struct.pack("!BBHII", opcode, pad << 4, pkey, self.guest_qpn, requests_ack << 31 | psn % PSNS)
        rest += body + bytes(pad)
        self.site.peer.send(with_crcs(
            struct.pack("!xBHHH", 2, self.guest.lid, len(rest) // 4 + 3, slid or self.own.lid) + rest))

    def receive(self):
        while True:
            data = self.site.peers_link.recv(4096)
            data = data[:4 * int.from_bytes(data[4:6], "big") + 2]
            opcode, flags, qpn, psn = struct.unpack_from("!8xBB2xII", data)
            if data[1] & 3 == 2 and qpn == self.qpn:
                assert with_crcs(data[:-6]) == data
                return Packet(opcode, psn % PSNS, data[20:-6 - (flags >> 4 & 3)], bool(psn >> 31))

    def send_cm(self, attribute, message):
        mad = struct.pack("!BBBB4xQH6x232s", 1, 7, 2, 3, self.qpn, attribute, message)
        self.site.peer.send(Datagram(self.own.lid, self.guest.lid, GSI_QPN, GSI_QPN, GSI_QKEY, mad))

    def receive_cm(self, attribute):
        def matches(datagram):
            return datagram.qpn == GSI_QPN and datagram.payload[8:18] == struct.pack("!QH", self.qpn, attribute)

        return self.site.peer.receive(matches).payload[24:]

    def request_connection(self):
        gids = (ip_address(port.gid).packed for port in (self.own, self.guest))
        self.send_cm(CmAttribute.REQ, struct.pack(
            "!I4xQQ8xI7xB3xBHBBHH16s16s3xB2xBB", self.qpn, 1 << 60 | self.site.ipoib_qpn, 1, self.qpn << 8, 20 << 3,
            20 << 3, 0xFFFF, MTU_CODE << 4, 15 << 4, self.own.lid, self.guest.lid, *gids, 3, 0x08, 19 << 3))

    def take_reply(self):
        """Gives the first PSN to send."""
        guests_id, qpn, psn = struct.unpack_from("!I8xI4xI", self.receive_cm(CmAttribute.REP))
        self.send_cm(CmAttribute.RTU, struct.pack("!II", self.qpn, guests_id))
        self.guest_qpn = qpn >> 8
        return psn >> 8

    def connect_to_ipoib(self):
        self.request_connection()
        return self.take_reply()


@contextmanager
def expecting_faults(guest, **faults):
    before = guest.faults()
    yield
    wait_for_value(lambda: guest.faults() - before, faults)


def test_responder_keeps_the_sequence(site):
    end = ScriptedEnd(site)
    psn = end.connect_to_ipoib()
    with expecting_faults(site.left, rx_bad_pkey=1, rx_bad_rc_slid=1, rx_bad_rc_ack_psn=1):
        end.send(ONLY, psn, requests_ack=True, pkey=0x8010)
        end.send(ONLY, psn, requests_ack=True, slid=99)
        end.send(*acknowledgement(ACK, 0, 1))
        end.send(ONLY, psn, bytes(64))
        end.send(FIRST, psn + 1, bytes(MTU))
        end.send(LAST, psn + 3, bytes(1), True)
        end.send(ONLY, psn + 4, bytes(64), True)
        assert end.receive() == acknowledgement(SEQUENCE_NAK, psn + 2, 1)
        end.send(ONLY, psn, bytes(64))
        assert end.receive() == acknowledgement(ACK, psn + 1, 1)
        end.send(MIDDLE, psn + 2, bytes(MTU))
        end.send(LAST, psn + 3, bytes(1), True)
        assert end.receive() == acknowledgement(ACK, psn + 3, 2)


def test_invalid_requests_end_the_connection(site):
    cases = [[(MIDDLE, MTU)], [(FIRST, MTU), (ONLY, 64)], [(FIRST, MTU - 4)], [(ONLY, MTU + 1)],
             [(FIRST, MTU), (LAST, 0)], [(WRITE_ONLY, 20)], [(READ, 16)]]
    with expecting_faults(site.left, rx_bad_rc_order=2, rx_bad_rc_length=3, rx_bad_rc_unsupported=2):
        for case in cases:
            end = ScriptedEnd(site)
            for psn, (opcode, length) in enumerate(case, end.connect_to_ipoib()):
                end.send(opcode, psn, bytes(length))
            assert end.receive() == acknowledgement(INVALID_REQUEST_NAK, psn, 0)
            end.send(opcode, psn, bytes(length))  # it would be counted again if the connection lived


def test_requester_segments_and_goes_back(site):
    """The example's server answers a message with one of its own. A shell tells it who its peer is."""
    end = ScriptedEnd(site)
    address = f"{end.own.lid:04x}:{end.qpn:06x}:{PSNS - 1:06x}:{0:032x}"
    with (expecting_faults(site.left, rx_bad_rc_msn=1), site.left.adapter.limited(min_ack_timeout=31),
          site.left.start(f"ibv_rc_pingpong -d iblab0 -m {MTU} -s {2 * MTU + 1} -n 1 -e") as server):
        site.left.wait_until("ss --listening --tcp --numeric | grep -q :18515")
        answer = site.left.run(rf"""bash -c 'exec 3<>/dev/tcp/127.0.0.1/18515; printf "{address}\0" >&3
                                    read -r -d "" answer <&3; printf "done\0" >&3; echo $answer'""").stdout
        end.guest_qpn, psn = (int(field, 16) for field in answer.split(":")[1:3])
        end.send(FIRST, PSNS - 1, bytes(MTU))
        end.send(LAST, 0, bytes(1), True)
        assert end.receive() == acknowledgement(ACK, 0, 1)

        sent = [end.receive() for _ in range(3)]
        assert [(packet.opcode, (packet.psn - psn) % PSNS, len(packet.body), packet.requests_ack)
                for packet in sent] == [(FIRST, 0, MTU, False), (MIDDLE, 1, MTU, False), (LAST, 2, 1, True)]
        end.send(*acknowledgement(SEQUENCE_NAK, psn + 1, 0))
        assert [end.receive() for _ in range(2)] == sent[1:]
        end.send(*acknowledgement(ACK, psn + 2, 0))
        server.wait(check=True)


def test_packet_on_a_connection_that_ipoib_began_is_a_fault(site):
    end = ScriptedEnd(site)
    link_address = (b"\x80" + end.qpn.to_bytes(3, "big") + ip_address(end.own.gid).packed).hex(":")
    site.left.run(f"ip neighbour add 198.18.0.3 lladdr {link_address} dev ib0")
    with expecting_faults(site.left, rx_bad_rc_to_initiator=1), site.left.start("exec ping -i 0.1 198.18.0.3"):
        request = site.peer.receive(lambda seen: seen.qpn == GSI_QPN and seen.payload[17] == CmAttribute.REQ).payload
        guests_id, qpn = struct.unpack_from("!24xI28xI", request)
        end.guest_qpn = qpn >> 8
        end.send_cm(CmAttribute.REP, struct.pack("!II4xI4xI4xQII", end.qpn, guests_id, end.qpn << 8, 5 << 8, 1,
                                                 end.qpn, 65524))
        assert end.receive()[:2] == (ONLY, 5)
        end.send(ONLY, 0, bytes(64), True)


def test_faults_select_cm_messages_and_acknowledgements(site):
    end = ScriptedEnd(site)
    site.fabric.clear_records()
    with site.fabric.faulty(Fault(host="peer", kind="cm", attribute=CmAttribute.REP, hold=1)):
        end.request_connection()
        end.send_cm(CmAttribute.DREQ, struct.pack("!II", 1, 1))
        end.receive_cm(CmAttribute.DREP)  # other messages pass
        assert not [seen for seen in site.peer.take_all() if seen.payload[17] == CmAttribute.REP]
    psn = end.take_reply()
    with site.fabric.faulty(Fault(host="peer", kind="rc_ack", first=1, drop=1)):
        end.send(ONLY, psn, bytes(64), True)
        end.send(ONLY, psn + 1, bytes(64), True)
        assert end.receive() == acknowledgement(ACK, psn + 1, 2)
    assert site.fabric.drops()["fault"] == 1
