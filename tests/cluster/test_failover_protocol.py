"""One gateway and a scripted VRRP router. Scapy reads and writes the advertisements."""
from signal import SIGCONT, SIGSTOP

import pytest
from scapy.layers.vrrp import VRRPv3
from scapy.packet import Raw
from scapy.utils import checksum

from failover_pair import ID, MAIN, ON_FABRIC, ON_LAN, VIRTUAL_LINK_LOCAL, VIRTUAL_MAC, drain, group, state_of
from harness import packets
from harness.environment import ISTHMUS
from harness.gateway import workers
from harness.packets import VERSIONS
from harness.site import LAN_MAC, Site, lan_addresses
from harness.waiting import PATIENCE, wait_for_value, wait_until
from threads import frozen, thread_named

GROUP = {4: "224.0.0.18", 6: "ff02::12"}
ADVERTISED = {4: [ON_LAN[4]], 6: [VIRTUAL_LINK_LOCAL, ON_LAN[6]]}
PEER = {4: lan_addresses(2)[4], 6: "fe80::2"}
OWN = {4: lan_addresses(1)[4], 6: "fe80::1"}
CONFIG = MAIN, group(interval="50ms"), {"interfaces": {"eth0": {"link-local": OWN[6]}}}
# In centiseconds. After it a backup waits for longer than any test.
LONGEST_INTERVAL = 4095
ANNOUNCEMENTS = 7  # after taking over
FLOOD = 800  # as many as the device's ring holds


def advertisement(version, source=None, hops=255, **fields):
    fields = {"vrid": ID, "priority": 200, "adv": LONGEST_INTERVAL, "addrlist": ADVERTISED[version]} | fields
    if "vrrp_version" in fields:
        fields["version"] = fields.pop("vrrp_version")
    fields.setdefault("ipcount", len(fields["addrlist"]))
    return packets.ip(source or PEER[version], GROUP[version], hops) / VRRPv3(**fields)


def send(site, packet):
    site.host.send(packet, group=GROUP[packet.version])


def expect_advertisement(site, version, priority=100, mac=None):
    __tracebackhide__ = True
    expected = advertisement(version, OWN[version], priority=priority, adv=5)
    seen = site.host.but(gateway_mac=mac or VIRTUAL_MAC[version]).expect(
        lambda seen: seen.frame.destination == packets.multicast_mac(GROUP[version])
        and seen.data[packets.HEADER_SIZE[version]:] == bytes(expected)[packets.HEADER_SIZE[version]:],
        f"an advertisement with priority {priority}").packet
    assert (seen.src, seen.dst, seen.ttl if version == 4 else seen.hlim) == (OWN[version], GROUP[version], 255)


def wait_for_state(site, state):
    __tracebackhide__ = True
    wait_for_value(lambda: state_of(site.gateway), state)


def overrule(site, version=4):
    send(site, advertisement(version))
    wait_for_state(site, "backup")


@pytest.fixture(scope="module")
def shared_site(shared_lab):
    return Site(shared_lab).start(*CONFIG)


@pytest.fixture
def site(shared_site):
    """The gateway is master, and has heard of no other."""
    shared_site.gateway.reload({"failover": None})
    shared_site.host.wire.clear()
    shared_site.gateway.reload()
    wait_for_state(shared_site, "master")
    return shared_site


@pytest.mark.parametrize("version", VERSIONS)
def test_master_advertises_announces_and_answers(site, version):
    expect_advertisement(site, version)
    site.host.expect_message(packets.announcement(VIRTUAL_MAC[version], ON_LAN[version], router=True))
    for _ in range(3):
        site.node.but(gateway_address=ON_FABRIC).expect_announcement(version)
    site.node.but(gateway_address=ON_FABRIC).resolve(version)
    site.host.solicit(version, ON_LAN[version])
    site.host.expect_message(packets.advertisement(VIRTUAL_MAC[version], ON_LAN[version], site.host.mac,
                                                   site.host.address[version], router=True))
    site.host.but(gateway_mac=VIRTUAL_MAC[version]).reach(site.node, version)


@pytest.mark.parametrize("version", VERSIONS)
def test_either_version_makes_it_a_backup_that_answers_for_nothing(site, version):
    overrule(site, version)
    assert site.gateway.show("failover", master=PEER[version], master_priority=200, problem=None)
    with site.gateway.dropping(foreign_mac=2, arp_not_for_us=2, nd_not_for_us=2):
        for each in VERSIONS:
            site.host.but(gateway_mac=VIRTUAL_MAC[each]).send(site.host.udp(site.node.address[each]))
        for peer, addresses in (site.host, ON_LAN), (site.node, ON_FABRIC):
            peer.send(packets.solicitation(peer.link_address, lan_addresses(99)[4], addresses[4]),
                      group=packets.BROADCAST)
            peer.solicit(6, addresses[6])


@pytest.mark.parametrize("version", VERSIONS)
def test_master_has_the_last_word_against_a_rival_that_it_never_heard_advertise(site, version):
    site.node.wire.clear()
    for _ in range(2):
        site.node.but(address=ON_FABRIC).announce(version)
        for _ in range(ANNOUNCEMENTS // 2 + 1):
            site.node.but(gateway_address=ON_FABRIC).expect_announcement(version)


def test_master_with_a_stuck_worker_resigns(lab):
    site = Site(lab).start(*CONFIG, workers(2))
    wait_for_state(site, "master")
    with frozen(thread_named(site.gateway, "worker-1")):
        wait_for_state(site, "fault")
        assert site.gateway.row("failover")["problem"] == "worker 1 is stuck"
        assert "main (here worker 1 is stuck)" in drain(site.gateway).stderr
    expect_advertisement(site, 4, priority=0)
    wait_for_state(site, "master")


def test_access_list_leaves_the_election_alone_and_guards_the_virtual_mac(site):
    site.gateway.reload({"interfaces": {"eth0": {"access": {"reverse-path": "strict", "default": "deny"}}}})
    for version in VERSIONS:
        with site.gateway.dropping("access_denied"):
            site.host.but(gateway_mac=VIRTUAL_MAC[version]).send(site.host.udp(site.node.address[version]))
    overrule(site)


def test_drained_gateway_holds_on_until_it_hears_the_next_master(site):
    site.gateway.reload(group(interval="10s"))  # so that the drain waits for us
    draining = site.lab.background(site.namespace, ISTHMUS, "drain", "--instance", site.gateway.name)
    wait_for_state(site, "draining")
    site.node.but(gateway_address=ON_FABRIC).resolve(4)
    send(site, advertisement(4, priority=1))
    assert draining.wait(PATIENCE) == 0 and state_of(site.gateway) == "drained"
    for version in VERSIONS:
        site.host.but(gateway_mac=VIRTUAL_MAC[version]).reach(site.node, version)
        site.node.reach(site.host, version)
    assert drain(site.gateway, "--undo").returncode == 0
    with site.gateway.dropping("foreign_mac"):
        site.host.but(gateway_mac=VIRTUAL_MAC[4]).send(site.host.udp(site.node.address[4]))


def test_stopping_master_resigns(site):
    site.host.wire.clear()
    site.gateway.stop()
    for version in VERSIONS:
        expect_advertisement(site, version, priority=0)
    site.gateway.start()


def test_without_the_virtual_mac_it_uses_its_own(site):
    site.gateway.reload(group(virtual_mac=False))
    for version in VERSIONS:
        expect_advertisement(site, version, mac=LAN_MAC)
        site.host.but(gateway_address=ON_LAN).expect_announcement(version)
        site.host.but(gateway_address=ON_LAN).resolve(version)


def test_virtual_mac_belongs_to_its_vlan(site):
    site.gateway.reload({"interfaces": {"eth0": {"vlan": 7}, "other": {"port": "lan"}}})
    wait_for_state(site, "master")
    host = site.host.but(gateway_mac=VIRTUAL_MAC[4])
    host.but(vlan=7).reach(site.node)
    with site.gateway.dropping(foreign_mac=1, vrrp_not_for_us=1):
        host.send(host.udp(site.node.address[4]))
        send(site, advertisement(4))


def test_master_depends_on_a_fabric_that_has_no_virtual_address(site):
    site.gateway.reload(group(addresses={"ib0": None}))
    site.host.wire.clear()
    site.namespace.ip("link set node down")
    wait_for_state(site, "fault")
    expect_advertisement(site, 4, priority=0)
    site.namespace.ip("link set node up")
    wait_for_state(site, "master")


def test_machine_gets_nothing_for_a_virtual_address(site):
    site.gateway.reload({"interfaces": {"eth0": {"host-interface": "gw-eth0"}}})
    packet = site.host.udp(ON_LAN[4])
    before = site.gateway.drops()
    site.host.send(packet)
    wait_until(lambda: (site.gateway.drops() - before)["no_listener"], "the gateway itself refuses the packet")


def test_checksum_of_rfc_9568_is_taken_too(site):
    message = bytes(advertisement(4, chksum=0))[20:]
    send(site, advertisement(4, chksum=checksum(message)))
    wait_for_state(site, "backup")


def test_master_with_other_addresses_is_obeyed_and_named(site):
    send(site, advertisement(4, addrlist=["198.51.100.253"]))
    wait_for_state(site, "backup")
    assert site.gateway.row("failover")["problem"] == f"{PEER[4]} last advertised other addresses"
    assert f"{PEER[4]} advertises other addresses on eth0" in site.gateway.log


@pytest.mark.parametrize("version", VERSIONS)
def test_bad_advertisements_are_counted_and_change_nothing(site, version):
    protocol = {"proto" if version == 4 else "nh": 112}
    malformed = [advertisement(version, **fields) for fields in (
        {"chksum": 1}, {"vrrp_version": 2}, {"type": 2}, {"adv": 0}, {"ipcount": 3}, {"ipcount": 0})]
    malformed += [packets.ip(PEER[version], GROUP[version], 255, **protocol) / Raw(bytes([0x31, ID, 200])),
                  advertisement(4, "0.0.0.0") if version == 4 else advertisement(6, lan_addresses(2)[6])]
    with site.gateway.dropping(vrrp_malformed=len(malformed), vrrp_bad_ttl=1, vrrp_not_for_us=2):
        for packet in *malformed, advertisement(version, hops=254), advertisement(version, vrid=ID + 1):
            send(site, packet)
        site.node.send(advertisement(version), group=packets.BROADCAST)
    assert site.gateway.show("failover", state="master", rx_advertisements=0)


def flood(site, packet):
    """The gateway is stopped meanwhile, so it meets them all at once, with an ARP request behind. That is answered."""
    frames = [bytes(site.host.frame(packet, GROUP[4]))] * FLOOD
    site.gateway.process.send_signal(SIGSTOP)
    try:
        site.host.wire.send(*frames)
        site.host.solicit(4)
    finally:
        site.gateway.process.send_signal(SIGCONT)
    site.host.expect_message(packets.advertisement(LAN_MAC, OWN[4], site.host.mac, PEER[4]))


def test_flood_from_off_the_link_never_reaches_the_rate_limit(site):
    with site.gateway.dropping("vrrp_bad_ttl", FLOOD):
        flood(site, advertisement(4, hops=254))


def test_valid_flood_is_rate_limited_and_does_not_starve_arp(site):
    before = site.gateway.drops()
    wait_until(lambda: flood(site, advertisement(4, priority=1))
               or (site.gateway.drops() - before)["control_rate_limited"], "the flood is limited")
    assert state_of(site.gateway) == "master"
