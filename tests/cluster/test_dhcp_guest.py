"""Stock Linux on InfiniBand configures itself through the gateway: by DHCP from dnsmasq, and by router advertisements.

The DHCP client is systemd-networkd, as Debian's build of ISC's refuses IPoIB interfaces.
"""
import pytest
from scapy.layers.dhcp import BOOTP
from scapy.layers.l2 import Ether

from dhcp_server import Dnsmasq
from harness.environment import require_tool
from harness.waiting import PATIENCE, wait_until
from linux_site import BLUE, IB0, LAN, NARROW, LinuxSite, is_answer

NETWORKD = "/lib/systemd/systemd-networkd"
# Two of them share a partition and a port, and dnsmasq knows each only by option 61. The numbers are their IAIDs.
CLIENTS = {"blue": (BLUE, 101), "twin": (BLUE, 102), "narrow": (NARROW, 103)}
DUID = "00:00:ab:11:01:02:03:04:05:06:07:08"
RELAY = {"dhcp-relay": {"servers": [LAN.node[4]]}}


class UnconfiguredSite(LinuxSite):
    def bring_up_guest(self):
        self.guest.bring_up()


@pytest.fixture(scope="module")
def site(shared_lab):
    require_tool(NETWORKD)
    return UnconfiguredSite(shared_lab)


def address_of(client):
    link, number = CLIENTS[client]
    return f"198.18.{link.number}.{number}"


def start_networkd(guest):
    guest.run(f"ip link add link ib0 name twin type ipoib pkey {BLUE.pkey:#x} && mkdir -p /run/systemd/network && "
              "echo 1 >/proc/sys/net/ipv4/conf/all/arp_ignore")
    for client, (_, number) in CLIENTS.items():
        guest.run(f"cat >/run/systemd/network/{client}.network <<END\n[Match]\nName={client}\n"
                  "[Network]\nDHCP=ipv4\nLinkLocalAddressing=no\nIPv6AcceptRA=no\n"
                  f"[DHCPv4]\nIAID={number}\nDUIDType=vendor\nDUIDRawData={DUID}\nRouteMetric={number}\nEND")
    # With a read-only /sys it does not wait for udev.
    return guest.start(f"unshare --mount sh -c 'mount -o remount,bind,ro /sys && exec {NETWORKD}'")


def assert_reaches_ethernet(guest, version, device):
    result = guest.run(f"ping -n -c 1 -W {PATIENCE} -I {device} {LAN.node[version]}", check=False)
    assert is_answer(result.stdout), result.stdout + result.stderr


def test_clients_without_a_mac_get_their_own_leases_and_renew_them(site, lab):
    site.gateway.reload({"interfaces": {BLUE.name: RELAY, NARROW.name: RELAY}})
    wire = lab.wire(site.hosts[LAN], "eth0")
    server = Dnsmasq(lab, site.hosts[LAN], [f"198.18.{link.number}" for link in (BLUE, NARROW)],
                     *(f"--dhcp-host=id:ff:00:00:00:{number:02x}:00:02:{DUID},{address_of(client)}"
                       for client, (_, number) in CLIENTS.items()))
    with start_networkd(site.guest):
        for client, (link, _) in CLIENTS.items():
            site.guest.wait_until(f"ip route show default dev {client} | grep -q 'via {link.gateway[4]} '")
            assert f" {address_of(client)}/24 " in site.guest.run(f"ip address show dev {client}").stdout
            assert_reaches_ethernet(site.guest, 4, client)
        # A client that has missed the answer to a renewal waits a minute before it asks again.
        for address in map(address_of, CLIENTS):
            wait_until(lambda: server.acknowledgements(address) >= 3, f"{address} has been renewed twice")

    requests = [packet for packet in wire.take_all(lambda frame: Ether(bytes(frame)))
                if BOOTP in packet and packet[BOOTP].op == 1]
    assert {(each.htype, each.hlen) for each in requests} == {(32, 0)}
    assert {(each.payload.src, each.giaddr) for each in requests} == {
        *((link.gateway[4], link.gateway[4]) for link in (BLUE, NARROW)),
        *((address_of(client), "0.0.0.0") for client in CLIENTS)}


def test_kernel_takes_an_address_and_a_route_and_drops_the_route_when_the_gateway_stops(site):
    guest, default_route = site.guest, "ip -6 route show default dev ib0"
    site.gateway.reload({"interfaces": {IB0.name: {"router-advertisements": {}}}})
    source = site.gateway.row("router-advertisements")["source"]

    def assert_configures_itself():
        guest.wait_until(f"{default_route} | grep -q 'via {source} '")
        guest.wait_until(f"ip address show dev ib0 to {IB0.gateway[6]}/64 -tentative | grep -q dynamic")
        assert_reaches_ethernet(guest, 6, "ib0")

    assert_configures_itself()
    assert site.gateway.row("interfaces", name="ib0")["link_address"] in guest.run(f"ip neighbor show {source}").stdout
    before = site.gateway.row("router-advertisements")["rx_solicitations"]
    guest.run("for off in 1 0; do echo $off >/proc/sys/net/ipv6/conf/ib0/disable_ipv6; done")
    wait_until(lambda: site.gateway.row("router-advertisements")["rx_solicitations"] > before, "the guest solicits")
    assert_configures_itself()

    site.gateway.stop()
    guest.wait_until(f'[ -z "$({default_route})" ]', timeout=PATIENCE)
    guest.check_health()
    site.start_gateway()
