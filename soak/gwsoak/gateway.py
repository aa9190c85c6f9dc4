"""A running gateway, seen through its management socket, DPDK's telemetry and /proc."""
import json
import os
import re
import signal
import socket
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from gwbench.errors import BenchError
from gwbench.session import PATIENCE

from gwsoak.layout import Config
from gwsoak.memory import Sample
from gwsoak.session import Namespace, SoakSession, call_libc

_PTRACE_DETACH, _PTRACE_SEIZE, _PTRACE_INTERRUPT = 17, 0x4206, 0x4207
_WAIT_FOR_THREADS = 0x40000000
# The default. Left to itself glibc raises it, and from some moment on an arena keeps megabytes that were freed.
_STEADY_ALLOCATOR = "MALLOC_MMAP_THRESHOLD_=131072"
_SANITIZER_REPORT = re.compile(r"Sanitizer|runtime error:")


def program() -> str:
    return os.environ["ISTHMUS"]


class Gateway(ExitStack):
    def __init__(self, session: SoakSession, namespace: Namespace, config: Config) -> None:
        super().__init__()
        self._session, self.namespace = session, namespace
        self.name: str = config["name"]
        self._file = session.folder / f"{self.name}.json"
        self._file.write_text(json.dumps(config))

    def launch(self) -> None:
        self.process = self._session.start(self, f"the {self.name}", [
            "ip", "netns", "exec", self.namespace.name, "env", _STEADY_ALLOCATOR, program(), "run", "-c", self._file])
        self._proc = Path(f"/proc/{self.process.child.pid}")

    def wait_until_ready(self) -> None:
        if not self._session.eventually(lambda: " is ready" in self.process.output()):
            raise self.process.failure("did not get ready")

    def end(self, signal_number: int) -> None:
        status = self._session.end(self.process, signal_number)
        if status != (-signal.SIGKILL if signal_number == signal.SIGKILL else 0):
            raise self.process.failure(f"ended with status {status}")
        if _SANITIZER_REPORT.search(self.process.output()):
            raise self.process.failure("printed a sanitizer's report")
        self.close()

    def reload(self, config: Config) -> None:
        self._file.write_text(json.dumps(config))
        report = self._ask({"reload": "apply"})["reload"]
        if report["outcome"] != "applied" or report["change_count"] == 0:
            raise BenchError(f"a reload of the {self.name} changed nothing: {report}")

    def show(self, topic: str) -> list[dict[str, Any]]:
        return list(self._ask({"show": topic})[topic])

    def drops(self) -> Counter[str]:
        return Counter({row["reason"]: row["packets"] for row in self.show("drops") if row["packets"]})

    def buffers_in_use(self) -> dict[str, int]:
        return {f"{self.name}'s {row['name']}": row["buffers_in_use"]
                for topic in ("ports", "pools") for row in self.show(topic)}

    def is_sanitized(self) -> bool:
        return "libasan" in (self._proc / "maps").read_text()

    def sample(self) -> Sample:
        status = (self._proc / "status").read_text()
        heap = sum(map(int, re.findall(r"^(?:RssAnon|VmSwap):\s*(\d+) kB", status, re.MULTILINE)))
        with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as link:
            link.settimeout(PATIENCE)
            link.connect(str(self.process.folder / "dpdk" / self.name / "dpdk_telemetry.v2"))
            link.recv(1 << 16)  # the greeting
            link.send(b"/eal/heap_info,0")
            dpdk_heap = json.loads(link.recv(1 << 16))["/eal/heap_info"]["Alloc_size"]
            return Sample(heap, dpdk_heap >> 10, len(os.listdir(self._proc / "fd")))

    @contextmanager
    def stopped(self) -> Iterator[None]:
        self.process.send(signal.SIGSTOP)
        try:
            yield
        finally:
            self.process.send(signal.SIGCONT)

    @contextmanager
    def frozen(self, worker: int | None) -> Iterator[None]:
        """Stops a worker, or else the control thread, as a debugger would."""
        task = self._proc / "task" / self._proc.name if worker is None else next(
            task for task in (self._proc / "task").iterdir() if (task / "comm").read_text() == f"worker-{worker}\n")

        def stop_in_a_system_call() -> bool:
            # Half-way through a pool's ring it would stop the other threads as well.
            call_libc("ptrace", _PTRACE_SEIZE, int(task.name), None, None)
            call_libc("ptrace", _PTRACE_INTERRUPT, int(task.name), None, None)
            os.waitpid(int(task.name), _WAIT_FOR_THREADS)
            if (task / "syscall").read_text().startswith("-1"):
                call_libc("ptrace", _PTRACE_DETACH, int(task.name), None, None)
                return False
            return True

        if not self._session.eventually(stop_in_a_system_call):
            raise self.process.failure("has a thread that never rests")
        try:
            yield
        finally:
            call_libc("ptrace", _PTRACE_DETACH, int(task.name), None, None)

    def _ask(self, request: dict[str, str]) -> Any:
        try:
            with socket.socket(socket.AF_UNIX) as link, link.makefile("rb") as answers:
                link.settimeout(PATIENCE)
                link.connect(f"/run/isthmus/{self.name}.sock")
                link.sendall(json.dumps(request).encode() + b"\n")
                return json.loads(answers.readline())
        except (OSError, ValueError) as error:
            self._session.sleep(0.5)  # if it has died, this tells how
            raise self.process.failure(f"does not answer: {error}") from None
