"""The test traffic: numbered UDP datagrams between the hosts, over each link, in each IP version and direction."""
import socket
from contextlib import ExitStack, suppress
from typing import NamedTuple

from gwsoak import layout
from gwsoak.session import Namespace
from gwsoak.witnesses import enlarge

_PORT = 9000
_MARK = b"isthmus-soak"
_NUMBER_SIZE = 6
LEAST_PAYLOAD = len(_MARK) + _NUMBER_SIZE
# The size of the IP and UDP headers, and the EtherType before them.
_FORMS = (28, b"\x08\x00"), (48, b"\x86\xdd")
# No host fragments, or learns a path MTU, so a packet is the same one all the way.
_PROBE_THE_MTU = {4: (socket.IPPROTO_IP, 10, 3), 6: (socket.IPPROTO_IPV6, 23, 3)}


class Flow(NamedTuple):
    link: layout.Link
    version: int
    side: int  # of the sender

    def __str__(self) -> str:
        return f"IPv{self.version} over {self.link.name} from the {layout.NAMES[self.side]}'s host"

    @property
    def largest_payload(self) -> int:
        return (layout.LAN_MTU if self.link.is_connected else 2044) - 48


FLOWS = [Flow(link, version, side) for link in layout.LINKS for version in layout.VERSIONS for side in layout.SIDES]


def number_in(data: bytes) -> int | None:
    """Of a payload, or of a frame in any framing. A packet that an ICMP error only quotes has none."""
    start = data.find(_MARK)
    if start == 0 or start > 0 and any(data.endswith((ether_type, ether_type + b"\0\0"), 0, max(start - headers, 0))
                                       for headers, ether_type in _FORMS):
        return int.from_bytes(data[start + len(_MARK):start + LEAST_PAYLOAD], "big")
    return None


class Sockets:
    def __init__(self, owner: ExitStack, hosts: list[Namespace]) -> None:
        self.sent = 0
        self._of: dict[Flow, socket.socket] = {}
        for flow in FLOWS:
            family = socket.AF_INET if flow.version == 4 else socket.AF_INET6
            opened = self._of[flow] = owner.enter_context(hosts[flow.side].socket(family, socket.SOCK_DGRAM))
            opened.setsockopt(*_PROBE_THE_MTU[flow.version])
            enlarge(opened)
            opened.bind((layout.host_address(flow.side, flow.version, flow.link), _PORT))
        self.all = list(self._of.values())

    def send(self, flow: Flow, size: int) -> int:
        """Returns the packet's number."""
        payload = (_MARK + self.sent.to_bytes(_NUMBER_SIZE, "big")).ljust(size, b"\0")
        self.sent += 1
        with suppress(OSError):  # its link is down; only what reaches a wire enters the books
            self._of[flow].sendto(payload, socket.MSG_DONTWAIT,
                                  (layout.host_address(1 - flow.side, flow.version, flow.link), _PORT))
        return self.sent - 1
