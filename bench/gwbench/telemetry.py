"""Reads a DPDK program's port counters from outside, so that every program is measured in the same way."""
import json
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from gwbench.errors import BenchError
from gwbench.session import Process, Session

_ANSWER_TIME = 10  # seconds
_FLOWING = 1000  # packets: more than the ARP and MLD that a port sends by itself


class Counter:
    """One of a port's statistics, such as `opackets`."""

    def __init__(self, session: Session, process: Process, link: socket.socket, device: str, field: str) -> None:
        self._session, self._process, self._link, self._field = session, process, link, field
        self._name = device.partition(",")[0]
        self._port: int | None = None

    def _ask(self, command: str) -> Any:
        try:
            self._link.send(command.encode())
            return json.loads(self._link.recv(1 << 16))[command.partition(",")[0]]
        except (OSError, ValueError):
            self._session.sleep(0.5)  # if it has died, this tells how
            raise self._process.failure("no longer answers") from None

    def _find_port(self) -> int | None:
        for port in self._ask("/ethdev/list") or []:
            about = self._ask(f"/ethdev/info,{port}") or {}
            if about.get("name") == self._name and about.get("dev_started"):
                return int(port)
        return None

    def has_port(self) -> bool:
        if self._port is None:
            self._port = self._find_port()
        return self._port is not None

    def read(self) -> int:
        return int(self._ask(f"/ethdev/stats,{self._port}")[self._field])

    def is_flowing(self, patience: float) -> bool:
        start = self.read()
        return self._session.eventually(lambda: self.read() > start + _FLOWING, patience)

    def sample(self, seconds: float) -> float:
        """In Mpps. The clock is read outside the counter, so a delay can only lower the rate."""
        began = time.monotonic()
        before = self.read()
        self._session.sleep(seconds)
        return (self.read() - before) / (time.monotonic() - began) / 1e6


@contextmanager
def counter(session: Session, process: Process, device: str, field: str) -> Iterator[Counter]:
    """Waits until the program has started that device."""
    path = process.folder / "dpdk" / process.instance / "dpdk_telemetry.v2"
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as link:
        link.settimeout(_ANSWER_TIME)
        if not session.eventually(lambda: link.connect_ex(str(path)) == 0):
            raise process.failure("opened no telemetry socket")
        try:
            link.recv(1 << 16)  # the greeting
        except OSError as error:
            session.sleep(0.5)
            raise BenchError(f"{process.title} does not answer: {error}") from None
        opened = Counter(session, process, link, device, field)
        if not session.eventually(opened.has_port):
            raise process.failure(f"did not start the port {device}")
        yield opened
