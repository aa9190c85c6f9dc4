"""Two Linux hosts that reach each other through two gateways.

    host --- eth0 [gateway] ib0 === fabric === ib0 [gateway] eth0 --- host
          198.18.1.0/24           203.0.113.0/24           198.18.2.0/24
          2001:db8:1::/64         2001:db8:f::/64          2001:db8:2::/64
"""
from harness.gateway import af_packet
from harness.roce import Framing
from harness.site import addresses, ipoib_addresses, underlay_address, with_prefix


class End:
    """A gateway and the host behind it. Nothing is static: every neighbour has to be resolved."""

    def __init__(self, lab, number):
        self.lab = lab
        self.number = number
        self.gateway = None
        self.namespace = lab.namespace("gateway")
        self.host = lab.namespace("host")
        self.host_address = addresses(f"198.18.{number}", f"2001:db8:{number}", 2)
        self.lan_address = addresses(f"198.18.{number}", f"2001:db8:{number}", 1)
        self.ipoib_address = ipoib_addresses(number)

    def attach_host(self, device="eth0"):
        self.host.configure(device, map(with_prefix, self.host_address.values()), self.lan_address.values())

    def plug_in_host(self):
        self.namespace.connect("lan", self.host, "eth0")
        self.attach_host()

    def configure(self, *changes, **link):
        self.gateway = self.lab.gateway(self.namespace, self.configuration(**link), *changes)
        return self.gateway

    def configuration(self, framing=Framing.V2_IPV4, vlan=None, mtu=2200):
        other = 3 - self.number
        versions = (4, 6) if mtu >= 2144 else (4,)
        far_lan = {4: f"198.18.{other}.0/24", 6: f"2001:db8:{other}::/64"}
        entry = {"address": with_prefix(underlay_address(framing, self.number)), "roce": framing.version, "vlan": vlan}
        return {
            "ports": {
                "lan": {"type": "ethernet", "device": af_packet(0, "lan")},
                "fabric": {"type": "roce", "device": af_packet(1, "fabric", mtu), "mtu": mtu, "gids": {"main": entry}},
            },
            "interfaces": {
                "eth0": {"port": "lan", "addresses": [with_prefix(address) for address in self.lan_address.values()]},
                "ib0": {"port": "fabric", "addresses": [with_prefix(self.ipoib_address[v]) for v in versions]},
            },
            "routes": [{"to": far_lan[version], "via": ipoib_addresses(other)[version]} for version in versions],
        }


class Network:
    def __init__(self, lab):
        self.ends = self.near, self.far = End(lab, 1), End(lab, 2)

    @classmethod
    def back_to_back(cls, lab, *changes, mtu=2200, **link):
        """Veths throughout. The gateways are configured, and not started."""
        network = cls(lab)
        network.near.namespace.connect("fabric", network.far.namespace, "fabric", mtu)
        for end in network.ends:
            end.plug_in_host()
            end.configure(*changes, mtu=mtu, **link)
        return network

    def start(self):
        for end in self.ends:
            end.gateway.launch()
        for end in self.ends:
            end.gateway.wait_until_up()
        return self

    def ping(self, version, *options):
        return self.near.host.ping(self.far.host_address[version], *options)
