"""The connection manager against a scripted one. Its users here are the rping server and the rping command."""
import random
import struct
from itertools import islice
from signal import SIGTERM

import pytest
from scapy.contrib.roce import BTH
from scapy.packet import Raw
from scapy.utils import RawPcapWriter

from harness.environment import ISTHMUS, run
from harness.roce import Framing, gid_of
from harness.site import Site, gid_entry_facing, underlay_address
from harness.waiting import PATIENCE, wait_until
from scripted_cm import (ABOUT_REP, ABOUT_REQ, BAD_GID, BAD_MTU, BAD_TRANSPORT, CONSUMER, NO_LISTENER, STALE, TIMEOUT,
                         UNKNOWN_ID, Message, ScriptedCm, ip_private, ip_service)

PORT = 7174
SERVICE = ip_service(PORT)
SERVER = {"ports": {"fabric": {"rping-server": PORT}}}
SHORT_TIMER = 16  # 268 ms
HALF_OPEN_PER_PEER = 32
SEND_ONLY, READ_REQUEST, WRITE_MIDDLE = 0x04, 0x0C, 0x07


class Client(ScriptedCm):
    """Its requests are for the rping server."""

    def request(self, service=SERVICE, **fields):
        return super().request(service, **{"private": ip_private(self.node.gid, self.node.gateway_gid)} | fields)

    def connect(self, service=SERVICE, **fields):
        return super().connect(service, **fields)

    def send_on(self, reply, opcode, payload):
        """The first packet of the connection."""
        packet = self.node.datagram(b"")
        packet[BTH].opcode, packet[BTH].dqpn, packet[BTH].psn = opcode, reply.qpn, reply.psn
        packet[Raw].load = payload
        self.node.send_datagram(packet)

    def expect_packet(self, opcode, qpn):
        __tracebackhide__ = True
        framing = self.node.framing

        def matches(frame):
            bth = Framing.of(frame) is framing and BTH(frame.payload[framing.bth_offset:])
            return bth and (bth.opcode, bth.dqpn) == (opcode, qpn)

        self.node.wire.take(matches, f"opcode {opcode} for QPN {qpn}")

    def expect_disconnection(self, ours, theirs):
        __tracebackhide__ = True
        self.send(self.expect("DREQ", sender=theirs.sender, recipient=ours.sender, qpn=ours.qpn).answer("DREP"))


def station(site, number, **changes):
    return site.node.but(gid=underlay_address(site.node.framing, number), mac=f"02:00:00:00:0f:{number:02x}", **changes)


def other_entry(site):
    """The node, as it appears on another VLAN that has the same addresses."""
    return site.node.but(vlan=20)


@pytest.fixture(scope="module")
def site(shared_lab):
    site = Site(shared_lab)
    neighbor = station(site, 3)
    entries = {"main": {"neighbors": {neighbor.gid: neighbor.mac}}, "tagged": gid_entry_facing(other_entry(site)),
               "second": {"address": "192.0.2.9/24"}}
    return site.start(SERVER, {"ports": {"fabric": {"gids": entries}}})


@pytest.fixture
def cm(site):
    return Client(site.node)


def start_rping(lab, site):
    return lab.background(site.namespace, ISTHMUS, "rping", site.node.gid, "--port", "fabric", "--gid", "main",
                          "--instance", site.gateway.name, "--timeout", str(PATIENCE))


def complaint_of(process):
    output, _ = process.communicate(timeout=PATIENCE)
    assert process.returncode == 1, output
    return output


class TestPassive:
    def test_connects_and_disconnects(self, site, cm):
        with site.gateway.dropping_nothing():
            request, reply = cm.connect(responder_resources=16, initiator_depth=0)
            assert (reply.recipient, reply.responder_resources, reply.rnr_retry_count) == (request.sender, 0, 7)
            assert reply.guid != 0 and 1 <= reply.initiator_depth <= 16
            for _ in "once", "and in time-wait":
                answer = cm.disconnect(request, reply)
                assert (answer.sender, answer.recipient) == (reply.sender, request.sender)

    @pytest.mark.parametrize("fields, reason", [
        ({"service": ip_service(PORT + 1)}, NO_LISTENER),
        ({"transport": 1}, BAD_TRANSPORT),
        ({"mtu_code": 5}, BAD_MTU),
        ({"mtu_code": 0}, BAD_MTU),
        ({"recipient_gid": int(gid_of("192.0.2.9"))}, BAD_GID),
        ({"sender_gid": int(gid_of("192.0.2.3"))}, BAD_GID),
        ({"pkey": 0x8001}, BAD_GID),
        ({"private": b""}, CONSUMER),
    ], ids=["no listener", "UC", "large MTU", "no MTU", "another entry", "another sender", "partition", "application"])
    def test_refuses(self, cm, fields, reason):
        request = cm.request(**fields)
        refusal = cm.ask(request, "REJ")
        assert (refusal.recipient, refusal.about, refusal.reason) == (request.sender, ABOUT_REQ, reason)

    def test_a_duplicate_opens_nothing(self, site, cm):
        request = cm.request()
        with site.gateway.dropping("mad_unsolicited", 2):
            reply = cm.ask(request, "REP")
            cm.send(request, reply.answer("RTU"), request)
        cm.disconnect(request, reply)
        assert cm.ask(request, "REJ").reason == STALE
        assert all(again == reply for again in cm.received(transaction=request.transaction))

    def test_repeats_its_reply_and_gives_up(self, cm):
        request = cm.request(sender_timeout=SHORT_TIMER, retries=3)
        assert cm.ask(request, "REJ").reason == TIMEOUT
        replies = cm.received(transaction=request.transaction, kind="REP")
        assert replies == 4 * replies[:1] != []

    def test_data_stands_in_for_a_lost_rtu(self, site, cm):
        request = cm.request(retry_count=0, ack_timeout=0)
        reply = cm.ask(request, "REP")
        cm.send_on(reply, SEND_ONLY, struct.pack("!QII", 0x1000, 1, 64))
        cm.expect_packet(READ_REQUEST, request.qpn)
        # Nothing answers that, and it must not wait for ever, though the request named no timeout.
        cm.expect_disconnection(request, reply)

    def test_a_failed_queue_pair_disconnects(self, cm):
        request, reply = cm.connect()
        cm.settle()
        cm.send_on(reply, WRITE_MIDDLE, bytes(1024))
        cm.expect_disconnection(request, reply)

    def test_a_stale_connection_makes_way(self, cm):
        request, reply = cm.connect()
        assert cm.ask(cm.request(qpn=request.qpn), "REJ").reason == STALE
        cm.expect_disconnection(request, reply)
        cm.disconnect(*cm.connect(qpn=request.qpn))

    def test_a_connection_belongs_to_its_peer_and_its_entry(self, site, cm):
        request, reply = cm.connect()
        for stranger in Client(other_entry(site)), Client(station(site, 3)):
            stranger.disconnect(request, reply)
            stranger.disconnect(*stranger.connect(guid=request.guid, qpn=request.qpn))
        # Only an open connection makes a request stale.
        assert cm.ask(cm.request(qpn=request.qpn), "REJ").reason == STALE
        cm.expect_disconnection(request, reply)

    def test_nothing_arrives_by_a_vlan_without_an_entry(self, site):
        stranger = Client(site.node.but(vlan=21))
        before = site.gateway.drops()
        stranger.send(stranger.request())
        wait_until(lambda: site.gateway.drops() - before, "it is dropped")
        Client(site.node).settle()
        assert stranger.received() == []

    def test_the_way_back_is_resolved(self, site):
        newcomer = Client(station(site, 50))
        request = newcomer.request()
        newcomer.send(request, request)
        newcomer.node.underlay.expect_solicitation(4)
        newcomer.node.underlay.advertise(4)
        newcomer.disconnect(request, newcomer.expect("REP", recipient=request.sender))
        assert newcomer.received(kind="REJ") == []


class TestStrangers:
    @pytest.mark.parametrize("message, kind, fields", [
        (Message("DREQ", 1, sender=5, recipient=6, qpn=7), "DREP", {"sender": 6, "recipient": 5}),
        (Message("REP", 2, sender=5, recipient=6, qpn=7), "REJ", {"about": ABOUT_REP, "reason": UNKNOWN_ID}),
        (Message("SIDR_REQ", 3, sender=5, service=9), "SIDR_REP", {"sender": 5, "service": 9, "status": 1}),
        (Message("LAP", 4, sender=5, recipient=6), "APR", {"sender": 6, "recipient": 5, "status": 2}),
    ], ids=lambda value: value if isinstance(value, str) else "")
    def test_are_answered(self, cm, message, kind, fields):
        assert fields.items() <= vars(cm.ask(message, kind)).items()

    def test_answers_are_not(self, site, cm):
        kinds = "MRA", "REJ", "RTU", "DREP", "SIDR_REP", "APR"
        with site.gateway.dropping("mad_unsolicited", len(kinds)):
            cm.send(*(Message(kind, transaction=77, sender=5) for kind in kinds))
        cm.settle()
        assert cm.received(transaction=77) == []

    def test_malformed_messages(self, site, cm):
        good = bytes(cm.request())
        bad = [good[:place] + b"\x55" + good[place + 1:] for place in (0, 2, 3, 17)] + [cm.request(qpn=1)]
        with site.gateway.dropping("mad_malformed", len(bad), management_unsupported=1):
            cm.send(*bad, good[:100])

    def test_noise(self, site, cm):
        noise = random.Random(1)
        for kind in "REQ", "MRA", "REJ", "REP", "RTU", "DREQ", "DREP", "SIDR_REQ", "LAP":
            cm.send(*(bytes(Message(kind))[:24] + noise.randbytes(232) for _ in range(16)))
            cm.settle()
        cm.disconnect(*cm.connect())


class TestActive:
    @pytest.fixture
    def command(self, lab, site, cm):
        cm.received()
        return start_rping(lab, site)

    def test_its_request_is_repeated_and_a_refusal_is_explained(self, site, cm, command):
        request = cm.expect("REQ", service=SERVICE)
        ends = [int(gid_of(address)) for address in (site.node.gateway_gid, site.node.gid)]
        assert [request.sender_gid, request.recipient_gid] == ends
        assert (request.mtu_code, request.retry_count, request.rnr_retry_count, request.hop_limit) == (4, 7, 7, 64)
        assert cm.expect("REQ", sender=request.sender) == request
        cm.send(request.answer("REJ", reason=NO_LISTENER))
        assert "nothing listens" in complaint_of(command)

    def test_a_lost_rtu_is_sent_again(self, site, cm, command):
        request = cm.expect("REQ", service=SERVICE)
        reply = cm.accept(request)
        cm.ask(reply, "RTU")
        cm.disconnect(reply, request)
        complaint_of(command)

    def test_an_mra_stops_the_repeats(self, site, cm, command):
        request = cm.expect("REQ", service=SERVICE)
        cm.send(request.answer("MRA", about=ABOUT_REQ, timeout=24))
        cm.settle()
        cm.received(kind="REQ")
        # The gateway's own timer shows that the time for several repeats has passed.
        cm.ask(cm.request(sender_timeout=SHORT_TIMER, retries=3), "REJ")
        assert cm.received(kind="REQ") == []
        cm.disconnect(cm.accept(request), request)
        complaint_of(command)


def test_a_flood_is_bounded_and_the_rest_goes_on(lab):
    site = Site(lab)
    flooder, other = Client(station(site, 3)), Client(site.node)
    site.start(SERVER, {"ports": {"fabric": {"gids": {"main": {"neighbors": {flooder.node.gid: flooder.node.mac}}}}}})
    # The second kind comes from stations that never answer ARP.
    frames = [flooder.frame(flooder.request()) for _ in range(100)]
    frames += [cm.frame(cm.request()) for cm in map(Client, (station(site, number) for number in range(100, 120)))]
    for _ in range(8):
        site.node.wire.send(*4 * frames)
        site.host.reach(site.node)
        site.node.reach(site.host)

    def is_answered():
        other.send(request)
        return other.received(kind="REP", recipient=request.sender)

    request = other.request()
    other.disconnect(request, wait_until(is_answered, "another peer is served")[0])
    assert len({reply.qpn for reply in flooder.received(kind="REP")}) == HALF_OPEN_PER_PEER
    assert site.gateway.drops()["cm_overloaded"] > 0
    flooder.received()
    request = flooder.request()
    flooder.send(request)
    other.settle()
    assert flooder.received(recipient=request.sender) == []


def test_silent_addresses_do_not_lock_out_a_known_neighbor(lab):
    site = Site(lab, Framing.V2_IPV6)
    site.start(SERVER, "neighbor-cache: {retransmit-time: 30s}")
    cm = Client(site.node)
    silent = (Client(site.node.but(gid=f"2001:db8:100::1:{number:x}")) for number in range(1100))
    while batch := [each.frame(each.request()) for each in islice(silent, 50)]:  # within the burst for MADs
        site.node.wire.send(*batch)
        cm.settle()
    assert site.gateway.drops()["cm_overloaded"] > 0
    cm.disconnect(*cm.connect())


@pytest.mark.parametrize("framing, vlan", [(Framing.V1, 100), (Framing.V2_IPV6, None)], ids=str)
def test_a_whole_life_as_tshark_reads_it(lab, framing, vlan):
    site = Site(lab, framing, vlan)
    recorder = lab.wire(site.namespace, "node")
    site.start(SERVER, {"ports": {"fabric": {"faults": {"first-psn": 0xFFFFFE}}}})
    cm = Client(site.node)
    cm.ask(cm.request(service=1), "REJ")
    cm.disconnect(*cm.connect())
    request, reply = cm.connect()
    command = start_rping(lab, site)
    ours = cm.expect("REQ")
    cm.disconnect(cm.accept(ours), ours)
    complaint_of(command)

    site.gateway.process.send_signal(SIGTERM)
    cm.expect_disconnection(request, reply)
    site.gateway.process.wait(PATIENCE)
    site.gateway.stop()

    path = lab.folder / f"{site.gateway.name}.pcap"
    with RawPcapWriter(str(path), linktype=1) as capture:
        for frame in recorder.take_all(lambda frame: cm.read(frame) and frame):
            capture.write(bytes(frame))
    wanted = {"rej.reason": NO_LISTENER, "rep.localqpn": reply.qpn, "rep.startpsn": 0xFFFFFE, "req.startpsn": 0xFFFFFE,
              "req.localqpn": ours.qpn, "req.serviceid.dport": PORT, "req.localcaguid": reply.guid,
              "rtu.localcommid": ours.sender, "dreq.remotecommid": request.sender, "drsp.localcommid": ours.sender}
    table = run("tshark", "-nr", path, "-Tfields", "-e_ws.malformed", *(f"-einfiniband.cm.{name}" for name in wanted))
    malformed, *columns = zip(*(line.split("\t") for line in table.stdout.splitlines()))
    assert not any(malformed)
    for (name, value), column in zip(wanted.items(), columns):
        assert value in [int(text, 0) for text in column if text], name
