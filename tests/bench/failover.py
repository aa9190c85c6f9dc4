"""How long traffic stops when the master of a redundant pair is killed, drained or stopped.

    sudo ISTHMUS=build/isthmus /usr/bin/python3 tests/bench/failover.py

Two gateways with 100 ms advertisements stand between a Linux host and a RoCE fabric, which has a third gateway and a
host behind it. Four flows, one each way in each IP version, send a datagram every millisecond. A run's outage is the
longest time between two arrivals of any flow. The backup has the default priority, and starts each run knowing no
neighbour. `moved` is the time from the start of `isthmus drain` until it has seen the peer take over.

It fails if traffic does not come back. A missed goal is only reported.
"""
import socket
import statistics
import struct
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from command_line import begin, number

TESTS = Path(__file__).resolve().parents[1]
sys.path += [str(TESTS / "cluster"), str(TESTS / "system")]

from failover_pair import Pair, drain, family_of, group  # noqa: E402
from harness.gateway import Gateway  # noqa: E402
from harness.lab import Lab  # noqa: E402
from harness.namespace import Namespace  # noqa: E402
from harness.site import lan_addresses  # noqa: E402

PERIOD, BEFORE, AFTER = 0.001, 0.3, 1.5  # seconds
SO_TIMESTAMPNS, SO_RCVBUFFORCE = 35, 33
TIMESPEC = struct.Struct("ll")


class Event(NamedTuple):
    name: str
    cause: Callable[[Gateway], object]
    goal: float  # seconds


def drain_or_fail(gateway: Gateway) -> None:
    result = drain(gateway)
    assert result.returncode == 0, result.stderr


EVENTS = Event("kill -9", Gateway.kill, 1), Event("drain", drain_or_fail, 0.1), Event("SIGTERM", Gateway.stop, 0.1)


class Flow:
    """The kernel keeps what arrives, with the time, until the run is over."""

    def __init__(self, lab: Lab, source: Namespace, destination: Namespace, address: str) -> None:
        self._sender = lab.enter_context(source.socket(family_of(address), socket.SOCK_DGRAM))
        self._receiver = lab.enter_context(destination.socket(family_of(address), socket.SOCK_DGRAM))
        self._receiver.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, 1 << 26)
        self._receiver.setsockopt(socket.SOL_SOCKET, SO_TIMESTAMPNS, 1)
        self._receiver.bind((address, 0))
        self._receiver.setblocking(False)
        self._destination = self._receiver.getsockname()
        self.sent = 0

    def send(self) -> None:
        self._sender.sendto(b"%d" % self.sent, self._destination)
        self.sent += 1

    def arrivals(self) -> dict[int, float]:
        """The time of each datagram's first copy, by its number."""
        times: dict[int, float] = {}
        while True:
            try:
                data, [(_, _, stamp)], _, _ = self._receiver.recvmsg(32, socket.CMSG_SPACE(TIMESPEC.size))
            except BlockingIOError:
                return times
            seconds, nanoseconds = TIMESPEC.unpack(stamp)
            times.setdefault(int(data), seconds + nanoseconds / 1e9)


def send_while(flows: list[Flow], condition: Callable[[], bool]) -> None:
    while condition():
        for flow in flows:
            flow.send()
        time.sleep(PERIOD)


def send_for(flows: list[Flow], seconds: float) -> None:
    end = time.monotonic() + seconds
    send_while(flows, lambda: time.monotonic() < end)


def measure(lab: Lab, pair: Pair, event: Event) -> float:
    """Prints one run, and returns its outage in seconds."""
    pair.settle().assert_forwards_by(pair.first)
    with lab.nested() as run, ThreadPoolExecutor(1) as background:
        flows = [Flow(run, pair.host, pair.far.host, address) for address in pair.far.host_address.values()]
        flows += [Flow(run, pair.far.host, pair.host, address) for address in lan_addresses(2).values()]
        send_for(flows, BEFORE)
        start = time.monotonic()
        caused = background.submit(event.cause, pair.first)
        send_while(flows, lambda: not caused.done())
        took = time.monotonic() - start
        caused.result()
        send_for(flows, AFTER)
        time.sleep(0.1)  # for the last ones to arrive
        arrivals = [flow.arrivals() for flow in flows]
    assert all(flow.sent - 1 in seen for flow, seen in zip(flows, arrivals)), "traffic has not come back"
    outage = max(later - earlier for times in (sorted(seen.values()) for seen in arrivals)
                 for earlier, later in zip(times, times[1:]))
    sent = sum(flow.sent for flow in flows)
    print(f"{event.name}: outage {outage * 1000:.1f} ms, {sent - sum(map(len, arrivals))} of {sent} lost"
          + (f", moved in {took * 1000:.0f} ms" if event.cause is drain_or_fail else ""), flush=True)
    for gateway in pair.first, pair.second:
        if gateway.process is not None:
            gateway.stop()
    return outage


def main() -> int:
    runs = begin(__doc__, runs=number(5)).runs
    with tempfile.TemporaryDirectory() as folder, Lab(Path(folder)) as lab:
        pair = Pair(lab, group(interval="100ms"))
        for event in EVENTS:
            outages = [measure(lab, pair, event) for _ in range(runs)]
            median, worst = statistics.median(outages), max(outages)
            print(f"{event.name}: median {median * 1000:.1f} ms, worst {worst * 1000:.1f} ms: "
                  f"the goal of {event.goal * 1000:.0f} ms is {'met' if worst < event.goal else 'missed'}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
