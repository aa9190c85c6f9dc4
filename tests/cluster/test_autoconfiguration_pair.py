"""The DHCP relay and router advertisements on a redundant pair: hosts are told only of the virtual addresses."""
from scapy.layers.dhcp import BOOTP, DHCP
from scapy.layers.inet import IP, UDP
from scapy.layers.inet6 import ICMPv6ND_RA, ICMPv6NDOptSrcLLAddr
from scapy.layers.l2 import Ether

from dhcp_server import Dnsmasq
from failover_pair import ON_LAN, VIRTUAL_LINK_LOCAL, VIRTUAL_MAC, Pair, drain, wait_for_states
from harness.packets import BROADCAST
from harness.waiting import wait_for_value
from harness.wire import octets


def having(layer, matches=lambda packet: True):
    def read(frame):
        packet = Ether(bytes(frame))
        return layer in packet and matches(packet) and packet

    return read


def test_only_the_master_speaks_and_it_never_takes_back_a_virtual_address(lab):
    pair = Pair(lab, "interfaces: {eth0: {router-advertisements: {}, dhcp-relay: {servers: 198.18.2.2}}}")
    wire, mac = lab.wire(pair.host, "eth0"), pair.host.link("eth0")["address"]
    Dnsmasq(lab, pair.far.host, ["198.51.100"])
    pair.settle()

    def assert_served_by(master, *others):
        for topic in "dhcp-relay", "router-advertisements":
            wait_for_value(lambda: [each.row(topic)["state"] for each in (master, *others)],
                           ["active", *["standby"] * len(others)])
        own_mac = master.row("ports", name="lan")["mac"]
        seen = wire.take(having(ICMPv6ND_RA, lambda packet: packet.src == own_mac), "the master's advertisement")
        assert (seen.payload.src, seen[ICMPv6NDOptSrcLLAddr].lladdr) == (VIRTUAL_LINK_LOCAL, VIRTUAL_MAC[6])
        assert seen.routerlifetime == 1800

        assert pair.host.ping(pair.far.host_address[4])
        before = [each.row("dhcp-relay")["requests"] for each in others]
        wire.send(Ether(src=mac, dst="ff:ff:ff:ff:ff:ff") / IP(src="0.0.0.0", dst=BROADCAST) / UDP(sport=68, dport=67)
                  / BOOTP(chaddr=octets(mac)) / DHCP(options=[("message-type", "discover"), "end"]))
        offer = wire.take(having(BOOTP, lambda packet: packet[BOOTP].op == 2), "an offer")
        assert offer.src == own_mac and ("router", ON_LAN[4]) in offer[DHCP].options
        assert [each.row("dhcp-relay")["requests"] for each in others] == before

    assert_served_by(pair.first, pair.second)
    assert drain(pair.first).returncode == 0
    assert_served_by(pair.second, pair.first)
    pair.second.stop()
    assert drain(pair.first, "--undo").returncode == 0
    wait_for_states((pair.first, "master"))
    assert_served_by(pair.first)
    assert {(each.payload.src, each.routerlifetime) for each in wire.take_all(having(ICMPv6ND_RA))} <= {
        (VIRTUAL_LINK_LOCAL, 1800)}
