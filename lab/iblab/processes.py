"""The fabric's network namespace, and the processes in it."""
import os
import secrets
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from iblab.waiting import PATIENCE, LabError

_PACKAGES = {"ip": "iproute2", "setpriv": "util-linux", "ibsim": "ibsim-utils", "opensm": "opensm",
             "saquery": "infiniband-diags", "sminfo": "infiniband-diags"}


def check_machine() -> None:
    if os.geteuid() != 0:
        raise LabError("the lab makes network namespaces, which needs root")
    for tool, package in _PACKAGES.items():
        if shutil.which(tool) is None:
            raise LabError(f"{tool} is missing: install the package {package}")


def run(command: Sequence[str], stdin: str = "", folder: Path | None = None) -> str:
    try:
        result = subprocess.run(command, input=stdin, capture_output=True, text=True, cwd=folder, timeout=PATIENCE)
    except subprocess.TimeoutExpired as error:
        raise LabError(str(error)) from None
    if result.returncode != 0:
        raise LabError(f"`{' '.join(command)}` failed: {result.stderr.strip()}")
    return result.stdout


class Processes:
    """ibsim's sockets have fixed abstract names, so the namespace is what keeps two fabrics apart."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.namespace = f"iblab-{secrets.token_hex(4)}"
        self.is_open = False
        self._started: list[subprocess.Popen[bytes]] = []
        # A child is killed when the thread that started it ends, so one thread starts them all and outlives them.
        self._parent = ThreadPoolExecutor(1)

    def __enter__(self) -> "Processes":
        run(["ip", "netns", "add", self.namespace])
        self.is_open = True
        return self

    def __exit__(self, *_: object) -> None:
        self.is_open = False
        for process in reversed(self._started):
            with process:
                process.kill()
        self._parent.shutdown()
        run(["ip", "netns", "delete", self.namespace])

    def run(self, command: Sequence[str], environment: Mapping[str, str]) -> str:
        return run(self._inside(command, environment), folder=self.folder)

    def start(self, command: Sequence[str], log: Path, environment: Mapping[str, str] | None = None,
              stdin: int = subprocess.DEVNULL, stdout: int | None = None) -> subprocess.Popen[bytes]:
        """The process dies with ours, however that ends, and does not get the terminal's interrupts."""
        words = ["setpriv", "--pdeathsig", "KILL", *self._inside(command, environment or {})]
        with log.open("wb") as output:
            process = self._parent.submit(lambda: subprocess.Popen(
                words, bufsize=0, stdin=stdin, stdout=output if stdout is None else stdout, stderr=output,
                cwd=self.folder, start_new_session=True)).result()
        self._started.append(process)
        return process

    def _inside(self, command: Sequence[str], environment: Mapping[str, str]) -> list[str]:
        settings = [f"{name}={value}" for name, value in environment.items()]
        return ["ip", "netns", "exec", self.namespace, "env", *settings, *command]
