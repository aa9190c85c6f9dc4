"""The Ethernet below an IPoIB link: its ARP and ND, its routers, and `peers` in place of its multicast."""
from signal import SIGCONT, SIGSTOP

import pytest

from harness import packets
from harness.namespace import transfer
from harness.network import Network
from harness.packets import VERSIONS, IcmpError, version_of
from harness.roce import MULTICAST_QPN, Datagram, Framing
from harness.site import Site, addresses, underlay_address, with_prefix

LINKS = {"v1": (Framing.V1, None), "v2_ipv4": (Framing.V2_IPV4, None), "v2_ipv4-vlan": (Framing.V2_IPV4, 100),
         "v2_ipv6-vlan": (Framing.V2_IPV6, 100)}
V2 = [Framing.V2_IPV4, Framing.V2_IPV6]


@pytest.fixture(scope="module", params=LINKS)
def site(shared_lab, request):
    with shared_lab.nested() as lab:
        started = Site(lab, *LINKS[request.param]).start("neighbor-cache: {retransmit-time: 1m}")
        started.version = version_of(started.node.gid)
        yield started


def stranger(site):
    """An IPoIB node whose underlay address is unknown too."""
    node = site.newcomer("ipoib")
    number = node.qpn & 0xFF
    return node.but(gid=underlay_address(node.framing, number), mac=f"02:00:00:00:0f:{number:02x}")


def test_underlay_address_answers_as_a_host(site):
    station = stranger(site).underlay
    station.resolve(site.version, router=False)
    station.ping(site.version)
    assert site.gateway.row("neighbors", address=station.address[site.version])["interface"] == "fabric/main"


def test_underlay_never_forwards(site):
    station = site.node.underlay
    with site.gateway.dropping("not_for_us", 3):
        for destination in site.host.address, site.host.gateway_address, site.node.gateway_address:
            station.send(station.udp(destination[site.version]))


def test_underlay_cannot_be_reached_from_above(site):
    for destination in site.node.gid, site.node.gateway_gid:
        packet = site.host.udp(destination)
        site.host.send(packet)
        site.host.expect_error(IcmpError.NO_ROUTE, packet)


def test_reply_waits_for_the_underlay_to_be_resolved(site):
    """The MAC comes from ARP or ND, and not from the frame of the request."""
    node = stranger(site)
    node.but(mac="02:00:00:00:0f:ee").solicit(4)
    request = node.underlay.expect_solicitation(site.version)
    assert packets.same_message(request.packet, packets.solicitation(node.gateway_mac, node.gateway_gid, node.gid))
    node.underlay.advertise(site.version)
    node.expect_message(packets.advertisement(node.gateway_link_address, node.gateway_address[4], node.link_address,
                                              node.address[4]))


def test_traffic_follows_a_change_of_mac(site):
    node = stranger(site)
    node.underlay.resolve(site.version, router=False)
    node.resolve(4)
    site.host.reach(node)
    replaced = node.but(mac="06" + node.mac[2:])
    replaced.underlay.announce(site.version)
    replaced.ping()
    site.host.reach(replaced)


def test_reply_follows_a_change_of_mac_that_is_read_together_with_the_request(site):
    node = stranger(site)
    node.underlay.resolve(site.version, router=False)
    node.resolve(4)
    replaced = node.but(mac="06" + node.mac[2:])
    request = packets.echo_request(node.address[4], node.gateway_address[4])
    site.gateway.process.send_signal(SIGSTOP)
    replaced.underlay.announce(site.version)
    replaced.send(request)
    site.gateway.process.send_signal(SIGCONT)
    replaced.expect(lambda seen: packets.icmp_message(seen.packet) == packets.echo_reply_to(request), "the reply")


@pytest.mark.parametrize("framing", V2)
def test_underlay_address_is_announced(lab, framing):
    node = Site(lab, framing).start().node
    node.underlay.expect_announcement(version_of(node.gid), router=False)


def test_silent_underlay_neighbour_makes_the_destination_unreachable(lab):
    site = Site(lab).start("{neighbor-cache: {retransmit-time: 20ms}, ports: {fabric: {gids: {main: {neighbors: }}}}}")
    packet = site.host.udp(site.node.address[4])
    site.host.send(packet)
    site.host.expect_error(IcmpError.HOST_UNREACHABLE, packet)


@pytest.mark.parametrize("framing", V2)
def test_remote_gid_is_reached_through_the_entrys_gateway(lab, framing):
    site = Site(lab, framing)
    router = site.node
    site.start({"ports": {"fabric": {"gids": {"main": {"gateway": router.gid}}}}})
    remote = site.newcomer("ipoib").but(gid="2001:db8:200::9" if framing is Framing.V2_IPV6 else "198.18.0.9")
    remote.resolve(4)
    assert site.host.reach(remote).frame.destination == router.mac


@pytest.mark.parametrize("framing", Framing)
def test_each_peer_gets_one_copy_of_multicast_and_the_gateway_none(lab, framing):
    site = Site(lab, framing)
    first, second = site.node, stranger(site)
    site.start({"ports": {"fabric": {"gids": {"main": {"neighbors": {second.gid: second.mac}}}}},
                "interfaces": {"ib0": {"peers": [first.gateway_gid, first.gid, second.link_address]}},
                "neighbor-cache": {"retransmit-time": "1m"}})
    for version in VERSIONS:
        wanted = site.newcomer("ipoib").address[version]
        site.host.send(site.host.udp(wanted))

        def request(frame):
            datagram = Datagram.parse(frame)
            if datagram and packets.asks_for(datagram.packet, wanted):
                return frame.destination, datagram.destination, datagram.destination_qpn

        copies = [first.wire.take(request, "a copy of the request") for _ in range(2)]
        first.ping()
        assert sorted(copies + first.wire.take_all(request)) == [(first.mac, first.gid, MULTICAST_QPN),
                                                                 (second.mac, second.gid, second.qpn)]


@pytest.mark.parametrize("framing", V2)
def test_hosts_talk_across_a_linux_router_that_carries_no_multicast(lab, framing):
    version = 6 if framing is Framing.V2_IPV6 else 4
    network, router = Network(lab), lab.namespace("router")
    router.sysctl("ipv4/ip_forward", 1)
    router.sysctl("ipv6/conf/all/forwarding", 1)

    def underlay(end, number):
        return addresses(f"198.19.{end.number}", f"2001:db8:10{end.number}", number)[version]

    for end in network.ends:
        end.plug_in_host()
        end.namespace.connect("fabric", router, f"to{end.number}", 2200)
        router.configure(f"to{end.number}", [with_prefix(underlay(end, 254))])
        entry = {"address": with_prefix(underlay(end, 1)), "gateway": underlay(end, 254)}
        end.configure({"ports": {"fabric": {"gids": {"main": entry}}},
                       "interfaces": {"ib0": {"peers": [underlay(peer, 1) for peer in network.ends]}}})
    near, far = network.start().ends
    assert network.ping(4) and network.ping(6)
    assert transfer(near.host, far.host, far.host_address[4])
