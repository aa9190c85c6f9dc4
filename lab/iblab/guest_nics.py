"""A guest's Ethernet devices. QEMU gets their taps as descriptors, so each tap may be in any namespace."""
import ctypes
import fcntl
import os
import socket
import struct
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from io import FileIO

from iblab.waiting import LabError

_CLONE_NEWNET = 0x40000000
_TUNSETIFF = 0x400454CA
_IFF_TAP, _IFF_NO_PI = 0x0002, 0x1000


@dataclass(frozen=True)
class Nic:
    """The tap exists already. Its own MTU and state are the caller's business."""

    namespace: str
    tap: str
    mac: str
    mtu: int = 1500
    model: str = "virtio-net-pci,rx_queue_size=1024"
    slot: int | None = None  # on the PCI bus, for a device that is left to DPDK. These come after the others

    def open_tap(self) -> FileIO:
        """Without a virtio header neither side can offload anything, so frames are whole and checksums finished."""
        with ThreadPoolExecutor(1) as thread:  # it stays in the namespace, and ends here
            try:
                return thread.submit(self._enter_and_open).result()
            except OSError as error:
                raise LabError(f"cannot open the tap {self.tap} in {self.namespace}: {error}") from None

    def qemu_options(self, name: str, descriptor: int) -> list[str]:
        place = "" if self.slot is None else f",addr={self.slot:x}"
        return ["-netdev", f"tap,id=nic-{name},fd={descriptor},vhost=off",
                "-device", f"{self.model},netdev=nic-{name},mac={self.mac},romfile={place}"]

    def setup_commands(self, name: str, first_name: str) -> list[str]:
        """With IPv6 off the kernel sends nothing of its own. GRO would show merged frames to a packet socket."""
        if self.slot is not None:
            return []
        return [f"echo 1 >/proc/sys/net/ipv6/conf/{first_name}/disable_ipv6",
                f"ethtool --offload {first_name} gro off",
                f"ip link set {first_name} name {name} mtu {self.mtu} up"]

    def _enter_and_open(self) -> FileIO:
        with open(f"/run/netns/{self.namespace}") as namespace:
            if ctypes.CDLL(None, use_errno=True).setns(namespace.fileno(), _CLONE_NEWNET) != 0:
                raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        socket.if_nametoindex(self.tap)  # or a wrong name would make a new tap
        tap = FileIO("/dev/net/tun", "r+")
        try:
            fcntl.ioctl(tap, _TUNSETIFF, struct.pack("16sH22x", self.tap.encode(), _IFF_TAP | _IFF_NO_PI))
        except OSError:
            tap.close()
            raise
        return tap
