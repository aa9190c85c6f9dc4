"""An OpenSM process on one of ibsim's adapters.

ibsim has no timeouts, so a manager whose SMInfo query goes unanswered never finishes another sweep. One manager must
therefore not query the other while that starts or dies.
"""
import re
import signal
import time
from collections.abc import Mapping
from pathlib import Path

from iblab.processes import Processes
from iblab.simulator import Simulator, shim_environment
from iblab.topology import Adapter
from iblab.waiting import LabError, wait_until

TOP_PRIORITY = 15
# Seconds. OpenSM overlooks a signal for ten seconds if it comes just before the main thread goes to sleep.
_SIGNAL_INTERVAL = 0.5
_END_OF_SWEEP = "SUBNET UP"

_SETTINGS = {
    "force_log_flush": "TRUE",  # the log is how we learn that a sweep is over
    "accum_log_file": "FALSE",
    "fsync_high_avail_files": "FALSE",
    "honor_guid2lid_file": "TRUE",  # a standby reads the file when it takes over
    "sweep_on_trap": "FALSE",  # a starting standby raises a trap before it answers queries; we ask for every sweep
    "sweep_interval": "0",
    "sminfo_polling_timeout": "200",
    "polling_retry_number": "3",
    "qos": "TRUE",  # otherwise a partition's sl= is ignored
}


class Manager:
    def __init__(self, processes: Processes, simulator: Simulator, adapter: Adapter, priority: int, partitions: Path,
                 lids: Mapping[int, int]) -> None:
        self.adapter = adapter
        self.priority = priority
        self._processes = processes
        self._simulator = simulator
        self._folder = processes.folder / f"opensm-{adapter.first_lid}"
        self._folder.mkdir(exist_ok=True)
        self._log = self._folder / "opensm.log"
        self._log.write_text("")
        self.assign_lids(lids)

        settings = {**_SETTINGS, "sm_priority": priority, "partition_config_file": partitions, "log_file": self._log,
                    "dump_files_dir": self._folder, "qos_policy_file": self._folder / "qos-policy.conf"}
        config = self._folder / "opensm.conf"
        config.write_text("".join(f"{key} {value}\n" for key, value in settings.items()))
        self._process = processes.start(["opensm", "--config", str(config)], self._folder / "output.log",
                                        {**shim_environment(adapter), "OSM_CACHE_DIR": str(self._folder)})

    def assign_lids(self, lids: Mapping[int, int]) -> None:
        """By port GUID. OpenSM reads them only as it becomes the master."""
        entries = (f"0x{guid:016x} 0x{lid:04x} 0x{lid:04x}\n\n" for guid, lid in lids.items())
        (self._folder / "guid2lid").write_text("".join(entries))

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()
        self._simulator.free_slot_of(self._process.pid)

    def take_over_from(self, master: "Manager") -> None:
        """Kills the master, at a moment when it owes this standby no answer."""
        self._process.send_signal(signal.SIGSTOP)
        try:
            self._processes.run(["sminfo"], shim_environment(master.adapter))  # answered after any earlier query
            master.kill()
        finally:
            self._process.send_signal(signal.SIGCONT)

    def check_health(self) -> None:
        if self._process.poll() is not None:
            raise LabError(f"OpenSM ended with status {self._process.returncode}; see {self._folder}")

    def wait_until_standby(self) -> None:
        wait_until(lambda: self._times_logged("Entering STANDBY state"), f"OpenSM stands by; see {self._log}")

    def wait_until_master(self) -> None:
        wait_until(self._sweeps, f"OpenSM has brought the subnet up; see {self._log}")
        self._check_partitions()

    def sweep(self) -> None:
        """Has it read its files and configure the subnet. The first sweep to end may have begun too early to count."""
        for _ in range(2):
            self._await_next_sweep()
        self._check_partitions()

    def _check_partitions(self) -> None:
        """OpenSM carries on with its defaults after an error in the file, which would mislead a test."""
        last_sweep = self._log.read_text(errors="replace").split(_END_OF_SWEEP)[-2]
        if error := re.search("PARSE ERROR:? (.*)", last_sweep):
            raise LabError(f"OpenSM rejects the partitions: {error[1]}")

    def _await_next_sweep(self) -> None:
        before = self._sweeps()
        next_signal = 0.0

        def has_swept() -> bool:
            nonlocal next_signal
            if time.monotonic() > next_signal:
                self._process.send_signal(signal.SIGHUP)
                next_signal = time.monotonic() + _SIGNAL_INTERVAL
            return self._sweeps() > before

        wait_until(has_swept, f"OpenSM has swept the subnet; see {self._log}")

    def _sweeps(self) -> int:
        return self._times_logged(_END_OF_SWEEP)

    def _times_logged(self, text: str) -> int:
        self.check_health()
        return self._log.read_bytes().count(text.encode())
