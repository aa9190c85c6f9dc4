"""The faults. Each returns once its cause is gone, and those that fill a queue wait until it has overflowed."""
import random
import signal
import socket
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property

from gwbench.errors import BenchError

from gwsoak import floods, layout
from gwsoak.flows import FLOWS, Flow
from gwsoak.layout import PEER, SUBJECT
from gwsoak.site import STRANGER, Site
from gwsoak.traffic import Traffic

_INFINIBAND_WORKER, _ETHERNET_WORKER = 0, 1
_CACHED_BY_OTHERS = 2 * 512  # free buffers that the stopped worker and the control thread may keep to themselves


@dataclass
class Scene:
    site: Site
    traffic: Traffic
    choice: random.Random
    emptied_pools: set[str] = field(default_factory=set)

    def linger(self) -> None:
        self.site.session.sleep(self.choice.uniform(0.2, 0.6))

    def repeat(self, action: Callable[[], object], until: Callable[[], object], what: str) -> None:
        def attempt() -> object:
            action()
            return until()

        if not self.site.session.eventually(attempt):
            raise BenchError(f"waited in vain until {what}")

    def provoke(self, action: Callable[[], object], *reasons: str) -> None:
        """Until the subject has dropped a packet for one of the reasons."""
        before = self.traffic.captured_drops()
        self.repeat(action, lambda: (self.traffic.captured_drops() - before).keys() & reasons,
                    f"a packet was dropped as {' or '.join(reasons)}")

    def flood(self, *kinds: Callable[[int], bytes]) -> None:
        """All at once."""
        ports = {floods.roce_request: "roce", self.mads: "ib"}
        ends = [self.site.far_ends[ports.get(kind, "lan")] for kind in kinds]
        for frames in zip(*map(floods.frames, kinds)):
            for end, frame in zip(ends, frames):
                end.send(frame)

    @cached_property
    def mads(self) -> Callable[[int], bytes]:
        return floods.infiniband_mads(self.site.fabric.port(STRANGER), self.site.fabric.port(self.site.subject.name))


def _flows(side: int, links: Sequence[layout.Link] = layout.LINKS) -> list[Flow]:
    return [flow for flow in FLOWS if flow.side == side and flow.link in links]


def _reload(scene: Scene) -> None:
    """changes routes, an access list and VLANs, replaces and removes IPoIB interfaces, and undoes it"""
    choice, config = scene.choice, layout.subject()
    replaced, removed, unrouted = choice.sample(layout.LINKS, 3)
    interfaces = config["interfaces"]
    interfaces[replaced.name]["mtu"] = 1500
    interfaces["eth0"]["access"] = {"default": "allow", "reverse-path": "loose", "rules": [
        {"action": "deny", "destination": layout.host_address(PEER, 6, choice.choice(layout.LINKS))}]}
    for vlan in choice.sample(range(1, 250), 4):
        interfaces[f"vlan{vlan}"] = {"port": "lan", "vlan": vlan, "addresses": [f"10.200.{vlan}.1/24"]}
    config["routes"] = [route for route in config["routes"] if route["to"] != layout.host_address(PEER, 4, unrouted)]
    config["routes"] += [{"to": f"172.16.{number >> 8}.{number & 0xFF}", "via": unrouted.address(4, PEER + 1)}
                         for number in choice.sample(range(1 << 16), 500)]
    scene.site.subject.reload(config)
    scene.linger()

    del interfaces[removed.name]
    interfaces.get(layout.ROCE_RC.name, {}).pop("forward-to", None)
    del config["multicast-forwarding"], config["failover"]
    gone = {removed.address(version, PEER + 1) for version in layout.VERSIONS}
    config["routes"] = [route for route in config["routes"] if route["via"] not in gone]
    scene.site.subject.reload(config)
    scene.linger()
    scene.site.subject.reload(layout.subject())


def _flap(port: str) -> Callable[[Scene], None]:
    def flap(scene: Scene) -> None:
        site = scene.site
        site.fabric.unlink(site.subject.name) if port == "ib" else site.unplug(port)
        scene.repeat(scene.linger, lambda: any(row["name"] == port and row["link"] == "down"
                                               for row in site.subject.show("ports")), f"the port {port} was down")
        site.fabric.relink(site.subject.name) if port == "ib" else site.plug(port)

    flap.__doc__ = f"takes the link of the port {port} down and up"
    return flap


def _restart_opensm(scene: Scene) -> None:
    """kills OpenSM, and starts another, which may give the peer a new LID"""
    fabric = scene.site.fabric
    fabric.stop_manager()
    scene.linger()
    fabric.change_lid(scene.site.peer.name, scene.choice.choice([20, 21]))


def _restart_peer(signal_number: signal.Signals) -> Callable[[Scene], None]:
    def restart(scene: Scene) -> None:
        scene.site.peer.end(signal_number)
        scene.linger()
        scene.site.peer.launch()
        scene.site.peer.wait_until_ready()

    restart.__doc__ = f"ends the peer with {signal_number.name}, and starts it again"
    return restart


def _flood(scene: Scene) -> None:
    """ARP, ND, router solicitations, echo, IGMP, MLD, DHCP, VRRP, scans and MADs: singly, then all at once"""
    kinds = [*floods.ON_LAN, floods.roce_request, scene.mads]
    for kind in scene.choice.sample(kinds, len(kinds)):
        scene.flood(kind)
        scene.site.session.sleep(0.05)
    scene.provoke(lambda: scene.flood(*kinds), "control_rate_limited")
    scene.provoke(lambda: scene.flood(floods.scan), "hold_queue_full")


def _stall_control(scene: Scene) -> None:
    """stops the control thread until a worker's event ring is full"""
    with scene.site.subject.frozen(None):
        scene.provoke(lambda: scene.flood(floods.arp, floods.echo), "control_ring_full")


def _stall_receiver(scene: Scene) -> None:
    """stops a worker until its devices' rings are full"""
    subject = scene.site.subject
    with subject.frozen(_ETHERNET_WORKER):
        before = subject.drops()["device_rx_missed"]
        scene.repeat(lambda: (scene.traffic.send(_flows(SUBJECT), 40), scene.traffic.send(_flows(PEER), 40)),
                     lambda: subject.drops()["device_rx_missed"] > before, "a device's ring was full")


def _back_up(scene: Scene, action: Callable[[], object], until: Callable[[], object], what: str) -> None:
    """Stops the InfiniBand worker. Starts over if its silent port goes down first, as nothing queues then."""
    site = scene.site
    happened = False

    def attempt() -> None:
        if not site.unrecovered():
            with site.subject.frozen(_INFINIBAND_WORKER):
                with scene.traffic.paused():  # its short packets would take the ring's places
                    scene.repeat(action, lambda: has_happened() or site.unrecovered(), what)
                scene.linger()

    def has_happened() -> bool:
        nonlocal happened
        happened = happened or bool(until())
        return happened

    scene.repeat(attempt, lambda: happened, what)


def _stall_sender(scene: Scene) -> None:
    """stops a worker until its handover ring and its command ring are full"""
    subject = scene.site.subject
    before = subject.drops()
    _back_up(scene, lambda: scene.traffic.send(_flows(SUBJECT, [layout.IB_UD]), 200),
             lambda: (subject.drops() - before)["handover_full"], "a handover ring was full")
    with subject.frozen(_INFINIBAND_WORKER):
        scene.repeat(lambda: scene.flood(floods.arp, floods.echo),
                     lambda: (subject.drops() - before)["command_ring_full"], "the command ring was full")


def _stall_peer(scene: Scene) -> None:
    """stops the peer until a connection's queue is full, or the connection fails"""
    subject = scene.site.subject

    def losses() -> int:
        drops = subject.drops()
        return drops["connection_queue_full"] + drops["connection_lost"]

    before = losses()
    with scene.site.peer.stopped():
        scene.repeat(lambda: scene.traffic.send(_flows(SUBJECT, [layout.ROCE_RC]), 200), lambda: losses() > before,
                     "a connection's queue was full")


def _empty_pool(scene: Scene) -> None:
    """sends the longest messages to a stopped worker until the RoCE port has no buffer left"""
    site = scene.site
    received = 0

    def send() -> None:
        with suppress(OSError):  # the peer's connection may give up meanwhile
            for _ in range(24):
                bulk.sendto(bytes(layout.CONNECTED_MTU - 28), (layout.BULK_ADDRESS, 9))

    def is_starved() -> bool:
        nonlocal received
        port = next(row for row in site.subject.show("ports") if row["name"] == "roce")
        before, received = received, port["rx_packets"]
        return bool(port["buffers"] - port["buffers_in_use"] <= _CACHED_BY_OTHERS and received == before)

    site.peer.namespace.ip(f"route replace {layout.BULK_ADDRESS} dev {layout.BULK_DEVICE}")
    with site.peer.namespace.socket(socket.AF_INET, socket.SOCK_DGRAM) as bulk:
        _back_up(scene, send, is_starved, "the RoCE port's pool was empty")
    scene.emptied_pools.add("roce")


FAULTS: dict[str, Callable[[Scene], None]] = {
    "reload": _reload, **{f"{port}-flap": _flap(port) for port in layout.PORTS}, "opensm-restart": _restart_opensm,
    "peer-restart": _restart_peer(signal.SIGTERM), "peer-kill": _restart_peer(signal.SIGKILL), "floods": _flood,
    "control-stall": _stall_control, "receiver-stall": _stall_receiver, "sender-stall": _stall_sender,
    "peer-stall": _stall_peer, "empty-pool": _empty_pool}
