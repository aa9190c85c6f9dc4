"""Two Linux hosts, joined by the gateway, by testpmd or by the kernel's VXLAN, over the same three veth pairs.

    near host eth0 -- near [ router ] fabric0 -- fabric1 [ router ] far -- eth0 far host
"""
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from gwbench import configs, programs
from gwbench.addresses import FAR_LAN, GATEWAY, NEAR_LAN, SENDER, TUNNEL, UNDERLAY, VNI, mac
from gwbench.bench import Bench
from gwbench.namespaces import Namespace, namespace
from gwbench.telemetry import counter

ISTHMUS, TESTPMD, KERNEL, KERNEL_OFFLOADS = SETUPS = "isthmus", "testpmd", "kernel-vxlan", "kernel-vxlan-offloads"
SERVER = f"{FAR_LAN}.{SENDER}"
HOST_MTU = 1500

_PORTS = [f"net_af_packet{number},iface={interface},blocksz=4096,framesz=4096,framecnt=2048"
          for number, interface in enumerate(("near", "fabric0", "fabric1", "far"))]


def _add_lan(router: Namespace, device: str, host: Namespace, lan: str, offloads: bool) -> None:
    router.run(f"ip link add {device} address {mac(lan, GATEWAY)} mtu {HOST_MTU} type veth "
               f"peer eth0 address {mac(lan, SENDER)} mtu {HOST_MTU} netns {host.pid}", f"ip link set {device} up")
    host.run(f"ip address add {lan}.{SENDER}/24 dev eth0", "ip link set eth0 up",
             f"ip route add default via {lan}.{GATEWAY}")
    if not offloads:
        # Otherwise a veth carries 64 KiB segments without checksums, which no wire does.
        host.run("ethtool -K eth0 tx off tso off gso off")


def _add_fabric(near: Namespace, far: Namespace) -> None:
    mtu = configs.FABRIC_MTU
    near.run(f"ip link add fabric0 mtu {mtu} type veth peer fabric1 mtu {mtu} netns {far.pid}",
             "ip link set fabric0 up")
    far.run("ip link set fabric1 up")


def _route_into_vxlan(router: Namespace, side: int) -> None:
    own, peer = 1 + side, 2 - side
    lans = NEAR_LAN, FAR_LAN
    router.run(f"ip address add {lans[side]}.{GATEWAY}/24 dev {('near', 'far')[side]}",
               f"ip address add {UNDERLAY}.{own}/24 dev fabric{side}",
               f"ip link add tunnel mtu {HOST_MTU} type vxlan id {VNI} remote {UNDERLAY}.{peer} dstport 4789 noudpcsum",
               f"ip address add {TUNNEL}.{own}/24 dev tunnel", "ip link set tunnel up",
               f"ip route add {lans[1 - side]}.0/24 via {TUNNEL}.{peer}", "sysctl net.ipv4.ip_forward=1")


@contextmanager
def hosts(bench: Bench, setup: str) -> Iterator[tuple[Namespace, Namespace]]:
    """The client's and the server's."""
    with ExitStack() as stack:
        client, server, near = (stack.enter_context(namespace(bench.session)) for _ in range(3))
        # The gateway's two VRFs do what the kernel's two namespaces do.
        far = near if setup in (ISTHMUS, TESTPMD) else stack.enter_context(namespace(bench.session))
        _add_lan(near, "near", client, NEAR_LAN, setup == KERNEL_OFFLOADS)
        _add_lan(far, "far", server, FAR_LAN, setup == KERNEL_OFFLOADS)
        _add_fabric(near, far)
        if setup == ISTHMUS:
            config = configs.encap_decap((_PORTS[0], _PORTS[3]), (_PORTS[1], _PORTS[2]))
            stack.enter_context(programs.gateway(bench, config, near))
        elif setup == TESTPMD:
            # It only stands for a cable, so each host must take the other for its router.
            for host, lan, other in (client, NEAR_LAN, FAR_LAN), (server, FAR_LAN, NEAR_LAN):
                host.run(f"ip neighbour replace {lan}.{GATEWAY} lladdr {mac(other, SENDER)} dev eth0")
            process = stack.enter_context(programs.testpmd(bench, "testpmd", [bench.cpus.worker], _PORTS, place=near))
            stack.enter_context(counter(bench.session, process, _PORTS[-1], "opackets"))
        else:
            _route_into_vxlan(near, 0)
            _route_into_vxlan(far, 1)
        yield client, server
