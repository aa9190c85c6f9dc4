"""Stock Linux ib_ipoib talks to Linux hosts on Ethernet through the gateway, on a fabric that OpenSM manages."""
import re
from contextlib import ExitStack

import pytest

from harness.environment import require_tool
from harness.packets import BROADCAST, VERSIONS
from harness.roce import mgid
from harness.waiting import wait_for_value, wait_until
from iblab.mads import Attribute
from linux_site import (BETWEEN_MANAGERS, BLUE, BLUE_QKEY, BLUE_SL, IB0, IPOIB_LINKS, JUMBO, LAN, NARROW, LinuxSite,
                        assert_closes, assert_echoes, assert_reachable, qpn_in, streaming, take_complaints,
                        wait_until_both_are_members)
from scripted_host import MULTICAST_QPN, PACKET_TYPE, Datagram

BOTH_WAYS = [(IB0, LAN), (LAN, IB0)]
# From a larger MTU to a smaller one.
NARROWINGS = [(IB0, LAN), (JUMBO, IB0), (LAN, NARROW)]
NARROWINGS_BY_VERSION = [(wide, narrow, version) for wide, narrow in NARROWINGS for version in narrow.versions]


def name_of(value):
    return getattr(value, "name", None)


@pytest.fixture(scope="module")
def shared_site(shared_lab):
    require_tool("qemu-system-x86_64")
    site = LinuxSite(shared_lab)
    site.guest.run("dmesg --clear")  # what the boot said has nothing to do with the gateway
    return site


@pytest.fixture
def site(shared_site):
    """Every test also shows that the guest's adapter refused nothing, and that its kernel logged no complaint."""
    guest = shared_site.guest
    shared_site.forget_path_mtus()
    yield shared_site
    guest.check_health()
    unexcused = guest.faults() - shared_site.excused_faults
    shared_site.excused_faults += unexcused  # they fail this test, and no later one
    complaints = take_complaints(guest)
    assert not unexcused and not complaints


def make_cold(site):
    """Nobody knows a neighbour or a path. The gateway is silent while the guest lacks its Q_Key."""
    site.gateway.stop()
    site.take_down_guest()
    site.bring_up_guest()
    site.hosts[LAN].ip("neighbor flush all")
    site.fabric.clear_records()
    site.start_gateway()


# Traffic.

@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize("source, destination", BOTH_WAYS, ids=name_of)
def test_first_ping_and_tcp_from_cold_caches(site, source, destination, version):
    make_cold(site)
    assert site.neighbor(IB0.node[version], "state") is None and site.neighbor(LAN.node[version], "state") is None
    site.assert_answered(source, destination, version)
    for host in "gateway", "guest":
        assert any(request.attribute == Attribute.PATH_RECORD for request in site.fabric.sa_requests(host)), host
    assert site.neighbor(IB0.node[version], "lid") == site.fabric.port("guest").lid
    site.assert_tcp_works(source, destination, version, size=1 << 20)


@pytest.mark.parametrize("link", IPOIB_LINKS, ids=name_of)
def test_both_take_the_mtu_from_the_broadcast_group(site, link):
    assert site.gateway.row("interfaces", name=link.name)["mtu"] == link.mtu
    assert int(site.guest.read(f"/sys/class/net/{link.name}/mtu")) == link.mtu


@pytest.mark.parametrize("link, version", [(IB0, 4), (IB0, 6), (NARROW, 4)], ids=name_of)
def test_packets_pass_whole_at_every_pad_up_to_the_mtu(site, link, version):
    for size in range(link.mtu - 3, link.mtu + 1):
        site.assert_answered(JUMBO, link, version, size)
    site.assert_answered(link, JUMBO, version, link.mtu)


# MTUs that differ.

@pytest.mark.parametrize("wide, narrow, version", NARROWINGS_BY_VERSION, ids=name_of)
def test_one_byte_too_many_teaches_the_path_mtu(site, wide, narrow, version):
    site.assert_answered(wide, narrow, version, narrow.mtu)
    output = site.ping(wide, narrow, version, narrow.mtu + 1)
    assert re.search(rf"From {wide.gateway[version]} .*mtu ?= ?{narrow.mtu}\b", output), output
    assert f"mtu {narrow.mtu} " in site.route(wide, narrow, version)
    site.assert_answered(wide, narrow, version, wide.mtu, fragment="want")  # now the sender fragments


@pytest.mark.parametrize("wide, narrow, version", NARROWINGS_BY_VERSION, ids=name_of)
def test_tcp_discovers_the_path_mtu(site, wide, narrow, version):
    assert "mtu" not in site.route(wide, narrow, version)
    site.assert_tcp_works(wide, narrow, version)
    assert f"mtu {narrow.mtu} " in site.route(wide, narrow, version)


@pytest.mark.parametrize("wide, narrow", NARROWINGS, ids=name_of)
def test_gateway_fragments_ipv4(site, wide, narrow):
    for size in narrow.mtu + 1, wide.mtu, 20000:  # the last are fragments already
        site.assert_answered(wide, narrow, 4, size, fragment="dont")
    assert "mtu" not in site.route(wide, narrow, 4)


# Partitions.

def test_limited_member_is_served_with_its_partitions_keys_and_service_level(site):
    make_cold(site)
    with site.watch_guest() as wire:
        assert_reachable(site, BLUE)
        for version in VERSIONS:
            site.assert_tcp_works(LAN, BLUE, version, size=1 << 16)
        datagrams = wire.take_all(lambda frame: frame.type == PACKET_TYPE and Datagram.parse(frame.payload))

    def sent_by(host, qpn):
        lid = site.fabric.port(host).lid
        return [each for each in datagrams if (each.slid, each.source_qpn) == (lid, qpn)]

    from_gateway = sent_by("gateway", site.gateway.row("interfaces", name=BLUE.name)["qpn"])
    from_guest = sent_by("guest", qpn_in(site.guest_link_address(BLUE)))
    assert {(each.pkey, each.qkey, each.sl) for each in from_gateway} == {(BLUE.pkey, BLUE_QKEY, BLUE_SL)}
    assert {(each.pkey, each.qkey, each.sl) for each in from_guest} == {(BLUE.pkey & 0x7FFF, BLUE_QKEY, BLUE_SL)}
    assert {each.qpn == MULTICAST_QPN for each in from_gateway} == {True, False}


# Restarts.

def reload_ipoib(site):
    """Returns the new QPN. The gateway cannot know of it yet, nor that the guest lacks its Q_Key for a moment."""
    old_qpn = qpn_in(site.guest_link_address())
    site.guest.run("rmmod ib_ipoib && modprobe ib_ipoib")
    site.add_children()
    site.bring_up_guest()
    assert (new_qpn := qpn_in(site.guest_link_address())) != old_qpn
    return new_qpn


@pytest.mark.parametrize("first, second", BOTH_WAYS, ids=["guest-speaks-first", "guest-is-silent"])
def test_guest_comes_back_with_a_new_qpn(site, first, second):
    """If the guest is silent, only the gateway's unanswered probes can tell."""
    site.restart_gateway("neighbor-cache: {reachable-time: 500ms, retransmit-time: 200ms}" if first is LAN else {})
    assert_reachable(site)
    with site.excusing("rx_bad_qpn", "rx_bad_qkey"):
        new_qpn = reload_ipoib(site)
        for version in VERSIONS:
            if first is LAN:
                site.wait_until_answered(first, second, version)
            else:
                site.assert_answered(first, second, version)
            assert qpn_in(site.neighbor(IB0.node[version], "link_address")) == new_qpn
    assert_reachable(site)
    if first is LAN:
        site.restart_gateway()


@pytest.mark.parametrize("ending", ["stop", "kill"])
def test_tcp_outlives_a_restart_of_the_gateway(site, ending):
    gid = site.fabric.port("gateway").gid
    with ExitStack() as stack:
        connections = [stack.enter_context(site.connection(IB0, LAN, version)) for version in VERSIONS]
        for connection in connections:
            assert_echoes(connection, 1 << 14)
        getattr(site.gateway, ending)()
        assert (gid in site.fabric.members(mgid(BROADCAST))) == (ending == "kill")
        site.start_gateway()
        for connection in connections:
            assert_echoes(connection, 1 << 16)
            assert_closes(connection)


def test_guest_learns_the_gateways_new_qpn_from_its_announcements(site):
    for changes in {"interfaces": {"ib0": {"qpn": 0x99}}}, {}:
        assert_reachable(site)
        site.restart_gateway(changes)
        link_address = site.gateway.row("interfaces", name="ib0")["link_address"]
        for address in IB0.gateway.values():
            wait_until(lambda: link_address in site.guest.run(f"ip neighbor show {address}").stdout,
                       f"the guest has the new link address of {address}")
    assert_reachable(site)


def test_tcp_outlives_a_failover_that_changes_the_guests_lid(site):
    wait_until_both_are_members(site)
    for link in IPOIB_LINKS:
        assert_reachable(site, link)
    old_manager = site.fabric.port("gateway").sm_lid
    site.fabric.start_standby()
    with ExitStack() as stack:
        stack.enter_context(site.excusing("rx_bad_dlid"))  # the gateway keeps to the old path until it has a new one
        connections = [stack.enter_context(site.connection(LAN, link, version))
                       for link, version in [(IB0, 4), (IB0, 6), (BLUE, 4)]]
        with streaming(connections):
            site.fabric.fail_over(lids={"guest": 100})
            for link in IPOIB_LINKS:
                for address in link.node.values():
                    wait_for_value(lambda: site.neighbor(address, "lid"), 100)
            wait_until_both_are_members(site)
    assert [line for line in take_complaints(site.guest) if not BETWEEN_MANAGERS.search(line)] == []
    assert site.fabric.port("gateway").sm_lid != old_manager
    for link in IPOIB_LINKS:
        assert_reachable(site, link)
    # The new manager's multicast tables work too: the gateway has to ask for the guest again.
    site.restart_gateway()
    assert_reachable(site)
