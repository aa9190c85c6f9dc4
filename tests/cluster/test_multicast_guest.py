"""Multicast between stock ib_ipoib and Linux hosts on Ethernet, under OpenSM. The guest answers pings to its groups."""
import pytest

from group_sockets import FAMILIES, LEVELS, MCAST_JOIN_GROUP, join_request, listen
from harness.packets import VERSIONS, version_of
from harness.roce import mgid
from harness.waiting import wait_for_value, wait_until
from linux_site import BLUE, IB0, JUMBO, LAN, LinuxSite
from scripted_host import FULL_MEMBER

ASKED, ROUTED, LISTED = ({4: f"239.1.0.{number}", 6: f"ff05::1:{number}"} for number in (1, 2, 3))
FORWARDING = {
    "interfaces": {"ib0": {"multicast": list(LISTED.values())}},
    "multicast-forwarding": {
        "proxies": {"upstream": "eth0", "downstream": ["ib0", "blue", "eth1"], "last-member-interval": "300ms"},
        "routes": [{"group": group, "from": "ib0", "to": "eth0"} for group in ROUTED.values()]}}
JOIN = """import _signal, _socket, sys
family, level, option = map(int, sys.argv[1:4])
listener = _socket.socket(family, _socket.SOCK_DGRAM)
listener.setsockopt(level, option, bytes.fromhex(sys.argv[4]))
_signal.pause()"""


class ForwardingSite(LinuxSite):
    def make_gateway(self, *changes):
        return super().make_gateway(FORWARDING, *changes)

    def listening(self, link, group):
        """Until the block ends."""
        if link in self.hosts:
            return listen(self.hosts[link], group)
        index = int(self.guest.read(f"/sys/class/net/{link.name}/ifindex"))
        version = version_of(group)
        return self.guest.start(f"exec /usr/bin/python3 -IS -c '{JOIN}' {int(FAMILIES[version])} {LEVELS[version]} "
                                f"{MCAST_JOIN_GROUP} {join_request(index, group).hex()}")

    def wait_for_answer(self, sender, group, listener):
        device = "eth0" if sender in self.hosts else sender.name
        answer = f"from {listener.node[version_of(group)]}:"
        ping = "ping", "-n", "-c", 1, "-W", 1, "-t", 8, "-s", 1200, "-L", "-I", device, group
        wait_until(lambda: answer in self.run_on(sender, *ping).stdout, f"{listener.name} answers for {group}")

    def is_member(self, group):
        return self.fabric.members(mgid(group, IB0.pkey)).get(self.fabric.port("gateway").gid, 0) & FULL_MEMBER


@pytest.fixture(scope="module")
def shared_site(shared_lab):
    site = ForwardingSite(shared_lab)
    site.guest.run("echo 0 >/proc/sys/net/ipv4/icmp_echo_ignore_broadcasts")
    for host in site.hosts.values():
        host.sysctl("ipv4/icmp_echo_ignore_broadcasts", 0)
    return site


@pytest.fixture
def site(shared_site):
    yield shared_site
    shared_site.guest.check_health()
    assert not shared_site.guest.faults()


@pytest.mark.parametrize("version", VERSIONS)
def test_the_guest_gets_a_group_while_it_asks_for_it(site, version):
    group = ASKED[version]
    with site.listening(IB0, group):
        site.wait_for_answer(LAN, group, IB0)
        assert site.gateway.row("multicast-routes", group=group)["to"] == ["ib0"]
    wait_for_value(lambda: site.gateway.show("multicast-routes", group=group), [])


def test_a_listener_is_known_in_its_own_partition(site):
    with site.listening(BLUE, "239.1.0.9"):
        wait_for_value(lambda: [row["to"] for row in site.gateway.show("multicast-routes", group="239.1.0.9")],
                       [["blue"]])


@pytest.mark.parametrize("version", VERSIONS)
def test_what_the_guest_sends_follows_a_route(site, version):
    with site.listening(LAN, ROUTED[version]):
        site.wait_for_answer(IB0, ROUTED[version], LAN)


def test_a_listener_on_ethernet_makes_the_gateway_join_on_the_fabric(site):
    group = "239.1.0.8"
    assert not site.is_member(group)
    with site.listening(JUMBO, group):
        site.wait_for_answer(IB0, group, JUMBO)
        assert site.is_member(group)
    wait_until(lambda: not site.is_member(group), "the gateway has left")


@pytest.mark.parametrize("version, setting, older", [(4, "ipv4/conf/ib0/force_igmp_version", 2),
                                                     (6, "ipv6/conf/ib0/force_mld_version", 1)])
def test_the_older_versions_are_heard_in_a_listed_group(site, version, setting, older):
    group = LISTED[version]
    site.guest.run(f"echo {older} >/proc/sys/net/{setting}")
    with site.listening(IB0, group):
        site.wait_for_answer(LAN, group, IB0)
    wait_for_value(lambda: site.gateway.show("multicast-routes", group=group), [])
    site.guest.run(f"echo 0 >/proc/sys/net/{setting}")
