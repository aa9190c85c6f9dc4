"""IPv6 router advertisements, as Scapy, rdisc6 and Linux on Ethernet read them."""
import struct
import time

import pytest
from scapy.layers.inet6 import (ICMPv6ND_RA, ICMPv6ND_RS, ICMPv6NDOptMTU, ICMPv6NDOptPrefixInfo, ICMPv6NDOptRDNSS,
                                fragment6, IPv6ExtHdrFragment)
from scapy.packet import Raw

from clients import scrape
from harness import packets
from harness.gateway import af_packet
from harness.packets import ALL_NODES, SOURCE_LINK_ADDRESS, icmp_message, link_option
from harness.site import Site
from harness.waiting import wait_for_value, wait_until

ALL_ROUTERS, ROUTER, HOST = "ff02::2", "fe80::1", "fe80::2"
SOLICITATION, ADVERTISEMENT = 133, 134
LINKS = {"ethernet": "eth0", "ipoib": "ib0"}
DAY, HOUR = 86400, 3600
EVERYTHING = {"interval": "20m", "router-lifetime": "2h", "preference": "high", "autonomous": False, "managed": True,
              "other-config": True, "valid-lifetime": "3h", "preferred-lifetime": "1h", "advertise-mtu": False,
              "dns-servers": ["2001:db8::54", "2001:db8::53"]}


def advertising(interface, settings, **more):
    return {"interfaces": {interface: {"router-advertisements": settings, **more}}}


@pytest.fixture(scope="module")
def shared_site(shared_lab):
    site = Site(shared_lab)
    site.namespace.ip("link set lo up")
    return site.start({"metrics": {}, "interfaces": {name: {"link-local": ROUTER} for name in LINKS.values()}})


@pytest.fixture
def site(shared_site):
    """Advertisements are off at the start of each test, so the first comes at once."""
    yield shared_site
    shared_site.gateway.reload()
    shared_site.host.ping()
    shared_site.node.ping()


def is_advertisement(seen):
    return icmp_message(seen.packet)[:1] == bytes([ADVERTISEMENT])


def next_advertisement(peer):
    seen = peer.expect(is_advertisement, "a router advertisement")
    assert peer.is_to_group(seen, ALL_NODES)
    return seen.packet


def advertisement(peer, *options, source=ROUTER, **fields):
    packet = (packets.ip(source, ALL_NODES, hops=255) / ICMPv6ND_RA(**{"prf": 0, "routerlifetime": 1800} | fields)
              / link_option(SOURCE_LINK_ADDRESS, peer.gateway_link_address))
    return packet / Raw(b"".join(map(bytes, options)))


def prefix(network, length=64, autonomous=1, valid=DAY, preferred=4 * HOUR):
    return ICMPv6NDOptPrefixInfo(prefix=network, prefixlen=length, A=autonomous, validlifetime=valid,
                                 preferredlifetime=preferred)


def assert_next_is(peer, expected):
    __tracebackhide__ = True
    assert bytes(next_advertisement(peer))[4:].hex() == bytes(expected)[4:].hex()


def solicitation(peer, source=HOST, hops=255, option=None, **fields):
    option = link_option(SOURCE_LINK_ADDRESS, peer.link_address) if option is None else Raw(option)
    return packets.ip(source, ALL_ROUTERS, hops=hops) / ICMPv6ND_RS(**fields) / option


def test_nothing_is_advertised_until_it_is_configured(site):
    with site.gateway.dropping("not_forwarded"):
        site.host.send(solicitation(site.host), group=ALL_ROUTERS)
    assert not site.host.received(is_advertisement) and not site.gateway.show("router-advertisements")


@pytest.mark.parametrize("link, network, mtu", [("ethernet", "2001:db8:a::", 1500), ("ipoib", "2001:db8:f::", 2044)])
def test_defaults_and_the_farewell_are_right_in_every_byte(site, link, network, mtu):
    peer, name = site.sides(link)[0], LINKS[link]
    assert site.gateway.reload(advertising(name, {})) == [f"change interface {name}: router-advertisements"]
    assert_next_is(peer, advertisement(peer, ICMPv6NDOptMTU(mtu=mtu), prefix(network)))
    assert site.gateway.show("router-advertisements") == [
        {"interface": name, "state": "active", "source": ROUTER, "prefixes": [f"{network}/64"], "mtu": mtu,
         "router_lifetime_seconds": 1800, "rx_solicitations": 0, "tx_advertisements": 1}]
    site.gateway.reload()
    assert_next_is(peer, advertisement(peer, routerlifetime=0))


def test_every_setting_is_on_the_wire(site):
    site.gateway.reload(advertising("ib0", EVERYTHING))
    assert_next_is(site.node, advertisement(
        site.node, prefix("2001:db8:f::", autonomous=0, valid=3 * HOUR, preferred=HOUR),
        ICMPv6NDOptRDNSS(dns=EVERYTHING["dns-servers"], lifetime=2 * HOUR), M=1, O=1, prf=1, routerlifetime=2 * HOUR))


def test_each_subnet_is_offered_once_and_only_a_64_for_addresses(site):
    addresses = ["2001:db8:a::1/64", "2001:db8:a::9/64", "2001:db8:b::1/80", "2001:db8:c::1/128", "198.51.100.1/24"]
    site.gateway.reload(advertising("eth0", {"default-router": False, "preference": "low"}, addresses=addresses))
    assert_next_is(site.host, advertisement(site.host, ICMPv6NDOptMTU(mtu=1500), prefix("2001:db8:a::"),
                                            prefix("2001:db8:b::", 80, autonomous=0), routerlifetime=0))


def test_many_prefixes_are_split_and_never_fragmented(site):
    addresses = ["198.51.100.1/24", *(f"2001:db8:{number:x}::1/64" for number in range(0x100, 0x164))]
    site.gateway.reload(advertising("eth0", {}, addresses=addresses, neighbors=None))
    seen = [next_advertisement(site.host) for _ in range(3)]
    assert max(map(len, seen)) <= 1280 and all(map(packets.has_valid_checksums, seen))
    assert [f"{layer.prefix}1/64" for packet in seen for layer in packet.iterpayloads()
            if isinstance(layer, ICMPv6NDOptPrefixInfo)] == addresses[1:]


def test_renumbering_takes_back_the_old_router_prefix_and_resolver(site):
    site.gateway.reload(advertising("eth0", {"dns-servers": "2001:db8::53"}))
    next_advertisement(site.host)
    site.gateway.reload(advertising("eth0", {}, addresses=["198.51.100.1/24", "2001:db8:b::1/64"], neighbors=None),
                        {"interfaces": {"eth0": {"link-local": "fe80::9"}}})
    assert_next_is(site.host, advertisement(
        site.host, ICMPv6NDOptMTU(mtu=1500), prefix("2001:db8:b::"), prefix("2001:db8:a::", valid=0, preferred=0),
        ICMPv6NDOptRDNSS(dns=["2001:db8::53"], lifetime=0), source="fe80::9"))
    assert_next_is(site.host, advertisement(site.host, routerlifetime=0))


def test_malformed_solicitations_are_counted(site):
    node = site.node
    site.gateway.reload(advertising("ib0", {}))
    whole = solicitation(node, option=b"\x63\x40" + bytes(510))
    pieces = fragment6(packets.ip(HOST, ROUTER, hops=255) / IPv6ExtHdrFragment() / whole.payload, 400)
    bad = [solicitation(node, hops=254), solicitation(node, code=1), solicitation(node, cksum=1),
           solicitation(node, source="::"), solicitation(node, option=bytes([1, 0, 0, 0, 0, 0, 0, 0])),
           solicitation(node, option=bytes(link_option(SOURCE_LINK_ADDRESS, node.mac))),
           packets.ip(HOST, ALL_ROUTERS, hops=255, nh=58) / Raw(struct.pack("!BBH", SOLICITATION, 0, 0))]
    with site.gateway.dropping("nd_malformed", len(bad) + 1):
        node.send(*pieces)
        node.send(*bad, group=ALL_ROUTERS)
        node.send(whole, solicitation(node, source="::", option=b""), group=ALL_ROUTERS)
    wait_for_value(lambda: scrape(site.gateway)("isthmus_router_rx_solicitations_total", interface="ib0"), 2)


def test_flood_gets_an_answer_in_three_seconds_and_starves_no_resolution(site):
    node, started, before = site.node, time.monotonic(), site.gateway.drops()
    site.gateway.reload(advertising("ib0", {}))
    flood = [bytes(node.frame(solicitation(node), ALL_ROUTERS))] * 800
    questions = [bytes(node.frame(packets.solicitation(node.link_address, "203.0.113.2", "203.0.113.1"))),
                 bytes(node.frame(packets.echo_request("203.0.113.2", "203.0.113.1")))]

    def is_answered():
        node.wire.send(*flood, *questions)
        node.expect(lambda seen: getattr(seen.packet, "op", None) == packets.ARP_REPLY, "an ARP reply")
        node.expect(lambda seen: icmp_message(seen.packet)[:1] == b"\0", "an echo reply")
        return site.gateway.row("router-advertisements")["tx_advertisements"] > 1

    wait_until(is_answered, "a solicitation is answered")  # unasked, the second would come after 16 s
    sent = scrape(site.gateway)("isthmus_router_tx_advertisements_total", interface="ib0")
    assert sent <= 1 + (time.monotonic() - started) / 3
    assert (site.gateway.drops() - before).keys() == {"control_rate_limited"}
    assert not site.gateway.show("neighbors", address=HOST)


def test_linux_on_ethernet_configures_itself_and_lets_go_when_the_gateway_stops(lab):
    namespace, host = lab.namespace("gateway"), lab.namespace("host")
    namespace.connect("lan", host, "eth0")
    host.configure("eth0", [])
    settings = {"interval": "4s", "router-lifetime": "1h", "dns-servers": "2001:db8::53"}
    gateway = lab.gateway(namespace, {"ports": {"lan": {"type": "ethernet", "device": af_packet(0, "lan")}}},
                          advertising("eth0", settings, port="lan", mtu=1400, addresses=["2001:db8:a::1/64"])).start()

    def default_route():
        return host.run("ip", "-6", "route", "show", "default").stdout

    assert f"via {gateway.row('router-advertisements')['source']} " in wait_until(default_route, "it has a router")
    assert "mtu 1400" in default_route()
    wait_until(lambda: host.run("ip", "address", "show", "to", "2001:db8:a::/64", "-tentative").stdout, "an address")
    assert host.ping("2001:db8:a::1")
    assert ": 2001:db8::53\n" in host.run("rdisc6", "-1", "-n", "-w", 10000, "eth0").stdout
    gateway.stop()
    wait_for_value(default_route, "")
