"""A run of scripts/bench, seen from outside."""
import json
import os
import secrets
import subprocess
from contextlib import suppress
from pathlib import Path

from harness.environment import ISTHMUS, ROOT
from harness.waiting import PATIENCE, wait_until

BENCH = ROOT / "scripts/bench"


def write_script(path, text):
    path.write_text(text)
    path.chmod(0o755)
    return path


class Run:
    def __init__(self, folder, arguments, isthmus=ISTHMUS, prefix=()):
        folder.mkdir()
        self.output = folder / "output"
        self._log = folder / "log"
        self._mark = secrets.token_hex(8)  # every process of the run inherits it
        self._work = set()
        path = [entry for entry in os.get_exec_path() if not Path(entry, "pktgen").exists()]
        with self._log.open("w") as log:
            self.process = subprocess.Popen(
                [*prefix, BENCH, "--quick", "--output", self.output, *arguments], stdout=log, stderr=log,
                env=os.environ | {"ISTHMUS": str(isthmus), "RUN_MARK": self._mark, "PATH": ":".join(path)})

    @property
    def log(self):
        return self._log.read_text()

    def processes(self):
        """Their command lines, by process ID. Notes the temporary folder that they work in."""
        found = {}
        for entry in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                if self._mark.encode() in (entry / "environ").read_bytes():
                    found[int(entry.name)] = (entry / "cmdline").read_text().replace("\0", " ")
                    if (folder := (entry / "cwd").readlink().parent).name.startswith("isthmus-bench-"):
                        self._work.add(folder)
        return found

    def await_process(self, word):
        def find():
            assert self.process.poll() is None, self.log
            return [pid for pid, command in self.processes().items() if word in command and pid != self.process.pid]
        return wait_until(find, f"a process runs with {word}")[0]

    def finish(self, partly=False):
        """Returns the exit status, having checked that nothing is left. `partly`: some part has succeeded."""
        for _ in range(8 * PATIENCE * 10):
            self.processes()
            with suppress(subprocess.TimeoutExpired):
                self.process.wait(0.1)
                break
        assert self.process.returncode is not None, self.log
        assert self.processes() == {}
        for folder in self._work:
            assert not folder.exists()
            assert not list(Path("/run").glob(f"*/{folder.name}*"))
        assert "Traceback" not in self.log
        assert self.output.exists() == (self.process.returncode == 0 or partly), self.log
        return self.process.returncode

    def results(self):
        assert self.finish() == 0, self.log
        return json.loads((self.output / "results.json").read_text())

    def failure(self, partly=False):
        assert self.finish(partly) == 1, self.log
        return self.log[self.log.index("bench: "):]
