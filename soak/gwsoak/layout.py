"""The addresses and the configurations.

                                 /== roce-ud, roce-rc: a veth ==========\\
    host --- lan --- [ subject ]                                          [ peer ] --- lan --- host
                                 \\== ib-ud, ib-rc: the lab's switch ====/

A host has an address of each IP version for each of the four links, and the routes take it over that link.
"""
import os
from dataclasses import dataclass
from typing import Any

from gwbench.errors import BenchError

Config = dict[str, Any]

SUBJECT, PEER = SIDES = 0, 1
NAMES = "subject", "peer"
VERSIONS = 4, 6
PORTS = "lan", "roce", "ib"  # each is on the veth of the same name
LAN_MTU, FABRIC_MTU, CONNECTED_MTU = 4000, 2200, 65520
RING_FRAMES = 1024
VRRP_ID = 51
PARTITIONS = "Default=0x7fff, ipoib : ALL=full; connected=0x10, ipoib : ALL=full;"
BULK_DEVICE, BULK_ADDRESS = "bulk", "10.99.0.1"  # the peer's way in for the longest messages, and where they go


@dataclass(frozen=True)
class Link:
    name: str
    number: int
    port: str
    is_connected: bool

    @property
    def pkey(self) -> int:
        return 0x8010 if self.is_connected else 0xFFFF

    def address(self, version: int, station: int) -> str:
        """The gateways are stations 1 and 2."""
        return _address(f"10.{self.number}", f"2001:db8:f{self.number}", version, station)


ROCE_UD, ROCE_RC, IB_UD, IB_RC = LINKS = (Link("roce-ud", 1, "roce", False), Link("roce-rc", 2, "roce", True),
                                          Link("ib-ud", 3, "ib", False), Link("ib-rc", 4, "ib", True))


def _address(ipv4_network: str, ipv6_network: str, version: int, station: int) -> str:
    return f"{ipv4_network}.{station >> 8}.{station & 0xFF}" if version == 4 else f"{ipv6_network}::{station:x}"


def lan_address(side: int, version: int, station: int = 1) -> str:
    """The gateway is station 1."""
    return _address(f"198.{18 + side}", f"2001:db8:{side + 1}", version, station)


def host_address(side: int, version: int, link: Link) -> str:
    return lan_address(side, version, 10 + link.number)


def underlay_address(station: int) -> str:
    return f"192.0.2.{station}"


def with_prefix(address: str) -> str:
    return address + ("/64" if ":" in address else "/16")


def mac(side: int, port: str) -> str:
    return f"02:00:00:00:{side:02x}:{PORTS.index(port):02x}"


def qpn(side: int, link: Link) -> int:
    return 0x100 * (side + 1) + link.number


def _port(side: int, name: str, kind: str, mtu: int) -> Config:
    device = f"net_af_packet{PORTS.index(name)},iface={name},framesz=4096,blocksz=4096,framecnt={RING_FRAMES}"
    return {"type": kind, "device": device, "mtu": mtu, "mac": mac(side, name)}


def _gateway(side: int, workers: list[int]) -> Config:
    other = 1 - side
    interfaces: Config = {"eth0": {"port": "lan", "addresses": [with_prefix(lan_address(side, v)) for v in VERSIONS]}}
    for link in LINKS:
        interfaces[link.name] = {"port": link.port, "pkey": link.pkey, "qpn": qpn(side, link),
                                 "mode": "connected" if link.is_connected else "datagram",
                                 "addresses": [with_prefix(link.address(v, side + 1)) for v in VERSIONS]}
    return {
        "version": 1, "name": NAMES[side], "hugepages": False, "cpus": {"control": workers[0], "workers": workers},
        "ports": {"lan": _port(side, "lan", "ethernet", LAN_MTU),
                  "roce": _port(side, "roce", "roce", FABRIC_MTU)
                  | {"gids": {"main": {"address": f"{underlay_address(side + 1)}/24"}}},
                  "ib": _port(side, "ib", "ib-lab", FABRIC_MTU)},
        "interfaces": interfaces,
        "routes": [{"to": host_address(other, v, link), "via": link.address(v, other + 1)}
                   for link in LINKS for v in VERSIONS]}


def _two_cpus() -> list[int]:
    cpus = sorted(os.sched_getaffinity(0))[-2:]
    if len(cpus) < 2:
        raise BenchError("two CPUs are needed, as ports choose their workers by CPU")
    return cpus


def subject() -> Config:
    """The first worker has the InfiniBand port, and the second the others, so that rings lie between them."""
    first, second = cpus = _two_cpus()
    config = _gateway(SUBJECT, cpus)
    for name, cpu in ("ib", first), ("lan", second), ("roce", second):
        config["ports"][name]["workers"] = [cpu]
    config["interfaces"]["eth0"] |= {"dhcp-relay": {"servers": [host_address(PEER, 4, ROCE_UD)]},
                                     "router-advertisements": {"default-router": False, "autonomous": False}}
    config["interfaces"][ROCE_RC.name]["forward-to"] = [IB_RC.name]
    config["routes"].append({"to": BULK_ADDRESS, "via": IB_RC.address(4, PEER + 1)})
    config["failover"] = {"main": {"interface": "eth0", "id": VRRP_ID, "priority": 200, "interval": "200ms",
                                   "addresses": {"eth0": [lan_address(SUBJECT, 4, 2)]}}}
    config["multicast-forwarding"] = {"proxies": [{"upstream": IB_UD.name, "downstream": ["eth0"], "max-groups": 16,
                                                   "query-interval": "4s", "query-response-time": "1s"}]}
    return config


def peer() -> Config:
    config = _gateway(PEER, _two_cpus()[:1])
    config["interfaces"][ROCE_RC.name]["host-interface"] = BULK_DEVICE
    config["routes"].append({"to": BULK_ADDRESS, "via": ROCE_RC.address(4, SUBJECT + 1)})
    return config
