"""One gateway between a scripted Ethernet host and a fabric that OpenSM manages.

                      eth0                     ib0
    host ---- lan ---- 198.51.100.1  [gateway]  198.18.255.1 ---- switch ---- node
     .2                2001:db8:a::1            2001:db8:255::1                .2

Each partition has networks of its own, numbered by the low byte of its P_Key.
"""
from contextlib import contextmanager
from ipaddress import ip_address

from harness import packets
from harness.environment import isthmus
from harness.gateway import af_packet
from harness.roce import mgid
from harness.site import LAN_MAC, addresses, interface_facing, lan_host, with_prefix
from harness.waiting import wait_for_value, wait_until
from iblab.fabric import DEFAULT_PARTITIONS, Fabric
from scripted_host import FULL_MEMBER, IpoibInterface, ScriptedHost

DEFAULT_PKEY = 0xFFFF
LAN_MTU, WIRE_MTU = 4000, 2200


def addresses_in(pkey, number):
    return addresses(f"198.18.{pkey & 0xFF}", f"2001:db8:{pkey & 0xFF}", number)


def interface_in(pkey, versions=packets.VERSIONS):
    """The configuration of the gateway's interface in that partition."""
    return {"port": "ib", "pkey": pkey, "addresses": [with_prefix(addresses_in(pkey, 1)[v]) for v in versions]}


def partitions_with(*lines):
    return "\n".join([DEFAULT_PARTITIONS, *lines])


class Node(IpoibInterface):
    """A scripted host's interface in one partition. `address` and `gateway_address` are by IP version."""

    def __init__(self, host, pkey, number):
        self.address, self.gateway_address = addresses_in(pkey, number), addresses_in(pkey, 1)
        super().__init__(host, list(self.address.values()), pkey, qpn=0x1000 + 0x100 * number + (pkey & 0xFF))

    def expect_forwarded(self, packet):
        """Returns the datagram that carries it."""
        __tracebackhide__ = True
        expected = packets.forwarded(packet)
        return self.host.receive(lambda seen: seen.payload[4:] == expected and self._is_ours(seen))

    def reach(self, peer, version=4):
        """Resolves the gateway every time, which takes a group that the gateway hears."""
        __tracebackhide__ = True
        packet = packets.udp(self.address[version], peer.address[version])
        self.send(packet, self.resolve(self.gateway_address[version]))
        peer.expect_forwarded(packet)


class Cluster:
    """The gateway does not repeat its requests for neighbours, so those cannot cover up for a stale path or group."""

    def __init__(self, lab, partitions=DEFAULT_PARTITIONS, nodes=("node",)):
        self.lab = lab
        self.gateway = None
        self.namespace = lab.namespace("site")
        self.capture = lab.folder / f"{self.namespace.name}.pcap"
        self.fabric = lab.enter_context(Fabric(lab.folder / self.namespace.name, ["gateway", *nodes], partitions,
                                               self.capture))
        self.fabric.connect("gateway", self.namespace.name, "wire")
        self.scripted = {name: ScriptedHost.on(lab, self.fabric, name) for name in nodes}
        self.host = lan_host(lab, self.namespace, LAN_MTU)

    def launch(self, *changes):
        """The changes are laid over the configuration in the picture. Interfaces may stay down."""
        self.gateway = self.lab.gateway(self.namespace, {
            "neighbor-cache": {"retransmit-time": "1m"},
            "ports": {
                "lan": {"type": "ethernet", "device": af_packet(0, "lan", LAN_MTU), "mac": LAN_MAC, "mtu": LAN_MTU},
                "ib": {"type": "ib-lab", "device": af_packet(1, "wire", WIRE_MTU)},
            },
            "interfaces": {"eth0": {"port": "lan"} | interface_facing(self.host), "ib0": interface_in(DEFAULT_PKEY)},
        }, *changes)
        self.gateway.launch()
        self.gateway.wait_until_ready()
        return self

    def start(self, *changes):
        self.launch(*changes).wait_until_joined()
        return self

    def node(self, pkey=DEFAULT_PKEY, name="node", number=2):
        return Node(self.scripted[name], pkey, number)

    # The gateway.

    def command(self, *words):
        return isthmus(*words, "--instance", self.gateway.name)

    def multicast(self, action, group):
        isthmus("multicast", action, group, "--interface", "ib0", "--instance", self.gateway.name, check=True)

    def interface(self, name="ib0"):
        return self.gateway.row("interfaces", name=name)

    def warnings(self, about=""):
        return [line for line in self.gateway.log.splitlines() if "warning" in line and about in line]

    def wait_until_joined(self):
        __tracebackhide__ = True
        self.gateway.wait_until_up()
        wait_for_value(lambda: self.gateway.show("multicast", membership="none"), [])

    def wait_for_problem(self, name, words):
        __tracebackhide__ = True
        wait_until(lambda: words in (self.interface(name)["problem"] or ""), f"{name} is down with '{words}'")

    @contextmanager
    def dropping(self, reason):
        """Like the gateway's, for one packet. It overlooks the second answer that a slow SA gives to a repetition."""
        __tracebackhide__ = True
        before = self.gateway.drops()
        yield
        wait_for_value(lambda: {name: count for name, count in (self.gateway.drops() - before).items()
                                if name != "mad_unsolicited"}, {reason: 1})

    # Traffic.

    def reach(self, node, version=4, **fields):
        """From the Ethernet host. Returns the datagram that arrives."""
        __tracebackhide__ = True
        packet = self.host.udp(node.address[version], **fields)
        self.host.send(packet)
        return node.expect_forwarded(packet)

    def assert_forwards(self, node, versions=packets.VERSIONS):
        """To the node first, as the gateway learns from what the node sends."""
        for version in versions:
            self.reach(node, version)
        for version in versions:
            node.reach(self.host, version)

    def assert_hears(self, node, group):
        """Multicast is not forwarded, so the drop counter is where it shows."""
        __tracebackhide__ = True
        with self.dropping("not_forwarded"):
            node.send_to_group(packets.udp(node.address[packets.version_of(group)], group), group)

    # What the SA says, and what it was asked.

    def membership(self, group, pkey=DEFAULT_PKEY):
        """The gateway's JoinState in an IP group, or 0."""
        return self.fabric.members(mgid(group, pkey)).get(self.fabric.port("gateway").gid, 0)

    def wait_for_membership(self, group, join_state, pkey=DEFAULT_PKEY):
        __tracebackhide__ = True
        wait_for_value(lambda: self.membership(group, pkey), join_state)

    def wait_for_own_groups(self, pkey=DEFAULT_PKEY):
        """Those without which the interface cannot be resolved. The gateway has heard the answers, too."""
        __tracebackhide__ = True
        for group in packets.BROADCAST, packets.ALL_NODES, packets.solicited_node(addresses_in(pkey, 1)[6]):
            self.wait_for_membership(group, FULL_MEMBER, pkey)
        self.wait_until_joined()

    def requests(self):
        """The gateway's, each once however often it was sent."""
        first = {}
        for request in self.fabric.sa_requests("gateway"):
            if request.transaction not in first or first[request.transaction].status is None:
                first[request.transaction] = request
        return list(first.values())

    def joins(self, group, pkey=DEFAULT_PKEY):
        return [each for each in self.requests() if each.is_join and each.gid == ip_address(mgid(group, pkey))]

    def leaves(self, group, pkey=DEFAULT_PKEY):
        return [each for each in self.requests() if each.is_leave and each.gid == ip_address(mgid(group, pkey))]

    def path_queries(self, name="node"):
        gid = self.fabric.port(name).gid
        return [each for each in self.requests() if each.is_path_query and each.gid == gid]
