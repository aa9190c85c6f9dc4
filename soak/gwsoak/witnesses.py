"""Those who see the subject's packets: the kernel on each wire, and `isthmus capture`."""
import fcntl
import os
import socket
import struct
from collections.abc import Iterator
from contextlib import ExitStack

from gwbench.errors import BenchError

from gwsoak import gateway
from gwsoak.session import Namespace, SoakSession

_ALL_PROTOCOLS, _SOL_PACKET, _PACKET_STATISTICS, _PACKET_IGNORE_OUTGOING = 3, 263, 6, 23
_SNAP = 256  # reaches the number behind any headers
_PACKET_BLOCK, _COMMENT, _FLAGS, _LOST_BEFORE = 6, 1, 2, 4
_INBOUND = 1


def enlarge(opened: socket.socket) -> None:
    """So that nothing is lost while we wait for a CPU."""
    receive_buffer_by_force = 33
    opened.setsockopt(socket.SOL_SOCKET, receive_buffer_by_force, 256 << 20)


def waiting_in(opened: socket.socket) -> Iterator[bytes]:
    while True:
        try:
            yield opened.recv(_SNAP, socket.MSG_DONTWAIT)
        except BlockingIOError:
            return
        except OSError:  # told once, when the device goes down
            continue


class Tap:
    """Sees the frames that arrive at a device, and sends others from it."""

    def __init__(self, owner: ExitStack, namespace: Namespace, device: str) -> None:
        self.namespace, self.device = namespace, device
        self.frames = 0
        self._socket = owner.enter_context(namespace.socket(socket.AF_PACKET, socket.SOCK_RAW))
        self._socket.setsockopt(_SOL_PACKET, _PACKET_IGNORE_OUTGOING, 1)
        enlarge(self._socket)
        self._socket.bind((device, _ALL_PROTOCOLS))

    def read(self) -> Iterator[bytes]:
        for frame in waiting_in(self._socket):
            self.frames += 1
            yield frame
        if struct.unpack("II", self._socket.getsockopt(_SOL_PACKET, _PACKET_STATISTICS, 8))[1]:
            raise BenchError(f"the tap on {self.device} fell behind, so the books cannot be kept")

    def send(self, frame: bytes) -> None:
        self._socket.send(frame)


class Capture:
    def __init__(self, session: SoakSession, owner: ExitStack, instance: str, *options: str) -> None:
        path = session.new_folder() / "pipe"
        os.mkfifo(path)
        self._pipe = owner.enter_context(open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb", buffering=0))
        fcntl.fcntl(self._pipe, fcntl.F_SETPIPE_SZ, 1 << 20)
        self._unread = b""
        self._process = session.start(owner, f"the capture with {' '.join(options)}", [
            gateway.program(), "capture", "--instance", instance, *options, "-s", str(_SNAP), "-w", path,
            "--buffer-size", "64M"])

    def has_begun(self) -> bool:
        self._unread += self._pipe.read() or b""
        return bool(self._unread)

    def read(self) -> Iterator[tuple[bytes, bool, str]]:
        """Each packet, whether it came in, and why it was dropped, if it was."""
        data, start = self._unread + (self._pipe.read() or b""), 0
        while len(data) >= start + 8:
            kind, size = struct.unpack_from("II", data, start)
            if len(data) < start + size:
                break
            if kind == _PACKET_BLOCK:
                yield self._parse(data[start:start + size - 4])
            start += size
        self._unread = data[start:]

    def _parse(self, block: bytes) -> tuple[bytes, bool, str]:
        size, = struct.unpack_from("I", block, 20)
        options, start = {}, 28 + size + -size % 4
        while start < len(block):
            code, length = struct.unpack_from("HH", block, start)
            options[code] = block[start + 4:start + 4 + length]
            start += 4 + length + -length % 4
        if _LOST_BEFORE in options:
            raise BenchError(f"{self._process.title} fell behind, so the books cannot be kept")
        reason = options[_COMMENT].split()[1].decode() if _COMMENT in options else ""
        return block[28:28 + size], struct.unpack("I", options[_FLAGS])[0] & 3 == _INBOUND, reason
