"""DPDK's device strings, and what a PCI device needs of the machine."""
import re
from collections.abc import Sequence
from pathlib import Path

from gwbench.errors import BenchError

SYSFS = Path("/sys")

_PCI = re.compile(r"(?:([0-9a-f]{4,8}):)?([0-9a-f]{2}:[01][0-9a-f]\.[0-7])", re.IGNORECASE)
_VIRTUAL = re.compile(r"net_\w+")
# Mellanox's drivers share the port with DPDK. Any other kernel driver must give it up.
_USABLE_DRIVERS = ("vfio-pci", "uio_pci_generic", "igb_uio", "mlx5_core", "mlx4_core")


def name_of(device: str) -> str:
    return device.partition(",")[0]


def is_pci(device: str) -> bool:
    return _PCI.fullmatch(name_of(device)) is not None


def normalised(device: str) -> str:
    """With a PCI address as sysfs and DPDK spell it."""
    name, comma, arguments = device.partition(",")
    if address := _PCI.fullmatch(name):
        return f"{address[1] or '0000'}:{address[2]}".lower() + comma + arguments
    if _VIRTUAL.fullmatch(name):
        return device
    raise ValueError(f"{device!r} is neither a PCI address, such as 0000:03:00.0, nor a DPDK device, such as net_tap0")


def port_numbers(devices: Sequence[str]) -> list[int]:
    """DPDK numbers PCI devices by their addresses, whatever their order on the command line, and then the others."""
    probed = sorted(filter(is_pci, devices)) + [device for device in devices if not is_pci(device)]
    return [probed.index(device) for device in devices]


def eal_arguments(instance: str, cpus: Sequence[int], devices: Sequence[str], mebibytes: int) -> list[str]:
    """Lcore N runs on the Nth of the CPUs. No PCI device is touched but those named."""
    lcores = ",".join(f"{lcore}@{cpu}" for lcore, cpu in enumerate(cpus))
    arguments = ["--file-prefix", instance, "--lcores", lcores]
    if any(map(is_pci, devices)):
        arguments += ["--in-memory"]
    else:
        arguments += ["--no-pci", "--no-huge", "--no-shconf", "-m", str(mebibytes)]
    for device in devices:
        arguments += ["-a" if is_pci(device) else "--vdev", device]
    return arguments


def _folder_of(device: str) -> Path:
    return SYSFS / "bus/pci/devices" / name_of(device)


def numa_node(devices: Sequence[str]) -> int | None:
    """That of the first device that has one."""
    nodes = (int((_folder_of(device) / "numa_node").read_text()) for device in devices if is_pci(device))
    return next((node for node in nodes if node >= 0), None)


def driver_of(device: str) -> str | None:
    link = _folder_of(device) / "driver"
    return link.resolve().name if is_pci(device) and link.exists() else None


def free_hugepage_mebibytes() -> int:
    return sum(int(re.sub(r"\D", "", pool.name)) * int((pool / "free_hugepages").read_text())
               for pool in (SYSFS / "kernel/mm/hugepages").glob("hugepages-*")) // 1024


def check_pci(devices: Sequence[str], mebibytes: int) -> None:
    """Binds and reserves nothing: a wrong address could be the port by which the user is logged in."""
    addresses = [name_of(device) for device in devices if is_pci(device)]
    for address in addresses:
        if not _folder_of(address).exists():
            raise BenchError(f"there is no PCI device {address}; `dpdk-devbind.py --status-dev net` lists the ports")
        driver = driver_of(address)
        if driver not in _USABLE_DRIVERS:
            raise BenchError(f"{address} is bound to {driver or 'no driver'}, so DPDK cannot use it; if nothing else "
                             f"needs the port, run `dpdk-devbind.py --bind vfio-pci {address}`")
    if addresses and (free := free_hugepage_mebibytes()) < mebibytes:
        raise BenchError(f"PCI ports need {mebibytes} MiB of hugepages here, and {free} MiB are free; reserve more "
                         "with `dpdk-hugepages.py`")
