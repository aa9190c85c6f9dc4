"""The subject's books: every frame by count, and every numbered packet by its number."""
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

# Where a packet was seen: on a wire to the subject, in its capture coming in and going out, on a wire from it,
# and by the socket that it was for.
OFFERED, TAKEN, SENT, LEFT, DELIVERED = (1 << bit for bit in range(5))
WHOLE_WAY = OFFERED | TAKEN | SENT | LEFT | DELIVERED

MISSED, CONNECTION_LOST = "device_rx_missed", "connection_lost"  # the drops that are counted and not captured
OUT = "out"
_INVENTED, _UNSENT = "came from no wire", "were sent and never left"


def _complaint(fate: str, counted: Mapping[str, int]) -> str:
    if fate in (_INVENTED, _UNSENT):
        return fate
    what = {MISSED: "were never received", CONNECTION_LOST: "vanished in the subject"}.get(fate, "were dropped")
    return f"{what}, but {fate} rose by {counted.get(fate, 0)}"


@dataclass(frozen=True)
class Frames:
    """Of every kind, over all ports."""
    offered: int  # by the taps
    received: int  # by the subject's counters
    missed: int
    sent: int
    left: int  # by the taps

    def imbalance(self) -> list[str]:
        problems = []
        if self.offered != self.received + self.missed:
            problems.append(f"{self.offered} frames came, but {self.received} were received and {self.missed} missed")
        if self.sent != self.left:
            problems.append(f"{self.sent} frames were sent, but {self.left} left")
        return problems


@dataclass
class Ledger:
    fates: Counter[str] = field(default_factory=Counter)  # of the closed packets: OUT, or why not
    _seen: dict[int, int] = field(default_factory=dict)
    _reasons: dict[int, str] = field(default_factory=dict)
    _closed: bytearray = field(default_factory=bytearray)  # by number, as a connection may repeat a packet later

    def see(self, number: int, where: int) -> None:
        if number >= len(self._closed):
            self._closed.extend(bytes(number + 1 - len(self._closed)))
        if not self._closed[number]:
            self._seen[number] = self._seen.get(number, 0) | where

    def see_drop(self, number: int, reason: str) -> None:
        self.see(number, 0)
        if not self._closed[number]:
            self._reasons[number] = reason

    def went_the_whole_way(self, number: int) -> bool:
        return self._seen.get(number) == WHOLE_WAY

    def close(self, end: int, counted: Mapping[str, int]) -> list[str]:
        """Closes the packets below `end`, unless that leaves problems. `counted` has the rise of each counter."""
        fates: dict[str, list[int]] = {}
        for number, seen in self._seen.items():
            if number < end:
                fates.setdefault(self._fate(number, seen), []).append(number)
        problems = [f"{len(numbers)} packets, such as number {min(numbers)}, {_complaint(fate, counted)}"
                    for fate, numbers in fates.items() if fate != OUT and len(numbers) > counted.get(fate, 0)]
        if not problems:
            for fate, numbers in fates.items():
                self.fates[fate] += len(numbers)
                for number in numbers:
                    self._closed[number] = True
                    del self._seen[number]
                    self._reasons.pop(number, None)
        return problems

    def _fate(self, number: int, seen: int) -> str:
        if not seen & OFFERED:
            return _INVENTED
        if seen & LEFT:
            return OUT
        if number in self._reasons:
            return self._reasons[number]
        return _UNSENT if seen & SENT else CONNECTION_LOST if seen & TAKEN else MISSED
