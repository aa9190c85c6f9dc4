"""A running `isthmus`, seen through its log and its `show` commands."""
import json
import re
import shutil
import subprocess
from collections import Counter
from contextlib import contextmanager
from pathlib import Path
from signal import SIGTERM

import yaml

from harness.environment import CPUS, ISTHMUS, isthmus, unique_name
from harness.waiting import PATIENCE, wait_for_value, wait_until

SANITIZER_REPORT = re.compile(r"Sanitizer|runtime error:")


def merge(base, *changes):
    """Lays changes, as dictionaries or YAML, over a configuration. A null removes its key."""
    merged = dict(base)
    for change in changes:
        for key, value in ((yaml.safe_load(change) or {}) if isinstance(change, str) else change).items():
            if value is None:
                merged.pop(key, None)
            else:
                merged[key] = merge(merged.get(key, {}), value) if isinstance(value, dict) else value
    return merged


def af_packet(index, device, mtu=1500, queues=1):
    """The ring holds more than any test has in flight, so that a worker that waits for its CPU loses nothing."""
    frame = max(4096, 1 << (mtu + 80).bit_length())
    return f"net_af_packet{index},iface={device},framesz={frame},blocksz={frame},framecnt=1024,qpairs={queues}"


def workers(count):
    return {"cpus": {"workers": [CPUS[-1 - worker % len(CPUS)] for worker in range(count)]}}


class Gateway:
    def __init__(self, namespace, folder, *config):
        self.namespace = namespace
        self.name = unique_name("gw")
        self.socket_path = Path(f"/run/isthmus/{self.name}.sock")
        self.dpdk_folder = Path(f"/var/run/dpdk/{self.name}")
        self.config_path = folder / f"{self.name}.yaml"
        self.process = None
        self._log_path = folder / f"{self.name}.log"
        self._log_path.touch()
        defaults = {"version": 1, "name": self.name, "hugepages": False, "cpus": {"control": CPUS[0]}}
        self.config = merge(defaults, workers(1), *config)
        self.edit()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        try:
            if self.process is not None:
                self.stop()
        finally:
            for leftover in self.socket_path.parent.glob(f"{self.name}.*"):
                leftover.unlink()
            shutil.rmtree(self.dpdk_folder, ignore_errors=True)

    @property
    def log(self):
        return self._log_path.read_text(errors="replace")

    def command(self, *wrapper):
        assert ISTHMUS.is_file(), f"there is no {ISTHMUS}: build it, or set ISTHMUS"
        return self.namespace.command(*wrapper, ISTHMUS, "run", "-c", self.config_path)

    def launch(self, command=None):
        with self._log_path.open("w") as log:
            self.process = subprocess.Popen(command or self.command(), stdin=subprocess.DEVNULL, stderr=log)

    def wait_until_ready(self):
        wait_until(lambda: re.search(r"\bready\b", self.log) or self.check_health(), f"{self.name} is ready")

    def wait_until_up(self):
        self.wait_until_ready()
        wait_for_value(lambda: self.show("interfaces", state="down"), [])

    def start(self):
        self.launch()
        self.wait_until_up()
        return self

    def stop(self, signal=SIGTERM):
        self.process.send_signal(signal)
        try:
            status = self.process.wait(PATIENCE)
        finally:
            self.kill()
        assert status == 0 and not SANITIZER_REPORT.search(self.log), f"exit status {status}:\n{self.log}"

    def kill(self):
        self.process.kill()
        self.process.wait()
        self.process = None

    def edit(self, *changes):
        """Writes its file: the first configuration with these changes, and without the earlier ones."""
        self.config_path.write_text(yaml.safe_dump(merge(self.config, *changes), sort_keys=False))

    def ask_to_reload(self, *options):
        return isthmus("reload", "--instance", self.name, *options)

    def reload(self, *changes):
        """Returns what it says it has done, a line for each change."""
        self.edit(*changes)
        result = self.ask_to_reload()
        assert result.returncode == 0, result.stderr
        return result.stdout.splitlines()

    def has_ended(self):
        return self.process is not None and self.process.poll() is not None

    def check_health(self):
        assert not self.has_ended(), f"{self.name} ended with {self.process.returncode}"
        assert not SANITIZER_REPORT.search(self.log), f"{self.name} printed a sanitizer report"

    def rows(self, topic):
        return json.loads(isthmus("show", topic, "--instance", self.name, "--json", check=True).stdout)[topic]

    def show(self, topic, **wanted):
        """The rows of a topic that have the wanted values."""
        return [row for row in self.rows(topic) if wanted.items() <= row.items()]

    def row(self, topic, **wanted):
        rows = self.show(topic, **wanted)
        assert len(rows) == 1, f"{topic} with {wanted}"
        return rows[0]

    def drops(self):
        return Counter({row["reason"]: row["packets"] for row in self.show("drops") if row["packets"]})

    @contextmanager
    def dropping(self, reason=None, count=1, **more):
        """What the block sends is dropped for exactly these reasons, and nothing else is."""
        __tracebackhide__ = True
        before = self.drops()
        yield
        wait_for_value(lambda: dict(self.drops() - before), ({reason: count} if reason else {}) | more)

    def dropping_nothing(self):
        return self.dropping()
