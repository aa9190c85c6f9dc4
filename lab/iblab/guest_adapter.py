"""The limits and the failures of a guest's adapter. They bind and strike only the verbs objects of processes."""
import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from enum import IntEnum
from subprocess import CompletedProcess

DEVICE = "iblab0"

_PARAMETERS = "/sys/module/iblab/parameters"


class CompletionStatus(IntEnum):
    """Those values of `enum ibv_wc_status` that a datagram can meet."""

    LOC_LEN_ERR = 1
    LOC_QP_OP_ERR = 2
    LOC_PROT_ERR = 4
    WR_FLUSH_ERR = 5
    FATAL_ERR = 19
    GENERAL_ERR = 21


class Adapter:
    """Where a `qpn` is left out, any queue pair of a process is meant."""

    def __init__(self, run: Callable[[str], CompletedProcess[str]]) -> None:
        self._run = run

    def set_limits(self, **limits: int) -> dict[str, int]:
        """For objects that are made from now on. Gives the former values."""
        former = self._run(f"set -e; cd {_PARAMETERS}\n" + "".join(
            f'read -r old <{name}; echo "$old"; echo {value} >{name}\n' for name, value in limits.items())).stdout
        return dict(zip(limits, map(int, former.split())))

    @contextmanager
    def limited(self, **limits: int) -> Iterator[None]:
        former = self.set_limits(**limits)
        try:
            yield
        finally:
            self.set_limits(**former)

    def user_qpns(self) -> list[int]:
        queue_pairs = json.loads(self._run("rdma -j resource show qp").stdout)
        return sorted(each["lqpn"] for each in queue_pairs if each["ifname"] == DEVICE and "pid" in each)

    def break_qp(self, qpn: int = 0) -> None:
        """The error state, with QP_FATAL. Without a number it strikes all of them. Fails if there is none."""
        self._inject(f"break_qp {qpn}")

    def fail_next_send(self, status: int = CompletionStatus.GENERAL_ERR, qpn: int = 0) -> None:
        """It is not sent, and the state becomes SQE, or error on a connection."""
        self._inject(f"fail_send {qpn} {status:d}")

    def fail_next_receive(self, status: int = CompletionStatus.GENERAL_ERR, qpn: int = 0) -> None:
        """When a packet arrives for it. The state becomes error, with no event."""
        self._inject(f"fail_receive {qpn} {status:d}")

    def stall_sends(self) -> None:
        """They neither leave nor complete, unless they are flushed."""
        self._inject("stall_sends 1")

    def release_sends(self) -> None:
        self._inject("stall_sends 0")

    def refuse_registration(self) -> None:
        self._inject("refuse_registration 1")

    def allow_registration(self) -> None:
        self._inject("refuse_registration 0")

    def break_device(self) -> None:
        """DEVICE_FATAL. Nothing completes any more, and nothing can be opened or made, until `remove` and `add`."""
        self._inject("break_device")

    def remove(self) -> None:
        """With its umad device and `ib0`, whoever has them open. Limits and counters are kept; failures end."""
        self._run(f"echo 0 >{_PARAMETERS}/present")

    def add(self) -> None:
        """`ib0` comes back too, down and without addresses."""
        self._run(f"echo 1 >{_PARAMETERS}/present")

    def _inject(self, order: str) -> None:
        self._run(f"echo {order} >{_PARAMETERS}/inject")
