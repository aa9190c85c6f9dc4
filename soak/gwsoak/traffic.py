"""Keeps the test traffic going, and tells the ledger what the witnesses see."""
import random
import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

from gwsoak import ledger
from gwsoak.flows import FLOWS, LEAST_PAYLOAD, Flow, Sockets, number_in
from gwsoak.site import Site
from gwsoak.witnesses import waiting_in

_TICK = 0.025  # seconds; each flow gets a packet


class Traffic:
    """It has a thread of its own, because the lab's operations block."""

    def __init__(self, site: Site, owner: ExitStack, seed: int) -> None:
        self._site = site
        self._sockets = Sockets(owner, site.hosts)
        self._ledger = ledger.Ledger()
        self._captured_drops: Counter[str] = Counter()
        self._sizes = random.Random(seed)
        self._lock = threading.RLock()
        self._is_paused = False
        self._failure: Exception | None = None
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._run)
        self._thread.start()
        owner.callback(self.stop)

    def stop(self) -> None:
        self._stop.set()
        self._thread.join()

    @contextmanager
    def books(self) -> Iterator[ledger.Ledger]:
        """With all that the witnesses have told so far."""
        with self._lock:
            if self._failure:
                raise self._failure
            self._listen()
            yield self._ledger

    def captured_drops(self) -> Counter[str]:
        """Of any packets."""
        with self.books():
            return self._captured_drops.copy()

    @contextmanager
    def paused(self) -> Iterator[None]:
        with self._lock:
            self._is_paused = True
        try:
            yield
        finally:
            self._is_paused = False

    def send(self, flows: Sequence[Flow], each: int = 1) -> list[int]:
        """Small packets, which fit any way. Returns their numbers."""
        with self._lock:
            return [self._sockets.send(flow, LEAST_PAYLOAD) for _ in range(each) for flow in flows]

    def _run(self) -> None:
        try:
            while not self._stop.wait(_TICK):
                with self._lock:
                    for flow in [] if self._is_paused else FLOWS:
                        self._sockets.send(flow, self._sizes.randint(LEAST_PAYLOAD, flow.largest_payload))
                    self._listen()
        except Exception as error:
            self._failure = error

    def _listen(self) -> None:
        sources = [*((tap.read(), ledger.OFFERED) for tap in self._site.near_ends.values()),
                   *((tap.read(), ledger.LEFT) for tap in self._site.far_ends.values()),
                   *((waiting_in(opened), ledger.DELIVERED) for opened in self._sockets.all)]
        for packets, where in sources:
            for packet in packets:
                if (number := number_in(packet)) is not None:
                    self._ledger.see(number, where)
        for capture in self._site.captures:
            for packet, is_inbound, reason in capture.read():
                if reason:
                    self._captured_drops[reason] += 1
                if (number := number_in(packet)) is None:
                    continue
                if reason:
                    self._ledger.see_drop(number, reason)
                else:
                    self._ledger.see(number, ledger.TAKEN if is_inbound else ledger.SENT)
