"""The switch's end of the Ethernet link to a host."""
import asyncio
import socket
import struct
from collections.abc import Callable

PACKET_TYPE, STATUS_TYPE = 0x88B5, 0x88B6
MTU = 2200

_ADDRESSES = bytes.fromhex("ffffffffffff 020000000000")
_PACKET_HEADER = _ADDRESSES + PACKET_TYPE.to_bytes(2, "big")
_STATUS_HEADER = _ADDRESSES + STATUS_TYPE.to_bytes(2, "big")
_HEADER_SIZE = len(_PACKET_HEADER)
_SO_SNDBUFFORCE, _SO_RCVBUFFORCE, _SOL_PACKET, _PACKET_STATISTICS = 32, 33, 263, 6
_BUFFER_SIZE = 32 << 20
_LARGEST_FRAME = 8400  # more than an LRH can describe
_BURST = 64  # then the other links and ibsim get their turn


class Link:
    def __init__(self, device: str, receive: Callable[[bytes], None]) -> None:
        self._receive = receive
        self._socket = socket.socket(socket.AF_PACKET, socket.SOCK_RAW | socket.SOCK_NONBLOCK)
        for option in _SO_SNDBUFFORCE, _SO_RCVBUFFORCE:
            self._socket.setsockopt(socket.SOL_SOCKET, option, _BUFFER_SIZE)
        self._socket.bind((device, PACKET_TYPE))
        asyncio.get_running_loop().add_reader(self._socket, self._read_burst)

    def close(self) -> None:
        asyncio.get_running_loop().remove_reader(self._socket)
        self._socket.close()

    def send_packet(self, packet: bytes) -> bool:
        return self._send(_PACKET_HEADER + packet)

    def send_status(self, status: bytes) -> None:
        self._send(_STATUS_HEADER + status)

    def take_overruns(self) -> int:
        """How many frames the kernel has dropped for want of buffer, since the last call."""
        overruns: int = struct.unpack("II", self._socket.getsockopt(_SOL_PACKET, _PACKET_STATISTICS, 8))[1]
        return overruns

    def _send(self, frame: bytes) -> bool:
        try:
            self._socket.send(frame)
        except OSError:  # the host's end is full, down or gone
            return False
        return True

    def _read_burst(self) -> None:
        for _ in range(_BURST):
            try:
                frame = self._socket.recv(_LARGEST_FRAME)
            except OSError:  # empty, or the device went away with the host's namespace
                return
            self._receive(frame[_HEADER_SIZE:])
