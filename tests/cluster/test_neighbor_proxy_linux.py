"""Stock Linux hosts in one subnet, with no routes: the lab's guest on InfiniBand, and namespaces on Ethernet."""
import pytest

from harness import probes
from harness.gateway import af_packet
from harness.namespace import transfer
from harness.network import Network
from harness.packets import VERSIONS, solicited_node, version_of
from harness.roce import mgid
from harness.site import addresses, with_prefix
from harness.waiting import PATIENCE, wait_for_value, wait_until
from iblab.fabric import Fabric
from iblab.guest import Guest

GUEST, HOST = 20, 10


def flat(number):
    return addresses("198.18.1", "2001:db8:1", number)


def on_link(number):
    return [with_prefix(address) for address in flat(number).values()]


def side(number, **keys):
    return {"addresses": on_link(number), "neighbor-proxy": keys or True}


class FlatSite:
    """The host has been up since before the gateway, so it says nothing unless it is asked."""

    def __init__(self, lab):
        self.lab = lab
        self.fabric = lab.enter_context(Fabric(lab.folder, ["first", "second", "guest"]))
        self.switch, self.host = lab.namespace("switch"), lab.namespace("host")
        self.switch.ip("link add lan up type bridge mcast_snooping 0")
        self.plug_in(self.host, "eth0", "host")
        self.host.configure("eth0", on_link(HOST))
        self.guest = lab.enter_context(Guest(lab.folder, self.fabric.namespace, self.fabric.tap("guest")))
        self.guest.bring_up(*on_link(GUEST))
        self.first, self.second = self.add_gateway("first", 1), self.add_gateway("second", 3)
        self.first.start()

    def plug_in(self, namespace, device, port):
        namespace.connect(device, self.switch, port)
        self.switch.ip(f"link set {port} master lan")

    def add_gateway(self, name, number):
        namespace = self.lab.namespace(name)
        self.fabric.connect(name, namespace.name, "fabric")
        self.plug_in(namespace, "lan", name)
        return self.lab.gateway(namespace, {
            "ports": {"lan": {"type": "ethernet", "device": af_packet(0, "lan")},
                      "fabric": {"type": "ib-lab", "device": af_packet(1, "fabric", 2200)}},
            "interfaces": {"eth0": {"port": "lan"} | side(number), "ib0": {"port": "fabric"} | side(number + 1)}})

    def guest_pings(self, address):
        source = flat(GUEST)[version_of(address)]
        return self.guest.run(f"ping -n -c 1 -w {PATIENCE} -I {source} {address}", check=False).returncode == 0

    def wait_until_listening(self, name, address):
        group, gid = mgid(solicited_node(address), 0xFFFF), self.fabric.port(name).gid
        wait_until(lambda: gid in self.fabric.members(group), f"{name} has joined the group of {address}")


@pytest.fixture(scope="module")
def site(shared_lab):
    return FlatSite(shared_lab)


def sides_of(gateway):
    return {row["to"].split("/")[0]: row["next_hops"][0]["interface"] for row in gateway.show("routes", type="proxied")}


@pytest.mark.parametrize("version", VERSIONS)
def test_guest_reaches_a_host_that_has_never_spoken(site, version):
    site.wait_until_listening("first", flat(HOST)[6])
    assert flat(HOST)[version] not in sides_of(site.first)
    assert site.guest_pings(flat(HOST)[version])
    assert {flat(HOST)[version]: "eth0", flat(GUEST)[version]: "ib0"}.items() <= sides_of(site.first).items()


@pytest.mark.parametrize("version", VERSIONS)
def test_host_and_gateway_reach_the_guest(site, version):
    site.guest.bring_up(*(with_prefix(flat(number)[version]) for number in (21, 22)))
    assert site.host.ping(flat(21)[version])
    assert probes.ping(site.first, flat(22)[version])["replies"] == 1


@pytest.mark.parametrize("version", VERSIONS)
def test_guest_uses_the_ethernet_address_and_learns_the_smaller_mtu(site, version):
    assert site.guest_pings(flat(1)[version])
    wait_until(lambda: "mtu 1500" in site.guest.run(f"ping -n -c 1 -W 0.2 -M do -s 1900 {flat(HOST)[version]}; "
                                                    f"ip route get {flat(HOST)[version]}").stdout, "the MTU is known")


@pytest.mark.parametrize("version", VERSIONS)
def test_unicast_checks_of_a_neighbor_are_answered(site, version):
    address = flat(GUEST)[version]
    assert site.host.ping(address)
    site.host.sysctl(f"ipv{version}/neigh/eth0/mcast_solicit", 0)
    try:
        site.host.ip(f"neighbor change {address} dev eth0 nud probe")
        wait_until(lambda: "REACHABLE" in site.host.run("ip", "neighbor", "show", address).stdout, "it is confirmed")
    finally:
        site.host.sysctl(f"ipv{version}/neigh/eth0/mcast_solicit", 3)


def test_duplicate_address_detection_spans_the_sides_and_lets_an_address_move(site):
    address = flat(30)[6]

    def flags():
        return {"tentative", "dadfailed"} & set(site.host.run("ip", "address", "show", "to", address).stdout.split())

    site.guest.bring_up(with_prefix(address))
    assert site.host.ping(address)
    site.host.sysctl("ipv6/conf/eth0/accept_dad", 1)
    site.host.ip(f"address add {with_prefix(address)} dev eth0")
    wait_until(lambda: "dadfailed" in flags(), "the duplicate is found")

    site.guest.run(f"ip address delete {with_prefix(address)} dev ib0")
    site.host.ip(f"address delete {with_prefix(address)} dev eth0", f"address add {with_prefix(address)} dev eth0")
    wait_for_value(flags, set())
    assert site.guest_pings(address)
    assert sides_of(site.first)[address] == "eth0"
    site.host.ip(f"address delete {with_prefix(address)} dev eth0")


def failover(priority):
    return {"neighbor-cache": {"stale-time": "2s"},
            "failover": {"main": {"interface": "eth0", "id": 7, "priority": priority, "interval": "1s",
                                  "addresses": {"eth0": list(flat(5).values())}}}}


def wait_for_state(gateway, state):
    wait_for_value(lambda: {row["state"] for row in gateway.show("neighbor-proxy")}, {state})


def test_standby_keeps_quiet_and_draws_the_hosts_when_it_takes_over(site):
    """Hosts never check on their neighbours here, so only an announcement can make them change."""
    places = {address: name for name, number in (("eth0", HOST), ("ib0", GUEST)) for address in flat(number).values()}
    site.first.reload(failover(200))
    wait_for_state(site.first, "active")
    site.second.edit(failover(100))
    site.second.start()
    for version in VERSIONS:
        site.host.sysctl(f"ipv{version}/neigh/eth0/delay_first_probe_time", 3600)
        site.guest.run(f"echo 3600 >/proc/sys/net/ipv{version}/neigh/ib0/delay_first_probe_time")
    site.host.ip("neighbor flush all")
    site.guest.run("ip neighbor flush all")
    for version in VERSIONS:
        assert site.guest_pings(flat(HOST)[version]) and site.guest_pings(flat(5)[version])

    wait_until(lambda: places.items() <= sides_of(site.second).items(), "the standby knows the hosts")
    assert places.items() <= sides_of(site.first).items()
    assert {(row["state"], row["answers"], row["moves"]) for row in site.second.show("neighbor-proxy")} == {
        ("standby", 0, 0)}

    site.first.kill()

    wait_for_state(site.second, "active")
    for version in VERSIONS:
        assert site.guest_pings(flat(HOST)[version]) and site.guest_pings(flat(5)[version])

    # The first comes back knowing nobody, and takes over at once.
    site.first.start()
    wait_for_state(site.second, "standby")
    mac = site.first.namespace.link("lan")["address"]
    for address in flat(GUEST).values():
        wait_until(lambda: mac in site.host.run("ip", "neighbor", "show", address).stdout, "the host has followed")
        assert site.host.ping(address)


def test_gateways_in_series_join_their_ethernets(lab):
    network = Network.back_to_back(lab)
    for end in network.ends:
        end.host.ip("address flush dev eth0 scope global", "route flush default", "route flush ::/0")
        end.host.configure("eth0", on_link(10 * end.number))
        end.gateway.edit({"routes": None, "interfaces": {"eth0": side(end.number),
                                                         "ib0": side(2 + end.number, **{"answer-gateways": True})}})
    network.start()
    for address in flat(20).values():
        assert transfer(network.near.host, network.far.host, address, size=1 << 16)
