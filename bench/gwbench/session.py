"""A run's temporary folder and processes. Every wait goes through here, and so notices a signal or a dead process."""
import os
import re
import shlex
import shutil
import signal
import subprocess
import tempfile
import textwrap
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from gwbench.errors import BenchError, Interrupted

PATIENCE = 60.0  # seconds; only a failure takes this long
_GRACE = 3.0  # seconds from SIGTERM to SIGKILL
_TERMINAL_CODES = re.compile(r"\x1b(\[[0-9;?]*[A-Za-z]|.)|[\x00-\x09\x0b-\x1f\x7f]")

Command = Sequence[str | Path]


@dataclass(frozen=True)
class Process:
    title: str
    instance: str  # unique on the machine: DPDK's file prefix, and a gateway's name
    folder: Path
    child: "subprocess.Popen[bytes]"

    def output(self) -> str:
        return _TERMINAL_CODES.sub("", (self.folder / "log").read_text(errors="replace"))

    def failure(self, what: str) -> BenchError:
        lines = [f"\n    {line.strip()[:200]}" for line in self.output().splitlines() if line.strip()]
        return BenchError(f"{self.title} {what}" + "".join(lines[-20:]))

    def check(self) -> None:
        status = self.child.poll()
        if status is not None:
            raise self.failure(f"was killed by signal {-status}" if status < 0 else f"ended with status {status}")

    def send(self, signal_number: int) -> None:
        if self.child.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(self.child.pid, signal_number)

    def end(self) -> None:
        self.send(signal.SIGTERM)
        self.send(signal.SIGCONT)
        try:
            self.child.wait(_GRACE)
        except subprocess.TimeoutExpired:
            self.send(signal.SIGKILL)
            self.child.wait()


class Session:
    def __init__(self) -> None:
        self._watched: list[Process] = []
        self._serial = 0
        self._signal_number = 0

    def __enter__(self) -> "Session":
        # A signal is only noted, so that it cannot cut short the start of a process, or the clearing up.
        for number in signal.SIGINT, signal.SIGTERM, signal.SIGHUP:
            signal.signal(number, lambda received, _: setattr(self, "_signal_number", received))
        # Not under TMPDIR: a socket's path must be short, and DPDK's device strings cannot hold a comma.
        self.folder = Path(tempfile.mkdtemp(prefix="isthmus-bench-", dir="/tmp"))
        return self

    def __exit__(self, *_: object) -> None:
        shutil.rmtree(self.folder)

    def new_folder(self) -> Path:
        self._serial += 1
        folder = self.folder / str(self._serial)
        folder.mkdir()
        return folder

    def instance_of(self, folder: Path) -> str:
        return f"{self.folder.name}-{folder.name}"

    @contextmanager
    def _started(self, title: str, command: Command, folder: Path, environment: Mapping[str, str],
                 stdin: int) -> Iterator[Process]:
        # DPDK keeps its files under RUNTIME_DIRECTORY. setpriv ends the process even if ours is killed outright.
        with (folder / "log").open("wb") as log:
            child = subprocess.Popen(
                ["setpriv", "--pdeathsig", "KILL", *command], stdin=stdin, stdout=log, stderr=log, cwd=folder,
                env={**os.environ, "LC_ALL": "C", "RUNTIME_DIRECTORY": str(folder), **environment},
                process_group=0)
        process = Process(title, self.instance_of(folder), folder, child)
        try:
            yield process
        finally:
            process.end()

    @contextmanager
    def running(self, title: str, command: Command, folder: Path | None = None,
                environment: Mapping[str, str] | None = None, stdin: int = subprocess.DEVNULL) -> Iterator[Process]:
        """The process must last as long as the block, or what was measured in it is void."""
        with self._started(title, command, folder or self.new_folder(), environment or {}, stdin) as process:
            self._watched.append(process)
            try:
                yield process
                self.check()
            finally:
                self._watched.remove(process)

    def run(self, command: Command, environment: Mapping[str, str] | None = None, patience: float = PATIENCE) -> str:
        """Returns the output of a command, which must succeed."""
        title = f"`{textwrap.shorten(shlex.join(map(str, command)), 200)}`"
        with self._started(title, command, self.new_folder(), environment or {}, subprocess.DEVNULL) as process:
            if not self.eventually(lambda: process.child.poll() is not None, patience):
                raise process.failure(f"did not finish within {patience:.0f} s")
            if process.child.returncode != 0:
                process.check()
            return process.output()

    def check(self) -> None:
        if self._signal_number:
            raise Interrupted(self._signal_number)
        for process in self._watched:
            process.check()

    def sleep(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while (left := deadline - time.monotonic()) > 0:
            time.sleep(min(left, 0.1))
            self.check()

    def eventually(self, condition: Callable[[], object], patience: float = PATIENCE) -> bool:
        deadline = time.monotonic() + patience
        pause = 0.002
        while not condition():
            if time.monotonic() > deadline:
                return False
            self.sleep(pause)
            pause = min(2 * pause, 0.1)  # we may share a CPU with the generator
        return True
