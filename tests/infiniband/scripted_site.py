"""One gateway between a scripted Ethernet host and the scripted SA with its peers.

                      eth0                   ib0
    host ---- lan ---- 198.51.100.1 [gateway] 10.0.0.1/12 ---- fabric ---- the SA, and peers from 10.1.0.0
"""
import itertools
import json
import socket
import struct
import threading
from ipaddress import ip_address

from scapy.utils import checksum

from harness import packets
from harness.environment import isthmus
from harness.gateway import af_packet
from harness.site import LAN_MAC, interface_facing, lan_host
from harness.waiting import PATIENCE, wait_until
from harness.wire import octets
from scripted_host import Datagram
from scripted_sa import FIRST_MLID, FIRST_PEER_LID, GATEWAY_LID, QKEY, Peer, ScriptedSa

ADDRESS, QPN = "10.0.0.1", 0x48
FIRST_PEER = int(ip_address("10.1.0.0"))
# A worker holds packets for 512 destinations, and passes on bursts of 320 misses and of 320 ARP replies.
WINDOW = 256


class ScriptedSite:
    def __init__(self, lab, port_mtu=2200, lan_mtu=1500, **sa_settings):
        self.lab = lab
        self.gateway = None
        self.namespace = lab.namespace("site")
        self.namespace.connect("fabric", self.namespace, "switch", port_mtu)
        self.host = lan_host(lab, self.namespace, lan_mtu)
        self.sa = lab.enter_context(ScriptedSa(self.namespace, "switch", **sa_settings))
        self._numbers = itertools.count()
        self._config = {
            "ports": {
                "lan": {"type": "ethernet", "device": af_packet(0, "lan", lan_mtu), "mac": LAN_MAC, "mtu": lan_mtu},
                "fabric": {"type": "ib-lab", "device": af_packet(1, "fabric", port_mtu), "mtu": port_mtu},
            },
            "interfaces": {
                "eth0": {"port": "lan"} | interface_facing(self.host),
                "ib0": {"port": "fabric", "qpn": QPN, "addresses": [f"{ADDRESS}/12"], "link-local": []},
            },
        }

    def configure(self, *changes):
        self.gateway = self.lab.gateway(self.namespace, self._config, *changes)
        return self.gateway

    def start(self, *changes):
        self.configure(*changes).start()
        return self

    def port(self):
        """What `isthmus query port` says."""
        result = isthmus("query", "port", "--port", "fabric", "--instance", self.gateway.name, "--json", check=True)
        return json.loads(result.stdout)["port"]

    def new_peers(self, count, **fields):
        """Each on a port of its own, under the present subnet prefix."""
        prefix = ip_address(self.sa.status.gid).packed[:8]
        return self.sa.add_peers([Peer(struct.pack("!I", FIRST_PEER + number), prefix + struct.pack("!II", 2, number),
                                       FIRST_PEER_LID + number % (FIRST_MLID - FIRST_PEER_LID), **fields)
                                  for number in itertools.islice(self._numbers, count)])

    def new_peer(self, **fields):
        return self.new_peers(1, **fields)[0]

    def frames_to(self, peers, size=64):
        """A UDP packet from the host to each. Scapy would take seconds for thousands."""
        ethernet = octets(LAN_MAC) + octets(self.host.mac) + b"\x08\x00"
        source = socket.inet_aton(self.host.address[4])
        udp = struct.pack("!HHH", 40000, 40001, size - 20).ljust(size - 20, b"\0")
        headers = (struct.pack("!BxH4xBB2x4s4s", 0x45, size, 64, 17, source, peer.address) for peer in peers)
        return [ethernet + header[:10] + struct.pack("!H", checksum(header)) + header[12:] + udp for header in headers]

    def send_to(self, peers, size=64):
        self.host.wire.send(*self.frames_to(peers, size))

    def delivery_to(self, peer):
        """The latest Datagram with the peer's IP address, which must be addressed to its port and queue pair."""
        datagram = Datagram.parse(self.sa.delivered[peer.address])
        assert (datagram.dlid, datagram.qpn, datagram.pkey, datagram.qkey) == (peer.lid, peer.qpn, peer.pkey, QKEY)
        return datagram

    def reach(self, peer, **fields):
        """Sends one packet from the host, and returns the Datagram that brings it to the peer."""
        __tracebackhide__ = True
        packet = self.host.udp(peer.ip, **fields)
        forwarded = packets.forwarded(packet)
        self.host.send(packet)
        wait_until(lambda: forwarded in self.sa.delivered.get(peer.address, b""), f"{peer.ip} gets its packet")
        return self.delivery_to(peer)

    def reach_host(self, peer, **fields):
        __tracebackhide__ = True
        packet = packets.udp(peer.ip, self.host.address[4], **fields)
        self.sa.send(Datagram(peer.lid, GATEWAY_LID, peer.qpn, QPN, QKEY, b"\x08\0\0\0" + bytes(packet), peer.pkey))
        self.host.expect_forwarded(packet)

    def send_in_window(self, frames):
        """Sends each once, to addresses that have had nothing yet, with WINDOW on their way. Returns the number lost.

        Each arrival sends the next frame. What has not come when nothing has for PATIENCE is lost.
        """
        waiting = iter(frames[WINDOW:])
        expected = len(self.sa.delivered) + len(frames)
        complete = threading.Event()

        def send_next():
            if frame := next(waiting, None):
                self.host.wire.send(frame)
            elif len(self.sa.delivered) == expected:
                complete.set()

        self.sa.on_first_delivery = send_next
        self.host.wire.send(*frames[:WINDOW])
        arrived = None
        while arrived != len(self.sa.delivered) and not complete.is_set():
            arrived = len(self.sa.delivered)
            complete.wait(PATIENCE)
        return expected - len(self.sa.delivered)
