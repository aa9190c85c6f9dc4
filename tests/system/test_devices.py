"""Ports on DPDK drivers other than af_packet, and links that come and go."""
import pytest

from harness.namespace import transfer
from harness.network import Network
from harness.packets import VERSIONS
from harness.site import Site
from harness.waiting import wait_for_value, wait_until

TAP = "ports: {lan: {device: 'net_tap0,iface=lan0'}}"


def carries_traffic(network):
    near, far = network.ends
    return all(network.ping(version) and transfer(near.host, far.host, far.host_address[version])
               for version in VERSIONS)


def network_with_tap(lab, *changes):
    network = Network(lab)
    near, far = network.ends
    near.namespace.connect("fabric", far.namespace, "fabric", 2200)
    far.plug_in_host()
    near.configure(TAP, *changes)
    far.configure()
    return network.start()


@pytest.mark.parametrize("mac", [None, "02:00:00:00:0a:01"], ids=["own-mac", "configured-mac"])
def test_host_on_a_tap(lab, mac):
    network = network_with_tap(lab, {"ports": {"lan": {"mac": mac}}})
    network.near.namespace.ip(f"link set lan0 netns {network.near.host.name}")
    network.near.attach_host("lan0")
    assert carries_traffic(network)


def test_host_behind_a_bridge_with_a_tap(lab):
    """A bridge would keep the gateway's frames for itself if the tap's kernel side had the gateway's MAC."""
    network = network_with_tap(lab)
    near = network.near
    near.plug_in_host()
    near.namespace.ip("link add br0 up type bridge mcast_snooping 0", "link set lan0 master br0 up",
                      "link set lan master br0")
    wait_until(lambda: near.namespace.run("bridge", "link").stdout.count("state forwarding") == 2, "br0 forwards")
    assert carries_traffic(network)


def test_memif_between_two_nodes(lab, tmp_path_factory):
    """The driver can set neither an MTU nor a filter."""
    path = tmp_path_factory.mktemp("memif") / "socket"
    network = Network(lab)
    for end, role in zip(network.ends, ["server", "client"]):
        end.plug_in_host()
        end.configure({"ports": {"fabric": {"device": f"net_memif0,role={role},socket={path},socket-abstract=no"}}})
        end.gateway.launch()
        end.gateway.wait_until_ready()
    for end in network.ends:
        end.gateway.wait_until_up()
    assert carries_traffic(network)
    assert network.near.gateway.row("ports", name="fabric")["driver"] == "net_memif"


@pytest.mark.parametrize("link, port, far_end", [("ethernet", "lan", "host"), ("ipoib", "fabric", "node")])
class TestLinkState:
    def test_gateway_announces_itself_and_forwards_after_a_flap(self, lab, link, port, far_end):
        site = Site(lab).start()
        peer, other = site.sides(link)
        for _ in range(2):
            site.namespace.ip(f"link set {far_end} down")
            wait_for_value(lambda: site.gateway.row("ports", name=port)["link"], "down")
            wait_for_value(lambda: site.gateway.row("interfaces", port=port)["state"], "down")
            other.ping()
            peer.wire.clear()

            site.namespace.ip(f"link set {far_end} up")
            site.gateway.wait_until_up()
            for version in VERSIONS:
                peer.expect_announcement(version)
                peer.reach(other, version)
                other.reach(peer, version)

    def test_gateway_starts_without_a_carrier(self, lab, link, port, far_end):
        site = Site(lab)
        peer, other = site.sides(link)
        site.namespace.ip(f"link set {far_end} down")
        wait_until(lambda: site.namespace.link(port)["operstate"] != "UP", f"{port} has lost its carrier")
        gateway = site.configure()
        gateway.launch()
        gateway.wait_until_ready()
        assert gateway.row("ports", name=port)["link"] == "down"

        site.namespace.ip(f"link set {far_end} up")
        peer.expect_announcement(4)
        other.reach(peer)
        for version in VERSIONS:
            peer.resolve(version)
