"""An OpenSM process on one of ibsim's adapters."""
import re
import signal
from collections.abc import Mapping
from pathlib import Path

from iblab.processes import Processes
from iblab.simulator import Simulator, shim_environment
from iblab.topology import Adapter
from iblab.waiting import LabError, wait_until

TOP_PRIORITY = 15

_SETTINGS = {
    "force_log_flush": "TRUE",  # the log is how we learn that a sweep is over
    "accum_log_file": "FALSE",
    "fsync_high_avail_files": "FALSE",
    "honor_guid2lid_file": "TRUE",  # a standby reads the file when it takes over
    "sminfo_polling_timeout": "200",
    "polling_retry_number": "3",
    "qos": "TRUE",  # otherwise a partition's sl= is ignored
}


class Manager:
    def __init__(self, processes: Processes, simulator: Simulator, adapter: Adapter, priority: int, partitions: Path,
                 lids: Mapping[int, int]) -> None:
        self.adapter = adapter
        self.priority = priority
        self._simulator = simulator
        self._folder = processes.folder / f"opensm-{adapter.first_lid}"
        self._folder.mkdir(exist_ok=True)
        self._log = self._folder / "opensm.log"
        self._log.write_text("")
        self._log_start = 0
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

    def skip_log(self) -> None:
        """Later waits pass over what has been logged so far."""
        self._log_start = self._log.stat().st_size

    def wait_until_standby(self) -> None:
        self._wait_for_log("Entering STANDBY state", "OpenSM stands by")

    def wait_until_master(self) -> None:
        self._wait_for_log("Entering MASTER state.*SUBNET UP", "OpenSM has brought the subnet up")

    def sweep(self) -> None:
        """Has it read its files and configure the whole subnet. A sweep that began earlier does not count."""
        self.skip_log()
        self._process.send_signal(signal.SIGHUP)
        self._wait_for_log("Reading Cached Option File.*SUBNET UP", "OpenSM has swept the subnet")

    def _wait_for_log(self, pattern: str, what: str) -> None:
        def is_logged() -> bool:
            if self._process.poll() is not None:
                raise LabError(f"OpenSM ended with status {self._process.returncode}; see {self._folder}")
            return bool(re.search(pattern.encode(), self._log.read_bytes()[self._log_start:], re.DOTALL))

        wait_until(is_logged, f"{what}; see {self._log}")
