"""What every type of fabric port must do alike. The same tests run on each, between two Linux hosts.

    near.host --- [near.gateway] === the port under test === [far.gateway] --- far.host

The far gateway has a software port of the same link layer. Both LANs carry more than the fabric.
"""
import re
import socket
from typing import NamedTuple

import pytest

from guest_gateway import MEMORY_MIB, GuestGateway, add_nic, hide_unused_drivers
from harness.gateway import af_packet, merge
from harness.namespace import transfer
from harness.network import End
from harness.packets import VERSIONS
from harness.waiting import wait_for_value, wait_until
from iblab.fabric import Fabric
from iblab.guest import Guest
from iblab.guest_adapter import DEVICE
from roce_site import IPV4, RoceSite

LAN_MTU, IPOIB_MTU = 3000, 2044
JUMBO_LAN = {"ports": {"lan": {"device": af_packet(0, "lan", LAN_MTU), "mtu": LAN_MTU}}}
ON_THE_LAB_SWITCH = {"ports": {"fabric": {"type": "ib-lab", "gids": None}}}
TWO_WORKERS = {"cpus": {"workers": [0, 0]}}


class Pair(NamedTuple):
    near: End
    far: End
    interface: str = "ib0"

    def directions(self):
        return (self.near, self.far), (self.far, self.near)


def software_end(lab, number, *changes):
    end = End(lab, number)
    end.namespace.connect("lan", end.host, "eth0", LAN_MTU)
    end.attach_host()
    end.configure(JUMBO_LAN, *changes)
    return end


def end_on(fabric, lab, number, *changes):
    end = software_end(lab, number, ON_THE_LAB_SWITCH, *changes)
    fabric.connect(f"end{number}", end.namespace.name, "fabric")
    end.gateway.start()
    return end


def on_roce(lab):
    near, far = software_end(lab, 1, TWO_WORKERS), software_end(lab, 2)
    near.namespace.connect("fabric", far.namespace, "fabric", 2200)
    near.gateway.start()
    far.gateway.start()
    return Pair(near, far)


def on_ib_lab(lab):
    fabric = lab.enter_context(Fabric(lab.folder / "ib-lab", ["end1", "end2"]))
    return Pair(end_on(fabric, lab, 1, TWO_WORKERS), end_on(fabric, lab, 2))


def on_infiniband_adapter(lab):
    fabric = lab.enter_context(Fabric(lab.folder / "verbs", ["end1", "end2"]))
    near = End(lab, 1)
    guest = lab.enter_context(Guest(lab.folder, fabric.namespace, fabric.tap("end1"), memory_mib=MEMORY_MIB,
                                    ethernet={"lan": add_nic(near.host, "eth0", "02:00:00:00:0a:01", LAN_MTU)}))
    near.attach_host()
    hide_unused_drivers(guest)
    near.gateway = GuestGateway(lab, guest, merge(near.configuration(), JUMBO_LAN, {"ports": {"fabric": None}}),
                                {"ports": {"fabric": {"type": "verbs", "device": DEVICE}}}, TWO_WORKERS).start()
    return Pair(near, end_on(fabric, lab, 2))


def on_roce_adapter(lab):
    site = RoceSite(lab, [IPV4], LAN_MTU)
    site.configure(lab, TWO_WORKERS).start()
    site.near.ipoib_address = IPV4.address()
    return Pair(site.near, site.start_node(lab, IPV4), IPV4.name)


@pytest.fixture(scope="module", params=[on_roce, on_ib_lab, on_infiniband_adapter, on_roce_adapter],
                ids=["roce", "ib-lab", "verbs-infiniband", "verbs-roce"])
def pair(request, shared_lab):
    with shared_lab.nested() as lab:
        yield request.param(lab)


def ping(source, address, size, *options):
    return source.host.run("ping", "-n", "-c", 1, "-W", 15, "-s", size - (48 if ":" in address else 28), *options,
                           address, check=False).stdout


def test_first_packet_is_held_and_not_lost(pair):
    """For IPv4 the gateway resolves its neighbour, and for IPv6 it is resolved."""
    assert pair.near.host.ping(pair.far.host_address[4])
    assert pair.far.host.ping(pair.near.host_address[6])
    for version in VERSIONS:
        neighbor = pair.near.gateway.row("neighbors", address=pair.far.ipoib_address[version])
        assert neighbor["link_address"] == pair.far.gateway.row("interfaces", name="ib0")["link_address"]


@pytest.mark.parametrize("version", VERSIONS)
def test_every_pad_and_the_whole_mtu_pass(pair, version):
    assert pair.near.gateway.row("interfaces", name=pair.interface)["mtu"] == IPOIB_MTU
    for size in 64, *range(IPOIB_MTU - 3, IPOIB_MTU + 1):
        output = ping(pair.near, pair.far.host_address[version], size, "-M", "do")
        assert " 1 received" in output and "wrong data" not in output


def test_larger_packet_is_fragmented_or_refused(pair):
    assert " 1 received" in ping(pair.near, pair.far.host_address[4], LAN_MTU, "-M", "dont")
    for version in VERSIONS:
        assert re.search(rf"mtu ?= ?{IPOIB_MTU}\b",
                         ping(pair.near, pair.far.host_address[version], IPOIB_MTU + 1, "-M", "do"))


@pytest.mark.parametrize("version", VERSIONS)
def test_tcp_arrives_intact(pair, version):
    for source, destination in pair.directions():
        assert transfer(source.host, destination.host, destination.host_address[version], size=1 << 18)


def test_each_flow_keeps_its_order(pair):
    flows, count = 8, 12
    for source, destination in pair.directions():
        with destination.host.socket(socket.AF_INET, socket.SOCK_DGRAM) as receiver:
            receiver.bind((destination.host_address[4], 0))
            for _ in range(flows):
                with source.host.socket(socket.AF_INET, socket.SOCK_DGRAM) as sender:
                    for number in range(count):
                        sender.sendto(bytes([number]), receiver.getsockname())
            arrived = {}
            for _ in range(flows * count):
                number, flow = receiver.recvfrom(1)
                arrived.setdefault(flow, []).extend(number)
        assert list(arrived.values()) == [list(range(count))] * flows


def test_gateway_answers_on_the_fabric(pair):
    for version in VERSIONS:
        assert " 1 received" in ping(pair.far, pair.near.ipoib_address[version], IPOIB_MTU)


def test_own_broadcasts_are_not_taken_for_another_stations(pair):
    dead = pair.near.ipoib_address[4].rsplit(".", 1)[0] + ".222"
    heard = pair.far.gateway.row("interfaces", name="ib0")["rx_packets"]
    pair.near.host.run("ping", "-c", 1, "-W", 0.01, dead, check=False)
    wait_until(lambda: pair.near.gateway.show("neighbors", address=dead), "the gateway asks for the address")
    wait_until(lambda: pair.far.gateway.row("interfaces", name="ib0")["rx_packets"] > heard, "the other hears that")
    assert pair.near.host.ping(pair.far.host_address[4])
    assert not pair.near.gateway.drops().keys() & {"address_conflict", "completion_error", "no_buffer"}
    wait_for_value(lambda: pair.near.gateway.row("ports", name="lan")["buffers_in_use"], 0)
