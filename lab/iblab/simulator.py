"""The ibsim process and its console."""
import re
import select
import subprocess
from pathlib import Path

from iblab.processes import Processes
from iblab.topology import Adapter, Topology
from iblab.waiting import PATIENCE, LabError

_PROMPT = b"sim> "


def shim_environment(adapter: Adapter) -> dict[str, str]:
    """Makes a program that uses libibumad find this adapter."""
    shims = sorted(Path("/usr/lib").glob("*/umad2sim/libumad2sim.so"))
    if not shims:
        raise LabError("libumad2sim.so is missing: install the package libumad2sim0")
    return {"LD_PRELOAD": str(shims[0]), "SIM_HOST": adapter.node}


class Simulator:
    def __init__(self, processes: Processes, topology: Topology) -> None:
        description = processes.folder / "topology"
        description.write_text(topology.for_ibsim())
        self._log = processes.folder / "ibsim.log"
        self._process = processes.start(["ibsim", "-s", str(description)], self._log, stdin=subprocess.PIPE,
                                        stdout=subprocess.PIPE)
        self._read_to_prompt()
        self._command("Attached")  # the first prompt comes before the sockets are bound, and this answer after

    def unlink(self, adapter: Adapter) -> None:
        self._command(f'Unlink "{adapter.node}"[1]')

    def relink(self, adapter: Adapter) -> None:
        self._command(f'ReLink "{adapter.node}"[1]')

    def free_slot_of(self, pid: int) -> None:
        """A client that was killed keeps its slot, and its port keeps claiming to have a manager."""
        for slot in re.findall(rf"Client (\d+): pid {pid} ", self._command("Attached")):
            self._command(f"X {slot}")

    def _command(self, line: str) -> str:
        assert self._process.stdin
        try:
            self._process.stdin.write(f"{line}\n".encode())
        except BrokenPipeError:
            raise self._silence() from None
        return self._read_to_prompt()

    def _read_to_prompt(self) -> str:
        console, output = self._process.stdout, b""
        assert console
        while not output.endswith(_PROMPT):
            if not select.select([console], [], [], PATIENCE)[0] or not (more := console.read(4096)):
                raise self._silence()
            output += more
        return output.decode()

    def _silence(self) -> LabError:
        return LabError(f"ibsim does not answer; see {self._log}")
