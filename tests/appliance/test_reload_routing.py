"""Reloading host interfaces and kernel tables."""
import pytest

from harness.site import lan_addresses
from harness.waiting import wait_for_value
from routing_site import TABLE, RoutingSite

PREFIX, INSIDE, ROUTER = "10.1.0.0/16", "10.1.2.3", lan_addresses(11)[4]


@pytest.fixture
def site(lab):
    site = RoutingSite(lab).start()
    site.route(f"add {PREFIX} via {ROUTER}")
    wait_for_value(site.learned, {PREFIX: [ROUTER]})
    return site


def ipv4_addresses(site, name):
    return [each["local"] for each in site.device(name)["addr_info"] if each["family"] == "inet"]


def test_replaced_interface_keeps_its_device_and_its_learned_routes(site):
    index = site.device("gw-eth0")["ifindex"]
    site.gateway.reload("interfaces: {eth0: {mtu: 1400}}")
    assert (site.device("gw-eth0")["ifindex"], site.device("gw-eth0")["mtu"]) == (index, 1400)
    assert site.router_for(INSIDE) == 11


@pytest.mark.parametrize("address", ["198.51.100.1/23", "198.51.100.9/24"])
def test_learned_routes_outlive_the_only_ipv4_address(site, address):
    site.gateway.reload({"interfaces": {"eth0": {"addresses": [address, "2001:db8:a::1/64"]}}})
    assert ipv4_addresses(site, "gw-eth0") == [address.partition("/")[0]]
    assert PREFIX in site.namespace.run("ip", "route", "show", "table", TABLE).stdout
    assert site.router_for(INSIDE) == 11


def test_devices_follow_addresses_change_places_and_go(site):
    site.gateway.reload("interfaces: {eth0: {addresses: [198.51.100.1/24, 198.19.0.1/24, '2001:db8:a::1/64']}}")
    assert ipv4_addresses(site, "gw-eth0") == ["198.51.100.1", "198.19.0.1"]
    assert site.router_for(INSIDE) == 11
    site.gateway.reload("interfaces: {eth0: {host-interface: gw-ib0}, ib0: {host-interface: gw-eth0}}")
    assert [ipv4_addresses(site, name) for name in ("gw-ib0", "gw-eth0")] == [["198.51.100.1"], ["203.0.113.1"]]
    site.route(f"replace {PREFIX} via {ROUTER} dev gw-ib0")
    wait_for_value(site.learned, {PREFIX: [ROUTER]})
    assert site.router_for(INSIDE) == 11
    site.gateway.reload("interfaces: {eth0: {host-interface: null}, ib0: {host-interface: gw-eth0}}")
    assert site.device("gw-ib0") is None and site.learned() == {}


def test_mirror_goes_and_comes_back_in_a_new_vrf(site):
    assert site.gateway.reload("vrfs: {default: {kernel-table: null}}") == ["change vrf default: kernel-table"]
    assert site.learned() == {}
    site.gateway.reload({"vrfs": {"default": {"kernel-table": None}, "red": {"kernel-table": TABLE}},
                         "interfaces": {"eth0": {"vrf": "red"}, "ib0": {"vrf": "red"}}})
    wait_for_value(lambda: site.learned(vrf="red"), {PREFIX: [ROUTER]})
    assert site.router_for(INSIDE) == 11
    site.gateway.reload()
    wait_for_value(lambda: site.learned(vrf="default"), {PREFIX: [ROUTER]})
    assert site.router_for(INSIDE) == 11


def test_device_that_cannot_be_made_keeps_the_whole_old_configuration(site):
    first = "interfaces: {first: {port: lan, vlan: 5, host-interface: gw-first}}"
    site.gateway.edit(first, "{vrfs: null, interfaces: {second: {port: lan, vlan: 6, host-interface: lo}}}")
    result = site.gateway.ask_to_reload()
    assert result.returncode == 1 and "host interface lo" in result.stderr
    site.gateway.edit(first)
    assert site.gateway.ask_to_reload("--dry-run").returncode == 0
    assert site.device("gw-first") is None and site.gateway.show("interfaces", name="first") == []
    assert site.router_for(INSIDE) == 11
