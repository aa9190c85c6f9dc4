"""Faults on the links between the hosts and the switch."""
import asyncio
import random
from collections import Counter, deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, get_args

from iblab.packets import is_mad
from iblab.waiting import LabError

Direction = Literal["from_host", "to_host"]
Kind = Literal["data", "mad"]
Sink = Callable[[bytes], None]

PAUSE_CAPACITY = 4096


@dataclass(frozen=True, kw_only=True)
class Fault:
    """The first three fields select packets, where None selects all. The next four are probabilities."""

    host: str | None = None
    direction: Direction | None = None
    kind: Kind | None = None
    drop: float = 0
    duplicate: float = 0
    delay: float = 0
    reorder: float = 0
    seconds: float = 0.05  # a delay's length, and the longest that a reordered packet waits to be overtaken
    seed: int = 0

    def __post_init__(self) -> None:
        if self.direction not in (None, *get_args(Direction)) or self.kind not in (None, *get_args(Kind)):
            raise LabError(f"a fault's direction is one of {get_args(Direction)}, and its kind one of {get_args(Kind)}")
        if not all(0 <= chance <= 1 for chance in (self.drop, self.duplicate, self.delay, self.reorder)):
            raise LabError("a fault's probabilities lie between 0 and 1")
        if self.seconds < 0:
            raise LabError("a fault's seconds cannot be negative")


class _Stage:
    """One fault on one lane. It has its own generator, so that traffic elsewhere does not change its choices."""

    def __init__(self, fault: Fault, lane: str, drops: Counter[str], onward: Sink) -> None:
        self._fault = fault
        self._random = random.Random(f"{fault.seed} {lane}")
        self._drops = drops
        self.onward = onward
        self._overtaken: tuple[bytes, asyncio.TimerHandle] | None = None
        self._delayed: deque[bytes] = deque()
        self._loop = asyncio.get_running_loop()

    def carry(self, packet: bytes) -> None:
        fault = self._fault
        if fault.kind and is_mad(packet) != (fault.kind == "mad"):
            self.onward(packet)
        elif self._happens(fault.drop):
            self._drops["fault"] += 1
        else:
            for _ in range(2 if self._happens(fault.duplicate) else 1):
                self._schedule(packet)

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
        """What the fault has delayed still arrives, when it is due."""
        self._stages.pop(number, None)
        self._chain_stages()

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
