"""Ethernet frames on a packet socket."""
import errno
import select
import socket
import struct
import threading
import time
from contextlib import contextmanager, suppress
from typing import NamedTuple

from scapy.layers.l2 import Ether

from harness.waiting import PATIENCE

ETH_P_ALL, ETH_P_8021Q = 0x0003, 0x8100
SO_RCVBUFFORCE, SOL_PACKET, PACKET_AUXDATA = 33, 263, 8
TP_STATUS_VLAN_VALID = 0x10
AUXDATA = struct.Struct("IIIHHHH")


def octets(address):
    return bytes.fromhex(address.replace(":", ""))


class Frame(NamedTuple):
    destination: str
    source: str
    type: int
    payload: bytes
    vlan: int | None = None
    priority: int = 0

    @classmethod
    def parse(cls, data):
        return cls(data[:6].hex(":"), data[6:12].hex(":"), int.from_bytes(data[12:14], "big"), data[14:])

    @property
    def is_multicast(self):
        return bool(octets(self.destination)[0] & 1)

    def __bytes__(self):
        tag = b"" if self.vlan is None else struct.pack("!HH", ETH_P_8021Q, self.priority << 13 | self.vlan)
        return octets(self.destination) + octets(self.source) + tag + struct.pack("!H", self.type) + self.payload

    def __str__(self):
        return f"{self.source} > {self.destination} {Ether(bytes(self)).summary()} {self.payload[:112].hex()}"


class Wire:
    """Sends on a device, and keeps what passes there until a test asks for it."""

    def __init__(self, namespace, device):
        self.device = device
        self._kept = []
        self._socket = namespace.socket(socket.AF_PACKET, socket.SOCK_RAW)
        self._socket.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, 1 << 25)
        self._socket.setsockopt(SOL_PACKET, PACKET_AUXDATA, 1)
        self._socket.bind((device, ETH_P_ALL))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._socket.close()

    def send(self, *frames):
        for data in [bytes(frame) for frame in frames]:
            self._socket.send(data)

    @contextmanager
    def repeating(self, frame, seconds_apart):
        """Sends the frame over and over, until the block ends."""
        data, is_over = bytes(frame), threading.Event()

        def repeat():
            while not is_over.wait(seconds_apart):
                self.send(data)

        sender = threading.Thread(target=repeat)
        sender.start()
        try:
            yield
        finally:
            is_over.set()
            sender.join()

    def clear(self):
        self.take_all(lambda frame: frame)

    def take_all(self, read):
        """The true values of `read(frame)` for the frames so far, in order. The other frames are kept."""
        while self._receive(timeout=0):
            pass
        values = [read(frame) for frame in self._kept]
        self._kept = [frame for frame, value in zip(self._kept, values) if not value]
        return [value for value in values if value]

    def take(self, read, what):
        """Waits for the first true value of `read(frame)`. The other frames are kept."""
        __tracebackhide__ = True
        deadline = time.monotonic() + PATIENCE
        index = 0
        while index < len(self._kept) or (time.monotonic() < deadline and self._receive(deadline - time.monotonic())):
            if value := read(self._kept[index]):
                del self._kept[index]
                return value
            index += 1
        others = "".join(f"\n  {frame}" for frame in self._kept[-12:])
        raise AssertionError(f"waited in vain on {self.device} for {what}; the last other frames:{others or ' none'}")

    def stream(self, describe):
        """The bytes of each frame from now on, quickly. `describe()` says what the reader still waits for."""
        deadline = time.monotonic() + PATIENCE
        with suppress(TimeoutError):
            while time.monotonic() < deadline:
                yield self._socket.recv(1 << 14)
        raise AssertionError(f"waited in vain on {self.device} for {describe()}")

    def _receive(self, timeout):
        if not select.select([self._socket], [], [], max(timeout, 0))[0]:
            return False
        try:
            data, [(_, _, auxiliary)], _, _ = self._socket.recvmsg(1 << 16, socket.CMSG_SPACE(AUXDATA.size))
        except OSError as error:
            if error.errno != errno.ENETDOWN:  # reported once after the device was down
                raise
            return self._receive(timeout)
        frame = Frame.parse(data)
        # The kernel has taken the tag out of the frame.
        status, *_, tag, _ = AUXDATA.unpack(auxiliary)
        self._kept.append(frame._replace(vlan=tag & 0xFFF, priority=tag >> 13) if status & TP_STATUS_VLAN_VALID
                          else frame)
        return True
