"""`host-interface`: the machine's own stack on the gateway's addresses."""
import ctypes
import errno
import os
import socket
import struct
from contextlib import contextmanager
from pathlib import Path

import pytest
from scapy.layers.inet import TCP, fragment
from scapy.layers.inet6 import ICMPv6ND_RA, ICMPv6NDOptPrefixInfo, IPv6ExtHdrFragment, fragment6
from scapy.packet import Raw

from harness.environment import run
from harness.namespace import transfer
from harness.packets import VERSIONS, IcmpError, ip, udp
from harness.probes import explain
from harness.site import interface_facing
from harness.waiting import wait_for_value, wait_until
from routing_site import RoutingSite

FAMILY = {4: socket.AF_INET, 6: socket.AF_INET6}
LEVEL = {4: socket.IPPROTO_IP, 6: socket.IPPROTO_IPV6}
HOPS = {4: socket.IP_TTL, 6: socket.IPV6_UNICAST_HOPS}
RECEIVE_HOPS = {4: 12, 6: socket.IPV6_RECVHOPLIMIT}
RECEIVE_ERRORS = {4: 11, 6: 25}
PORT = 40001  # where the scripted peers send to
OSPF, ALL_SPF_ROUTERS = 89, {4: "224.0.0.5", 6: "ff02::5"}
PTRACE_SEIZE, PTRACE_INTERRUPT, PTRACE_DETACH, WAIT_FOR_THREADS = 0x4206, 0x4207, 17, 0x40000000
ETH0_ADDRESSES = {"198.51.100.1/24", "2001:db8:a::1/64", "fe80::1/64"}


@pytest.fixture(scope="module")
def site(shared_lab):
    """Besides the usual: a VLAN without a host interface, and a route into it."""
    site = RoutingSite(shared_lab)
    site.plain = site.host.but(vlan=10, address={4: "198.18.0.2", 6: "2001:db8:b::2"},
                               gateway_address={4: "198.18.0.1", 6: "2001:db8:b::1"})
    site.start({"interfaces": {"plain": {"port": "lan", "vlan": 10, "mtu": 1300} | interface_facing(site.plain),
                               "ib0": {"multicast": list(ALL_SPF_ROUTERS.values())}}})
    site.namespace.ip("route add default dev gw-eth0", "route add ::/0 dev gw-eth0")
    wait_until(lambda: all("LOWER_UP" in site.device(name)["flags"] for name in ("gw-eth0", "gw-ib0")), "a carrier")
    return site


def addresses_of(site, name):
    return {f"{each['local']}/{each['prefixlen']}" for each in (site.device(name) or {}).get("addr_info", [])}


def listen(site, version):
    listener = site.namespace.socket(FAMILY[version], socket.SOCK_DGRAM)
    listener.setsockopt(LEVEL[version], RECEIVE_HOPS[version], 1)
    listener.bind(("", PORT))
    return listener


def receive(listener):
    """The data and the hop limit."""
    data, [(_, _, hops)], _, _ = listener.recvmsg(1 << 16, 64)
    return data, struct.unpack("i", hops)[0]


def expect_data(peer, data):
    return peer.expect(lambda seen: seen.data.endswith(data), data)


def test_device_has_the_addresses_and_the_mtu(site):
    assert addresses_of(site, "gw-eth0") == ETH0_ADDRESSES
    assert addresses_of(site, "gw-ib0") == set(site.gateway.row("interfaces", name="ib0")["addresses"])
    assert [site.device(name)["mtu"] for name in ("gw-eth0", "gw-ib0")] == [1500, 2044]


@pytest.mark.parametrize("version", VERSIONS)
class TestBothVersions:
    @pytest.mark.parametrize("link", ["ethernet", "ipoib"])
    def test_hop_limit_is_untouched_both_ways(self, site, version, link):
        peer, _ = site.sides(link)
        with listen(site, version) as listener:
            for hops in 1, 255:
                packet = peer.udp(peer.gateway_address[version], hops=hops)
                peer.send(packet)
                assert receive(listener) == (packet.load, hops)
                listener.setsockopt(LEVEL[version], HOPS[version], hops)
                listener.sendto(packet.load, (peer.address[version], 40000))
                assert expect_data(peer, packet.load).data[8 if version == 4 else 7] == hops

    def test_fragments_arrive_as_one_packet(self, site, version):
        packet = site.host.udp(site.host.gateway_address[version], size=4000)
        pieces = fragment(packet, 1200) if version == 4 else fragment6(
            ip(packet.src, packet.dst) / IPv6ExtHdrFragment() / packet.payload, 1280)
        with listen(site, version) as listener:
            site.host.send(*pieces)
            assert receive(listener)[0] == packet.load

    def test_packet_from_a_link_without_host_interface_cannot_pass_for_a_neighbors(self, site, version):
        packet = site.plain.udp(site.host.gateway_address[version], hops=255)
        with listen(site, version) as listener:
            site.plain.send(packet)
            assert receive(listener) == (packet.load, 254)
            listener.sendto(packet.load, (packet.src, 40000))
            expect_data(site.plain, packet.load)

    def test_packet_for_another_host_interface_goes_in_where_it_arrived(self, site, version):
        packet = site.node.udp(site.host.gateway_address[version], hops=255)
        with listen(site, version) as listener:
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"gw-ib0")
            site.node.send(packet)
            assert receive(listener) == (packet.load, 255)

    def test_address_without_host_interface_stays_the_gateways(self, site, version):
        packet = site.host.udp(site.plain.gateway_address[version])
        with site.gateway.dropping("no_listener"):
            site.host.send(packet)
        site.host.expect_error(IcmpError.PORT_UNREACHABLE, packet)

    def test_own_address_as_a_source_is_refused(self, site, version):
        with site.gateway.dropping("ip_bad_source"):
            site.host.send(udp(site.node.gateway_address[version], site.host.gateway_address[version]))

    def test_machine_hears_why_its_packets_went_nowhere(self, site, version):
        for destination, size, reason, number in [({4: "10.0.0.1", 6: "fd00::1"}, 10, "no_route", errno.ENETUNREACH),
                                                  (site.plain.address, 1400, "too_big", errno.EMSGSIZE)]:
            with listen(site, version) as sender, site.gateway.dropping(reason), pytest.raises(OSError) as raised:
                sender.setsockopt(LEVEL[version], RECEIVE_ERRORS[version], 1)
                sender.sendto(bytes(size), (destination[version], 40000))
                sender.recv(1)
            assert raised.value.errno == number

    @pytest.mark.parametrize("link, device", [("ethernet", "gw-eth0"), ("ipoib", "gw-ib0")])
    def test_ospf_passes_both_ways(self, site, version, link, device):
        peer, _ = site.sides(link)
        group, index = ALL_SPF_ROUTERS[version], site.device(device)["ifindex"]
        membership = socket.inet_pton(FAMILY[version], group) + (bytes(4) if version == 4 else b"")
        join = socket.IP_ADD_MEMBERSHIP if version == 4 else socket.IPV6_JOIN_GROUP
        with site.namespace.socket(FAMILY[version], socket.SOCK_RAW, OSPF) as daemon:
            daemon.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, device.encode())
            daemon.setsockopt(LEVEL[version], join, membership + struct.pack("i", index))
            protocol = {"proto" if version == 4 else "nh": OSPF}
            peer.send(ip(peer.address[version], group, hops=1, **protocol) / Raw(b"their hello"), group=group)
            assert daemon.recv(100).endswith(b"their hello")
            daemon.sendto(b"our hello", (group, 0))
            assert peer.is_to_group(expect_data(peer, b"our hello"), group)

    @pytest.mark.parametrize("options, reason", [
        (["--from", "eth0"], None), (["--from", "ib0", "--protocol", "ospf"], None),
        (["--from", "eth0", "--protocol", "udp"], "not_forwarded"), (["--from", "plain"], "not_forwarded")])
    def test_explain_knows_where_ospf_goes(self, site, version, options, reason):
        way = explain(site.gateway, ALL_SPF_ROUTERS[version], *options)
        assert (way["verdict"], way["reason"]) == ("drop" if reason else "local", reason)


def test_link_local_peer(site):
    packet = udp("fe80::11", "fe80::1")
    with listen(site, 6) as listener:
        site.routers[11].send(packet)
        listener.sendto(*listener.recvfrom(100))
    assert expect_data(site.routers[11], packet.load).packet.src == "fe80::1"


def test_router_advertisement_does_not_reach_the_machine(site):
    with site.gateway.dropping("no_listener"):
        site.host.send(ip("fe80::11", "fe80::1", hops=255) / ICMPv6ND_RA() / ICMPv6NDOptPrefixInfo(prefix="fd09::"))


def test_machine_sends_only_from_the_gateways_addresses(site):
    site.namespace.ip("address add 192.168.0.1/32 dev lo")
    with site.namespace.socket(socket.AF_INET, socket.SOCK_DGRAM) as sender, site.gateway.dropping("host_bad_source"):
        sender.bind(("192.168.0.1", 0))
        sender.sendto(b"", (site.host.address[4], 40000))


def test_flood_for_the_machine_starves_neither_arp_nor_bgp(site):
    flood = bytes(site.host.frame(site.host.udp(site.host.gateway_address[4])))
    opening = site.host.frame(ip(site.host.address[4], site.host.gateway_address[4]) / TCP(sport=40000, dport=179))
    before = site.gateway.drops()["control_rate_limited"]
    with listen(site, 4):
        def is_limited():
            site.host.wire.send(*([flood] * 100 + [opening]) * 8)
            site.host.resolve(4)
            for _ in range(8):
                site.host.expect(lambda seen: seen.data[20:22] == struct.pack("!H", 179), "the machine's reset")
            return site.gateway.drops()["control_rate_limited"] > before

        wait_until(is_limited, "the flood exceeds the rate limit")


@contextmanager
def stalled_worker(gateway):
    """Stops that one thread, as a debugger would."""
    [thread] = [int(task.name) for task in Path(f"/proc/{gateway.process.pid}/task").iterdir()
                if "worker" in (task / "comm").read_text()]
    ptrace = ctypes.CDLL(None).ptrace
    assert ptrace(PTRACE_SEIZE, thread, None, None) == 0 and ptrace(PTRACE_INTERRUPT, thread, None, None) == 0
    os.waitpid(thread, WAIT_FOR_THREADS)
    try:
        yield
    finally:
        ptrace(PTRACE_DETACH, thread, None, None)


def test_flood_from_the_machine_leaves_the_gateway_its_ring_and_buffers(site):
    with listen(site, 4) as sender, site.gateway.dropping_nothing():
        with stalled_worker(site.gateway):
            for _ in range(12):  # more than the ring takes, in helpings that the device's queue does
                for _ in range(400):
                    sender.sendto(b"flood", (site.node.address[4], 40000))
                site.gateway.drops()

        def is_flowing():
            sender.sendto(b"afterwards", (site.node.address[4], 40000))
            return site.node.wire.take_all(lambda frame: b"afterwards" in frame.payload)

        wait_until(is_flowing, "the device is read again")


def test_operator_may_take_the_device_down_and_what_else_is_changed_is_put_back(site):
    site.namespace.ip("link set gw-eth0 down", "link set gw-eth0 mtu 1000", "address flush dev gw-eth0")
    wait_for_value(lambda: (addresses_of(site, "gw-eth0"), site.device("gw-eth0")["mtu"]), (ETH0_ADDRESSES, 1500))
    with site.gateway.dropping("host_interface_down"):
        site.host.send(site.host.udp(site.host.gateway_address[4]))
    site.namespace.ip("link set gw-eth0 up", "route add default dev gw-eth0", "route add ::/0 dev gw-eth0")
    wait_for_value(lambda: addresses_of(site, "gw-eth0"), ETH0_ADDRESSES)


def test_deleted_device_comes_back_and_kill_leaves_nothing(lab):
    site = RoutingSite(lab)
    linux = site.put_linux_on_lan()
    site.start()
    site.route("add 10.0.0.0/8 dev gw-eth0")
    wait_until(site.learned, "the route is learned")
    site.namespace.ip("link delete gw-eth0")
    wait_for_value(site.learned, {})
    wait_until(lambda: "UP" in (site.device("gw-eth0") or {}).get("flags", []), "the device is back")
    assert transfer(linux, site.namespace, site.host.gateway_address[4], 1 << 19)
    assert transfer(site.namespace, linux, site.host.address[6], 1 << 19)
    site.route("add 10.0.0.0/8 dev gw-eth0")
    wait_until(site.learned, "the route through the new device is learned")

    site.gateway.kill()
    assert [site.device(name) for name in ("gw-eth0", "gw-ib0")] == [None, None]
    site.gateway.start()
    assert addresses_of(site, "gw-eth0") == ETH0_ADDRESSES


def test_name_that_is_taken_and_missing_privilege_are_named(lab):
    site = RoutingSite(lab)
    site.namespace.ip("tuntap add gw-ib0 mode tun")
    result = run(*site.configure().command(), check=False)
    assert result.returncode == 1 and "host interface gw-ib0: the machine already has" in result.stderr
    assert site.device("gw-eth0") is None and addresses_of(site, "gw-ib0") == set()

    bare = lab.gateway(site.namespace, {"ports": {"lan": {"type": "ethernet", "device": "net_null0"}},
                                        "interfaces": {"eth0": {"port": "lan", "host-interface": "gw-eth0"}}})
    result = run(*bare.command("setpriv", "--bounding-set", "-net_admin"), check=False)
    assert result.returncode == 1 and "CAP_NET_ADMIN" in result.stderr
