"""A gateway on Soft-RoCE in a guest, and software `roce` nodes on the same switch. Nothing is static.

    near.host --- eth0 [near.gateway] rxe0 === switch === ib0 [node.gateway] eth0 --- node.host
        198.18.1.0/24                                                   198.18.N.0/24
        2001:db8:1::/64                                                 2001:db8:N::/64

`near` and each node have the attributes of harness.network.End.
"""
from dataclasses import dataclass
from ipaddress import ip_address

from guest_gateway import MEMORY_MIB, GuestGateway, add_nic, hide_unused_drivers
from harness.gateway import af_packet
from harness.network import End
from harness.packets import VERSIONS
from harness.peers import IpoibPeer
from harness.roce import DEFAULT_QKEY, Framing
from harness.site import addresses, with_prefix
from harness.waiting import wait_for_value
from iblab.guest import Guest

DEVICE, FABRIC_MAC, FABRIC_MTU = "roce0", "02:00:00:00:0f:01", 2200
PORT_FOLDER = "/sys/class/infiniband/rxe0/ports/1"
NEAR = 1


@dataclass(frozen=True)
class Link:
    """An IPoIB link and its underlay. Its interface and its GID entry both have its name."""
    name: str
    number: int  # 1 to 24; it makes the subnets
    framing: Framing = Framing.V2_IPV4
    vlan: int | None = None
    qkey: int = DEFAULT_QKEY

    def __str__(self):
        return self.name

    @property
    def device(self):
        return f"vlan{self.vlan}" if self.vlan else DEVICE

    @property
    def nodes(self):
        """The stations to whose LANs the gateway has routes."""
        return range(10 * self.number, 10 * self.number + 10)

    def gid(self, station=NEAR):
        both = addresses(f"198.19.{self.number}", f"2001:db8:1{self.number:02d}", station)
        return both[6 if self.framing is Framing.V2_IPV6 else 4]

    def address(self, station=NEAR):
        return addresses(f"198.19.{100 + self.number}", f"2001:db8:f{self.number:02d}", station)

    def entry(self, station=NEAR):
        return {"address": with_prefix(self.gid(station)), "vlan": self.vlan}

    def interface(self, station=NEAR):
        return {"port": "fabric", "qkey": self.qkey, "addresses": [*map(with_prefix, self.address(station).values())]}

    def routes_to(self, station):
        lans = {4: f"198.18.{station}.0/24", 6: f"2001:db8:{station}::/64"}
        return [{"to": lans[version], "via": self.address(station)[version]} for version in VERSIONS]

    def config(self):
        return {"ports": {"fabric": {"gids": {self.name: self.entry()}}},
                "interfaces": {self.name: self.interface() | {"gid": self.name}}}

    def setup_commands(self):
        """What gives the guest's kernel the entry."""
        vlan = [f"ip link add {self.device} link {DEVICE} up type vlan id {self.vlan}"] if self.vlan else []
        if self.vlan and self.framing is Framing.V2_IPV6:
            vlan += [f"echo 0 >/proc/sys/net/ipv6/conf/{self.device}/{key}" for key in ("accept_dad", "disable_ipv6")]
        return [*vlan, self.address_command("add")]

    def address_command(self, verb):
        return f"ip address {verb} {with_prefix(self.gid())} dev {self.device}"


IPV4, IPV6, TAGGED = LINKS = Link("ipv4", 1), Link("ipv6", 2, Framing.V2_IPV6), Link("tagged", 3, vlan=103)


class RoceSite:
    """The guest's kernel has the entries of `links`. No gateway runs yet."""

    def __init__(self, lab, links=LINKS, lan_mtu=1500):
        self.lab = lab
        self.links = links
        self.lan_mtu = lan_mtu
        self.near = End(lab, NEAR)
        self.switch = self.near.namespace
        self._unused_nodes = {link: iter(link.nodes) for link in links}
        self._unused_peers = iter(range(130, 250))
        nics = {"lan0": add_nic(self.near.host, "eth0", "02:00:00:00:0a:01", lan_mtu),
                DEVICE: add_nic(self.switch, "guest", FABRIC_MAC, FABRIC_MTU)}
        self.switch.ip("link add switch up type bridge mcast_snooping 0", "link set guest master switch")
        self.wire = lab.wire(self.switch, "guest")  # what is sent here reaches only the guest
        self.guest = lab.enter_context(Guest(lab.folder, self.switch.name, ethernet=nics, memory_mib=MEMORY_MIB))
        self.near.attach_host()
        hide_unused_drivers(self.guest)
        self.run(f"echo 1 >/proc/sys/net/ipv6/conf/{DEVICE}/keep_addr_on_down",
                 "echo 1 >/proc/sys/net/ipv6/conf/default/disable_ipv6",
                 f"ethtool --change {DEVICE} speed 10000 duplex full")  # or rxe logs a line at each query
        self.guest.add_soft_roce(DEVICE)
        self.run(*(command for link in links for command in link.setup_commands()))

    @property
    def gateway(self):
        return self.near.gateway

    def run(self, *commands):
        return self.guest.run("\n".join(["set -e", *commands])).stdout

    def configure(self, lab, *changes, links=None):
        """The gateway in the guest, which ends with `lab`. Not started yet."""
        links = self.links if links is None else links
        self.near.gateway = GuestGateway(lab, self.guest, {
            "ports": {"lan": {"type": "ethernet", "device": af_packet(0, "lan0", self.lan_mtu), "mtu": self.lan_mtu},
                      "fabric": {"type": "verbs", "device": "rxe0"}},
            "interfaces": {"eth0": {"port": "lan", "addresses": [*map(with_prefix, self.near.lan_address.values())]}},
            "routes": [route for link in links for node in link.nodes for route in link.routes_to(node)],
        }, *(link.config() for link in links), *changes)
        return self.gateway

    def start_node(self, lab, link, *changes):
        """A software node of which nobody has heard, with its host. They end with `lab`."""
        node = End(lab, next(self._unused_nodes[link]))
        node.ipoib_address = link.address(node.number)
        self.switch.connect(f"node{node.number}", node.namespace, "fabric", FABRIC_MTU)
        self.switch.ip(f"link set node{node.number} master switch")
        node.namespace.connect("lan", node.host, "eth0", self.lan_mtu)
        node.attach_host()
        node.configure({
            "ports": {"lan": {"device": af_packet(0, "lan", self.lan_mtu), "mtu": self.lan_mtu},
                      "fabric": {"gids": {"main": link.entry(node.number)}}},
            "interfaces": {"ib0": link.interface(node.number)},
            "routes": link.routes_to(NEAR),
        }, *changes, mtu=FABRIC_MTU).start()
        return node

    def peer(self, link, station=None, interface=None):
        """A scripted station, by default a new one. It ignores the underlay's ARP, so the kernel is told its MAC."""
        station = station or next(self._unused_peers)
        mac = f"02:00:00:00:{link.number:02x}:{station:02x}"
        self.run(f"ip neighbour replace {link.gid(station)} lladdr {mac} dev {link.device}")
        return IpoibPeer(wire=self.wire, mac=mac, gateway_mac=FABRIC_MAC, vlan=link.vlan, framing=link.framing,
                         address=link.address(station), gateway_address=link.address(), qkey=link.qkey,
                         gid=link.gid(station), gateway_gid=link.gid(), qpn=0x1000 + station,
                         gateway_qpn=self.interface(interface or link)["qpn"])

    def interface(self, name):
        return self.gateway.row("interfaces", name=str(name))

    def wait_until_up(self, *names):
        __tracebackhide__ = True
        for name in names:
            wait_for_value(lambda: self.interface(name)["problem"], None)

    def wait_for_problem(self, name, *phrases):
        """Until the interface is down, for a reason with these phrases."""
        __tracebackhide__ = True

        def unexpected_problem():
            problem = self.interface(name)["problem"] or "it is up"
            return None if all(phrase in problem for phrase in phrases) else problem

        wait_for_value(unexpected_problem, None)

    def kernel_gids(self):
        """From sysfs, as `show gids` has them: the GID, MAC and VLAN by index."""
        listing = self.run(f"""cd {PORT_FOLDER}
            for index in {" ".join(map(str, range(32)))}; do
                read -r device 2>/dev/null <gid_attrs/ndevs/$index || continue
                read -r gid <gids/$index
                read -r mac </sys/class/net/$device/address
                echo $index $gid $mac $device
            done""")
        return {int(index): (ip_address(gid), mac, int(device[4:]) if device.startswith("vlan") else None)
                for index, gid, mac, device in map(str.split, listing.splitlines())}
