"""`isthmus explain` is held to real packets: each is explained, then sent, and must fare as was said."""
import pytest
from scapy.layers.inet import ICMP

from harness import packets
from harness.environment import ISTHMUS, isthmus
from harness.network import Network
from harness.packets import VERSIONS, forwarded
from harness.probes import explain, failure_of, ping
from harness.site import Site, addresses, interface_facing, ipoib_addresses, lan_addresses
from harness.waiting import wait_until

ROUTES = """
routes:
  - {to: 10.0.0.0/8, via: 198.51.100.11}
  - {to: 10.1.0.0/16, via: 198.51.100.11}
  - {to: 10.2.0.0/16, via: 198.51.100.12, metric: 20}
  - {to: 10.2.0.0/16, via: 198.51.100.13, metric: 10}
  - {to: 169.254.0.0/16, via: 198.51.100.2}
  - {to: 172.17.0.0/16, via: [198.51.100.11, 198.51.100.12, 198.51.100.13]}
  - {to: 172.18.0.0/16, via: [198.51.100.11, 203.0.113.2]}
  - {to: "fd17::/16", via: ["2001:db8:a::11", "2001:db8:a::12", "2001:db8:a::13"]}
"""


@pytest.fixture(scope="module")
def site(shared_lab):
    """Besides the usual: three routers on the LAN, a VRF without IPv6, and a link that may forward to ib0."""
    site = Site(shared_lab)
    site.routers = [site.host.but(address=lan_addresses(number), mac=f"02:00:00:00:0b:{number}")
                    for number in (11, 12, 13)]
    site.peers = {"eth0": site.host, "ib0": site.node, "blue0": site.host.but(vlan=10),
                  "open": site.node.but(address=addresses("198.18.1", "2001:db8:1", 2), gateway_qpn=0x51, pkey=0x8001,
                                        gateway_address=addresses("198.18.1", "2001:db8:1", 1))}
    return site.start(ROUTES, {"vrfs": {"blue": {}}, "interfaces": {
        "eth0": {"link-local": "fe80::1",
                 "neighbors": {address: router.mac for router in site.routers for address in router.address.values()}
                 | {"fe80::2": site.host.mac}},
        "blue0": {"port": "lan", "vlan": 10, "vrf": "blue", "link-local": []} | interface_facing(site.host, [4]),
        "open": {"port": "fabric", "gid": "main", "qpn": 0x51, "pkey": 0x8001, "forward-to": ["ib0"]}
        | interface_facing(site.peers["open"])}})


def explain_packet(site, ingress, packet):
    is_ipv4 = packet.version == 4
    return explain(site.gateway, packet.dst, "--from", ingress, "--source", packet.src, "--size", len(packet),
                   "--ttl", packet.ttl if is_ipv4 else packet.hlim,
                   *(["--dont-fragment"] if is_ipv4 and packet.flags.DF else []),
                   *(["--protocol", "udp", "--source-port", packet.sport, "--destination-port", packet.dport]
                     if packet.haslayer("UDP") else ["--protocol", "icmp"]))


DROPPED = [
    ("no_route", "eth0", "192.168.0.1", {}),
    ("no_route", "eth0", "fd99::1", {}),
    ("no_route", "blue0", "10.0.0.1", {}),
    ("no_route", "eth0", "192.168.0.1", {"hops": 1, "source": "169.254.0.2"}),
    ("ttl_exceeded", "eth0", "203.0.113.2", {"hops": 1}),
    ("ttl_exceeded", "ib0", "2001:db8:a::2", {"hops": 1, "size": 1501}),
    ("too_big", "ib0", "198.51.100.2", {"size": 1501, "flags": "DF"}),
    ("too_big", "ib0", "2001:db8:a::2", {"size": 1501}),
    ("too_big", "ib0", "198.51.100.99", {"size": 1501, "flags": "DF"}),
    ("partition_closed", "ib0", "198.18.1.2", {"hops": 1}),
    ("partition_closed", "ib0", "2001:db8:f::3", {}),
    ("not_forwarded", "eth0", "239.1.2.3", {}),
    ("not_forwarded", "eth0", "ff05::3", {}),
    ("not_forwarded", "eth0", "203.0.113.255", {}),
    ("not_for_us", "eth0", "fe80::99", {}),
    ("beyond_scope", "eth0", "2001:db8:f::2", {"source": "fe80::2"}),
    ("beyond_scope", "eth0", "203.0.113.2", {"source": "169.254.0.2"}),
    ("ip_bad_source", "eth0", "203.0.113.2", {"source": "224.0.0.5"}),
    ("ip_bad_source", "eth0", "2001:db8:f::2", {"source": "::"}),
    ("ip_bad_destination", "eth0", "127.0.0.1", {}),
    ("ipv6_disabled", "blue0", "2001:db8:a::1", {}),
]


@pytest.mark.parametrize("reason, ingress, destination, fields", DROPPED, ids=lambda value: str(value or ""))
def test_a_drop_is_counted_under_the_name_given(site, reason, ingress, destination, fields):
    peer = site.peers[ingress]
    packet = packets.udp(**{"source": peer.address[packets.version_of(destination)]} | fields, destination=destination)
    way = explain_packet(site, ingress, packet)
    assert (way["verdict"], way["reason"]) == ("drop", reason)
    with site.gateway.dropping(reason):
        peer.send(packet)


@pytest.mark.parametrize("destination, prefix, metric", [
    ("10.0.0.1", "10.0.0.0/8", 0), ("10.1.0.1", "10.1.0.0/16", 0), ("10.2.0.1", "10.2.0.0/16", 10),
    ("198.51.100.12", "198.51.100.0/24", 0), ("2001:db8:a::13", "2001:db8:a::/64", 0)])
def test_the_route_and_the_neighbor_are_the_packets(site, destination, prefix, metric):
    packet = site.node.udp(destination, size=1500)
    way = explain_packet(site, "ib0", packet)
    [hop] = way["next_hops"]
    assert way["route"] == site.gateway.row("routes", vrf="default", to=prefix, metric=metric)
    assert (way["verdict"], hop["interface"], hop["fragmented"], hop["path"]) == ("forward", "eth0", False, None)
    site.node.send(packet)
    site.host.but(mac=hop["neighbor"]["link_address"]).expect_forwarded(packet)


@pytest.mark.parametrize("ingress", ["eth0", "open"])
def test_the_path_and_the_gid_entry_are_the_packets(site, ingress):
    arrived = site.peers[ingress].reach(site.node)
    [hop] = explain(site.gateway, site.node.address[4], "--from", ingress)["next_hops"]
    assert (hop["verdict"], hop["mode"], hop["mtu"]) == ("forward", "datagram", 2044)
    assert hop["path"].items() >= {"mac": arrived.frame.destination, "gid": f"::ffff:{arrived.datagram.destination}",
                                   "pkey": arrived.datagram.pkey, "lid": None, "ib_mtu": 2048}.items()
    assert hop["gid_entry"] == site.gateway.row("gids", gid=f"::ffff:{arrived.datagram.source}")


@pytest.mark.parametrize("destination", ["172.17.0.1", "fd17::1"])
def test_the_chosen_one_of_equal_next_hops_is_the_flows(site, destination):
    assert [hop["chosen"] for hop in explain(site.gateway, destination, "--from", "ib0")["next_hops"]] == [None] * 3
    macs = set()
    for port in range(41000, 41012):
        packet = site.node.udp(destination, port=port)
        [mac] = [hop["neighbor"]["link_address"] for hop in explain_packet(site, "ib0", packet)["next_hops"]
                 if hop["chosen"]]
        site.node.send(packet)
        assert site.host.wire.take(lambda frame: frame.payload == forwarded(packet) and frame.destination, "it") == mac
        macs.add(mac)
    assert len(macs) > 1


def test_next_hops_that_differ_leave_it_to_the_flow(site):
    way = explain(site.gateway, "172.18.0.1", "--from", "ib0")
    assert (way["verdict"], {hop["reason"] for hop in way["next_hops"]}) == ("by_flow", {None, "partition_closed"})
    flows = [site.node.udp("172.18.0.1", port=port) for port in range(41000, 41008)]
    packet_by_verdict = {explain_packet(site, "ib0", packet)["verdict"]: packet for packet in flows}
    with site.gateway.dropping("partition_closed"):
        site.node.send(packet_by_verdict["drop"], packet_by_verdict["forward"])
    site.routers[0].expect_forwarded(packet_by_verdict["forward"])


def test_a_packet_said_to_be_fragmented_is(site):
    packet = site.node.udp(site.host.address[4], size=1501)
    assert explain_packet(site, "ib0", packet)["next_hops"][0]["fragmented"]
    site.node.send(packet)
    site.host.expect(lambda seen: seen.ether_type == 0x0800 and seen.packet.flags.MF, "a fragment")


@pytest.mark.parametrize("destination", [ipoib_addresses(1)[4], ipoib_addresses(1)[6], "fe80::1", "ff02::1"])
def test_a_local_packet_is_answered(site, destination):
    version = packets.version_of(destination)
    request = packets.echo_request(site.host.address[version], destination)
    assert explain_packet(site, "eth0", request)["verdict"] == "local"
    site.host.send(request)
    site.host.expect(lambda seen: seen.data.endswith(request.load), "the reply")


@pytest.mark.parametrize("version", VERSIONS)
def test_it_resolves_nothing_itself_and_the_packet_does(site, version):
    newcomer = site.newcomer("ethernet")
    packet = site.node.udp(newcomer.address[version])
    way = explain_packet(site, "ib0", packet)
    assert (way["verdict"], way["next_hops"][0]["neighbor"]) == ("resolve", None)
    site.host.ping()
    assert not newcomer.solicitations(version) and not site.gateway.show("neighbors", address=packet.dst)
    site.node.send(packet)
    newcomer.expect_solicitation(version)
    newcomer.advertise(version)
    newcomer.expect_forwarded(packet)
    assert explain_packet(site, "ib0", packet)["verdict"] == "forward"


def test_the_gateways_own_packet_is_pings(site):
    way = explain(site.gateway, "172.17.0.1")
    [hop] = [hop for hop in way["next_hops"] if hop["chosen"]]
    assert failure_of(ping(site.gateway, "172.17.0.1", timeout=0.01), "result") == ("timeout",)
    router = site.host.but(mac=hop["neighbor"]["link_address"])
    assert router.expect(lambda seen: ICMP in seen.packet, "the probe").packet.src == way["source"]


def test_ping_sees_a_changed_reply(site, lab):
    process = lab.background(site.namespace, ISTHMUS, "ping", site.host.address[4], "-c", 1, "-W", 10, "--instance",
                             site.gateway.name)
    probe = site.host.expect(lambda seen: ICMP in seen.packet, "the probe").packet
    site.host.send(packets.ip(probe.dst, probe.src) / ICMP(type="echo-reply", id=probe[ICMP].id, seq=probe[ICMP].seq)
                   / probe.load[::-1])
    assert f"corrupt reply from {probe.dst}" in process.stdout.read() and process.wait() == 1


def test_the_text_has_it_all(site):
    def text(*arguments):
        return isthmus("explain", *arguments, "--instance", site.gateway.name, check=True).stdout

    way = text("172.18.0.1", "--from", "eth0")
    for part in ("172.18.0.0/16", "next hop 2 of 2", site.routers[0].mac, site.node.link_address, site.node.mac, "main",
                 "datagram"):
        assert part in way
    assert "No route matches" in text("10.0.0.1", "--vrf", "blue")


@pytest.mark.parametrize("arguments, status", [
    (["10.0.0"], 2), (["fe80::2"], 2), (["fe80::2%ib0", "--from", "eth0"], 2), (["10.0.0.1", "--ttl", 1], 2),
    (["10.0.0.1", "--from", "eth0", "-I", "ib0"], 2), (["10.0.0.1", "--from", "eth9"], 1),
    (["10.0.0.1", "--from", "eth0", "--vrf", "blue"], 1)])
def test_what_makes_no_sense_is_refused(site, arguments, status):
    result = isthmus("explain", *arguments, "--instance", site.gateway.name)
    assert (result.returncode, result.stdout) == (status, "") and result.stderr


def test_a_connection_is_shown_with_the_mtu_that_a_sweep_finds(lab):
    network = Network.back_to_back(lab, {"interfaces": {"ib0": {"mode": "connected"}}})
    network.far.configure({"interfaces": {"ib0": {"mode": "connected", "mtu": 9000}}})
    gateway, address = network.start().near.gateway, network.far.ipoib_address[4]
    assert ping(gateway, address)["status"] == 0
    wait_until(lambda: gateway.show("connections", sending=True), "it is connected")
    [hop] = explain(gateway, address)["next_hops"]
    assert (hop["mode"], hop["mtu"]) == ("connected", 9000)
    assert ping(gateway, address, "--sweep")["limit"] == {"size": 9000, "cause": "local_mtu"}
