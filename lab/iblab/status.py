"""The port status, which stands in for a host's subnet management agent."""
import struct
from dataclasses import dataclass
from enum import IntEnum
from ipaddress import IPv6Address

from iblab.packets import PARTITION_BITS

VERSION = 1
PKEY_SLOTS = 64
_LAYOUT = struct.Struct(f"!BBBBHHBB6x16s{PKEY_SLOTS}H")


class PortState(IntEnum):
    DOWN = 1
    INIT = 2
    ARMED = 3
    ACTIVE = 4


@dataclass(frozen=True)
class PortStatus:
    state: PortState = PortState.DOWN
    mtu_code: int = 0
    rate_code: int = 0
    lid: int = 0
    sm_lid: int = 0
    sm_sl: int = 0
    reregistrations: int = 0
    gid: IPv6Address = IPv6Address(0)
    pkeys: tuple[int, ...] = (0,) * PKEY_SLOTS

    @property
    def guid(self) -> int:
        return int.from_bytes(self.gid.packed[8:], "big")

    def is_active_in(self, pkey: int) -> bool:
        """As a full or a limited member."""
        return self.state == PortState.ACTIVE and any(own and not (own ^ pkey) & PARTITION_BITS for own in self.pkeys)

    def __bytes__(self) -> bytes:
        return _LAYOUT.pack(VERSION, self.state, self.mtu_code, self.rate_code, self.lid, self.sm_lid, self.sm_sl,
                            self.reregistrations % 256, self.gid.packed, *self.pkeys)
