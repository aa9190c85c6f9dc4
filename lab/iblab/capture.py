"""A pcap file of ERF records, which is how Wireshark reads native InfiniBand."""
import struct
import time
from pathlib import Path

_LINKTYPE_ERF = 197
_ERF_INFINIBAND = 21
_ERF_VARYING_LENGTH = 0x04
_FILE_HEADER = struct.pack("<IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, 0xFFFF, _LINKTYPE_ERF)
_ERF_HEADER_SIZE = 16


class Capture:
    """Unbuffered, so that the file can be read while the fabric runs."""

    def __init__(self, path: Path) -> None:
        self._file = path.open("wb", buffering=0)
        self._file.write(_FILE_HEADER)

    def write(self, packet: bytes) -> None:
        seconds, nanoseconds = divmod(time.time_ns(), 10**9)
        size = _ERF_HEADER_SIZE + len(packet)
        # ERF's time stamp is fixed-point and little-endian, and the rest of its header big-endian.
        self._file.write(struct.pack("<IIII", seconds, nanoseconds // 1000, size, size)
                         + struct.pack("<II", (nanoseconds << 32) // 10**9, seconds)
                         + struct.pack("!BBHHH", _ERF_INFINIBAND, _ERF_VARYING_LENGTH, size, 0, len(packet))
                         + packet)
