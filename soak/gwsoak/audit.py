"""What must hold after a fault. Each check waits until it does, and fails the run when patience ends."""
import time
from collections import Counter
from collections.abc import Callable

from gwsoak import ledger, verdicts
from gwsoak.flows import FLOWS, Flow
from gwsoak.site import Site
from gwsoak.traffic import Traffic


class Audit:
    def __init__(self, site: Site, traffic: Traffic, patience: float) -> None:
        self._site, self._traffic, self._patience = site, traffic, patience
        self._drops_before: Counter[str] = Counter()
        self.slowest_recovery = 0.0, ""

    def after(self, fault: str) -> None:
        began = time.monotonic()
        self._require("recovery", fault, self._site.unrecovered)
        drops = self._site.subject.drops()
        end = self._probe(fault)
        self.slowest_recovery = max(self.slowest_recovery, (time.monotonic() - began, fault))
        with self._traffic.paused():
            self._require("frames", fault, self._balance_frames)
            self._require("packets", fault, lambda: self._balance_packets(end))
        # The packets that are still open were sent after these were read.
        self._drops_before = drops

    def check_pools(self, moment: str) -> None:
        with self._traffic.paused():
            self._require("pools", moment, lambda: verdicts.unreturned(self._site.buffers_in_use()))

    def _require(self, subject: str, fault: str, find_problems: Callable[[], list[str]]) -> None:
        problems: list[str] = []

        def holds() -> bool:
            self._site.fabric.check_health()
            problems[:] = find_problems()
            return not problems

        if not self._site.session.eventually(holds, self._patience):
            raise verdicts.Failure(subject, [f"after {fault}", *problems])

    def _probe(self, fault: str) -> int:
        """Returns the first probe's number once every flow has carried one, which all before it are ahead of."""
        probes: dict[Flow, list[int]] = {flow: [] for flow in FLOWS}
        first, = self._traffic.send(FLOWS[:1])

        def silent_flows() -> list[str]:
            with self._traffic.books() as books:
                for flow, numbers in list(probes.items()):
                    if any(map(books.went_the_whole_way, numbers)):
                        del probes[flow]
                    else:
                        numbers += self._traffic.send([flow])
            return [f"no {flow}" for flow in probes]

        self._require("recovery", fault, silent_flows)
        return first

    def _tapped(self) -> tuple[int, int]:
        with self._traffic.books():
            return (sum(end.frames for end in self._site.near_ends.values()),
                    sum(end.frames for end in self._site.far_ends.values()))

    def _balance_frames(self) -> list[str]:
        offered, left = before = self._tapped()
        ports, missed = self._site.subject.show("ports"), self._site.subject.drops()[ledger.MISSED]
        self.frames = ledger.Frames(offered, sum(port["rx_packets"] for port in ports), missed,
                                    sum(port["tx_packets"] for port in ports), left)
        return self.frames.imbalance() or ([] if self._tapped() == before else ["the wires never fell silent"])

    def _balance_packets(self, end: int) -> list[str]:
        captured = self._traffic.captured_drops()
        with self._traffic.books() as books:
            drops = self._site.subject.drops()
            return verdicts.uncounted(captured, drops) or books.close(end, drops - self._drops_before)
