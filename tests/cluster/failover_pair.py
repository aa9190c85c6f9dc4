"""Two gateways that share the station number 254 on each of their links, and what stands around them.

                            --- 11 [first]  11 ---
    host 2 --- lan, bridged                        fabric --- 2 [far gateway] --- far host
                            --- 12 [second] 12 ---
    198.51.100.0/24, 2001:db8:a::/64               203.0.113.0/24, 2001:db8:f::/64
"""
import json
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from harness.environment import isthmus
from harness.gateway import af_packet, merge
from harness.network import End
from harness.packets import VERSIONS, version_of
from harness.site import ipoib_addresses, lan_addresses, with_prefix
from harness.waiting import wait_for_value

ID, VIRTUAL, FABRIC_MTU = 51, 254, 2200
VIRTUAL_MAC = {4: "00:00:5e:00:01:33", 6: "00:00:5e:00:02:33"}
VIRTUAL_LINK_LOCAL = "fe80::200:5eff:fe00:233"
ON_LAN, ON_FABRIC = lan_addresses(VIRTUAL), ipoib_addresses(VIRTUAL)


def group(**changes):
    """A change to the group `main`."""
    return {"failover": {"main": {key.replace("_", "-"): value for key, value in changes.items()}}}


MAIN = group(interface="eth0", id=ID, interval="200ms",
             addresses={"eth0": list(ON_LAN.values()), "ib0": list(ON_FABRIC.values())})


def state_of(gateway):
    return gateway.row("failover", name="main")["state"]


def wait_for_states(*expected):
    """Takes pairs of a gateway and its state."""
    __tracebackhide__ = True
    wait_for_value(lambda: [state_of(gateway) for gateway, _ in expected], [state for _, state in expected])


def drain(gateway, *options):
    return isthmus("drain", "--instance", gateway.name, *options)


def neighbor_on(host, address):
    """The link address that a Linux host has for it."""
    rows = json.loads(host.run("ip", "-json", "neighbor", "show", address).stdout)
    return next((row.get("lladdr") for row in rows), None)


def family_of(address):
    return socket.AF_INET if version_of(address) == 4 else socket.AF_INET6


class Switch:
    def __init__(self, lab, mtu=1500):
        self.namespace, self.mtu = lab.namespace("switch"), mtu
        self.namespace.ip("link add bridge up type bridge mcast_snooping 0")

    def plug(self, port, namespace, device):
        self.namespace.connect(port, namespace, device, self.mtu)
        self.namespace.ip(f"link set {port} master bridge")


class Lan(Switch):
    """With a Linux host, whose router is the virtual one."""

    def __init__(self, lab):
        super().__init__(lab)
        self.lab, self.host = lab, lab.namespace("host")
        self.plug("host", self.host, "eth0")
        self.host.configure("eth0", map(with_prefix, lan_addresses(2).values()),
                            [ON_LAN[4], f"{VIRTUAL_LINK_LOCAL} dev eth0"])

    def gateway(self, name, number, *changes):
        """Not started, and with nothing but its Ethernet side."""
        namespace = self.lab.namespace(name)
        self.plug(name, namespace, "lan")
        return self.lab.gateway(namespace, {
            "ports": {"lan": {"type": "ethernet", "device": af_packet(0, "lan")}},
            "interfaces": {"eth0": {"port": "lan", "addresses": [*map(with_prefix, lan_addresses(number).values())]}},
        }, *changes)


class RoceSite:
    """All of the picture but the pair."""

    def __init__(self, lab):
        self.lan, self.fabric, self.far = Lan(lab), Switch(lab, FABRIC_MTU), End(lab, 2)
        self.host = self.lan.host
        self.fabric.plug("far", self.far.namespace, "fabric")
        self.far.plug_in_host()
        self.far.configure({"routes": [{"to": "default", "via": router} for router in ON_FABRIC.values()]}).launch()

    def gateway(self, name, number, *changes):
        """Not started."""
        gateway = self.lan.gateway(name, number, merge({
            "ports": {"fabric": {"type": "roce", "device": af_packet(1, "fabric", FABRIC_MTU), "mtu": FABRIC_MTU,
                                 "gids": {"main": {"address": f"192.0.2.{number}/24"}}}},
            "interfaces": {"ib0": {"port": "fabric",
                                   "addresses": list(map(with_prefix, ipoib_addresses(number).values()))}},
            "routes": [{"to": "default", "via": router} for router in self.far.ipoib_address.values()],
        }, MAIN, *changes))
        self.fabric.plug(name, gateway.namespace, "fabric")
        return gateway

    def assert_forwards_by(self, gateway):
        """In both directions and IP versions, and from the LAN by the virtual MAC."""
        __tracebackhide__ = True
        for router in ON_FABRIC.values():
            wait_for_value(lambda: {row["link_address"] for row in self.far.gateway.show("neighbors", address=router)}
                           - {gateway.row("interfaces", name="ib0")["link_address"]}, set())
        before = gateway.rows("interfaces")
        for version in VERSIONS:
            assert self.host.ping(self.far.host_address[version], "-s", 1000)
        for earlier, row in zip(before, gateway.rows("interfaces")):
            assert row["tx_bytes"] - earlier["tx_bytes"] >= 2000, row["name"]

    @contextmanager
    def losing_nothing(self):
        """Datagrams go to the far host and back, one at a time, until the block has ended. None is sent twice."""
        __tracebackhide__ = True
        is_over = threading.Event()

        def bounce(near, far):
            number, is_last = 0, False
            while not is_last:
                number, is_last = number + 1, is_over.wait(0.001)
                near.sendto(b"%d" % number, far.getsockname())
                while (arrived := far.recvfrom(32))[0] != b"%d" % number:
                    pass  # a switch floods while it knows no port for a MAC, so there may be copies
                far.sendto(*arrived)
                assert near.recv(32) == b"%d" % number

        def run(address):
            with self.host.socket(family_of(address), socket.SOCK_DGRAM) as near:
                with self.far.host.socket(family_of(address), socket.SOCK_DGRAM) as far:
                    far.bind((address, 0))
                    bounce(near, far)

        with ThreadPoolExecutor(2) as background:
            flows = [background.submit(run, address) for address in self.far.host_address.values()]
            try:
                yield
            finally:
                is_over.set()
            for flow in flows:
                flow.result()


class Pair(RoceSite):
    def __init__(self, lab, *changes):
        super().__init__(lab)
        self.first = self.gateway("first", 11, group(priority=200), *changes)
        self.second = self.gateway("second", 12, *changes)

    def settle(self):
        """Starts those that do not run, and waits until the first is master."""
        for gateway in self.first, self.second:
            if gateway.process is None:
                gateway.launch()
        for gateway in self.first, self.second, self.far.gateway:
            gateway.wait_until_up()
        wait_for_states((self.first, "master"), (self.second, "backup"))
        wait_for_value(lambda: self.second.row("failover")["master"], lan_addresses(11)[4])
        return self
