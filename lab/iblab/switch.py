"""The switch: forwards the hosts' packets by the tables that OpenSM programmed into ibsim."""
import asyncio
import contextlib
import itertools
import time
from collections import Counter, deque
from dataclasses import replace
from functools import partial
from pathlib import Path

from iblab import packets, tables
from iblab.capture import Capture
from iblab.faults import Fault, Lane
from iblab.groups import Groups
from iblab.link import Link
from iblab.mads import SaRequest
from iblab.relay import Relay
from iblab.sim_client import Delivery, SimClient
from iblab.status import PortState, PortStatus
from iblab.topology import SWITCH_NODE, Adapter, Topology

# Seconds. ibsim announces no change, so its tables are polled: rapidly while an answer waits for them.
POLL_INTERVAL, RAPID_POLL_INTERVAL = 0.05, 0.001
STATUS_INTERVAL = 0.1
LOGGED_REQUESTS = 100_000


class _Port:
    """A port of the switch that has a host on it."""

    def __init__(self, switch: "Switch", host: str, adapter: Adapter) -> None:
        self.adapter = adapter
        self.status = PortStatus()
        self.is_active = False
        self.link: Link | None = None
        self.inbound = Lane(host, "from_host", switch.dropped, partial(switch.forward, self))
        self.outbound = Lane(host, "to_host", switch.dropped, self._transmit)
        self.relay = Relay(host, adapter.node, switch.dropped, switch.requests, partial(switch.deliver_mad, self))
        self._dropped = switch.dropped

    def update(self, status: PortStatus) -> None:
        if status != self.status:
            self.status = status
            self.is_active = status.state == PortState.ACTIVE
            self.announce()

    def announce(self) -> None:
        if self.link:
            self.link.send_status(bytes(self.status))

    def _transmit(self, packet: bytes) -> None:
        if not self.is_active:
            self._dropped["destination_not_active"] += 1
        elif not self.link:
            self._dropped["no_link"] += 1
        elif not self.link.send_packet(packet):
            self._dropped["link_refused"] += 1


class Switch:
    def __init__(self, topology: Topology, capture: Path | None) -> None:
        self.dropped: Counter[str] = Counter()
        self.requests: deque[SaRequest] = deque(maxlen=LOGGED_REQUESTS)
        self._capture = Capture(capture) if capture else None
        self._agent = SimClient(SWITCH_NODE)
        self._hosts = {host: _Port(self, host, adapter) for host, adapter in topology.hosts.items()}
        self._ports = {port.adapter.switch_port: port for port in self._hosts.values()}
        self._unicast: dict[int, int] = {}
        self._multicast: dict[int, int] = {}
        self._groups = Groups()
        self._fault_numbers = itertools.count(1)
        self._polling = asyncio.Lock()
        self._poll_soon = asyncio.Event()

    async def run(self) -> None:
        await asyncio.gather(self._keep_polling(), self._keep_announcing())

    # The way of a packet.

    def _receive(self, source: _Port, payload: bytes) -> None:
        packet = packets.without_padding(payload)
        if packet is None:
            self.dropped["malformed"] += 1
            return
        if self._capture:
            self._capture.write(packet)
        source.inbound.carry(packet)

    def forward(self, source: _Port, packet: bytes) -> None:
        dlid = packets.destination_lid(packet)
        if not source.is_active:
            self.dropped["source_not_active"] += 1
        elif dlid >= packets.FIRST_MULTICAST_LID:
            self._replicate(source, packet, self._multicast.get(dlid, 0))
        elif (number := self._unicast.get(dlid)) is None:
            self.dropped["no_route"] += 1
        elif (destination := self._ports.get(number)) is None:
            source.relay.send(packet)
        elif destination is source:
            self.dropped["own_port"] += 1
        else:
            destination.outbound.carry(packet)

    def _replicate(self, source: _Port, packet: bytes, mask: int) -> None:
        destinations = [port for number, port in self._ports.items() if mask >> number & 1 and port is not source]
        if not destinations:
            self.dropped["no_multicast_route"] += 1
        for destination in destinations:
            destination.outbound.carry(packet)

    def deliver_mad(self, port: _Port, delivery: Delivery, request: SaRequest | None) -> None:
        packet = packets.packet_around(delivery.mad, delivery.slid, delivery.dlid, port.status.sm_sl)
        if request and (request.is_join or request.is_leave):
            self._groups.hold(request, delivery.mad, port.adapter.switch_port, partial(self._originate, port, packet))
            self._poll_soon.set()
        else:
            self._originate(port, packet)

    def _originate(self, port: _Port, packet: bytes) -> None:
        if self._capture:
            self._capture.write(packet)
        port.outbound.carry(packet)

    # Following ibsim.

    async def _keep_announcing(self) -> None:
        while True:
            await asyncio.sleep(STATUS_INTERVAL)
            for port in self._ports.values():
                port.announce()

    async def _keep_polling(self) -> None:
        while True:
            self._poll_soon.clear()
            await self.poll()
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(RAPID_POLL_INTERVAL if self._groups.is_holding else POLL_INTERVAL):
                    await self._poll_soon.wait()

    async def poll(self) -> None:
        """Ports are read before routes, the reverse of OpenSM's order, so a port that turns active has its routes."""
        async with self._polling:
            started = time.monotonic()
            ports = list(self._ports.values())
            statuses = await asyncio.gather(*(tables.read_port(port.relay.client, port.adapter.guid) for port in ports))
            lids = [lid for status in statuses for lid in (status.lid, status.sm_lid)]
            self._unicast, self._multicast = await asyncio.gather(
                tables.read_unicast_table(self._agent, lids),
                tables.read_multicast_table(self._agent, self._groups.mlids))
            for port, status in zip(ports, statuses):
                if status.state != PortState.ACTIVE:
                    self._groups.forget(port.adapter.switch_port)
                port.update(replace(status, reregistrations=port.status.reregistrations))
            self._groups.release(self._multicast, started)

    # What the fabric asks for.

    def attach(self, host: str, device: str) -> None:
        port = self._hosts[host]
        if port.link:
            port.link.close()
        port.link = Link(device, partial(self._receive, port))
        port.announce()

    def statuses(self) -> dict[str, PortStatus]:
        return {host: port.status for host, port in self._hosts.items()}

    def is_routed(self, host: str) -> bool:
        port = self._hosts[host]
        return self._unicast.get(port.status.lid) == port.adapter.switch_port

    def reregister(self, host: str) -> None:
        port = self._hosts[host]
        port.update(replace(port.status, reregistrations=port.status.reregistrations + 1))

    def forget_memberships(self) -> None:
        for number in self._ports:
            self._groups.forget(number)

    def add_fault(self, fault: Fault) -> int:
        number = next(self._fault_numbers)
        for port in self._ports.values():
            port.inbound.add_fault(number, fault)
            port.outbound.add_fault(number, fault)
        return number

    def remove_fault(self, number: int) -> None:
        for port in self._ports.values():
            port.inbound.remove_fault(number)
            port.outbound.remove_fault(number)

    def pause(self, host: str) -> None:
        self._hosts[host].inbound.pause()
        self._hosts[host].outbound.pause()

    def resume(self, host: str) -> None:
        self._hosts[host].outbound.resume()
        self._hosts[host].inbound.resume()

    def drops(self) -> Counter[str]:
        self.dropped["overrun"] += sum(port.link.take_overruns() for port in self._ports.values() if port.link)
        return +self.dropped

    def sa_requests(self) -> list[SaRequest]:
        return list(self.requests)

    def clear_records(self) -> None:
        self.drops()
        self.dropped.clear()
        self.requests.clear()
