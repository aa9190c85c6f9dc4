"""Access lists and the reverse-path check: packet by packet, and between stock Linux hosts."""
import pytest
from scapy.layers.inet import TCP, UDP, IPOption_NOP, fragment
from scapy.layers.inet6 import IPv6ExtHdrDestOpt, IPv6ExtHdrFragment, IPv6ExtHdrHopByHop, fragment6

from clients import scrape
from harness import packets
from harness.packets import VERSIONS
from harness.probes import explain
from harness.site import Site, addresses
from harness.waiting import wait_for_value, wait_until
from linux_site import ECHO_PORT, IB0, LAN, LinuxSite, is_answer

FAR = addresses("10.0.0", "fd00", 1)
RULES = [
    {"name": "replies", "action": "allow", "protocol": "tcp", "established": True},
    {"name": "no-telnet", "action": "deny", "protocol": "tcp", "destination-port": 23},
    {"name": "low", "action": "allow", "protocol": "tcp", "destination-port": "1-1023"},
    {"action": "allow", "protocol": "udp", "destination": "203.0.113.2", "destination-port": 40001},
    {"action": "allow", "protocol": "udp", "destination": "2001:db8:f::/64", "destination-port": 40001},
]


def on_lan(access):
    return {"interfaces": {"eth0": {"access": access}}}


@pytest.fixture(scope="module")
def shared_site(shared_lab):
    site = Site(shared_lab)
    site.namespace.ip("link set lo up")
    routes = [{"to": FAR[version], "via": site.node.address[version]} for version in VERSIONS]
    return site.start({"metrics": {}, "routes": routes, "interfaces": {"eth0": {"link-local": "fe80::1"}}},
                      on_lan({"rules": RULES, "default": "deny"}))


@pytest.fixture
def site(shared_site):
    yield shared_site
    shared_site.gateway.reload()


def counts(gateway):
    return {row["rule"]: row["packets"] for row in gateway.show("access", interface="eth0")}


def across(site, version, **fields):
    return packets.ip(site.host.address[version], site.node.address[version], **fields)


def assert_meets(site, packet, rule, reason=None):
    __tracebackhide__ = True
    expected = counts(site.gateway)
    expected[rule] += 1
    with site.gateway.dropping(reason):
        site.host.send(packet)
        if reason is None:
            site.node.expect_forwarded(packet)
    wait_for_value(lambda: counts(site.gateway), expected)


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize("port, rule, reason", [(22, "low", None), (23, "no-telnet", "access_denied"),
                                                (1023, "low", None), (1024, "default", "access_denied")])
def test_the_first_rule_decides_as_explain_says(site, version, port, rule, reason):
    packet = across(site, version) / TCP(dport=port, flags="S")
    way = explain(site.gateway, packet.dst, "--from", "eth0", "--source", packet.src, "--protocol", "tcp",
                  "--destination-port", port)
    assert (way["access_rule"], way["reason"]) == (rule, reason)
    assert explain(site.gateway, packet.dst, "--from", "eth0")["verdict"] == "by_flow"
    assert_meets(site, packet, rule, reason)
    assert_meets(site, across(site, version) / TCP(dport=port, flags="A"), "replies")


def test_options_hide_no_port(site):
    for headers in across(site, 4, options=[IPOption_NOP()] * 4), across(site, 6) / IPv6ExtHdrDestOpt():
        assert_meets(site, headers / TCP(dport=22), "low")
        assert_meets(site, headers / TCP(dport=23), "no-telnet", "access_denied")


def test_fragments_follow_their_first(site):
    for port, first_rule in (40001, None), (53, "default"):
        datagram = UDP(dport=port) / bytes(1500)
        for rule, (first, last) in (("4", fragment(across(site, 4) / datagram, 1200)),
                                    ("5", fragment6(across(site, 6) / IPv6ExtHdrFragment() / datagram, 1280))):
            assert_meets(site, first, first_rule or rule, first_rule and "access_denied")
            assert_meets(site, last, rule)


def test_fragments_hide_no_flags(site):
    start = bytes(TCP(dport=22))[:8]
    for packet in (across(site, 4, proto=6, flags="MF") / start, across(site, 4, proto=6, frag=1) / bytes(24),
                   across(site, 6) / IPv6ExtHdrFragment(nh=6, m=1) / start,
                   across(site, 6) / IPv6ExtHdrFragment(nh=60, m=1) / bytes([6, 9, 0, 0, 0, 0, 0, 0])):
        assert_meets(site, packet, "unreadable", "access_denied")


def test_the_gateway_itself_is_guarded_but_still_resolved(site):
    for source, address in *zip(site.host.address.values(), site.host.gateway_address.values()), ("fe80::2", "fe80::1"):
        assert_meets(site, packets.echo_request(source, address), "default", "access_denied")
    for version in VERSIONS:
        site.host.resolve(version)
    stranger = site.newcomer("ethernet")
    packet = site.node.udp(stranger.address[6])
    site.node.send(packet)
    stranger.expect_solicitation(6)
    stranger.advertise(6)  # by unicast
    stranger.expect_forwarded(packet)


def test_ospf_to_a_group_does_not_pass_the_list_on_its_way_to_the_machine(site):
    site.gateway.reload({"interfaces": {"eth0": {"host-interface": "gw-eth0"}}})
    for packet in (packets.ip(site.host.address[4], "224.0.0.5", proto=89), packets.ip("fe80::2", "ff02::5", nh=89),
                   packets.ip("fe80::2", "ff02::5") / IPv6ExtHdrHopByHop(nh=89)):
        with site.gateway.dropping("access_denied"):
            site.host.send(packet / bytes(24), group=packet.dst)
    site.gateway.reload({"interfaces": {"eth0": {"host-interface": "gw-eth0"}}},
                        on_lan({"rules": [{"name": "ospf", "action": "allow", "protocol": "ospf"}]}))
    site.host.send(packet / bytes(24), group=packet.dst)
    wait_for_value(lambda: counts(site.gateway)["ospf"], 1)


def test_neighbor_discovery_is_no_way_through(site):
    disguised = packets.advertisement(site.host.mac, site.host.address[6], site.host.mac, site.node.address[6])
    site.gateway.reload(on_lan({"default": "allow"}))
    site.host.send(disguised)
    site.host.reach(site.node, 6)
    assert not site.node.received(lambda seen: seen.data == packets.forwarded(disguised))


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize("mode", ["loose", "strict"])
def test_reverse_path(site, mode, version):
    site.gateway.reload(on_lan({"reverse-path": mode, "rules": None, "default": None}))
    unrouted = addresses("192.168.0", "fd99", 1)
    for source, passes in ((site.host.address, True), (FAR, mode == "loose"), (unrouted, False),
                           (site.host.gateway_address, False)):
        packet = packets.udp(source[version], site.node.address[version])
        rule, reason = ("default", None) if passes else ("reverse-path", "reverse_path")
        way = explain(site.gateway, packet.dst, "--from", "eth0", "--source", packet.src)
        assert (way["access_rule"], way["reason"]) == (rule, reason)
        assert_meets(site, packet, rule, reason)


def test_metrics_have_the_counters(site):
    before = scrape(site.gateway)
    size = len(site.host.reach(site.node).data)
    risen = scrape(site.gateway) - before
    labels = {"interface": "eth0", "rule": "4", "action": "allow"}
    assert (risen("isthmus_access_packets_total", **labels), risen("isthmus_access_bytes_total", **labels)) == (1, size)


def test_a_reload_keeps_the_counters_of_lists_that_stay(site):
    site.host.reach(site.node)
    before = counts(site.gateway)
    assert "change interface ib0: access" in site.gateway.reload("interfaces: {ib0: {access: {default: deny}}}")
    with site.gateway.dropping("access_denied"):
        site.node.send(site.node.udp(site.host.address[4]))
    assert "replace interface eth0: mtu" in site.gateway.reload("interfaces: {eth0: {mtu: 1400}}")
    site.node.reach(site.host)
    assert counts(site.gateway) == before
    assert_meets(site, across(site, 4) / TCP(dport=23), "no-telnet", "access_denied")

    site.gateway.edit(on_lan(None))
    assert "change interface eth0: access" in site.gateway.ask_to_reload("--dry-run").stdout
    assert_meets(site, across(site, 4) / TCP(dport=23), "no-telnet", "access_denied")
    site.gateway.reload(on_lan(None))
    assert site.gateway.show("access") == []
    site.host.ping()


def test_the_longest_list_is_whole_and_can_be_replaced(lab):
    def rules(first_port):
        return on_lan({"default": "deny", "rules": [
            {"action": "allow", "protocol": "udp", "source": "198.51.100.0/24", "destination-port": port}
            for port in range(first_port, first_port + 4096)]})

    site = Site(lab).start(rules(40001 - 4095))
    assert list(counts(site.gateway)) == ["unreadable", *map(str, range(1, 4097)), "default"]
    assert_meets(site, site.host.udp(site.node.address[4]), "4096")
    site.gateway.reload(rules(40001))
    assert_meets(site, site.host.udp(site.node.address[4]), "1")


def test_linux_hosts_open_connections_in_one_direction_only(lab):
    site = LinuxSite(lab)
    echo = {"name": "echo", "action": "allow", "protocol": "tcp", "destination-port": ECHO_PORT}
    site.gateway.reload({"interfaces": {
        LAN.name: {"access": {"reverse-path": "strict", "rules": [echo], "default": "deny"}},
        IB0.name: {"access": {"reverse-path": "strict", "rules": RULES[:1], "default": "deny"}}}})
    for version in VERSIONS:
        site.assert_tcp_works(LAN, IB0, version)
        for source, destination in (LAN, IB0), (IB0, LAN):
            before = site.gateway.row("access", interface=source.name, rule="default")["packets"]
            assert not is_answer(site.ping(source, destination, version, patience=0.2))
            wait_until(lambda: site.gateway.row("access", interface=source.name, rule="default")["packets"] > before,
                       "the request is counted")
    assert site.gateway.row("access", rule="echo")["bytes"] > 1 << 19
    assert site.gateway.row("access", rule="replies")["bytes"] > 1 << 19
    assert "reverse_path" not in site.gateway.drops()
