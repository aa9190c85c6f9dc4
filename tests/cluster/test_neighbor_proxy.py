"""One subnet on several interfaces, packet by packet."""
import itertools
import socket
from signal import SIGCONT, SIGSTOP

import pytest
from scapy.layers.inet6 import ICMPv6MLDMultAddrRec, ICMPv6MLQuery2, ICMPv6MLReport2, ICMPv6ND_NA, ICMPv6ND_NS

from clients import scrape
from harness import packets, probes
from harness.packets import ALL_NODES, BROADCAST, IcmpError, solicited_node
from harness.roce import mgid
from harness.waiting import wait_for_value, wait_until
from harness.wire import octets
from proxy_site import (MARK, PATIENT, SIDES, announces, assert_no_answer, expect_answer, flat, introduce, respond,
                        settle, side_of, start)

BOTH_WAYS = [("ethernet", "ipoib"), ("ipoib", "ethernet")]
QUICK = {"neighbor-cache": {"reachable-time": "200ms", "retransmit-time": "100ms", "stale-time": "200ms"}}


@pytest.fixture(scope="module")
def site(shared_lab):
    return start(shared_lab, PATIENT)


def probe(peer, version):
    address = peer.address[version]
    if version == 4:
        peer.send(packets.solicitation(peer.link_address, "0.0.0.0", address), group=BROADCAST)
    else:
        peer.send(packets.ip("::", solicited_node(address), hops=255) / ICMPv6ND_NS(tgt=address),
                  group=solicited_node(address))


def is_listening(site, address):
    return bool(site.gateway.show("multicast", interface="ib0", group=str(mgid(solicited_node(address), 0xFFFF))))


def listen_on_fabric(site, host, version):
    """What an Ethernet host says makes the gateway join its group on the fabric."""
    host.resolve(version)
    if version == 6:
        wait_until(lambda: is_listening(site, host.address[6]), "the group is joined")


@pytest.mark.parametrize("near, far", BOTH_WAYS)
def test_request_is_answered_only_after_its_target_has(site, near, far, version):
    asker, target = site.new(near), site.new(far)
    address = target.address[version]
    if far == "ethernet":
        listen_on_fabric(site, target, version)
    asker.solicit(version, address)
    assert MARK in target.expect_solicitation(version).data
    assert_no_answer(asker, address)
    assert side_of(site, address) == []

    target.advertise(version)

    expected = packets.advertisement(asker.gateway_link_address, address, asker.link_address, asker.address[version])
    if version == 6:
        expected[ICMPv6ND_NA].O = 0  # noqa: E741
    asker.expect_message(expected)
    assert side_of(site, address) == [SIDES[far]]
    asker.reach(target, version)


def test_host_on_the_askers_own_side_is_not_answered_for(site, version):
    asker, target = site.new("ethernet"), site.new("ethernet")
    asker.solicit(version, target.address[version])
    site.outsider.send(site.outsider.udp(target.address[version]))
    respond(target, version)
    wait_for_value(lambda: side_of(site, target.address[version]), ["eth0"])
    asker.solicit(version, target.address[version])
    assert_no_answer(asker, target.address[version])


def test_answer_that_nobody_asked_for_teaches_nothing(site, version):
    liar = site.new("ipoib")
    with site.gateway.dropping("arp_not_for_us" if version == 4 else "nd_not_for_us"):
        liar.advertise(version)
    assert side_of(site, liar.address[version]) == []


@pytest.mark.parametrize("side", SIDES)
def test_routed_packets_wait_in_order_until_their_host_is_found(site, side, version):
    target = site.new(side)
    address = target.address[version]
    way = probes.explain(site.gateway, address, "--from", "eth1")
    assert (way["verdict"], way["route"]["type"]) == ("search", "shared")
    assert {hop["interface"] for hop in way["next_hops"]} == set(SIDES.values())
    sent = [site.outsider.udp(address) for _ in range(8)]

    site.outsider.send(*sent[:4])
    respond(target, version)
    site.outsider.send(*sent[4:])

    expected = [packets.forwarded(packet) for packet in sent]
    assert [target.expect(lambda seen: seen.data in expected, "a packet").data for _ in sent] == expected
    way = probes.explain(site.gateway, address, "--from", "eth1")
    assert (way["verdict"], way["route"]["type"]) == ("forward", "proxied")
    assert [hop["interface"] for hop in way["next_hops"]] == [SIDES[side]]


def test_held_packet_meets_the_mtu_of_the_side_where_its_host_is(site, version):
    sender, target = site.new("ipoib"), site.new("ethernet")
    settle(sender)
    sender.resolve(version)
    packet = sender.udp(target.address[version], size=2000, **({"flags": "DF"} if version == 4 else {}))
    sender.send(packet)
    respond(target, version)
    sender.expect_error(IcmpError.TOO_BIG, packet)


def test_gateways_addresses_are_answered_on_other_sides(site, version):
    asker, own = site.new("ipoib"), flat(1)[version]
    asker.solicit(version, own)
    expect_answer(asker, own)
    request = packets.echo_request(asker.address[version], own)
    asker.send(request)
    respond(asker, version)
    asker.expect(lambda seen: packets.icmp_message(seen.packet) == packets.echo_reply_to(request), "the reply")


def test_host_that_moves_passes_its_probe_and_is_followed(site, version):
    former, neighbor, left_behind = site.new("ipoib"), site.new("ethernet"), site.new("ipoib")
    address = former.address[version]
    introduce(neighbor, former, version)
    moved = site.new("ethernet", former.address)

    probe(moved, version)
    former.expect_solicitation(version)
    assert_no_answer(moved.but(address=neighbor.address), address)
    moved.announce(version)
    respond(moved, version)

    seen = left_behind.expect(lambda seen: announces(seen, address), "an announcement")
    assert octets(left_behind.gateway_link_address) in seen.data
    assert side_of(site, address) == ["eth0"]
    left_behind.reach(moved, version)
    neighbor.solicit(version, address)
    assert_no_answer(neighbor, address)


def test_probe_finds_a_duplicate_on_another_side(site, version):
    owner = site.new("ipoib")
    twin = site.new("ethernet", owner.address)
    probe(twin, version)
    respond(owner, version)
    defence = expect_answer(twin, owner.address[version])
    assert twin.is_to_group(defence, ALL_NODES) if version == 6 else defence.packet.op == packets.ARP_REPLY


def test_partitions_stay_closed_until_they_are_opened(site, version):
    asker, target = site.new("ipoib"), site.new("partitioned")
    address = target.address[version]
    asker.resolve(version)
    ask = packets.solicitation(asker.link_address, asker.address[version], address, address)
    asker.send(ask)
    settle(asker)
    assert target.solicitations(version) == []
    packet = asker.udp(address)
    asker.send(packet)
    respond(target, version)
    asker.expect_error(IcmpError.PROHIBITED, packet)
    asker.send(ask)
    assert_no_answer(asker, address)

    site.gateway.reload("interfaces: {ib0: {forward-to: [ib1]}}")
    try:
        assert side_of(site, address) == ["ib1"]
        asker.send(ask)
        expect_answer(asker, address)
        asker.reach(target, version)
    finally:
        site.gateway.reload()


def test_longer_route_is_not_proxied_and_static_neighbor_does_not_move(site, version):
    asker, pinned, elsewhere = site.new("ethernet"), site.new("ipoib"), site.new("ipoib")
    site.gateway.reload({"routes": [{"to": elsewhere.address[version], "via": site.outsider.address[version]}],
                         "interfaces": {"ib0": {"neighbors": {pinned.address[version]: pinned.link_address}}}})
    try:
        thief = site.new("ethernet", pinned.address)
        thief.announce(version)
        thief.advertise(version)
        asker.solicit(version, elsewhere.address[version])
        settle(asker)
        assert thief.solicitations(version) == elsewhere.solicitations(version) == []
        site.outsider.reach(pinned, version)
    finally:
        site.gateway.reload()
    assert side_of(site, pinned.address[version]) == []


def test_next_hop_stays_on_the_side_that_its_route_names(site, version):
    router, bystander = site.new("ethernet"), site.new("ethernet")
    thief, asker = site.new("ipoib", router.address), site.new("ipoib")
    address = router.address[version]
    far_away = {4: "203.0.113.9", 6: "2001:db8:99::9"}[version]
    introduce(bystander, thief, version)
    site.gateway.reload({"routes": [{"to": far_away, "via": address, "interface": "eth0"}]})
    try:
        assert side_of(site, address) == []
        with site.gateway.dropping("address_conflict"):
            thief.announce(version)
            respond(thief, version)
        settle(bystander)
        assert bystander.received(lambda seen: announces(seen, address)) == []
        asker.send(packets.solicitation(asker.link_address, asker.address[version], address, address))
        respond(router, version)
        expect_answer(asker, address)
        assert side_of(site, address) == ["eth0"]
    finally:
        site.gateway.reload()


def test_closed_partition_cannot_take_the_address_of_a_known_host(site, version):
    owner = site.new("ipoib")
    thief = site.new("partitioned", owner.address)
    introduce(site.new("ethernet"), owner, version)
    with site.gateway.dropping("partition_closed"):
        thief.announce(version)
        respond(thief, version)
    assert side_of(site, owner.address[version]) == ["ib0"]
    site.outsider.reach(owner, version)


def test_limit_of_hosts_and_turning_off(site, version):
    asker, known, extra = site.new("ethernet"), site.new("ipoib"), site.new("ipoib")
    introduce(asker, known, version)
    hosts = site.gateway.row("neighbor-proxy", interface="ib0")["hosts"]
    try:
        changes = site.gateway.reload({"interfaces": {"ib0": {"neighbor-proxy": {"max-hosts": hosts}}}})
        assert any("ib0: neighbor-proxy" in line for line in changes)
        with site.gateway.dropping("proxy_full"):
            asker.solicit(version, extra.address[version])
            respond(extra, version)
        asker.reach(known, version)
        metrics = scrape(site.gateway)
        assert metrics("isthmus_neighbor_proxy_host_limit", interface="ib0") == hosts
        assert metrics("isthmus_neighbor_proxy_hosts", interface="ib0") == hosts

        site.gateway.reload({"interfaces": dict.fromkeys(SIDES.values(), {"neighbor-proxy": False})})
        assert site.gateway.show("neighbor-proxy") == []
        assert {row["type"] for row in site.gateway.show("routes")}.isdisjoint({"shared", "proxied"})
        asker.solicit(version, known.address[version])
        assert_no_answer(asker, known.address[version])
    finally:
        site.gateway.reload()


def test_groups_come_from_reports_up_to_a_limit_and_from_the_configuration(lab):
    site = start(lab, "interfaces: {ib0: {neighbor-proxy: {max-groups: 2, listen-for: '2001:db8:1::f0/127'}}}")
    host = site.new("ethernet")
    host.expect(lambda seen: ICMPv6MLQuery2 in seen.packet, "a query")
    reported = [flat(number)[6] for number in (0x80, 0x81, 0x82)]
    records = [ICMPv6MLDMultAddrRec(rtype=2, dst=group) for group in ("ff05::3", *map(solicited_node, reported))]

    host.send(packets.ip("fe80::2", "ff02::16", hops=1) / ICMPv6MLReport2(records=records), group="ff02::16")

    wait_for_value(lambda: site.gateway.row("neighbor-proxy", interface="ib0")["refused_groups"], 1)
    assert [is_listening(site, address) for address in reported] == [True, True, False]
    assert [is_listening(site, flat(number)[6]) for number in (0xF0, 0xF1, 0xF2)] == [True, True, False]
    site.gateway.reload({"interfaces": dict.fromkeys(SIDES.values(), {"neighbor-proxy": False})})
    wait_until(lambda: not is_listening(site, reported[0]) and not is_listening(site, flat(0xF0)[6]), "they are left")


def test_strict_reverse_path_lets_unknown_hosts_of_the_subnet_in(site, version):
    site.gateway.reload("interfaces: {ib0: {access: {reverse-path: strict}}}")
    try:
        site.new("ipoib").reach(site.outsider, version)
    finally:
        site.gateway.reload()


def test_unknown_source_of_multicast_is_sought(site, version):
    source, listener = site.new("ethernet"), site.new("ipoib")
    group = {4: "239.1.1.1", 6: "ff05::1:1"}[version]
    site.gateway.reload({"multicast-forwarding": {"routes": [{"group": group, "from": "eth0", "to": "ib0"}]}})
    try:
        source.send(source.udp(group), group=group)
        respond(source, version)
        wait_for_value(lambda: side_of(site, source.address[version]), ["eth0"])
        packet = source.udp(group)
        source.send(packet, group=group)
        listener.expect(lambda seen: seen.data == packets.forwarded(packet), "the copy")
    finally:
        site.gateway.reload()


def test_machine_finds_a_host_through_the_other_sides_host_interface(site, version):
    target = site.new("ipoib")
    address = target.address[version]
    machine = site.gateway.namespace
    machine.sysctl("ipv6/conf/default/disable_ipv6", 0)
    site.gateway.reload("interfaces: {eth0: {host-interface: gw-eth0}}")
    try:
        wait_until(lambda: flat(1)[6] in machine.run("ip", "address", "show", "-tentative").stdout, "it has addresses")
        with machine.socket(socket.AF_INET if version == 4 else socket.AF_INET6, socket.SOCK_DGRAM) as own:
            own.sendto(b"from the machine", (address, 9))
        respond(target, version)
        target.expect(lambda seen: seen.data.endswith(b"from the machine"), "the machine's packet")
    finally:
        site.gateway.reload()


def test_silent_host_is_unreachable_and_its_route_ages_out(lab, version):
    site = start(lab, QUICK)
    target = site.new("ipoib")
    address = target.address[version]

    def is_found():
        site.outsider.send(site.outsider.udp(address))
        target.advertise(version)
        return site.gateway.show("neighbors", address=address, interface="ib0")

    wait_until(is_found, "the host is found")
    wait_for_value(lambda: side_of(site, address), [])
    packet = site.outsider.udp(address)
    site.outsider.send(packet)
    site.outsider.expect_error(IcmpError.HOST_UNREACHABLE, packet)


def test_routed_scan_leaves_room_for_other_senders(lab, version):
    site = start(lab, PATIENT)
    sender, target = site.new("ethernet"), site.new("ipoib")
    dead = (flat(number)[version] for number in itertools.count(1000))

    def scan():
        site.outsider.send(*(site.outsider.udp(address) for address in itertools.islice(dead, 220)))
        return site.gateway.drops()["unresolved"]

    wait_until(scan, "the scan is refused")
    packet = sender.udp(target.address[version])
    sender.send(packet)
    respond(target, version)
    target.expect_forwarded(packet)


def test_scan_is_capped_and_starves_nobody(lab, version):
    site = start(lab, PATIENT)
    scanner, asker, target = site.new("ethernet"), site.new("ethernet"), site.new("ipoib")
    groups = len(site.gateway.show("multicast", interface="ib0"))
    dead = (flat(number)[version] for number in itertools.count(1000))

    def scan():
        scanner.send(*(packets.solicitation(scanner.link_address, scanner.address[version], address, address)
                       for address in itertools.islice(dead, 220)))
        return site.gateway.drops()["proxy_busy"]

    wait_until(scan, "the scan is refused")
    introduce(asker, target, version)
    assert scrape(site.gateway)("isthmus_neighbor_proxy_searches") == 1024
    assert len(site.gateway.show("multicast", interface="ib0")) <= groups + 2  # those of the two askers

    # More than any class takes at once. The last frame of each round needs the other class.
    flood = bytes(scanner.frame(packets.solicitation(scanner.link_address, scanner.address[version],
                                                     *[flat(999)[version]] * 2)))
    ordinary = asker.frame(packets.solicitation(asker.link_address, asker.address[4], flat(1)[4]))

    def is_limited():
        site.gateway.process.send_signal(SIGSTOP)
        scanner.wire.send(*[flood] * 900, ordinary)
        site.gateway.process.send_signal(SIGCONT)
        expect_answer(asker, flat(1)[4])
        return site.gateway.drops()["control_rate_limited"]

    wait_until(is_limited, "the flood is limited")
