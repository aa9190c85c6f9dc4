"""The fields of management datagrams that the relay reads, and its record of a request to the SA."""
import struct
import time
from dataclasses import dataclass
from enum import IntEnum
from ipaddress import IPv6Address

SA_CLASS = 0x03
DIRECTED_ROUTE_CLASS = 0x81
QP0_CLASSES = (0x01, DIRECTED_ROUTE_CLASS)
_RESPONSE = 0x80
_SA_RECORD = 56


class Method(IntEnum):
    GET = 0x01
    SET = 0x02
    GET_TABLE = 0x12
    DELETE = 0x15


class Attribute(IntEnum):
    CLASS_PORT_INFO = 0x01
    INFORM_INFO = 0x03
    PATH_RECORD = 0x35
    MC_MEMBER_RECORD = 0x38


def class_of(mad: bytes) -> int:
    return mad[1]


def is_response(mad: bytes) -> bool:
    return bool(mad[3] & _RESPONSE)


def status_of(mad: bytes) -> int:
    return int.from_bytes(mad[4:6], "big")


def transaction_of(mad: bytes) -> int:
    return int.from_bytes(mad[8:16], "big")


def with_transaction(mad: bytes, transaction: int) -> bytes:
    return mad[:8] + transaction.to_bytes(8, "big") + mad[16:]


def group_in(member_mad: bytes) -> tuple[bytes, int]:
    """The MGID and the MLID."""
    mgid, mlid = struct.unpack_from("!16s20xH", member_mad, _SA_RECORD)
    return mgid, mlid


@dataclass(slots=True)
class SaRequest:
    time: float  # time.monotonic()
    host: str
    method: int
    attribute: int
    transaction: int
    gid: IPv6Address | None = None  # a path's DGID, or a group's MGID
    pkey: int | None = None
    join_state: int | None = None
    status: int | None = None  # of the SA's answer, once there is one

    @classmethod
    def parse(cls, host: str, mad: bytes) -> "SaRequest":
        request = cls(time.monotonic(), host, mad[3], int.from_bytes(mad[16:18], "big"), transaction_of(mad))
        if request.attribute == Attribute.PATH_RECORD:
            gid, request.pkey = struct.unpack_from("!8x16s26xH", mad, _SA_RECORD)
            request.gid = IPv6Address(gid)
        elif request.attribute == Attribute.MC_MEMBER_RECORD:
            gid, request.pkey, scope_and_state = struct.unpack_from("!16s24xH6xB", mad, _SA_RECORD)
            request.gid, request.join_state = IPv6Address(gid), scope_and_state & 0x0F
        return request

    @property
    def is_join(self) -> bool:
        return self.attribute == Attribute.MC_MEMBER_RECORD and self.method == Method.SET

    @property
    def is_leave(self) -> bool:
        return self.attribute == Attribute.MC_MEMBER_RECORD and self.method == Method.DELETE

    @property
    def is_path_query(self) -> bool:
        return self.attribute == Attribute.PATH_RECORD
