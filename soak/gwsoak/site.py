"""Builds the network that layout.py draws."""
import json
from contextlib import ExitStack

from gwbench.errors import BenchError
from iblab.fabric import Fabric

from gwsoak import layout
from gwsoak.gateway import Gateway
from gwsoak.layout import NAMES, PEER, PORTS, SIDES, SUBJECT, VERSIONS
from gwsoak.session import Namespace, SoakSession
from gwsoak.witnesses import Capture, Tap

STRANGER = "stranger"  # a port of the fabric that nothing is plugged into


class Site:
    def __init__(self, session: SoakSession, owner: ExitStack) -> None:
        self.session = session
        self.fabric = owner.enter_context(Fabric(session.new_folder(), [*NAMES, STRANGER], layout.PARTITIONS))
        places = [Namespace(session, name) for name in NAMES]
        self.hosts = [Namespace(session, f"{name}-host") for name in NAMES]
        for side in SIDES:
            self._add_host(side, places[side])
            self.fabric.connect(NAMES[side], places[side].name, "ib")
        mtu = layout.FABRIC_MTU
        places[SUBJECT].ip(f"link add roce mtu {mtu} up type veth peer name roce mtu {mtu} netns {NAMES[PEER]}")
        places[PEER].sysctl("ipv6/conf/default/disable_ipv6", 0)  # for its host interface

        # The far ends are down until the witnesses are there, so that every count begins at zero.
        switch = Namespace(session, self.fabric.namespace, is_new=False)
        index = json.loads(places[SUBJECT].ip("link show ib"))[0]["link_index"]
        switch_port = next(link["ifname"] for link in json.loads(switch.ip("link show")) if link["ifindex"] == index)
        switch.ip(f"link set {switch_port} down")
        self.near_ends = {port: Tap(owner, places[SUBJECT], port) for port in PORTS}
        self.far_ends = {"lan": Tap(owner, self.hosts[SUBJECT], "eth0"), "roce": Tap(owner, places[PEER], "roce"),
                         "ib": Tap(owner, switch, switch_port)}
        self.subject = owner.enter_context(Gateway(session, places[SUBJECT], layout.subject()))
        self.peer = owner.enter_context(Gateway(session, places[PEER], layout.peer()))
        self.subject.launch()
        self.subject.wait_until_ready()
        self.capturing = owner.enter_context(ExitStack())
        self.captures = [Capture(session, self.capturing, self.subject.name, *options)
                         for options in (["--drops"], *(["--port", port] for port in PORTS))]
        if not session.eventually(lambda: all(capture.has_begun() for capture in self.captures)):
            raise BenchError("the captures did not begin")
        for port in PORTS:
            self.plug(port)
        self.peer.launch()
        self.peer.wait_until_ready()

    def _add_host(self, side: int, gateway: Namespace) -> None:
        host, mtu = self.hosts[side], layout.LAN_MTU
        gateway.ip(f"link add lan mtu {mtu} up type veth peer name eth0 mtu {mtu} netns {host.name}")
        for key, value in ("accept_dad", 0), ("accept_ra", 0), ("keep_addr_on_down", 1), ("disable_ipv6", 0):
            host.sysctl(f"ipv6/conf/eth0/{key}", value)
        # With offloads a veth passes on unfinished checksums.
        self.session.run(["ip", "netns", "exec", host.name, "ethtool", "--offload", "eth0", "tx", "off"])
        host.ip(*(f"address add {layout.with_prefix(layout.host_address(side, version, link))} dev eth0 "
                  + ("nodad" if version == 6 else "") for version in VERSIONS for link in layout.LINKS))
        if side == PEER:
            self._bring_up_host(side)

    def _bring_up_host(self, side: int) -> None:
        self.hosts[side].ip("link set lo up", "link set eth0 up",
                            *(f"route replace default via {layout.lan_address(side, v)}" for v in VERSIONS))

    def unplug(self, port: str) -> None:
        end = self.far_ends[port]
        end.namespace.ip(f"link set {end.device} down")

    def plug(self, port: str) -> None:
        end = self.far_ends[port]
        end.namespace.ip(f"link set {end.device} up")
        if port == "lan":
            self._bring_up_host(SUBJECT)

    def unrecovered(self) -> list[str]:
        """What is not as it should be on a healthy network."""
        problems = []
        for gateway in self.subject, self.peer:
            problems += [f"the {gateway.name}'s {row['name']} is down: {row['problem']}"
                         for row in gateway.show("interfaces") if row["state"] != "up"]
            sending = {row["interface"] for row in gateway.show("connections")
                       if row["sending"] and row["state"] == "established"}
            problems += [f"the {gateway.name} has no connection on {link.name}"
                         for link in layout.LINKS if link.is_connected and link.name not in sending]
        return problems

    def buffers_in_use(self) -> dict[str, int]:
        return self.subject.buffers_in_use() | self.peer.buffers_in_use()
