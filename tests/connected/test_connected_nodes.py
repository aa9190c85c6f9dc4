"""Connected mode between two gateways on RoCE, and towards a scripted node that refuses, keeps silent or changes."""
import random
import select
import socket
import threading
import time

import pytest
from scapy.layers.inet6 import IPv6, IPv6ExtHdrFragment, fragment6

from harness import packets
from harness.churn import random_changes, unbroken_flows
from harness.gateway import af_packet, workers
from harness.namespace import transfer
from harness.network import Network
from harness.packets import VERSIONS, IcmpError
from harness.roce import Framing
from harness.site import Site
from harness.waiting import wait_for_value, wait_until
from harness.wire import ETH_P_ALL, SO_RCVBUFFORCE
from scripted_cm import CONSUMER, LAYOUTS, NO_RESOURCES, ScriptedCm, ipoib_private, ipoib_service

CONNECTED = "interfaces: {ib0: {mode: connected}}"
FABRIC_MTU, DATAGRAM_MTU, LAN_MTU = 2200, 2044, 9000
JUMBO = {"ports": {"lan": {"device": af_packet(0, "lan", LAN_MTU), "mtu": LAN_MTU}}}
SHARES = b"ISTH\1"
NO_QUEUE_PAIR = 1
LONGEST_CROSSING = 5
BTH = 14 + Framing.V2_IPV4.bth_offset


def pairs(gateway):
    return {(row["initiator"], row["state"], row["sending"]) for row in gateway.show("connections")}


# Two gateways.

def destination_qpn(frame):
    return int.from_bytes(frame[BTH + 5:BTH + 8], "big")


def is_request(frame):
    return destination_qpn(frame) == 1 and frame[BTH + 37] == LAYOUTS["REQ"][0]


class Relay:
    """One direction of a cable that can keep frames back."""

    def __init__(self, source, sink):
        self._source, self._sink = source, sink
        self._lock = threading.Lock()
        self._is_held = lambda frame: False
        self._is_over = False
        self._thread = threading.Thread(target=self._run)
        self.held = []

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._is_over = True
        self._thread.join()

    def hold(self, is_held=lambda frame: False):
        """Lets go of what was held until now."""
        with self._lock:
            for frame in self.held:
                self._sink.send(frame)
            self.held, self._is_held = [], is_held

    def _run(self):
        while not self._is_over:
            if select.select([self._source], [], [], 0.05)[0]:
                frame = self._source.recv(1 << 12)
                with self._lock:
                    (self.held.append if self._is_held(frame) else self._sink.send)(frame)


def relayed_network(lab, *changes):
    """Returns it started, with the relays from its near and from its far end."""
    network, cable, plugs = Network(lab), lab.namespace("cable"), []
    for end in network.ends:
        end.namespace.connect("fabric", cable, f"end{end.number}", FABRIC_MTU)
        plugs.append(lab.enter_context(cable.socket(socket.AF_PACKET, socket.SOCK_RAW)))
        plugs[-1].setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, 1 << 24)
        plugs[-1].bind((f"end{end.number}", ETH_P_ALL))
    relays = [lab.enter_context(Relay(*ends)) for ends in (plugs, plugs[::-1])]
    for end in network.ends:
        end.plug_in_host()
        end.configure(CONNECTED, *changes)
    return network.start(), *relays


def jumbo_network(lab, *changes):
    network = Network(lab)
    network.near.namespace.connect("fabric", network.far.namespace, "fabric", FABRIC_MTU)
    for end in network.ends:
        end.namespace.connect("lan", end.host, "eth0", LAN_MTU)
        end.attach_host()
        end.configure(JUMBO, CONNECTED, *changes)
    return network


class Stream:
    """Numbered datagrams from one host to the other."""

    def __init__(self, lab, source, destination):
        self._receiver = lab.enter_context(destination.host.socket(socket.AF_INET, socket.SOCK_DGRAM))
        self._receiver.bind((destination.host_address[4], 0))
        self._sender = lab.enter_context(source.host.socket(socket.AF_INET, socket.SOCK_DGRAM))
        self._sent = self._received = 0

    def send(self, count):
        for _ in range(count):
            self._sender.sendto(str(self._sent).encode(), self._receiver.getsockname())
            self._sent += 1

    def assert_arrives_in_order(self):
        expected = list(range(self._received, self._sent))
        assert [int(self._receiver.recv(16)) for _ in expected] == expected
        self._received = self._sent


def test_reloads_leave_a_connection_alone_until_they_replace_its_interface(lab):
    network = Network.back_to_back(lab, CONNECTED, workers(2)).start()
    gateway, chance = network.near.gateway, random.Random(8)
    with unbroken_flows(network) as wait_for_progress:
        qpn = gateway.row("connections")["qpn"]
        for _ in range(25):
            gateway.reload(random_changes(chance, gateway.config, ["datagram", "connected"]))
            wait_for_progress()
        assert gateway.row("connections")["qpn"] == qpn
    lab.background(network.near.host, "ping", "-q", "-i", 0.002, network.far.host_address[4])
    for mode in "datagram", "connected":
        gateway.reload({"interfaces": {"ib0": {"mode": mode}}})
        wait_until(lambda: network.ping(4, "-W", 0.5), f"{mode} mode carries traffic")
        wait_for_value(lambda: [bool(pairs(end.gateway)) for end in network.ends], [mode == "connected"] * 2)


@pytest.mark.parametrize("count", [1, 2])
def test_one_connection_serves_both_ways(lab, count):
    network = jumbo_network(lab, workers(count)).start()
    near, far = network.ends
    assert network.ping(4)
    wait_for_value(lambda: [pairs(near.gateway), pairs(far.gateway)],
                   [{("local", "established", True)}, {("remote", "established", True)}])
    for version in VERSIONS:
        assert network.ping(version, "-M", "do", "-s", LAN_MTU - 48)
        assert transfer(near.host, far.host, far.host_address[version], 1 << 19)
        assert transfer(far.host, near.host, near.host_address[version], 1 << 19)
    ours, theirs = (end.gateway.row("connections") for end in network.ends)
    assert (ours["qpn"], ours["remote_qpn"], ours["mtu"]) == (theirs["remote_qpn"], theirs["qpn"], 65520)
    assert min(ours["tx_bytes"], ours["rx_bytes"]) > 1 << 20
    interface = far.gateway.row("interfaces", name="ib0")
    assert (interface["mode"], interface["mtu"], interface["datagram_mtu"]) == ("connected", 65520, DATAGRAM_MTU)
    assert ours["link_address"] == interface["link_address"]


def test_crossing_switches_the_sending_pair_without_loss_or_reordering(lab):
    network, outward, inward = relayed_network(lab, workers(2))
    near, far = network.ends
    there, back = Stream(lab, near, far), Stream(lab, far, near)
    for relay, stream in (outward, there), (inward, back):
        relay.hold(is_request)
        stream.send(1)
        wait_until(lambda: relay.held, "a request is on its way")
    outward.hold()
    for stream in there, back:
        stream.assert_arrives_in_order()
    wait_for_value(lambda: pairs(near.gateway), {("local", "established", True)})
    old, sent = near.gateway.row("connections"), near.gateway.row("interfaces", name="ib0")["tx_packets"]

    # What is on the old pair at the switch arrives late, and what is on the new one has to wait for it.
    outward.hold(lambda frame: destination_qpn(frame) == old["remote_qpn"])
    there.send(20)
    wait_until(lambda: outward.held, "the old pair has packets in flight")
    inward.hold()
    wait_until(lambda: near.gateway.show("connections", initiator="remote", sending=True), "the pairs are switched")
    there.send(20)
    wait_until(lambda: near.gateway.row("interfaces", name="ib0")["tx_packets"] >= sent + 40, "all are queued")
    outward.hold()
    there.assert_arrives_in_order()

    for end, stream in (near, there), (far, back):
        stream.send(20)
        stream.assert_arrives_in_order()
        assert pairs(end.gateway) == {("local", "established", False), ("remote", "established", True)}
        assert len({row["worker"] for row in end.gateway.show("connections")}) == 1
    wait_for_value(lambda: near.gateway.row("connections", sending=True)["tx_messages"], 40)
    far.gateway.stop()
    wait_for_value(lambda: pairs(near.gateway), set())


def test_idle_connection_is_reaped_and_made_again(lab):
    network = jumbo_network(lab)
    network.near.configure(JUMBO, CONNECTED, "interfaces: {ib0: {connection-idle-time: 1s}}")
    near, far = network.start().ends
    qpns = set()
    for _ in range(2):
        qpns.add(wait_until(lambda: network.ping(4) and far.gateway.show("connections"), "they connect")[0]["qpn"])
        wait_for_value(lambda: pairs(near.gateway) | pairs(far.gateway), set())
    assert len(qpns) == 2


def test_datagram_only_peer_gets_datagrams_and_a_correct_too_big(lab):
    network = jumbo_network(lab)
    network.far.configure(JUMBO)
    near, far = network.start().ends
    for version in VERSIONS:
        assert network.ping(version)
        assert not network.ping(version, "-M", "do", "-s", DATAGRAM_MTU)
        assert f"mtu {DATAGRAM_MTU} " in near.host.run("ip", "route", "get", far.host_address[version]).stdout
    assert not pairs(near.gateway) and far.gateway.row("interfaces", name="ib0")["mode"] == "datagram"


# A scripted node.

def flagged(node):
    return "80" + node.link_address[2:]


def scripted_site(lab, **keys):
    site = Site(lab, lan_mtu=LAN_MTU)
    neighbors = dict.fromkeys(site.node.address.values(), flagged(site.node))
    site.start({"interfaces": {"ib0": {"mode": "connected", "neighbors": neighbors} | keys}})
    return site, ScriptedCm(site.node)


@pytest.fixture(scope="module")
def shared_site(shared_lab):
    """For tests that bring a node of their own, and leave no connection."""
    return scripted_site(shared_lab)


def assert_too_big(site, mtu, node=None):
    packet = site.host.udp((node or site.node).address[4], size=mtu + 1, flags="DF")
    site.host.send(packet)
    assert site.host.expect_error(IcmpError.TOO_BIG, packet).nexthopmtu == mtu


def test_refused_connection_falls_back_and_is_tried_again_under_traffic(lab):
    site, cm = scripted_site(lab)
    assert not pairs(site.gateway)
    packet = site.host.udp(site.node.address[4])
    site.host.send(packet)
    request = cm.expect("REQ", service=ipoib_service(site.node.qpn))
    assert request.private.rstrip(b"\0") == ipoib_private(site.node.gateway_qpn) + SHARES
    cm.send(request.answer("REJ", reason=CONSUMER))
    site.node.expect_forwarded(packet)
    assert_too_big(site, DATAGRAM_MTU)

    def asks_again():
        site.host.reach(site.node)
        return [each for each in cm.received(kind="REQ") if each.sender != request.sender]

    cm.accept(wait_until(asks_again, "the gateway tries again")[0], private=ipoib_private(site.node.qpn, 4004))
    wait_for_value(lambda: pairs(site.gateway), {("local", "established", True)})
    assert_too_big(site, 4000)


def test_silent_peer_gets_the_held_packets_in_order_as_datagrams(lab):
    site, cm = scripted_site(lab)
    sent = [site.host.udp(site.node.address[4], port=41000 + number) for number in range(10)]
    site.host.send(*sent)
    arrived = [site.node.expect(lambda seen: "UDP" in seen.packet, "a packet").packet for _ in sent]
    assert [bytes(packet.payload) for packet in arrived] == [bytes(packet.payload) for packet in sent]
    assert pairs(site.gateway) == {("local", "connecting", False)}


def test_limit_refuses_requests_and_keeps_our_packets_on_datagrams(lab):
    site, cm = scripted_site(lab, **{"max-connections": 2})
    service = ipoib_service(site.node.gateway_qpn)
    assert cm.ask(cm.request(service, private=ipoib_private(0x50, 4)), "REJ").reason == CONSUMER
    assert cm.ask(cm.request(service, private=ipoib_private(0x50), pkey=0x8001), "REJ")
    first, _ = (cm.connect(service, private=ipoib_private(qpn)) for qpn in (0x50, 0x51))
    assert cm.ask(cm.request(service, private=ipoib_private(0x52)), "REJ").reason == NO_QUEUE_PAIR
    site.host.reach(site.node)
    assert not cm.received(kind="REQ") and site.gateway.log.count("raise 'max-connections'") == 1

    newer = cm.connect(service, private=ipoib_private(0x50))
    cm.expect("DREQ", recipient=first[0].sender)
    cm.disconnect(*newer)
    wait_until(lambda: site.host.reach(site.node) and cm.received(kind="REQ"), "the gateway uses the room")


def test_at_the_limit_our_connection_makes_way_for_a_request(lab):
    site, cm = scripted_site(lab, **{"max-connections": 1})
    site.host.send(site.host.udp(site.node.address[4]))
    ours = cm.accept(cm.expect("REQ"), private=ipoib_private(site.node.qpn))
    cm.connect(ipoib_service(site.node.gateway_qpn), private=ipoib_private(0x50))
    cm.expect("DREQ", recipient=ours.sender)
    cm.settle()
    site.node.wire.take_all(lambda frame: frame)  # what was sent on the connection
    site.host.reach(site.node)
    wait_for_value(lambda: pairs(site.gateway), {("remote", "established", False)})


def test_replacements_are_paced(shared_site):
    site, cm = shared_site

    def request():
        return cm.request(ipoib_service(site.node.gateway_qpn), private=ipoib_private(0x60))

    requests = [request() for _ in range(100)]
    cm.send(*requests)
    cm.expect("REP", recipient=requests[30].sender)
    cm.expect("REJ", reason=NO_RESOURCES)

    def is_accepted():
        requests.append(request())
        cm.send(requests[-1])
        cm.settle()
        return cm.received(kind="REP", recipient=requests[-1].sender)

    reply = wait_until(is_accepted, "the peer has another turn")[0]
    cm.send(reply.answer("RTU"))
    cm.disconnect(requests[-1], reply)
    cm.received()


def test_restarted_peers_request_ends_our_stale_connection(lab):
    site, cm = scripted_site(lab)
    private = ipoib_private(site.node.qpn) + SHARES
    site.host.send(site.host.udp(site.node.address[4]))
    stale = cm.accept(cm.expect("REQ"), private=private)
    time.sleep(LONGEST_CROSSING + 0.1)  # the connection's age is what is tested
    cm.connect(ipoib_service(site.node.gateway_qpn), private=private)
    cm.expect("DREQ", recipient=stale.sender)
    wait_for_value(lambda: pairs(site.gateway), {("remote", "established", True)})


def test_own_ipv6_reply_fits_a_datagram_only_neighbor(shared_site):
    site, _ = shared_site
    node = site.newcomer("ipoib")
    node.send(packets.solicitation(node.link_address, node.address[6], node.gateway_address[6]))
    request = packets.echo_request(node.address[6], node.gateway_address[6], size=3000)
    node.send(*fragment6(IPv6(src=request.src, dst=request.dst) / IPv6ExtHdrFragment() / request.payload, 2000))
    first = node.expect(lambda seen: IPv6ExtHdrFragment in seen.packet, "a fragment of the reply")
    assert DATAGRAM_MTU - 8 < len(first.data) <= DATAGRAM_MTU


def test_neighbors_flag_is_followed(shared_site):
    site, cm = shared_site
    node = site.newcomer("ipoib")

    def introduce(link_address):
        node.send(packets.solicitation(link_address, node.address[4], node.gateway_address[4]))
        node.expect(lambda seen: seen.ether_type == 0x0806 and not seen.frame.is_multicast, "an answer as a datagram")

    introduce(flagged(node))
    assert not pairs(site.gateway)
    request, _ = cm.connect(ipoib_service(node.gateway_qpn), private=ipoib_private(node.qpn, 3004) + SHARES)
    wait_for_value(lambda: pairs(site.gateway), {("remote", "established", True)})
    introduce(flagged(node))
    assert_too_big(site, 3000, node)
    introduce(node.link_address)
    cm.expect("DREQ", recipient=request.sender)
    site.host.reach(node)
    assert not pairs(site.gateway)
