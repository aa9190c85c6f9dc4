"""Faults on the links between the hosts and the switch."""
import asyncio
import random
from collections import Counter, deque
from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum
from typing import Literal, get_args

from iblab import packets
from iblab.waiting import LabError

Direction = Literal["from_host", "to_host"]
Kind = Literal["data", "mad", "cm", "rc", "rc_data", "rc_ack"]
Sink = Callable[[bytes], None]

PAUSE_CAPACITY = 4096

_IS_OF_KIND: dict[Kind, Callable[[bytes], bool]] = {
    "data": lambda packet: not packets.is_mad(packet),
    "mad": packets.is_mad,
    "cm": packets.is_cm,
    "rc": packets.is_rc,
    "rc_data": lambda packet: packets.is_rc(packet) and not packets.is_rc_acknowledge(packet),
    "rc_ack": packets.is_rc_acknowledge,
}


class CmAttribute(IntEnum):
    REQ = 0x10
    MRA = 0x11
    REJ = 0x12
    REP = 0x13
    RTU = 0x14
    DREQ = 0x15
    DREP = 0x16


@dataclass(frozen=True, kw_only=True)
class Fault:
    """The first five fields select packets, where None selects all. The next five are probabilities."""

    host: str | None = None
    direction: Direction | None = None
    kind: Kind | None = None
    attribute: int | None = None  # of a MAD
    first: int | None = None  # only so many of those, on each link and in each direction
    drop: float = 0
    hold: float = 0  # until the fault is removed
    duplicate: float = 0
    delay: float = 0
    reorder: float = 0
    seconds: float = 0.05  # a delay's length, and the longest that a reordered packet waits to be overtaken
    seed: int = 0

    def __post_init__(self) -> None:
        if self.direction not in (None, *get_args(Direction)) or self.kind not in (None, *get_args(Kind)):
            raise LabError(f"a fault's direction is one of {get_args(Direction)}, and its kind one of {get_args(Kind)}")
        if not all(0 <= chance <= 1 for chance in (self.drop, self.hold, self.duplicate, self.delay, self.reorder)):
            raise LabError("a fault's probabilities lie between 0 and 1")
        if self.seconds < 0:
            raise LabError("a fault's seconds cannot be negative")

    def selects(self, packet: bytes) -> bool:
        return ((self.kind is None or _IS_OF_KIND[self.kind](packet))
                and (self.attribute is None or self.attribute == packets.mad_attribute(packet)))


class _Stage:
    """One fault on one lane. It has its own generator, so that traffic elsewhere does not change its choices."""

    def __init__(self, fault: Fault, lane: str, drops: Counter[str], onward: Sink) -> None:
        self._fault = fault
        self._random = random.Random(f"{fault.seed} {lane}")
        self._drops = drops
        self.onward = onward
        self._overtaken: tuple[bytes, asyncio.TimerHandle] | None = None
        self._delayed: deque[bytes] = deque()
        self._held: list[bytes] = []
        self._selected = 0
        self._loop = asyncio.get_running_loop()

    def carry(self, packet: bytes) -> None:
        fault = self._fault
        if self._selected == fault.first or not fault.selects(packet):
            self.onward(packet)
            return
        self._selected += 1
        if self._happens(fault.drop):
            self._drops["fault"] += 1
        elif fault.hold and self._happens(fault.hold):
            self._held.append(packet)
        else:
            for _ in range(2 if self._happens(fault.duplicate) else 1):
                self._schedule(packet)

    def release_held(self) -> None:
        for packet in self._held:
            self.onward(packet)

    def _happens(self, probability: float) -> bool:
        return self._random.random() < probability

    def _schedule(self, packet: bytes) -> None:
        delayed, reordered = self._happens(self._fault.delay), self._happens(self._fault.reorder)
        if delayed:
            self._delayed.append(packet)
            self._loop.call_later(self._fault.seconds, lambda: self.onward(self._delayed.popleft()))
        elif reordered and not self._overtaken:
            self._overtaken = packet, self._loop.call_later(self._fault.seconds, self._release_overtaken)
        else:
            self.onward(packet)
            self._release_overtaken()

    def _release_overtaken(self) -> None:
        if self._overtaken:
            (packet, timer), self._overtaken = self._overtaken, None
            timer.cancel()
            self.onward(packet)


class Lane:
    """One direction of one host's link. Packets go through its faults, oldest first, and then to the sink."""

    def __init__(self, host: str, direction: Direction, drops: Counter[str], sink: Sink) -> None:
        self._host = host
        self._direction = direction
        self._drops = drops
        self._sink = sink
        self._stages: dict[int, _Stage] = {}
        self._paused: list[bytes] | None = None
        self.carry: Sink = self._leave

    def add_fault(self, number: int, fault: Fault) -> None:
        if fault.host in (None, self._host) and fault.direction in (None, self._direction):
            self._stages[number] = _Stage(fault, f"{self._host} {self._direction}", self._drops, self._leave)
            self._chain_stages()

    def remove_fault(self, number: int) -> None:
        """What the fault has delayed still arrives, when it is due, and what it has held arrives now."""
        if stage := self._stages.pop(number, None):
            self._chain_stages()
            stage.release_held()

    def pause(self) -> None:
        if self._paused is None:
            self._paused = []

    def resume(self) -> None:
        held, self._paused = self._paused or [], None
        for packet in held:
            self._sink(packet)

    def _chain_stages(self) -> None:
        self.carry = self._leave
        for stage in reversed(self._stages.values()):
            stage.onward, self.carry = self.carry, stage.carry

    def _leave(self, packet: bytes) -> None:
        if self._paused is None:
            self._sink(packet)
        elif len(self._paused) < PAUSE_CAPACITY:
            self._paused.append(packet)
        else:
            self._drops["paused"] += 1
