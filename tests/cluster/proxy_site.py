"""A gateway with one subnet on several interfaces, and what its hosts say.

    ethernet --- eth0 .1 ---             --- ib0 .3 --- ipoib
                              [gateway]
    outsider --- eth1 ------             --- ib1 .4 --- partitioned

The outsider has a subnet of its own.
"""
import itertools
from types import SimpleNamespace

from scapy.layers.inet6 import ICMPv6ND_NA
from scapy.layers.l2 import ARP

from harness import packets
from harness.site import Site, addresses, interface_facing, with_prefix
from harness.wire import octets

MARK = bytes.fromhex("026973746801")
SIDES = {"ethernet": "eth0", "ipoib": "ib0", "partitioned": "ib1"}
# No search ends, and no answer gets old, while a test runs.
PATIENT = {"neighbor-cache": {"reachable-time": "1h", "retransmit-time": "10m", "stale-time": "1h"}}


def flat(number):
    return {4: f"198.18.{number >> 8}.{number & 255}", 6: f"2001:db8:1::{number:x}"}


def start(lab, *changes):
    site = Site(lab)
    peers = {"ethernet": site.host.but(gateway_address=flat(1)), "ipoib": site.node.but(gateway_address=flat(3)),
             "partitioned": site.node.but(gateway_address=flat(4), gateway_qpn=0x58, pkey=0x8010)}
    outsider = site.host.but(vlan=7, address=addresses("192.0.2", "2001:db8:7", 130),
                             gateway_address=addresses("192.0.2", "2001:db8:7", 129))
    interfaces = {SIDES[side]: {"addresses": [f"{peer.gateway_address[4]}/16", with_prefix(peer.gateway_address[6])],
                                "neighbors": None, "neighbor-proxy": {}} for side, peer in peers.items()}
    interfaces["ib1"] |= {"port": "fabric", "gid": "main", "qpn": 0x58, "pkey": 0x8010}
    interfaces["eth1"] = {"port": "lan", "vlan": 7} | interface_facing(outsider)
    site.start({"interfaces": interfaces, "metrics": {"address": "127.0.0.1"}}, *changes)
    site.namespace.ip("link set lo up")
    numbers = itertools.count(10)

    def new(side, address=None):
        number = next(numbers)
        link = {"mac": f"02:00:00:00:0b:{number:02x}"} if side == "ethernet" else {"qpn": 0x1000 + number}
        return peers[side].but(address=address or flat(number), **link)

    return SimpleNamespace(gateway=site.gateway, outsider=outsider, new=new)


def answers_for(seen, address):
    packet = seen.packet
    if isinstance(packet, ARP):
        return packet.op == packets.ARP_REPLY and packet.psrc == address
    return isinstance(packet.payload, ICMPv6ND_NA) and packet.payload.tgt == address and not packet.payload.O


def announces(seen, address):
    packet = seen.packet
    if isinstance(packet, ARP):
        return packet.psrc == packet.pdst == address
    return isinstance(packet.payload, ICMPv6ND_NA) and packet.payload.tgt == address and packet.payload.O


def expect_answer(peer, address):
    """The gateway gives its own link address for that one."""
    __tracebackhide__ = True
    seen = peer.expect(lambda seen: answers_for(seen, address), f"an answer for {address}")
    assert octets(peer.gateway_link_address) in seen.data
    return seen


def settle(peer):
    """Afterwards the control thread has said all that it had to about the peer's earlier packets."""
    peer.resolve(4)


def assert_no_answer(peer, address):
    __tracebackhide__ = True
    settle(peer)
    assert peer.received(lambda seen: answers_for(seen, address)) == []


def respond(peer, version):
    peer.expect_solicitation(version)
    peer.advertise(version)


def introduce(asker, target, version):
    asker.solicit(version, target.address[version])
    respond(target, version)
    return expect_answer(asker, target.address[version])


def side_of(site, address):
    rows = site.gateway.show("routes", type="proxied", to=address + ("/128" if ":" in address else "/32"))
    return [hop["interface"] for row in rows for hop in row["next_hops"]]
