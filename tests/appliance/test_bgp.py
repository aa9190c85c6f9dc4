"""Debian's BIRD on both ends of BGP sessions through the gateway, with the example's configuration."""
from collections import Counter

import pytest

from harness.packets import VERSIONS
from harness.site import lan_addresses
from harness.waiting import wait_for_value
from routing_site import Bird, RoutingSite

OFFERED = {4: "10.1.0.0/16", 6: "fd01::/32"}
INSIDE = {4: "10.1.2.3", 6: "fd01::3"}
FABRIC = {"203.0.113.0/24", "2001:db8:f::/64"}


@pytest.fixture(scope="module")
def site(shared_lab):
    site = RoutingSite(shared_lab)
    linux = site.put_linux_on_lan()
    site.start()
    Bird.of_gateway(site)
    site.birds = {number + 9: Bird.of_router(site, linux, number, OFFERED.values()) for number in (2, 3)}
    for bird in site.birds.values():
        bird.wait_for_sessions()
    return site


def offer_through(site, *numbers):
    for number, bird in site.birds.items():
        bird.ask(f'{"enable" if number in numbers else "disable"} "offer*"')
    wait_for_value(site.learned, {OFFERED[version]: [lan_addresses(number)[version] for number in numbers]
                                  for version in VERSIONS if numbers})


@pytest.mark.parametrize("version", VERSIONS)
def test_learned_route_is_forwarded_by_the_workers(site, version):
    offer_through(site, 12)
    machine = site.lab.wire(site.namespace, "gw-ib0")
    assert site.router_for(INSIDE[version]) == 12
    marked = site.node.udp(site.node.gateway_address[version])
    site.node.send(marked)
    # The machine sees what is for it, and saw nothing from the fabric before.
    assert next(data for data in machine.stream(marked.summary) if b"<" in data[-8:]) == bytes(marked)
    site.lab.wires.remove(machine)


@pytest.mark.parametrize("version", VERSIONS)
def test_equal_cost_next_hops_share_the_flows_and_split_none(site, version):
    offer_through(site, 11, 12)
    ports = range(41000, 41040)
    chosen = [site.router_for(INSIDE[version], port) for port in ports]
    assert [site.router_for(INSIDE[version], port) for port in ports] == chosen
    assert min(Counter(chosen)[number] for number in (11, 12)) >= 10


def test_withdrawn_routes_go(site):
    offer_through(site, 11, 12)
    offer_through(site, 11)
    assert {site.router_for(INSIDE[version], port) for version in VERSIONS for port in range(41000, 41010)} == {11}
    offer_through(site)
    with site.gateway.dropping("no_route", 2):
        site.node.send(*map(site.node.udp, INSIDE.values()))


def test_fabric_prefixes_are_announced_only_while_the_fabric_is_up(site):
    def announced():
        return site.birds[11].prefixes("RTS_BGP")

    wait_for_value(announced, FABRIC)
    site.namespace.ip("link set node down")
    wait_for_value(announced, set())
    site.namespace.ip("link set node up")
    wait_for_value(announced, FABRIC)
