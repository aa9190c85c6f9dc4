"""`kernel-table`: whatever is done to the kernel's table, the gateway's routes follow."""
from ipaddress import ip_network
from signal import SIGCONT, SIGSTOP

import pytest

from clients import scrape
from harness.packets import VERSIONS, IcmpError
from harness.probes import explain, failure_of, ping
from harness.site import lan_addresses
from harness.waiting import wait_for_value, wait_until
from routing_site import TABLE, RoutingSite, many_prefixes

PREFIX = {4: "10.1.0.0/16", 6: "fd01::/32"}
INSIDE = {4: "10.1.2.3", 6: "fd01::3"}
A, B = lan_addresses(11), lan_addresses(12)


@pytest.fixture(scope="module")
def shared_site(shared_lab):
    site = RoutingSite(shared_lab)
    site.namespace.ip("link add other up type veth peer name another", "link set another up",
                      "address add 192.168.0.1/24 dev other")
    blue = {"port": "lan", "vlan": 10, "vrf": "blue", "addresses": ["198.18.0.1/24"], "host-interface": "gw-blue"}
    return site.start({"metrics": {}, "vrfs": {"blue": {"kernel-table": 70000}}, "interfaces": {"blue0": blue},
                       "routes": [{"to": "10.0.0.0/8", "via": B[4], "metric": 50}, {"to": "fd00::/8", "via": B[6]}]})


@pytest.fixture
def site(shared_site):
    yield shared_site
    for version in VERSIONS:
        for table in TABLE, 70000:
            shared_site.namespace.run("ip", f"-{version}", "route", "flush", "table", table, check=False)
    wait_for_value(shared_site.learned, {})


@pytest.mark.parametrize("version", VERSIONS)
class TestBothVersions:
    def follows(self, site, version, *steps):
        """Each step is a command and the next hops that are in use after it."""
        for command, hops in steps:
            site.route(command.format(to=PREFIX[version], a=A[version], b=B[version]))
            wait_for_value(site.learned, {PREFIX[version]: [hop[version] for hop in hops]} if hops else {})

    def test_replacement_and_metrics(self, site, version):
        self.follows(site, version, ("add {to} via {a} metric 20", [A]), ("replace {to} via {b} metric 20", [B]),
                     ("add {to} via {a} metric 10", [A]))
        assert site.router_for(INSIDE[version]) == 11
        self.follows(site, version, ("del {to} metric 10", [B]),
                     ("replace {to} metric 20 nexthop via {a} nexthop via {b}", [A, B]), ("del {to} metric 20", []))

    def test_appended_route_is_a_spare_in_ipv4_and_an_equal_in_ipv6(self, site, version):
        self.follows(site, version, ("add {to} via {a}", [A]),
                     ("append {to} via {b}", [A] if version == 4 else [A, B]), ("del {to} via {a}", [B]),
                     ("prepend {to} via {a}", [A] if version == 4 else [A, B]), ("del {to} via {b}", [A]),
                     ("del {to} via {a}", []))

    def test_next_hop_may_be_link_local(self, site, version):
        site.route(f"add {PREFIX[version]} via inet6 fe80::11 dev gw-eth0")
        wait_for_value(site.learned, {PREFIX[version]: ["fe80::11"]})
        assert site.router_for(INSIDE[version]) == 11

    @pytest.mark.parametrize("kind, error", [("blackhole", None), ("unreachable", IcmpError.HOST_UNREACHABLE),
                                             ("prohibit", IcmpError.PROHIBITED)])
    def test_route_that_discards_hides_shorter_prefixes_and_worse_metrics(self, site, version, kind, error):
        site.route(f"add {PREFIX[version]} via {A[version]} metric 20", f"add {kind} {PREFIX[version]} metric 10")
        wait_for_value(lambda: site.learned(discard=kind), {PREFIX[version]: []})
        packet = site.node.udp(INSIDE[version])
        way = explain(site.gateway, packet.dst, "--from", "ib0")
        assert (way["reason"], way["route"]["to"], way["route"]["metric"]) == (f"route_{kind}", PREFIX[version], 10)
        assert failure_of(ping(site.gateway, packet.dst), "reason") == (f"route_{kind}",)
        with site.gateway.dropping(f"route_{kind}"):
            site.node.send(packet)
        if error:
            site.node.expect_error(error, packet)
        site.node.ping(version)
        assert not site.node.received(lambda seen: bytes(packet.payload) in seen.data)


def test_metric_decides_between_learned_and_static_and_the_static_wins_a_tie(site):
    site.route(f"add 10.0.0.0/8 via {A[4]} metric 50", "add 172.16.0.0/12 dev gw-ib0")
    wait_for_value(site.learned, {"172.16.0.0/12": ["ib0"]})
    assert site.router_for(INSIDE[4]) == 12
    site.route(f"add 10.0.0.0/8 via {A[4]} metric 49")
    wait_for_value(lambda: site.router_for(INSIDE[4]), 11)


def test_what_the_gateway_cannot_follow_is_skipped(site):
    site.namespace.ip(f"route add 10.2.0.0/16 via {A[4]} table 101", "route add 10.9.0.0/16 dev gw-blue table 70000")
    site.route("add 10.3.0.0/16 via 192.168.0.2", "add 10.4.0.0/16 dev gw-blue", "add throw 10.5.0.0/16",
               f"add 10.6.0.0/16 tos 0x10 via {A[4]}", f"add fd06::/32 from fd07::/32 via {A[6]}",
               "add unreachable ::ffff:0.0.0.0/96", "add fe80::/64 dev gw-eth0",
               f"add 10.7.0.0/16 nexthop via 192.168.0.2 nexthop via {A[4]}")
    wait_for_value(lambda: site.learned(vrf="default"), {"10.7.0.0/16": [A[4]]})
    wait_for_value(lambda: site.learned(vrf="blue"), {"10.9.0.0/16": ["blue0"]})
    assert [scrape(site.gateway)("isthmus_kernel_routes", vrf="default", state=state)
            for state in ("learned", "skipped")] == [1, 3]
    wait_until(lambda: "are skipped" in site.gateway.log, "the skipped routes are logged")


def test_routes_that_the_kernel_removes_silently_go(site):
    node = site.node.address[4]
    site.namespace.ip(f"nexthop add id 1 via {A[4]} dev gw-eth0")
    site.route("add 10.3.0.0/16 nhid 1", f"add 10.4.0.0/16 via {node}")
    wait_for_value(site.learned, {"10.3.0.0/16": [A[4]], "10.4.0.0/16": [node]})
    site.namespace.ip("nexthop del id 1")
    wait_for_value(site.learned, {"10.4.0.0/16": [node]})
    site.namespace.ip("address del 203.0.113.1/24 dev gw-ib0")
    wait_for_value(site.learned, {})
    wait_until(lambda: "203.0.113.1" in str(site.device("gw-ib0")), "the address is back")

    site.route(f"add 10.1.0.0/16 via {node}", f"add 10.2.0.0/16 nexthop via {node} nexthop via {A[4]}")
    wait_for_value(site.learned, {"10.1.0.0/16": [node], "10.2.0.0/16": [A[4], node]})
    site.namespace.ip("link set gw-ib0 down")
    wait_for_value(site.learned, {"10.2.0.0/16": [A[4]]})
    site.namespace.ip("link set gw-ib0 up")
    wait_for_value(site.learned, {"10.2.0.0/16": [A[4], node]})


def test_100000_routes_arrive_although_their_notices_are_lost(lab):
    site = RoutingSite(lab)
    site.route("add blackhole 10.1.0.0/16", "add blackhole 10.2.0.0/16")
    gateway = site.start({"metrics": {}}).gateway
    wait_for_value(site.learned, {"10.1.0.0/16": [], "10.2.0.0/16": []})
    before = scrape(gateway)
    many = [(prefix, A[version]) for version in VERSIONS for prefix in many_prefixes(50_000, version)]
    gateway.process.send_signal(SIGSTOP)
    try:
        site.route(*(f"add {prefix} via {via}" for prefix, via in many), "del 10.1.0.0/16")
    finally:
        gateway.process.send_signal(SIGCONT)

    def rise():
        return (scrape(gateway) - before)("isthmus_table_entries", table="routes")

    for step in range(10_000, len(many), 10_000):  # each with a patience of its own
        wait_until(lambda: rise() >= step, f"{step} routes have arrived")
    wait_for_value(lambda: [explain(gateway, f"10.{n}.0.1")["reason"] for n in (1, 2)], ["no_route", "route_blackhole"])
    wait_for_value(rise, len(many) - 1)
    assert "faster than they could be read" in gateway.log
    assert {site.router_for(str(ip_network(prefix)[1])) for prefix, _ in many[::2439]} == {11}


def test_two_million_routes_are_followed_and_no_more(lab):
    site = RoutingSite(lab)
    gateway = site.start({"metrics": {}}).gateway
    *most, surplus = many_prefixes(2_000_001)

    def state():
        metrics = scrape(gateway)
        return (metrics("isthmus_kernel_routes", vrf="default", state="learned"),
                metrics("isthmus_kernel_table_overflow", vrf="default"))

    for done in range(100_000, len(most) + 1, 100_000):  # each with a patience of its own
        site.route(*(f"add {prefix} via {A[4]}" for prefix in most[done - 100_000:done]))
        wait_for_value(state, (done, 0))
    site.route(f"add {surplus} via {A[4]}")
    wait_for_value(state, (len(most), 1))
    wait_until(lambda: "more than 2000000 routes" in gateway.log, "the overflow is logged")
    assert site.router_for(str(ip_network(most[-1])[1])) == 11
    assert explain(gateway, str(ip_network(surplus)[1]))["reason"] == "no_route"
