"""A client of ibsim, attached to one of its nodes, in ibsim's own socket protocol."""
import asyncio
import itertools
import socket
import struct
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

from iblab import mads
from iblab.waiting import PATIENCE, LabError

_CONTROL = struct.Struct("=IIII64s")  # magic, client, type, length, data
_CLIENT_INFO = struct.Struct("=III32s")  # socket number, QP, whether it takes unsolicited MADs, node
_PACKET = struct.Struct("!H2xH2xIII4xQ256s")  # DLID, SLID, destination QP, source QP, status, length, MAD
_DIRECTED_GET = struct.Struct("!BBBB3xBQH2xI8xHH220x")
_MAGIC = 0xDEADBEEF
_CONNECT = 1
_PERMISSIVE_LID = 0xFFFF
_SMP_DATA = slice(64, 128)
_SMP_STATUS_BITS = 0x7FFF

# The preload shim numbers its sockets by process id, so ours start above the largest there can be.
_socket_numbers = itertools.count(1 << 23)


class Delivery(NamedTuple):
    dlid: int
    slid: int
    mad: bytes
    returned: bool  # our own MAD, for which ibsim found no route or no taker


def _address(name: str) -> str:
    return f"\0sim:{name}\0"


def _connect(node: str, takes_requests: bool) -> socket.socket:
    number = next(_socket_numbers)
    channel = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
    channel.bind(_address(f"in{number}"))
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as control:
        control.settimeout(PATIENCE)
        control.bind(_address(f"ctl{number}"))
        control.connect(_address("ctl"))
        info = _CLIENT_INFO.pack(number, 0, takes_requests, node.encode())
        control.send(_CONTROL.pack(_MAGIC, 0, _CONNECT, len(info), info))
        _, _, reply_type, _, info = _CONTROL.unpack(control.recv(_CONTROL.size))
    if reply_type != _CONNECT:
        raise LabError(f"ibsim refused a client at {node}")
    channel.connect(_address(f"out{_CLIENT_INFO.unpack_from(info)[0]}"))
    channel.setblocking(False)
    return channel


class SimClient:
    """It never blocks, because ibsim serves nobody while one client's socket is full."""

    def __init__(self, node: str, deliver: Callable[[Delivery], None] | None = None) -> None:
        self._deliver = deliver
        self._channel = _connect(node, takes_requests=deliver is not None)
        self._unsent: deque[bytes] = deque()
        self._reads: dict[int, asyncio.Future[bytes]] = {}
        self._transactions = itertools.count(1)
        self._loop = asyncio.get_running_loop()
        self._loop.add_reader(self._channel, self._receive)

    @property
    def backlog(self) -> int:
        return len(self._unsent)

    def send(self, mad: bytes, dlid: int, slid: int, qpn: int) -> None:
        self._unsent.append(_PACKET.pack(dlid, slid, qpn, qpn, 0, len(mad), mad))
        if len(self._unsent) == 1 and not self._flush():
            self._loop.add_writer(self._channel, self._resume_sending)

    def read(self, attribute: int, modifier: int = 0) -> asyncio.Future[bytes]:
        """Gets an attribute from the node's own agent, which works without a link or a LID."""
        transaction = next(self._transactions) & 0xFFFFFFFF
        answer = self._reads[transaction] = self._loop.create_future()
        request = _DIRECTED_GET.pack(1, mads.DIRECTED_ROUTE_CLASS, 1, mads.Method.GET, 0, transaction, attribute,
                                     modifier, _PERMISSIVE_LID, _PERMISSIVE_LID)
        self.send(request, _PERMISSIVE_LID, _PERMISSIVE_LID, qpn=0)
        return answer

    def _flush(self) -> bool:
        try:
            while self._unsent:
                self._channel.send(self._unsent[0])
                self._unsent.popleft()
        except BlockingIOError:
            return False
        return True

    def _resume_sending(self) -> None:
        if self._flush():
            self._loop.remove_writer(self._channel)

    def _receive(self) -> None:
        while True:
            try:
                dlid, slid, _, _, status, _, mad = _PACKET.unpack(self._channel.recv(_PACKET.size))
            except BlockingIOError:
                return
            if mads.class_of(mad) in mads.QP0_CLASSES:
                self._finish_read(mad, failed=status != 0)
            elif self._deliver:
                self._deliver(Delivery(dlid, slid, mad, returned=status != 0))

    def _finish_read(self, mad: bytes, failed: bool) -> None:
        answer = self._reads.pop(mads.transaction_of(mad) & 0xFFFFFFFF, None)
        if answer is None or answer.cancelled():
            return
        if failed or mads.status_of(mad) & _SMP_STATUS_BITS:
            answer.set_exception(LabError(f"ibsim refused to tell attribute 0x{mad[16:18].hex()}"))
        else:
            answer.set_result(mad[_SMP_DATA])
