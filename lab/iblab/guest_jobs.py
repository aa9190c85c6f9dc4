"""Commands in a guest. The other side, and the description of the protocol, is lab/guest/agent.c."""
import itertools
import os
import signal
import socket
import struct
import subprocess
import threading
import time
from collections.abc import Callable, Iterator
from enum import IntEnum
from pathlib import Path

from iblab.waiting import LabError

# Seconds. Only a failure takes this long: it is set for an emulated CPU on a slow and loaded machine.
PATIENCE = 120.0

_MESSAGE = struct.Struct("<iii")
# The shell outlasts a signal until its command has ended, and then ends with that command's status.
_PROLOGUE = "trap exit HUP INT TERM\n"


class _Kind(IntEnum):
    READY = 0
    RUN = 1
    STARTED = 2
    SIGNAL = 3
    ENDED = 4
    ASK = 5


class CommandError(subprocess.CalledProcessError):
    def __str__(self) -> str:
        return f"`{self.cmd}` gave {self.returncode} in the guest:\n{self.stdout}{self.stderr}"


class Job:
    """A shell command in the guest, in a process group of its own. Leaving it as a context stops it."""

    def __init__(self, agent: "Agent", command: str, script: str, stem: Path) -> None:
        self.command = command
        self.pid: int | None = None
        self.returncode: int | None = None  # None while it runs
        self._agent = agent
        self._script, self._stdout, self._stderr = (stem.with_suffix(suffix) for suffix in (".sh", ".out", ".err"))
        self._script.write_text(script)
        self._stdout.write_bytes(b"")
        self._stderr.write_bytes(b"")

    def __enter__(self) -> "Job":
        return self

    def __exit__(self, *_: object) -> None:
        if self._agent.is_connected:
            self.stop()

    @property
    def stdout(self) -> str:
        """What it has written so far."""
        return self._stdout.read_text(errors="replace")

    @property
    def stderr(self) -> str:
        return self._stderr.read_text(errors="replace")

    def wait(self, timeout: float = PATIENCE, check: bool = False) -> subprocess.CompletedProcess[str]:
        """On a time-out the command is killed."""
        if not self._ends_within(timeout):
            self.send_signal(signal.SIGKILL)
            raise LabError(f"`{self.command}` did not end within {timeout:g} s:\n{self.stdout}{self.stderr}")
        assert self.returncode is not None
        if check and self.returncode != 0:
            raise CommandError(self.returncode, self.command, self.stdout, self.stderr)
        return subprocess.CompletedProcess(self.command, self.returncode, self.stdout, self.stderr)

    def wait_for_output(self, text: str, timeout: float = PATIENCE) -> None:
        """On either stream. Mind that many programs buffer what they write to a file."""
        deadline = time.monotonic() + timeout
        while True:
            is_last_look = self._ends_within(0.01) or time.monotonic() > deadline
            if text in self.stdout or text in self.stderr:
                return
            if is_last_look:
                raise LabError(f"`{self.command}` did not say '{text}':\n{self.stdout}{self.stderr}")

    def follow(self) -> Iterator[tuple[bytes, bytes]]:
        """What is new on stdout and on stderr, many times a second, until the command has ended."""
        with self._stdout.open("rb") as stdout, self._stderr.open("rb") as stderr:
            has_ended = False
            while not has_ended:
                has_ended = self._ends_within(0.05)
                yield stdout.read(), stderr.read()

    def send_signal(self, number: int) -> None:
        if self.pid is not None and self.returncode is None:
            self._agent.signal(self.pid, number)

    def stop(self, number: int = signal.SIGTERM, timeout: float = PATIENCE) -> subprocess.CompletedProcess[str]:
        self.send_signal(number)
        return self.wait(timeout)

    def remove_files(self) -> None:
        for path in self._script, self._stdout, self._stderr:
            path.unlink()

    def _ends_within(self, timeout: float) -> bool:
        return self._agent.wait_for(lambda: self.returncode is not None, timeout)


class Agent:
    """The connection to a guest's agent. One thread must run `listen`; any thread may start jobs."""

    def __init__(self, connection: socket.socket, folder: Path, describe_end: Callable[[], str]) -> None:
        self.is_ready = False
        self.is_connected = True
        self._connection = connection
        self._folder = folder
        self._describe_end = describe_end
        self._news = threading.Condition()
        self._numbers = itertools.count(1)
        self._starting: dict[int, Job] = {}
        self._running: dict[int, Job] = {}

    def listen(self) -> None:
        try:
            with self._connection.makefile("rb") as stream:
                while len(message := stream.read(_MESSAGE.size)) == _MESSAGE.size:
                    with self._news:
                        self._note(*_MESSAGE.unpack(message))
                        self._news.notify_all()
        finally:
            with self._news:
                self.is_connected = False
                self._news.notify_all()

    def wait_for(self, condition: Callable[[], bool], timeout: float) -> bool:
        """Fails at once if the guest ends instead."""
        with self._news:
            self._news.wait_for(lambda: condition() or not self.is_connected, timeout)
            if not condition() and not self.is_connected:
                raise LabError(self._describe_end())
            return condition()

    def start(self, command: str) -> Job:
        return self._start(_Kind.RUN, command, f"{_PROLOGUE}{command}\n")

    def ask(self, path: str, line: str, timeout: float) -> str:
        job = self._start(_Kind.ASK, f"{line} to {path}", f"{path}\n{line}\n")
        result = job.wait(timeout)
        job.remove_files()
        if result.returncode != 0:
            raise OSError(result.returncode, os.strerror(result.returncode), path)
        return result.stdout.removesuffix("\n")

    def signal(self, pid: int, number: int) -> None:
        self._send(_Kind.SIGNAL, pid, number)

    def _start(self, kind: _Kind, command: str, script: str) -> Job:
        with self._news:
            number = next(self._numbers)
            job = self._starting[number] = Job(self, command, script, self._folder / str(number))
        self._send(kind, number, 0)
        if not self.wait_for(lambda: job.pid is not None, PATIENCE):
            raise LabError(f"the guest hangs: it did not start `{command}`")
        if job.pid is not None and job.pid < 0:
            raise LabError(f"the guest cannot start `{command}`: {os.strerror(-job.pid)}")
        return job

    def _send(self, kind: _Kind, subject: int, value: int) -> None:
        try:
            self._connection.sendall(_MESSAGE.pack(kind, subject, value))
        except OSError:
            raise LabError(self._describe_end()) from None

    def _note(self, kind: int, subject: int, value: int) -> None:
        if kind == _Kind.READY:
            self.is_ready = True
        elif kind == _Kind.STARTED:
            self._running[value] = self._starting.pop(subject)
            self._running[value].pid = value
        elif kind == _Kind.ENDED and subject in self._running:  # the agent reaps orphans too
            self._running.pop(subject).returncode = value
