"""Multicast forwarding between scripted stations: every byte, every refusal, and what `explain` says of each."""
from ipaddress import ip_address

import pytest
from scapy.contrib.igmp import IGMP
from scapy.contrib.igmpv3 import IGMPv3, IGMPv3gr, IGMPv3mq, IGMPv3mr
from scapy.layers.inet import IP, defragment
from scapy.layers.inet6 import (ICMPv6MLDMultAddrRec, ICMPv6MLQuery2, ICMPv6MLReport2, IPv6ExtHdrHopByHop,
                                RouterAlert)
from scapy.packet import Raw
from scapy.utils import wrpcap

from clients import scrape
from harness import packets
from harness.environment import isthmus, run
from harness.packets import BROADCAST, VERSIONS, IcmpError, forwarded, ip, version_of
from harness.probes import explain
from harness.roce import mgid
from harness.site import Site, addresses, interface_facing
from harness.waiting import wait_for_value, wait_until
from scripted_site import ScriptedSite

IS_INCLUDE, IS_EXCLUDE, TO_INCLUDE, TO_EXCLUDE, ALLOW, BLOCK = range(1, 7)
REPORTS_TO = {4: "224.0.0.22", 6: "ff02::16"}
ALL_HOSTS = {4: "224.0.0.1", 6: "ff02::1"}
DOWN, UP, NAMED = ({4: f"239.1.0.{number}", 6: f"ff05::1:{number}"} for number in (1, 2, 3))
ACCESS = {"rules": [{"action": "deny", "destination": UP[4]}], "default": "allow"}
ROUTES = {"routes": [
    *({"group": group, "from": "eth0", "to": ["ib0", "vlan", "blue"]} for group in DOWN.values()),
    *({"group": group, "from": "ib0", "to": "eth0"} for group in UP.values()),
    {"group": NAMED[4], "source": "10.0.0.0/8", "from": "eth0", "to": "ib0"}]}


def make_site(lab, forwarding):
    """Besides the usual: a VLAN, and a second partition that may forward to the first."""
    site = Site(lab)
    site.namespace.ip("link set lo up")
    site.peers = {"eth0": site.host, "ib0": site.node,
                  "vlan": site.host.but(vlan=10, address=addresses("198.18.1", "2001:db8:1", 2),
                                        gateway_address=addresses("198.18.1", "2001:db8:1", 9)),
                  "blue": site.node.but(gateway_qpn=0x51, pkey=0x8001, address=addresses("198.18.2", "2001:db8:2", 2),
                                        gateway_address=addresses("198.18.2", "2001:db8:2", 1))}
    return site.start({"metrics": {}, "multicast-forwarding": forwarding, "interfaces": {
        "vlan": {"port": "lan", "vlan": 10, "link-local": "fe80::9"} | interface_facing(site.peers["vlan"]),
        "blue": {"port": "fabric", "gid": "main", "qpn": 0x51, "pkey": 0x8001, "forward-to": ["ib0"]}
        | interface_facing(site.peers["blue"])}})


@pytest.fixture(scope="module")
def routed(shared_lab):
    return make_site(shared_lab, ROUTES)


@pytest.fixture(scope="module")
def shared_proxy(shared_lab):
    return make_site(shared_lab, None)


@pytest.fixture
def proxy(shared_proxy):
    """With no listeners yet."""
    shared_proxy.gateway.reload()
    configure_proxy(shared_proxy)
    shared_proxy.host.ping()
    shared_proxy.host.wire.clear()  # of the last test's leaves
    return shared_proxy


def configure_proxy(site, *changes, **options):
    keys = {"upstream": "eth0", "downstream": ["ib0", "blue", "vlan"], "last-member-interval": "100ms"}
    keys |= {key.replace("_", "-"): value for key, value in options.items()}
    return site.gateway.reload({"multicast-forwarding": {"proxies": [keys]}}, *changes)


def explain_packet(site, ingress, packet):
    return explain(site.gateway, packet.dst, "--from", ingress, "--source", packet.src, "--size", len(packet),
                   "--ttl", packet.ttl if packet.version == 4 else packet.hlim, "--protocol", "udp",
                   *(["--dont-fragment"] if packet.version == 4 and packet.flags.DF else []))


def assert_copies(site, ingress, packet, *egresses, carrier=None):
    """Exactly these get one, as `explain` says."""
    __tracebackhide__ = True
    way = explain_packet(site, ingress, packet)
    assert way["verdict"] in ("forward", "resolve")
    assert sorted(hop["interface"] for hop in way["next_hops"] if not hop["reason"]) == sorted(egresses)
    site.peers[ingress].send(packet, group=packet.dst)
    expected = forwarded(packet)
    for name in egresses:
        copy = site.peers[name].expect(lambda seen: seen.data == expected, f"a copy on {name}")
        assert site.peers[name].is_to_group(copy, carrier or packet.dst)
    site.peers[ingress].ping()
    assert not [name for name, peer in site.peers.items() if peer.received(lambda seen: seen.data == expected)]


def assert_dropped(site, ingress, packet, reason):
    __tracebackhide__ = True
    way = explain_packet(site, ingress, packet)
    assert (way["verdict"], way["reason"]) == ("drop", reason)
    with site.gateway.dropping(reason):
        site.peers[ingress].send(packet, group=packet.dst)


def message(source, destination, body):
    alert = {} if version_of(destination) == 4 else {"nh": 0}
    header = ip(source, destination, hops=1, **alert)
    return (header / IPv6ExtHdrHopByHop(options=RouterAlert()) if alert else header) / body


def report(peer, *records):
    """Each record is a type, a group and sources."""
    if version_of(records[0][1]) == 4:
        body = IGMPv3() / IGMPv3mr(records=[IGMPv3gr(rtype=kind, maddr=group, srcaddrs=sources)
                                            for kind, group, *sources in records])
        return message(peer.address[4], REPORTS_TO[4], body)
    body = ICMPv6MLReport2(records=[ICMPv6MLDMultAddrRec(rtype=kind, dst=group, sources=sources)
                                    for kind, group, *sources in records])
    return message("fe80::2", REPORTS_TO[6], body)


def send(peer, packet):
    peer.send(packet, group=packet.dst)


def query(peer, source, version):
    body = IGMPv3(mrcode=1) / IGMPv3mq(qrv=2, qqic=125) if version == 4 else ICMPv6MLQuery2(mrd=100, QRV=2, QQIC=125)
    send(peer, message(source, ALL_HOSTS[version], body))


def records_in(delivery):
    packet = delivery.packet
    if IGMPv3mr in packet:
        return [(record.rtype, record.maddr, *record.srcaddrs) for record in packet[IGMPv3mr].records]
    if ICMPv6MLReport2 in packet:
        return [(record.rtype, record.dst, *record.sources) for record in packet[ICMPv6MLReport2].records]
    return []


def expect_record(peer, *record):
    __tracebackhide__ = True
    peer.expect(lambda seen: record in records_in(seen), f"the record {record}")


def listened(site):
    return sorted((*row["to"], row["group"]) for row in site.gateway.show("multicast-routes", type="proxy"))


def is_joined(site, name, group):
    return bool(site.gateway.show("multicast", interface=name, membership="full",
                                  group=str(mgid(group, site.peers[name].pkey))))


def join(site, name, group, *sources):
    send(site.peers[name], report(site.peers[name], (ALLOW if sources else TO_EXCLUDE, group, *sources)))
    wait_until(lambda: (name, group) in listened(site), f"{name} has a listener for {group}")


# Static routes.

@pytest.mark.parametrize("version", VERSIONS)
def test_routes_copy_to_each_interface(routed, version):
    wait_until(lambda: is_joined(routed, "ib0", UP[version]), "the route's group is joined")
    assert not is_joined(routed, "ib0", DOWN[version])
    with routed.gateway.dropping_nothing():
        for size in None, 1500:
            assert_copies(routed, "eth0", routed.host.udp(DOWN[version], size=size), "ib0", "vlan", "blue")
            assert_copies(routed, "ib0", routed.node.udp(UP[version], size=size, hops=2), "eth0")


def test_a_route_is_reported_where_it_comes_from(routed):
    for peer, groups in (routed.host, DOWN), (routed.node, UP):
        for version, source in (4, peer.address[4]), (6, "fe80::2"):
            # While the join is still being repeated, that stands for the answer.
            wait_until(lambda: query(peer, source, version) or peer.received(
                lambda seen: (IS_EXCLUDE, groups[version]) in records_in(seen)), "a query is answered")


@pytest.mark.parametrize("reason, ingress, group, fields", [
    ("no_group_route", "eth0", "239.9.9.9", {}),
    ("no_group_route", "eth0", UP[6], {}),
    ("no_group_route", "vlan", DOWN[4], {}),
    ("no_group_route", "eth0", NAMED[4], {}),
    ("not_forwarded", "eth0", "224.0.0.251", {}),
    ("not_forwarded", "eth0", "ff02::1:1", {}),
    ("not_forwarded", "eth0", BROADCAST, {}),
    ("ttl_exceeded", "eth0", DOWN[4], {"hops": 1}),
    ("ttl_exceeded", "ib0", UP[6], {"hops": 0}),
    ("wrong_ingress", "eth0", DOWN[4], {"source": "203.0.113.2"}),
    ("wrong_ingress", "eth0", DOWN[4], {"source": "198.51.100.1"}),
    ("wrong_ingress", "ib0", UP[6], {"source": "2001:db8:99::1"}),
    ("beyond_scope", "eth0", DOWN[6], {"source": "fe80::2"}),
    ("ip_bad_source", "eth0", DOWN[4], {"source": "0.0.0.0"}),
    ("too_big", "ib0", UP[4], {"size": 1501, "flags": "DF"}),
])
def test_refusals_are_counted_explained_and_silent(routed, reason, ingress, group, fields):
    peer, fields = routed.peers[ingress], dict(fields)
    source = fields.pop("source", peer.address[version_of(group)])
    packet = packets.udp(source, group, **fields)
    assert_dropped(routed, ingress, packet, reason)
    peer.ping()
    assert not peer.received(lambda seen: bytes(packet.payload)[:16] in seen.data)


def test_a_route_that_names_its_sources_needs_no_way_back(routed):
    assert_copies(routed, "eth0", packets.udp("10.1.2.3", NAMED[4]), "ib0")
    assert explain(routed.gateway, NAMED[4], "--from", "eth0")["verdict"] == "by_flow"


def test_too_much_for_the_mtu_is_fragmented_or_reported(routed):
    packet = routed.node.udp(UP[4], size=2044)
    send(routed.node, packet)
    pieces = [routed.host.expect(lambda seen: IP in seen.packet and seen.packet.dst == UP[4], "a piece") for _ in "12"]
    assert all(routed.host.is_to_group(piece, UP[4]) for piece in pieces)
    assert bytes(defragment([piece.packet for piece in pieces])[0])[20:] == bytes(packet)[20:]

    packet = routed.node.udp(UP[6], size=1501)
    assert_dropped(routed, "ib0", packet, "too_big")
    assert routed.node.expect_error(IcmpError.TOO_BIG, packet).mtu == 1500


def test_reload_changes_routes_and_memberships(routed):
    changed = [{"group": DOWN[4], "from": "eth0", "to": "vlan"}, {"group": NAMED[4], "from": "blue", "to": "ib0"}]
    try:
        said = routed.gateway.reload({"multicast-forwarding": {"routes": changed}}, "interfaces: {vlan: {mtu: 1400}}")
        assert {"change multicast-route 239.1.0.1 from eth0", "add multicast-route 239.1.0.3 from blue",
                "remove multicast-route 239.1.0.3 of 10.0.0.0/8 from eth0"} < set(said)
        expect_record(routed.host, TO_INCLUDE, DOWN[6])
        wait_until(lambda: not is_joined(routed, "ib0", UP[4]), "the group is left")
        assert_copies(routed, "eth0", routed.host.udp(DOWN[4]), "vlan")
        assert_copies(routed, "blue", routed.peers["blue"].udp(NAMED[4]), "ib0")
        routed.gateway.reload({"multicast-forwarding": None})
        assert_dropped(routed, "eth0", routed.host.udp(DOWN[4]), "not_forwarded")
    finally:
        routed.gateway.reload()
    assert len(routed.gateway.show("multicast-routes", type="static", active=True)) == len(ROUTES["routes"])


def test_interfaces_that_get_the_same_buffer_each_lower_its_ttl_once(lab):
    """Two interfaces with the same keys are on one link, and both receive its multicast."""
    site = Site(lab)
    site.start({"interfaces": {"twin": {"port": "fabric", "gid": "main", "qpn": 0x52, "addresses": ["198.18.3.1/24"]},
                               "vlan": {"port": "lan", "vlan": 10}},
                "multicast-forwarding": {"routes": [{"group": UP[4], "source": "0.0.0.0/0", "from": name, "to": to}
                                                    for name, to in (("ib0", "eth0"), ("twin", "vlan"))]}})
    for packet in site.node.udp(UP[4], size=200), site.node.udp(UP[4], size=28):
        send(site.node, packet)
        for host in site.host, site.host.but(vlan=10):
            host.expect(lambda seen: seen.data == forwarded(packet), "a copy")


def test_with_peers_each_gets_a_copy(lab):
    site = Site(lab)
    site.start({"interfaces": {"ib0": {"peers": [site.node.link_address]}},
                "multicast-forwarding": {"routes": {"group": DOWN[4], "from": "eth0", "to": "ib0"}}})
    wait_until(lambda: explain(site.gateway, DOWN[4], "--from", "eth0")["verdict"] == "forward", "the peer has a path")
    send(site.host, packet := site.host.udp(DOWN[4]))
    site.node.expect_forwarded(packet)


@pytest.mark.parametrize("forwarding, complaint", [
    ("routes: {group: 224.0.0.5, from: eth0, to: ib0}", "for one link alone"),
    ("routes: {group: 239.1.1.1, from: eth0, to: eth0}", "never sent back"),
    ("routes: {group: 239.1.1.1, from: ib0, to: blue}", "add 'blue' to 'forward-to' of 'ib0'"),
    ("routes: {group: 239.1.1.1, from: eth0, to: other}", "nothing is forwarded between VRFs"),
    ("routes: {group: 239.1.1.1, source: '::/0', from: eth0, to: ib0}", "same IP version"),
    ("routes: [{group: 239.1.1.1, from: eth0, to: ib0}, {group: 239.1.1.1, from: eth0, to: blue}]", "another route"),
    ("proxies: {upstream: eth0, downstream: [ib0, eth0]}", "upstream or downstream already"),
    ("proxies: {upstream: eth0, downstream: []}", "an interface, or a list"),
    ("proxies: {upstream: eth0, downstream: ib0, query-interval: 10s}", "must be shorter"),
    (f"{{proxies: {{upstream: eth0, downstream: {[f'v{number}' for number in range(64)]}}},"
     " routes: {group: 239.1.1.1, from: v0, to: ib0}}", "at most 64 others"),
], ids=lambda text: text[-24:])
def test_mistakes_in_the_file(routed, forwarding, complaint):
    vlans = {f"v{number}": {"port": "lan", "vlan": 100 + number} for number in range(64)}
    routed.gateway.edit({"multicast-forwarding": None, "vrfs": {"red": {}},
                         "interfaces": vlans | {"other": {"port": "lan", "vlan": 11, "vrf": "red"}}},
                        f"multicast-forwarding:\n  {forwarding}")
    result = isthmus("check", "-c", routed.gateway.config_path)
    [error] = [line for line in result.stderr.splitlines() if "warning" not in line]
    assert result.returncode == 2 and complaint in error


# The proxy.

@pytest.mark.parametrize("version", VERSIONS)
def test_a_group_flows_from_its_first_listener_to_its_last(proxy, version):
    group = DOWN[version]
    assert_dropped(proxy, "eth0", proxy.host.udp(group), "no_group_route")
    join(proxy, "ib0", group)
    expect_record(proxy.host, TO_EXCLUDE, group)
    join(proxy, "vlan", group)
    assert_copies(proxy, "eth0", proxy.host.udp(group), "ib0", "vlan")
    assert_copies(proxy, "ib0", proxy.node.udp(group), "eth0", "vlan")

    send(proxy.node, report(proxy.node, (TO_INCLUDE, group)))
    layer = IGMPv3mq if version == 4 else ICMPv6MLQuery2
    proxy.node.expect(lambda seen: layer in seen.packet and seen.packet.dst == group, "a query about the group")
    wait_for_value(lambda: listened(proxy), [("vlan", group)])
    assert_copies(proxy, "eth0", proxy.host.udp(group), "vlan")
    assert not proxy.host.received(lambda seen: (TO_INCLUDE, group) in records_in(seen))

    send(proxy.peers["vlan"], report(proxy.peers["vlan"], (TO_INCLUDE, group)))
    expect_record(proxy.host, TO_INCLUDE, group)
    assert_dropped(proxy, "eth0", proxy.host.udp(group), "no_group_route")
    assert_copies(proxy, "vlan", proxy.peers["vlan"].udp(group), "eth0")


def test_partitions_stay_closed(proxy):
    group = "239.1.0.7"
    join(proxy, "blue", group)
    assert not is_joined(proxy, "ib0", group)
    join(proxy, "ib0", group)
    wait_until(lambda: is_joined(proxy, "blue", group) and is_joined(proxy, "ib0", group), "both are joined")
    assert_copies(proxy, "blue", proxy.peers["blue"].udp(group), "eth0", "ib0")
    assert_copies(proxy, "ib0", packet := proxy.node.udp(group), "eth0")
    assert explain_packet(proxy, "ib0", packet)["next_hops"][0]["reason"] == "partition_closed"


def test_the_source_must_be_on_the_side_where_it_arrives(proxy):
    join(proxy, "ib0", DOWN[4])
    assert_copies(proxy, "eth0", packets.udp("10.1.2.3", DOWN[4]), "ib0")
    assert_dropped(proxy, "eth0", proxy.peers["vlan"].udp(DOWN[4]), "wrong_ingress")
    assert_dropped(proxy, "ib0", proxy.host.udp(DOWN[4]), "wrong_ingress")


@pytest.mark.parametrize("group, wanted, other", [("232.1.1.1", "10.0.0.1", "10.0.0.2"),
                                                  ("ff35::1", "fd00::1", "fd00::2")])
def test_listeners_get_only_the_sources_that_they_name(proxy, group, wanted, other):
    join(proxy, "ib0", group, wanted)
    expect_record(proxy.host, ALLOW, group, wanted)
    assert proxy.gateway.row("multicast-routes")["sources"] == [wanted]
    assert_copies(proxy, "eth0", packets.udp(wanted, group), "ib0")
    assert_dropped(proxy, "eth0", packets.udp(other, group), "no_group_route")
    send(proxy.node, report(proxy.node, (BLOCK, group, wanted)))
    expect_record(proxy.host, BLOCK, group, wanted)


def test_a_silent_listener_expires(proxy):
    configure_proxy(proxy, query_interval="1s", query_response_time="100ms")
    send(proxy.node, report(proxy.node, (TO_EXCLUDE, UP[4])))
    expect_record(proxy.host, TO_EXCLUDE, UP[4])
    expect_record(proxy.host, TO_INCLUDE, UP[4])
    assert listened(proxy) == []


@pytest.mark.parametrize("version, lower, higher", [(4, "198.18.1.8", "198.18.1.10"), (6, "fe80::8", "fe80::a")])
def test_only_the_querier_forwards(proxy, version, lower, higher):
    peer, group, protocol = proxy.peers["vlan"], DOWN[version], {4: "igmp", 6: "mld"}[version]
    join(proxy, "vlan", group)
    for source in [higher, "0.0.0.0", "10.0.0.1"] if version == 4 else [higher]:
        query(peer, source, version)
    peer.ping()
    assert_copies(proxy, "eth0", proxy.host.udp(group), "vlan")

    query(peer, lower, version)
    wait_until(lambda: proxy.gateway.show("multicast-queriers", interface="vlan", protocol=protocol, querier=lower,
                                          state="non-querier", forwarding=False), "it yields")
    assert scrape(proxy.gateway)("isthmus_multicast_querier", interface="vlan", protocol=protocol) == 0
    assert_dropped(proxy, "eth0", proxy.host.udp(group), "other_forwarder")
    assert_dropped(proxy, "vlan", peer.udp(group), "other_forwarder")
    assert configure_proxy(proxy, always_forward=True) == ["change multicast-proxy eth0"]
    assert_copies(proxy, "eth0", proxy.host.udp(group), "vlan")


def test_the_querier_of_a_link_serves_it_from_a_link_that_has_another(proxy):
    """That other one forwards upstream, and could not forward here."""
    peer = proxy.peers["vlan"]
    join(proxy, "ib0", DOWN[4])
    query(peer, "198.18.1.8", 4)
    wait_until(lambda: proxy.gateway.show("multicast-queriers", interface="vlan", state="non-querier"), "it yields")
    assert_copies(proxy, "vlan", peer.udp(DOWN[4]), "ib0")


def test_a_burst_of_queries_is_answered_in_full(proxy):
    """A router asks so when another host leaves many groups, and stops sending those that get no answer."""
    groups, heard = many_groups(0, 100), []

    def has_reported(kind, times):
        for seen in proxy.host.received(records_in):
            heard.extend(records_in(seen))
        return all(heard.count((kind, group)) >= times for group in groups)

    send(proxy.node, report(proxy.node, *((TO_EXCLUDE, group) for group in groups)))
    wait_until(lambda: has_reported(TO_EXCLUDE, 2), "the joins have been repeated")
    proxy.host.wire.send(*(bytes(proxy.host.frame(
        message(proxy.host.address[4], group, IGMPv3(mrcode=1) / IGMPv3mq(gaddr=group)), group)) for group in groups))
    wait_until(lambda: has_reported(IS_EXCLUDE, 1), "each group is reported")


def test_an_access_list_comes_first(proxy):
    configure_proxy(proxy, {"interfaces": {"eth0": {"access": ACCESS}}})
    for group in DOWN[4], UP[4]:
        join(proxy, "ib0", group)
    assert_dropped(proxy, "eth0", proxy.host.udp(UP[4]), "access_denied")
    assert_copies(proxy, "eth0", proxy.host.udp(DOWN[4]), "ib0")


def test_a_reload_keeps_the_listeners_of_untouched_interfaces(proxy):
    for name in "ib0", "blue", "vlan":
        join(proxy, name, DOWN[4])
    configure_proxy(proxy, "interfaces: {blue: {mtu: 2000}}", downstream=["blue", "ib0"])
    assert listened(proxy) == [("ib0", DOWN[4])]
    assert_copies(proxy, "eth0", proxy.host.udp(DOWN[4]), "ib0")
    wait_until(lambda: is_joined(proxy, "blue", REPORTS_TO[4]), "the new link hears reports")
    join(proxy, "blue", DOWN[4])


def test_tshark_reads_the_queries(proxy, tmp_path):
    peer = proxy.peers["vlan"]
    configure_proxy(proxy, query_interval="200s")

    def is_query(layer, field):
        return lambda seen: layer in seen.packet and getattr(seen.packet[layer], field) == 0x89

    wrpcap(str(tmp_path / "queries.pcap"), [Raw(bytes(peer.expect(is_query(*kind), "a query").frame))
                                            for kind in ((IGMPv3mq, "qqic"), (ICMPv6MLQuery2, "QQIC"))], linktype=1)
    fields = ("igmp.version", "igmp.max_resp", "igmp.qrv", "igmp.checksum.status", "icmpv6.mld.qqi",
              "icmpv6.mld.maximum_response_code", "icmpv6.checksum.status", "_ws.expert")
    lines = run("tshark", "-r", tmp_path / "queries.pcap", "-T", "fields", *(f"-e{field}" for field in fields)).stdout
    assert [line.split() for line in lines.splitlines()] == [["3", "10", "2", "1"], ["200", "1000", "1"]]


# Bad input.

def test_bad_reports_are_counted_and_change_nothing(proxy):
    def changed(version, layer, **fields):
        packet = report(proxy.node, (TO_EXCLUDE, DOWN[version]))
        for field, value in fields.items():
            setattr(packet[layer], field, value)
        return packet

    malformed = [changed(4, IGMPv3, chksum=1), changed(4, IGMPv3mr, numgrp=2), changed(4, IGMPv3gr, numsrc=999),
                 changed(4, IGMPv3gr, maddr="10.0.0.1"), changed(4, 0, ttl=2), changed(6, 0, hlim=2),
                 changed(6, ICMPv6MLReport2, records_number=2), changed(6, ICMPv6MLDMultAddrRec, auxdata_len=9),
                 changed(6, ICMPv6MLDMultAddrRec, dst="::ffff:239.1.1.1"),
                 message(proxy.node.address[4], REPORTS_TO[4], IGMP(type=0x16, gaddr="10.0.0.1"))]
    refused = [changed(4, 0, src="10.0.0.1"), changed(6, 0, src=proxy.node.address[6])]
    with proxy.gateway.dropping(group_report_malformed=len(malformed), group_report_refused=len(refused)):
        for packet in malformed + refused:
            send(proxy.node, packet)
    assert listened(proxy) == []


def many_groups(start, count):
    return [str(ip_address("239.100.0.0") + number) for number in range(start, start + count)]


def test_groups_are_capped_for_each_interface(proxy):
    with proxy.gateway.dropping("group_limit"):
        for start in 0, 150:
            send(proxy.node, report(proxy.node, *((TO_EXCLUDE, group) for group in many_groups(start, 150))))
    join(proxy, "vlan", DOWN[4])
    assert listened(proxy) == sorted([("vlan", DOWN[4]), *(("ib0", group) for group in many_groups(0, 256))])
    metrics = scrape(proxy.gateway)
    assert [metrics(f"isthmus_multicast_{name}", interface="ib0")
            for name in ("listened_groups", "listened_group_limit", "rx_reports_total")] == [256, 256, 2]


def test_a_flood_of_reports_starves_neither_resolution_nor_forwarding(proxy):
    join(proxy, "ib0", DOWN[4])
    peer, before = proxy.peers["vlan"], proxy.gateway.drops()
    flood = [bytes(peer.frame(report(peer, *((kind, group) for group in many_groups(0, 150))), REPORTS_TO[4]))
             for kind in (TO_EXCLUDE, TO_INCLUDE)] * 400

    def is_limited():
        for version in VERSIONS:
            peer.wire.send(*flood)
            proxy.host.resolve(version)
        send(proxy.host, packet := proxy.host.udp(DOWN[4]))
        proxy.node.expect(lambda seen: seen.data == forwarded(packet), "a copy")
        return (proxy.gateway.drops() - before)["control_rate_limited"] > 4 * len(flood)

    wait_until(is_limited, "the flood is limited")
    assert not {"control_ring_full", "command_ring_full"} & (proxy.gateway.drops() - before).keys()


def test_joins_that_hosts_cause_do_not_starve_path_queries(lab):
    """The administrator is too busy to answer joins, and a thousand would take minutes to be given up."""
    site = ScriptedSite(lab).start(
        "multicast-forwarding: {proxies: {upstream: ib0, downstream: eth0, max-groups: 1000}}")
    with site.sa.silent("join"):
        for start in range(0, 1000, 100):
            send(site.host, report(site.host, *((TO_EXCLUDE, group) for group in many_groups(start, 100))))
        wait_for_value(lambda: len(listened(site)), 1000)
        for peer in site.new_peers(5):
            site.reach(peer)


def test_senders_cause_only_so_many_joins(lab):
    site = Site(lab).start("multicast-forwarding: {proxies: {upstream: ib0, downstream: eth0}}")
    template = bytearray(bytes(site.host.frame(packets.udp(site.host.address[6], "ff05::1"), "ff05::1")))
    last_of_destination = 14 + 40
    for start in range(0, 1400, 100):
        for number in range(start, start + 100):
            template[last_of_destination - 4:last_of_destination - 2] = (number + 1).to_bytes(2, "big")
            site.host.wire.send(template)
        site.host.ping()
    wait_until(lambda: site.gateway.drops()["unresolved"], "further groups are refused")
    assert len(site.gateway.show("multicast", interface="ib0")) == 1280
    site.newcomer("ipoib").resolve(6)
