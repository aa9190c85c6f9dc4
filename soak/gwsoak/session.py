"""The benchmark's session, for processes that are ended on purpose, and for namespaces that cannot be left behind."""
import ctypes
import os
import socket
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from gwbench.errors import BenchError
from gwbench.session import Command, Process, Session

_CLONE_NEWNS, _CLONE_NEWNET = 0x20000, 0x40000000
_libc = ctypes.CDLL(None, use_errno=True)


def call_libc(function: str, *arguments: int | None) -> None:
    if getattr(_libc, function)(*arguments) != 0:
        raise OSError(ctypes.get_errno(), f"{function}: {os.strerror(ctypes.get_errno())}")


class SoakSession(Session):
    def __enter__(self) -> "SoakSession":
        if os.geteuid() != 0:
            raise BenchError("root is needed, for network namespaces")
        # Names of namespaces and gateways then exist only for us, and go with us even after a SIGKILL.
        call_libc("unshare", _CLONE_NEWNS | _CLONE_NEWNET)
        subprocess.run(["mount", "--make-rprivate", "/"], check=True)
        for folder in "/run/netns", "/run/isthmus":
            Path(folder).mkdir(exist_ok=True)
            subprocess.run(["mount", "-t", "tmpfs", "-o", "mode=755", "soak", folder], check=True)
        super().__enter__()
        self.folder = self.folder.rename(self.folder.with_name(self.folder.name.replace("bench", "soak", 1)))
        return self

    def start(self, owner: ExitStack, title: str, command: Command) -> Process:
        """The process must last until `end`, or until its owner closes."""
        process = owner.enter_context(self._started(title, command, self.new_folder(), {}, subprocess.DEVNULL))
        self._watched.append(process)
        owner.callback(self._unwatch, process)
        return process

    def end(self, process: Process, signal_number: int) -> int:
        """Returns the exit status."""
        self._unwatch(process)
        process.send(signal_number)
        if not self.eventually(lambda: process.child.poll() is not None):
            raise process.failure("does not end")
        return process.child.returncode

    def _unwatch(self, process: Process) -> None:
        if process in self._watched:
            self._watched.remove(process)


class Namespace:
    """Its kernel is silent on a device until that gets an address."""

    def __init__(self, session: Session, name: str, is_new: bool = True) -> None:
        self._session, self.name = session, name
        if is_new:
            session.run(["ip", "netns", "add", name])
            self.sysctl("ipv6/conf/default/disable_ipv6", 1)

    def ip(self, *commands: str) -> str:
        script = self._session.folder / "ip-commands"
        script.write_text("\n".join(commands) + "\n")
        return self._session.run(["ip", "-n", self.name, "-json", "-batch", script])

    def sysctl(self, key: str, value: int) -> None:
        with self._entered():
            Path("/proc/sys/net", key).write_text(str(value))

    def socket(self, family: int, kind: int) -> socket.socket:
        with self._entered():
            return socket.socket(family, kind)

    @contextmanager
    def _entered(self) -> Iterator[None]:
        with open("/proc/thread-self/ns/net") as home, open(f"/run/netns/{self.name}") as there:
            call_libc("setns", there.fileno(), _CLONE_NEWNET)
            try:
                yield
            finally:
                call_libc("setns", home.fileno(), _CLONE_NEWNET)
