"""A gateway between Linux hosts on Ethernet and the lab's guest, under OpenSM. Nothing is static.

    host  --- eth0, MTU 1500 ---            --- ib0,    MTU 2044 ---
                                 [gateway]  --- blue,   MTU 2044 ---  guest
    jumbo --- eth1, MTU 9000 ---            --- narrow, MTU 1020 ---

On each link the gateway is 1 and the other node is 2. The guest's interfaces have the same names as the gateway's.
"""
import random
import re
import socket
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import NamedTuple

from harness.gateway import af_packet
from harness.namespace import Namespace
from harness.packets import BROADCAST, version_of
from harness.roce import mgid
from harness.site import addresses, with_prefix
from harness.waiting import PATIENCE, wait_until
from harness.wire import Wire
from iblab.fabric import Fabric
from iblab.guest import Guest
from iblab.guest_image import prepare_image
from scripted_host import FULL_MEMBER

BLUE_QKEY, BLUE_SL = 0x1234, 3
PARTITIONS = f"""Default=0x7fff, ipoib : ALL=full;
blue=0x0010, ipoib, sl={BLUE_SL}, Q_Key={BLUE_QKEY:#x} : {{gateway}}=full, {{guest}}=limited;
narrow=0x0020, ipoib, mtu=3 : ALL=full;"""
ECHO_PORT = 7
# TCP would otherwise agree on the smaller MTU of the two ends, and never have to discover one.
LARGE_SEGMENTS = "advmss 8940"
# Told of a new manager, Linux has no address for it for a moment. Its own path queries then fail with EAGAIN, and the
# packets that waited for them may find its send queue busy. No peer has a part in that.
BETWEEN_MANAGERS = re.compile(r"ib_sa_path_rec_get failed: -11$|dev_queue_xmit failed to re-queue packet")


class Link(NamedTuple):
    name: str
    number: int
    mtu: int
    pkey: int | None = None

    @property
    def versions(self):
        return (4, 6) if self.mtu >= 1280 else (4,)

    @property
    def gateway(self):
        return self._addresses(1)

    @property
    def node(self):
        return self._addresses(2)

    def _addresses(self, station):
        both = addresses(f"198.18.{self.number}", f"2001:db8:{self.number}", station)
        return {version: both[version] for version in self.versions}


LAN, JUMBO = LANS = Link("eth0", 1, 1500), Link("eth1", 2, 9000)
IB0, BLUE, NARROW = IPOIB_LINKS = (Link("ib0", 3, 2044, 0xFFFF), Link("blue", 4, 2044, 0x8010),
                                   Link("narrow", 5, 1020, 0x8020))


def _family(address):
    return socket.AF_INET if version_of(address) == 4 else socket.AF_INET6


def configuration():
    ports = {lan.name: {"type": "ethernet", "device": af_packet(lan.number, lan.name, lan.mtu), "mtu": lan.mtu}
             for lan in LANS}
    ports["fabric"] = {"type": "ib-lab", "device": af_packet(0, "fabric", 2200)}
    interfaces = {lan.name: {"port": lan.name} for lan in LANS}
    interfaces |= {link.name: {"port": "fabric", "pkey": link.pkey, "qpn": 0x40 + link.number} for link in IPOIB_LINKS}
    for link in *LANS, *IPOIB_LINKS:
        interfaces[link.name]["addresses"] = [with_prefix(address) for address in link.gateway.values()]
    return {"ports": ports, "interfaces": interfaces}


class LinuxSite:
    def __init__(self, lab, more_hosts=()):
        self.lab = lab
        self.fabric = lab.enter_context(Fabric(lab.folder, ["gateway", "guest", *more_hosts], PARTITIONS))
        self.guest = lab.enter_context(Guest(lab.folder, self.fabric.namespace, self.fabric.tap("guest")))
        self.hosts = {lan: lab.namespace("host") for lan in LANS}
        self.wire_gateway()
        for lan, host in self.hosts.items():
            host.configure("eth0", map(with_prefix, lan.node.values()))
            host.ip(*(f"route add default via {router} {LARGE_SEGMENTS}" for router in lan.gateway.values()))
        self.excused_faults = Counter()
        self._netcat = f"'{prepare_image().kernel.busybox}' nc"
        self.guest.start(f"{self._netcat} -ll -p {ECHO_PORT} -e /bin/cat")
        self.guest.wait_until(f"grep -q ':{ECHO_PORT:04X} ' /proc/net/tcp6")
        # The guest answers only in the partition that it was asked in: a child's address selects a routing table.
        self.guest.run(" && ".join(f"ip -{version} rule add from {address} {action}"
                                   for link in (BLUE, NARROW) for version, address in link.node.items()
                                   for action in (f"pref 1 table {link.number}", "pref 2 prohibit")))
        self.add_children()
        self.bring_up_guest()
        self.gateway = None
        self.start_gateway()

    # The gateway.

    def wire_gateway(self):
        """Gives it its links, and each host an `eth0`."""
        self.namespace = self.lab.namespace("gateway")
        self.fabric.connect("gateway", self.namespace.name, "fabric")
        for lan, host in self.hosts.items():
            self.namespace.connect(lan.name, host, "eth0", lan.mtu)

    def make_gateway(self, *changes):
        return self.lab.gateway(self.namespace, configuration(), *changes)

    def start_gateway(self, *changes):
        self.gateway = self.make_gateway(*changes).start()

    def restart_gateway(self, *changes):
        self.gateway.stop()
        self.start_gateway(*changes)

    def neighbor(self, address, field):
        """From the gateway's table. None stands for no entry."""
        return next((row[field] for row in self.gateway.show("neighbors", address=address)), None)

    # The guest.

    def add_children(self):
        for link in BLUE, NARROW:
            self._ip(f"link add link ib0 name {link.name} type ipoib pkey {link.pkey:#x}")

    def bring_up_guest(self):
        for link in IPOIB_LINKS:
            self.guest.bring_up(*map(with_prefix, link.node.values()), device=link.name)
        self._ip(*(f"route add default via {router} {LARGE_SEGMENTS} table {'main' if link is IB0 else link.number}"
                   for link in IPOIB_LINKS for router in link.gateway.values()))

    def take_down_guest(self):
        """That makes it forget its neighbours and its paths."""
        self._ip("link set ib0 down",  # and its children with it
                 *(f"address flush dev {link.name}" for link in IPOIB_LINKS))

    def guest_link_address(self, link=IB0):
        return self.guest.read(f"/sys/class/net/{link.name}/address")

    def _ip(self, *commands):
        self.guest.run("\n".join(["ip -batch - <<END", *commands, "END"]))

    @contextmanager
    def excusing(self, *counters):
        """For faults that the best of peers causes while the guest changes under it."""
        before = self.guest.faults()
        yield
        risen = self.guest.faults() - before
        self.excused_faults += Counter({name: risen[name] for name in counters})

    def watch_guest(self):
        """A wire that sees what the guest and the switch send each other. The caller closes it."""
        switch_side = Namespace("fabric")
        switch_side.name = self.fabric.namespace
        return Wire(switch_side, self.fabric.tap("guest"))

    # Traffic.

    def run_on(self, link, *words):
        """On the node of that link, whether it fails or not."""
        if link in LANS:
            return self.hosts[link].run(*words, check=False)
        return self.guest.run(" ".join(map(str, words)), check=False)

    def ping(self, source, destination, version, size=100, fragment="do", patience=PATIENCE):
        """What ping prints for one request, an IP packet of `size` bytes, from the node on one link to another's."""
        payload = size - 8 - (20 if version == 4 else 40)
        result = self.run_on(source, "ping", "-n", "-c", 1, "-W", patience, "-s", payload, "-M", fragment,
                             "-I", source.node[version], destination.node[version])
        return result.stdout + result.stderr

    def assert_answered(self, *arguments, **keywords):
        __tracebackhide__ = True
        output = self.ping(*arguments, **keywords)
        assert is_answer(output), output

    def wait_until_answered(self, source, destination, version):
        wait_until(lambda: is_answer(self.ping(source, destination, version, patience=0.5)),
                   f"{destination.node[version]} answers {source.node[version]}")

    def route(self, source, destination, version):
        """It shows the path MTU, if the node has learnt one."""
        return self.run_on(source, "ip", "route", "get", destination.node[version], "from", source.node[version]).stdout

    def forget_path_mtus(self):
        self.guest.run("echo 1 >/proc/sys/net/ipv4/route/flush && ip -6 route flush cache")
        for host in self.hosts.values():
            host.sysctl("ipv4/route/flush", 1)
            host.run("ip", "-6", "route", "flush", "cache")

    @contextmanager
    def connection(self, client, server, version):
        """A TCP connection between the nodes on two links. This is the host's end, and the guest's is an echo."""
        address = server.node[version]
        if client in LANS:
            with self.hosts[client].socket(_family(address)) as connection:
                connection.connect((address, ECHO_PORT))
                yield connection
            return
        assert client is IB0, "netcat cannot choose its source address"
        with self.hosts[server].socket(_family(address)) as listener:
            listener.bind((address, 0))
            listener.listen()
            with self.guest.start(f"{self._netcat} {address} {listener.getsockname()[1]} -e /bin/cat"):
                with listener.accept()[0] as connection:
                    connection.settimeout(PATIENCE)
                    yield connection

    def assert_tcp_works(self, client, server, version, size=1 << 18):
        with self.connection(client, server, version) as connection:
            assert_echoes(connection, size)
            assert_closes(connection)


def take_complaints(guest):
    return guest.run("dmesg --read-clear --level emerg,alert,crit,err,warn").stdout.splitlines()


def assert_reachable(site, link=IB0):
    for version in link.versions:
        site.assert_answered(LAN, link, version)
        site.assert_answered(link, LAN, version)


def groups_of(link, own):
    """Broadcast, all-nodes, and the solicited-node group, which takes the address's last bytes."""
    groups = [BROADCAST, "ff02::1", f"ff02::1:ff00:{own[6].split(':')[-1]}"] if 6 in own else [BROADCAST]
    return [mgid(group, link.pkey) for group in groups]


def wait_until_both_are_members(site):
    """Asks saquery, since traffic can flow on forwarding entries that are left over."""
    for link in IPOIB_LINKS:
        for host, own in ("gateway", link.gateway), ("guest", link.node):
            gid = site.fabric.port(host).gid
            for group in groups_of(link, own):
                wait_until(lambda: site.fabric.members(group).get(gid, 0) & FULL_MEMBER, f"the {host} is in {group}")


def qpn_in(link_address):
    return int(link_address.replace(":", "")[2:8], 16)


def is_answer(ping_output):
    return " 1 received, 0% packet loss" in ping_output and "wrong data" not in ping_output


def assert_echoes(connection, size):
    """Random bytes cross the gateway in both directions, and the very same come back."""
    data = random.randbytes(size)
    with connection.makefile("rb") as stream, ThreadPoolExecutor(1) as background:
        sent = background.submit(connection.sendall, data)
        is_intact = stream.read(size) == data
        sent.result()
    assert is_intact


def assert_closes(connection):
    """Afterwards nothing is in flight that could disturb the next test."""
    connection.shutdown(socket.SHUT_WR)
    assert connection.recv(1) == b""


@contextmanager
def streaming(connections):
    """Keeps them busy with checked data until the block ends, and for one more round."""
    is_over = threading.Event()

    def stream(connection):
        connection.settimeout(4 * PATIENCE)  # TCP backs off for as long again as an outage has lasted
        while not is_over.is_set():
            assert_echoes(connection, 1 << 14)
        assert_echoes(connection, 1 << 14)
        assert_closes(connection)

    with ThreadPoolExecutor(len(connections)) as background:
        streams = [background.submit(stream, connection) for connection in connections]
        try:
            yield
        finally:
            is_over.set()
        for each in streams:
            each.result()
