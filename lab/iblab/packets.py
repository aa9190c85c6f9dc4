"""As much of a native InfiniBand packet as a switch and a manager's adapter look at."""
import struct
import zlib

LRH_SIZE, GRH_SIZE, BTH_SIZE, DETH_SIZE, MAD_SIZE, ICRC_SIZE, VCRC_SIZE = 8, 40, 12, 8, 256, 4, 2
FIRST_MULTICAST_LID = 0xC000
DEFAULT_PKEY = 0xFFFF
PARTITION_BITS = 0x7FFF
GSI_QPN = 1
GSI_QKEY = 0x80010000

_NEXT_IS_BTH, _NEXT_IS_GRH = 2, 3
_RC_ACKNOWLEDGE, _FIRST_UC_OPCODE, _UD_SEND_ONLY = 0x11, 0x20, 0x64
_CM_CLASS = b"\x07"
_MAD_HEADERS = struct.Struct("!BBHHH" "BxHII" "II")


def _vcrc_of_byte(value: int) -> int:
    for _ in range(8):
        value = value >> 1 ^ (0xD008 if value & 1 else 0)
    return value


_VCRC_TABLE = [_vcrc_of_byte(value) for value in range(256)]


def _bth_offset(packet: bytes) -> int:
    return LRH_SIZE + GRH_SIZE if packet[1] & 3 == _NEXT_IS_GRH else LRH_SIZE


def _with_crcs(body: bytes) -> bytes:
    invariant = bytearray(body)
    bth = _bth_offset(body)
    if bth == LRH_SIZE:
        invariant[0] |= 0xF0  # the virtual lane
    else:
        invariant[:LRH_SIZE + 4] = b"\xff" * LRH_SIZE + bytes([body[LRH_SIZE] | 0x0F]) + b"\xff" * 3
        invariant[LRH_SIZE + 7] = 0xFF  # the hop limit
    invariant[bth + 4] = 0xFF
    body += zlib.crc32(invariant).to_bytes(ICRC_SIZE, "little")
    vcrc = 0xFFFF
    for byte in body:
        vcrc = vcrc >> 8 ^ _VCRC_TABLE[(vcrc ^ byte) & 0xFF]
    return body + (vcrc ^ 0xFFFF).to_bytes(VCRC_SIZE, "little")


def without_padding(payload: bytes) -> bytes | None:
    """The packet in an Ethernet payload, or None if its LRH does not describe one."""
    if len(payload) < LRH_SIZE or payload[1] & 3 < _NEXT_IS_BTH:
        return None
    size = 4 * ((payload[4] & 7) << 8 | payload[5]) + VCRC_SIZE
    if not _bth_offset(payload) + BTH_SIZE + ICRC_SIZE + VCRC_SIZE <= size <= len(payload):
        return None
    return payload[:size]


def destination_lid(packet: bytes) -> int:
    return packet[2] << 8 | packet[3]


def source_lid(packet: bytes) -> int:
    return packet[6] << 8 | packet[7]


def is_mad(packet: bytes) -> bool:
    bth = _bth_offset(packet)
    return packet[bth] == _UD_SEND_ONLY and int.from_bytes(packet[bth + 5:bth + 8], "big") == GSI_QPN


def is_cm(packet: bytes) -> bool:
    return is_mad(packet) and mad_in(packet)[1:2] == _CM_CLASS


def mad_attribute(packet: bytes) -> int | None:
    return int.from_bytes(mad_in(packet)[16:18], "big") if is_mad(packet) else None


def is_rc(packet: bytes) -> bool:
    return packet[_bth_offset(packet)] < _FIRST_UC_OPCODE


def is_rc_acknowledge(packet: bytes) -> bool:
    return packet[_bth_offset(packet)] == _RC_ACKNOWLEDGE


def objection_to_mad(packet: bytes) -> str | None:
    """Why the manager's adapter would drop the packet, if it would."""
    bth = _bth_offset(packet)
    if _with_crcs(packet[:-ICRC_SIZE - VCRC_SIZE]) != packet:
        return "bad_crc"
    if not is_mad(packet) or len(packet) != bth + BTH_SIZE + DETH_SIZE + MAD_SIZE + ICRC_SIZE + VCRC_SIZE:
        return "not_a_mad"
    pkey, qkey = struct.unpack_from("!2xH8xI", packet, bth)
    if pkey & PARTITION_BITS != DEFAULT_PKEY & PARTITION_BITS:
        return "bad_pkey"
    if qkey != GSI_QKEY:
        return "bad_qkey"
    return None if source_lid(packet) else "malformed"


def mad_in(packet: bytes) -> bytes:
    start = _bth_offset(packet) + BTH_SIZE + DETH_SIZE
    return packet[start:start + MAD_SIZE]


def packet_around(mad: bytes, slid: int, dlid: int, sl: int) -> bytes:
    words = (_MAD_HEADERS.size + MAD_SIZE + ICRC_SIZE) // 4
    headers = _MAD_HEADERS.pack(0, sl << 4 | _NEXT_IS_BTH, dlid, words, slid,
                                _UD_SEND_ONLY, DEFAULT_PKEY, GSI_QPN, 0,
                                GSI_QKEY, GSI_QPN)
    return _with_crcs(headers + mad)
