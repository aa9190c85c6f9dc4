"""Real Linux hosts talk through two gateways, in every framing."""
import json

import pytest

from harness.namespace import transfer
from harness.network import Network
from harness.packets import VERSIONS
from harness.roce import Framing
from harness.waiting import wait_until

LINKS = {f"{framing}{'-vlan' if vlan else ''}": {"framing": framing, "vlan": vlan}
         for framing in Framing for vlan in (None, 100)}


@pytest.fixture(scope="module", params=LINKS)
def network(shared_lab, request):
    with shared_lab.nested() as lab:
        started = Network.back_to_back(lab, **LINKS[request.param]).start()
        started.link = LINKS[request.param]
        yield started


@pytest.mark.parametrize("version", VERSIONS)
class TestEveryFraming:
    def test_first_ping_is_answered(self, network, version):
        assert network.ping(version)

    def test_traceroute_shows_both_gateways(self, network, version):
        near, far = network.ends
        hops = [near.lan_address[version], far.ipoib_address[version], far.host_address[version]]
        assert near.host.traceroute(far.host_address[version]) == hops

    def test_tcp_carries_every_byte(self, network, version):
        assert transfer(network.near.host, network.far.host, network.far.host_address[version])

    def test_fragments_of_the_hosts_pass(self, network, version):
        assert network.ping(version, "-s", 9000)

    def test_far_gateway_answers_ping(self, network, version):
        assert network.near.host.ping(network.far.ipoib_address[version])

    def test_fabric_carries_the_configured_framing(self, network, lab, version):
        fabric = lab.wire(network.near.namespace, "fabric")
        assert network.ping(version, "-s", 1000)
        frames = fabric.take_all(lambda frame: len(frame.payload) > 1000 and frame)
        assert {(Framing.of(frame), frame.vlan) for frame in frames} == {tuple(network.link.values())}


def test_iperf3_runs_in_both_directions_at_once(lab):
    near, far = Network.back_to_back(lab).start().ends
    lab.background(far.host, "iperf3", "--server", "--one-off")
    wait_until(lambda: far.host.run("ss", "-Hltn", "sport", 5201).stdout, "iperf3 listens")
    result = near.host.run("iperf3", "--client", far.host_address[4], "--bidir", "--parallel", 2, "--time", 1, "--json")
    report = json.loads(result.stdout)["end"]
    assert report["sum_received"]["bytes"] > 0 and report["sum_received_bidir_reverse"]["bytes"] > 0


def test_hosts_discover_the_mtu_of_a_1500_byte_underlay(lab):
    network = Network.back_to_back(lab, mtu=1500).start()
    near, far = network.ends
    assert network.ping(4, "-s", 1400, "-M", "dont")
    assert transfer(near.host, far.host, far.host_address[4])
    assert "mtu 1020" in near.host.run("ip", "route", "get", far.host_address[4]).stdout


@pytest.mark.parametrize("roce", ["v1", "v2"])
def test_link_needs_no_underlay_addresses(lab, roce):
    only_the_default_entry = {"ports": {"fabric": {"gids": {"main": None, "default": {"roce": roce}}}}}
    network = Network.back_to_back(lab, only_the_default_entry).start()
    assert network.ping(4) and network.ping(6)


def test_linux_tools_resolve_the_gateway(lab):
    near, _ = Network.back_to_back(lab).start().ends
    mac = near.gateway.row("interfaces", name="eth0")["link_address"].upper()
    assert mac in near.host.run("arping", "-c", 1, "-w", 10, "-I", "eth0", near.lan_address[4]).stdout.upper()
    assert mac in near.host.run("ndisc6", "-1", "-n", "-r", 10, near.lan_address[6], "eth0").stdout.upper()
