"""The DHCPv4 relay between scripted clients and servers, and between ISC's client and dnsmasq on Ethernet."""
import itertools

import pytest
from scapy.layers.dhcp import BOOTP, DHCP
from scapy.layers.inet import IP, UDP
from scapy.packet import Raw

from clients import scrape
from dhcp_server import Dnsmasq
from harness import packets
from harness.network import Network
from harness.packets import BROADCAST
from harness.probes import explain
from harness.site import Site, lan_addresses
from harness.waiting import wait_for_value, wait_until
from harness.wire import octets
from scripted_site import ScriptedSite

ANYONE, BROADCAST_FLAG = "0.0.0.0", 0x8000
LINKS = "ethernet", "ipoib"
SECOND_SERVER, SECOND_MAC = lan_addresses(3), "02:00:00:00:0a:03"
# As Windows and FlexBoot write it: a type, an IAID, and a DUID that ends in the port's GUID.
CLIENT_ID = bytes.fromhex("ff000000000002000002c9000002c90300a1b2c3")
# Each scripted peer is a client of its own link, and the server of the other.
RELAYS = {"metrics": {}, "interfaces": {
    "eth0": {"dhcp-relay": {"servers": ["203.0.113.2"]}, "neighbors": {SECOND_SERVER[4]: SECOND_MAC}},
    "ib0": {"dhcp-relay": {"servers": ["198.51.100.2", SECOND_SERVER[4]]}}}}

transactions = itertools.count(1)


@pytest.fixture(scope="module")
def site(shared_lab):
    site = Site(shared_lab)
    site.namespace.ip("link set lo up")
    return site.start(RELAYS)


def message(client, op=1, identifier=CLIENT_ID, **fields):
    """In the form of the client's link."""
    hardware = ({"htype": 1, "hlen": 6, "chaddr": octets(client.mac)} if client.link_address == client.mac
                else {"htype": 32, "hlen": 0, "chaddr": bytes(16)})
    return (BOOTP(op=op, **{"xid": next(transactions)} | hardware | fields)
            / DHCP(options=[("message-type", op), ("client_id", identifier), "end"]))


def broadcast(body, **udp):
    return IP(src=ANYONE, dst=BROADCAST) / UDP(**{"sport": 68, "dport": 67} | udp) / body


def reply_for(client, server, **fields):
    relay = client.gateway_address[4]
    offered = relay.rsplit(".", 1)[0] + ".77"
    return (IP(src=server.address[4], dst=relay) / UDP(sport=67, dport=67)
            / message(client, op=2, **{"giaddr": relay, "yiaddr": offered} | fields))


def expect(peer, body):
    """The delivery that has these very bytes."""
    __tracebackhide__ = True
    seen = peer.expect(lambda seen: seen.data[28:] == bytes(body), body.summary())
    assert packets.has_valid_checksums(seen.packet) and seen.packet[UDP].chksum != 0
    return seen


def relayed(request, client):
    expected = request.copy()
    expected.hops += 1
    expected.giaddr = client.gateway_address[4] if request.giaddr == ANYONE else request.giaddr
    return expected


def assert_relays(client, server, **fields):
    __tracebackhide__ = True
    request = message(client, **fields)
    client.send(broadcast(request), group=BROADCAST)
    seen = expect(server, relayed(request, client)).packet
    assert (seen.src, seen.dst, seen.sport, seen.dport) == (client.gateway_address[4], server.address[4], 67, 67)


def assert_no_dhcp_for(*peers):
    for peer in peers:
        peer.ping()
        assert not peer.received(lambda seen: BOOTP in seen.packet)


# Requests.

@pytest.mark.parametrize("link", LINKS)
@pytest.mark.parametrize("fields", [{}, {"flags": BROADCAST_FLAG, "secs": 9}, {"hops": 16, "giaddr": "198.18.7.1"}],
                         ids=["plain", "flagged", "from another relay"])
def test_request_changes_only_in_hops_and_giaddr(site, link, fields):
    with site.gateway.dropping_nothing():
        assert_relays(*site.sides(link), **fields)


def test_every_server_gets_a_copy_and_has_its_own_counters(site):
    second, before = site.host.but(address=SECOND_SERVER, mac=SECOND_MAC), scrape(site.gateway)
    request, reply = message(site.node), reply_for(site.node, second)
    site.node.send(broadcast(request), group=BROADCAST)
    for server in site.host, second:
        assert expect(server, relayed(request, site.node)).packet.dst == server.address[4]
    second.send(reply)
    expect(site.node, reply[BOOTP])

    after = scrape(site.gateway)
    for server, replies in (site.host.address[4], 0), (second.address[4], 1):
        row = site.gateway.row("dhcp-relay", interface="ib0", server=server, state="active", address="203.0.113.1")
        for counter, rise in ("requests", 1), ("replies", replies):
            name = f"isthmus_dhcp_{counter}_total"
            assert (after - before)(name, interface="ib0", server=server) == rise
            assert after(name, interface="ib0", server=server) == row[counter]


def test_request_may_have_no_checksum_or_be_addressed_to_the_relay(site):
    client, first, second = site.node, message(site.node), message(site.node, ciaddr=site.node.address[4])
    client.send(broadcast(first, chksum=0), group=BROADCAST)
    client.send(IP(src=client.address[4], dst=client.gateway_address[4]) / UDP(sport=68, dport=67) / second)
    for request in first, second:
        expect(site.host, relayed(request, client))


@pytest.mark.parametrize("fields", [{"hops": 17}, {"giaddr": "203.0.113.1"}, {"giaddr": "198.51.100.1"}], ids=str)
def test_request_that_loops_or_names_one_of_our_relays_is_refused(site, fields):
    with site.gateway.dropping("dhcp_request_refused"):
        site.node.send(broadcast(message(site.node, **fields)), group=BROADCAST)
    assert_no_dhcp_for(site.host)


def test_malformed_messages_are_counted(site):
    good = message(site.node)
    bad = [broadcast(Raw(bytes(good)[:235])), broadcast(Raw()), broadcast(good, chksum=1), broadcast(good, len=7),
           broadcast(good, len=len(good) + 9), broadcast(message(site.node, op=3)),
           broadcast(message(site.node, hlen=17)), broadcast(message(site.node, giaddr="224.0.0.1"))]
    with site.gateway.dropping("dhcp_malformed", len(bad)):
        site.node.send(*bad, group=BROADCAST)
    assert_no_dhcp_for(site.host)


def test_other_broadcasts_stay_on_their_link_as_explain_says(site):
    def fate(port):
        return explain(site.gateway, BROADCAST, "--from", "ib0", "--source", ANYONE, "--protocol", "udp",
                       "--destination-port", port)["verdict"]

    with site.gateway.dropping("not_forwarded"):
        site.node.send(broadcast(message(site.node), dport=68), group=BROADCAST)
    assert (fate(67), fate(68)) == ("local", "drop")


# Replies.

@pytest.mark.parametrize("link, fields, destination", [
    ("ipoib", {"flags": BROADCAST_FLAG}, BROADCAST),
    ("ipoib", {}, BROADCAST),
    ("ipoib", {"htype": 1, "hlen": 6, "chaddr": octets("02:00:00:00:0f:02")}, BROADCAST),
    ("ipoib", {"ciaddr": "203.0.113.2"}, "203.0.113.2"),
    ("ipoib", {"ciaddr": "198.18.7.2"}, BROADCAST),
    ("ethernet", {"flags": BROADCAST_FLAG}, BROADCAST),
    ("ethernet", {}, "198.51.100.77"),
    ("ethernet", {"yiaddr": ANYONE}, BROADCAST),
    ("ethernet", {"ciaddr": "198.51.100.2"}, "198.51.100.2"),
], ids=["ipoib", "ipoib without the flag", "boot firmware", "rebinding", "from another subnet", "ethernet flagged",
        "to the MAC", "refusal", "ethernet rebinding"])
def test_reply_arrives_unchanged_where_the_client_can_hear_it(site, link, fields, destination):
    client, server = site.sides(link)
    reply = reply_for(client, server, **fields)
    server.send(reply)
    seen = expect(client, reply[BOOTP])
    assert (seen.packet.src, seen.packet.dst, seen.packet.sport, seen.packet.dport) == (reply.dst, destination, 67, 68)
    assert client.is_to_group(seen, BROADCAST) == (destination == BROADCAST)
    assert not site.gateway.show("neighbors", address=reply.yiaddr)


def test_clients_that_differ_only_in_option_61_do_not_disturb_each_other(site):
    requests = [message(site.node, flags=BROADCAST_FLAG, xid=7, identifier=each) for each in (CLIENT_ID, b"\x20guid")]
    site.node.send(*map(broadcast, requests), group=BROADCAST)
    for request in reversed(requests):
        reply = expect(site.host, relayed(request, site.node)).packet[BOOTP].copy()
        reply.op = 2
        site.host.send(IP(src=site.host.address[4], dst=reply.giaddr) / UDP(sport=67, dport=67) / reply)
        assert site.node.is_to_group(expect(site.node, reply), BROADCAST)


def test_replies_are_taken_only_from_the_servers_and_from_their_side(site):
    client, server = site.sides("ipoib")
    with site.gateway.dropping("dhcp_reply_refused", 5):
        server.send(reply_for(client, site.newcomer("ethernet")), reply_for(client, server, giaddr="203.0.113.9"),
                    reply_for(client, server, giaddr=server.gateway_address[4]))
        client.send(reply_for(client, server))
        client.send(broadcast(reply_for(client, server)[BOOTP]), group=BROADCAST)
    assert_no_dhcp_for(client, server)


# Floods and reloads.

def test_flood_is_limited_and_starves_neither_arp_nor_ping(site):
    """Each round is far more than the burst of any class, and the questions come right behind it."""
    to_relay = IP(src="203.0.113.2", dst="203.0.113.1") / UDP(dport=67)
    flood = [bytes(site.node.frame(broadcast(Raw()), BROADCAST)), bytes(site.node.frame(to_relay))] * 400
    questions = [bytes(site.node.frame(packets.solicitation(site.node.link_address, "203.0.113.2", "203.0.113.1"),
                                       BROADCAST)),
                 bytes(site.node.frame(packets.echo_request("203.0.113.2", "203.0.113.1")))]
    before = site.gateway.drops()
    for rounds in range(1, 51):
        site.node.wire.send(*flood, *questions)
        site.node.expect(lambda seen: getattr(seen.packet, "op", None) == packets.ARP_REPLY, "an ARP reply")
        site.node.expect(lambda seen: packets.icmp_message(seen.packet)[:1] == b"\0", "an echo reply")
        if rounds >= 5 and (site.gateway.drops() - before)["control_rate_limited"]:
            break
    wait_for_value(lambda: (site.gateway.drops() - before).total(), rounds * len(flood))
    assert (site.gateway.drops() - before).keys() == {"dhcp_malformed", "control_rate_limited"}


def test_flood_of_valid_requests_does_not_starve_the_sa_client(lab):
    site = ScriptedSite(lab).start({"interfaces": {"eth0": {"dhcp-relay": {"servers": "10.1.0.0"}}}})
    server = site.new_peer()
    flood = [bytes(site.host.frame(broadcast(message(site.host)), BROADCAST))] * 800

    def is_limited():
        site.host.wire.send(*flood)
        site.reach(site.new_peer())  # which takes an ARP reply and a path record
        return site.gateway.drops()["control_rate_limited"] > 3 * len(flood)

    wait_until(is_limited, "the flood is limited")
    assert CLIENT_ID in site.delivery_to(server).payload


def test_reload_turns_it_off_and_on_and_keeps_what_it_does_not_touch(site):
    gateway = site.gateway
    assert_relays(site.host, site.node)
    untouched = gateway.show("dhcp-relay", interface="eth0")
    off = {"interfaces": {"ib0": {"dhcp-relay": None}}}
    gateway.edit(off)
    assert gateway.ask_to_reload("--dry-run").stdout.splitlines() == ["change interface ib0: dhcp-relay"]
    assert_relays(site.node, site.host)

    gateway.reload(off)
    assert gateway.show("dhcp-relay") == untouched
    with gateway.dropping(not_forwarded=1, no_listener=1):
        site.node.send(broadcast(message(site.node)), group=BROADCAST)
        site.host.send(reply_for(site.node, site.host))
    gateway.reload()
    assert_relays(site.node, site.host)
    gateway.reload("interfaces: {ib0: {send-only-time: 5s}}")  # which replaces the interface
    gateway.wait_until_up()
    assert_relays(site.node, site.host)


# Stock programs.

def test_isc_client_gets_and_renews_a_lease_from_dnsmasq_two_gateways_away(lab):
    network = Network.back_to_back(lab)
    near, far = network.ends
    near.gateway.edit({"interfaces": {"eth0": {"dhcp-relay": {"servers": [far.host_address[4]]}}}})
    network.start()
    Dnsmasq(lab, far.host, ["198.18.1"])
    near.host.ip("route delete default", f"address delete {near.host_address[4]}/24 dev eth0")
    script = lab.folder / "configure"  # Debian's own would also write /etc/resolv.conf
    script.write_text('#!/bin/sh\ntouch "$0.$reason"\n[ "$reason" = BOUND ] || exit 0\n'
                      'ip address add "$new_ip_address/$new_subnet_mask" dev eth0\n'
                      'ip route add default via "$new_routers"\n')
    script.chmod(0o755)
    lab.background(near.host, "dhclient", "-d", "-cf", "/dev/null", "-sf", script, "-lf", lab.folder / "leases",
                   "--no-pid", "eth0")

    wait_until(lambda: near.host.run("ip", "route", "show", "default").stdout, "the client has a router")
    assert near.host.ping(far.host_address[4])
    wait_until(script.with_suffix(".RENEW").exists, "the lease is renewed, by unicast")
