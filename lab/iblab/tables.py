"""Reads what OpenSM programmed into ibsim's ports and switch."""
import asyncio
import struct
from collections.abc import Iterable
from ipaddress import IPv6Address

from iblab.packets import FIRST_MULTICAST_LID
from iblab.sim_client import SimClient
from iblab.status import PKEY_SLOTS, PortState, PortStatus

_PORT_INFO, _PKEY_TABLE, _UNICAST_TABLE, _MULTICAST_TABLE = 0x15, 0x16, 0x19, 0x1B
_LIDS_PER_BLOCK, _MLIDS_PER_BLOCK = 64, 32
_NO_PORT = 0xFF

# LinkWidthActive (1X, 4X, 8X, 12X) and LinkSpeedActive (SDR, DDR, QDR), to the rate code of a PathRecord.
_RATE_CODES = {(1, 1): 2, (1, 2): 5, (1, 4): 3, (2, 1): 3, (2, 2): 6, (2, 4): 7,
               (4, 1): 6, (4, 2): 7, (4, 4): 9, (8, 1): 4, (8, 2): 8, (8, 4): 10}


async def read_port(adapter: SimClient, guid: int) -> PortStatus:
    info, *pkey_blocks = await asyncio.gather(adapter.read(_PORT_INFO), adapter.read(_PKEY_TABLE, 0),
                                              adapter.read(_PKEY_TABLE, 1))
    prefix, lid, sm_lid, width, state, speed, mtu_and_sl = struct.unpack_from("!8x8sHH11xBB2xBB", info)
    return PortStatus(state=PortState(state & 0x0F), mtu_code=mtu_and_sl >> 4,
                      rate_code=_RATE_CODES[width, speed >> 4], lid=lid, sm_lid=sm_lid, sm_sl=mtu_and_sl & 0x0F,
                      gid=IPv6Address(prefix + guid.to_bytes(8, "big")),
                      pkeys=struct.unpack(f"!{PKEY_SLOTS}H", b"".join(pkey_blocks)))


async def read_unicast_table(switch: SimClient, lids: Iterable[int]) -> dict[int, int]:
    """The output port of each LID, in those blocks of the table that hold `lids`."""
    reads = {block: switch.read(_UNICAST_TABLE, block) for block in {lid // _LIDS_PER_BLOCK for lid in lids}}
    table: dict[int, int] = {}
    for block, read in reads.items():
        table.update((lid, port) for lid, port in enumerate(await read, block * _LIDS_PER_BLOCK) if port != _NO_PORT)
    return table


async def read_multicast_table(switch: SimClient, mlids: Iterable[int]) -> dict[int, int]:
    """The mask of output ports of each MLID, in those blocks of the table that hold `mlids`."""
    blocks = {(mlid - FIRST_MULTICAST_LID) // _MLIDS_PER_BLOCK for mlid in mlids}
    reads = {block: switch.read(_MULTICAST_TABLE, block) for block in blocks}
    table: dict[int, int] = {}
    for block, read in reads.items():
        masks = enumerate(struct.unpack(f"!{_MLIDS_PER_BLOCK}H", await read),
                          FIRST_MULTICAST_LID + block * _MLIDS_PER_BLOCK)
        table.update((mlid, mask) for mlid, mask in masks if mask)
    return table
