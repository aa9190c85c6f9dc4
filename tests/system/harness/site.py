"""One gateway between two scripted peers.

                      eth0                     ib0
    host ---- lan ---- 198.51.100.1  [gateway]  203.0.113.1 ---- fabric ---- node
     .2                2001:db8:a::1            2001:db8:f::1                 .2
                                                on the GID entry `main`: 192.0.2.1 or 2001:db8:100::1
"""
import itertools

from harness.gateway import af_packet
from harness.peers import EthernetPeer, IpoibPeer
from harness.roce import Framing
from harness.waiting import wait_for_value

LAN_MAC, FABRIC_MAC = "02:00:00:00:0a:01", "02:00:00:00:0f:01"


def addresses(ipv4_network, ipv6_network, number):
    return {4: f"{ipv4_network}.{number}", 6: f"{ipv6_network}::{number}"}


def lan_addresses(number):
    return addresses("198.51.100", "2001:db8:a", number)


def ipoib_addresses(number):
    return addresses("203.0.113", "2001:db8:f", number)


def lan_host(lab, namespace, mtu):
    """The scripted host at the far end of a new link `lan`."""
    namespace.connect("lan", namespace, "host", mtu)
    return EthernetPeer(wire=lab.wire(namespace, "host"), mac="02:00:00:00:0a:02", gateway_mac=LAN_MAC,
                        address=lan_addresses(2), gateway_address=lan_addresses(1))


def underlay_address(framing, number):
    return addresses("192.0.2", "2001:db8:100", number)[6 if framing is Framing.V2_IPV6 else 4]


def with_prefix(address):
    return address + ("/64" if ":" in address else "/24")


def interface_facing(peer, versions=(4, 6)):
    """The part of an interface's configuration that follows from a peer on it, which is a static neighbour."""
    return {"addresses": [with_prefix(peer.gateway_address[version]) for version in versions],
            "neighbors": {peer.address[version]: peer.link_address for version in versions}}


def gid_entry_facing(node):
    return {"address": with_prefix(node.gateway_gid), "roce": node.framing.version, "vlan": node.vlan,
            "mac": node.gateway_mac, "neighbors": {node.gid: node.mac}}


class Site:
    def __init__(self, lab, framing=Framing.V2_IPV4, vlan=None, lan_mtu=1500, fabric_mtu=2200, queues=1):
        self.lab = lab
        self.gateway = None
        self.namespace = lab.namespace("site")
        self.namespace.connect("fabric", self.namespace, "node", fabric_mtu)
        self.host = lan_host(lab, self.namespace, lan_mtu)
        self.node = IpoibPeer(wire=lab.wire(self.namespace, "node"), mac="02:00:00:00:0f:02", gateway_mac=FABRIC_MAC,
                              address=ipoib_addresses(2), gateway_address=ipoib_addresses(1), framing=framing,
                              vlan=vlan, gid=underlay_address(framing, 2), gateway_gid=underlay_address(framing, 1),
                              qpn=0x49, gateway_qpn=0x48)
        self._newcomers = itertools.count(100)
        ipoib_versions = (4, 6) if fabric_mtu >= 2144 else (4,)
        self._config = {
            "ports": {
                "lan": {"type": "ethernet", "device": af_packet(0, "lan", lan_mtu, queues), "mac": LAN_MAC,
                        "mtu": lan_mtu},
                "fabric": {"type": "roce", "device": af_packet(1, "fabric", fabric_mtu, queues), "mac": FABRIC_MAC,
                           "mtu": fabric_mtu, "gids": {"main": gid_entry_facing(self.node)}},
            },
            "interfaces": {
                "eth0": {"port": "lan"} | interface_facing(self.host),
                "ib0": {"port": "fabric", "gid": "main", "qpn": 0x48} | interface_facing(self.node, ipoib_versions),
            },
        }

    def configure(self, *changes):
        """The changes are laid over the configuration in the picture."""
        self.gateway = self.lab.gateway(self.namespace, self._config, *changes)
        return self.gateway

    def start(self, *changes):
        self.configure(*changes).start()
        return self

    def sides(self, link):
        """The peer on the "ethernet" or the "ipoib" link, and the one across the gateway."""
        return {"ethernet": (self.host, self.node), "ipoib": (self.node, self.host)}[link]

    def newcomer(self, link):
        """A station of which the gateway has never heard."""
        number = next(self._newcomers)
        if link == "ethernet":
            return self.host.but(address=lan_addresses(number), mac=f"02:00:00:00:0a:{number:02x}")
        return self.node.but(address=ipoib_addresses(number), qpn=0x1000 + number)

    def wait_for_neighbor(self, address, state):
        """None stands for no entry."""
        __tracebackhide__ = True
        wait_for_value(lambda: [row["state"] for row in self.gateway.show("neighbors", address=address)],
                       [state] if state else [])
