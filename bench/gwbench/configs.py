"""The gateway's ports, interfaces and routes for each job. Every neighbour is static: a generator answers no ARP."""
from collections.abc import Iterable
from typing import Any

from gwbench.addresses import (FAR_LAN, GATEWAY, GATEWAY_QPN, HOSTS, NEAR_LAN, PEER_QPN, QKEY, SENDER, TUNNEL, UNDERLAY,
                               ipoib_address, mac)

Config = dict[str, Any]
Pair = tuple[str, str]  # of DPDK devices: the one towards the near LAN, and the one towards the far LAN

FABRIC_MTU = 2200  # carries a full Ethernet frame's packet whole
# What a ring device sends, it receives, without a copy. One queue, for it would have 16.
_LOOP = "net_ring0,nodeaction=fabric:0:CREATE"
_PEER = 2  # the host number of the tunnel's far end


def _macs(network: str, hosts: Iterable[int]) -> Config:
    return {f"{network}.{host}": mac(network, host) for host in hosts}


def _ethernet_port(device: str, lan: str) -> Config:
    return {"type": "ethernet", "device": device, "mac": mac(lan, GATEWAY)}


def _ethernet_interface(port: str, lan: str) -> Config:
    return {"port": port, "addresses": [f"{lan}.{GATEWAY}/24"], "link-local": False,
            "neighbors": _macs(lan, HOSTS if lan == FAR_LAN else [SENDER])}


def _gid(host: int, peers: Iterable[int]) -> Config:
    return {f"host{host}": {"address": f"{UNDERLAY}.{host}/24", "mac": mac(UNDERLAY, host),
                            "neighbors": _macs(UNDERLAY, peers)}}


def _roce_port(device: str, host: int, gids: Config) -> Config:
    return {"type": "roce", "device": device, "mac": mac(UNDERLAY, host), "mtu": FABRIC_MTU, "gids": gids}


def _qpn_of(host: int) -> int:
    return GATEWAY_QPN if host == GATEWAY else PEER_QPN


def _ipoib_interface(port: str, network: str, host: int, peers: Iterable[int]) -> Config:
    return {"port": port, "gid": f"host{host}", "qpn": _qpn_of(host), "qkey": QKEY, "link-local": False,
            "addresses": [f"{network}.{host}/24"],
            "neighbors": {f"{network}.{peer}": ipoib_address(_qpn_of(peer), peer) for peer in peers}}


def one_way(job: str, devices: Pair) -> Config:
    """`route`, `encap` or `decap`: the far LAN is IPoIB for the second, and the near one for the third."""
    ports, interfaces = {}, {}
    for side, lan, device, ipoib_job in zip(("near", "far"), (NEAR_LAN, FAR_LAN), devices, ("decap", "encap")):
        if job == ipoib_job:
            ports[side] = _roce_port(device, GATEWAY, _gid(GATEWAY, HOSTS))
            interfaces[f"{side}0"] = _ipoib_interface(side, lan, GATEWAY, HOSTS)
        else:
            ports[side] = _ethernet_port(device, lan)
            interfaces[f"{side}0"] = _ethernet_interface(side, lan)
    return {"ports": ports, "interfaces": interfaces}


def encap_decap(devices: Pair, fabric: Pair | None) -> Config:
    """Each LAN has its own VRF, so the only way between them is the IPoIB link."""
    near_gid, far_gid = _gid(GATEWAY, [_PEER]), _gid(_PEER, [GATEWAY])
    ports = {"near": _ethernet_port(devices[0], NEAR_LAN), "far": _ethernet_port(devices[1], FAR_LAN)}
    if fabric:
        ports["fabric"] = _roce_port(fabric[0], GATEWAY, near_gid)
        ports["far-fabric"] = _roce_port(fabric[1], _PEER, far_gid)
    else:
        ports["fabric"] = _roce_port(_LOOP, GATEWAY, near_gid | far_gid)
    far = {"vrf": "far"}
    return {
        "vrfs": {"far": {}},
        "ports": ports,
        "interfaces": {
            "near0": _ethernet_interface("near", NEAR_LAN),
            "ib0": _ipoib_interface("fabric", TUNNEL, GATEWAY, [_PEER]),
            "ib1": _ipoib_interface("far-fabric" if fabric else "fabric", TUNNEL, _PEER, [GATEWAY]) | far,
            "far0": _ethernet_interface("far", FAR_LAN) | far,
        },
        "routes": [{"to": f"{FAR_LAN}.0/24", "via": f"{TUNNEL}.{_PEER}"},
                   {"to": f"{NEAR_LAN}.0/24", "via": f"{TUNNEL}.{GATEWAY}"} | far],
    }
