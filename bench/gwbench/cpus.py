"""Which CPU does what."""
import os
from collections.abc import Sequence
from dataclasses import dataclass

from gwbench import devices
from gwbench.errors import BenchError


@dataclass(frozen=True)
class Cpus:
    worker: int  # forwards, and does nothing else
    sender: int  # the generator's
    receiver: int
    control: int  # every thread that mostly sleeps, ours included

    @classmethod
    def of(cls, cpus: Sequence[int]) -> "Cpus":
        worker, sender, *others = cpus
        return cls(worker, sender, receiver=others[1] if len(others) > 1 else sender,
                   control=others[0] if others else sender)

    @property
    def generator(self) -> list[int]:
        return list(dict.fromkeys([self.sender, self.receiver]))

    @property
    def all(self) -> list[int]:
        return sorted({self.worker, self.sender, self.receiver, self.control})


def _core_of(cpu: int) -> str:
    siblings = devices.SYSFS / f"devices/system/cpu/cpu{cpu}/topology/thread_siblings_list"
    return siblings.read_text() if siblings.exists() else str(cpu)


def _is_on(cpu: int, node: int | None) -> bool:
    return node is None or (devices.SYSFS / f"devices/system/cpu/cpu{cpu}/node{node}").exists()


def choose(allowed: Sequence[int], gateway_node: int | None, generator_node: int | None) -> Cpus:
    """Whole cores before their second threads, and CPU 0 last, as it takes most interrupts."""
    if len(allowed) < 2:
        raise BenchError("two CPUs are needed, one to forward and one to generate; name them with --cpus")
    chosen: list[int] = []

    def take(node: int | None) -> int | None:
        busy_cores = {_core_of(cpu) for cpu in chosen}
        free = [cpu for cpu in allowed if cpu not in chosen and _is_on(cpu, node)]
        if not free:
            return None
        chosen.append(min(free, key=lambda cpu: (_core_of(cpu) in busy_cores, -cpu)))
        return chosen[-1]

    # Pktgen refuses a port on another node than its CPU.
    for node in gateway_node, generator_node:
        if take(node) is None:
            raise BenchError(f"no CPU is left on the ports' NUMA node {node}; name the CPUs with --cpus")
    if take(None) is not None:
        take(generator_node)
    return Cpus.of(chosen)


def settle_on(cpus: Cpus) -> None:
    """Tries each, as isolated CPUs are usable though not in the affinity mask. Children inherit the last."""
    for cpu in *cpus.all, cpus.control:
        try:
            os.sched_setaffinity(0, {cpu})
        except (OSError, OverflowError):
            raise BenchError(f"CPU {cpu} cannot be used; name others with --cpus") from None
