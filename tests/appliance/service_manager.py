"""What systemd would do for a gateway: listen to its notifications, and confine it as its unit says.

As a program, `service_manager.py UNIT COMMAND...` runs the command under the unit's limits on capabilities, system
calls, address families, memory and files. It is stricter than systemd: a refused call kills, so that it is noticed.
"""
import ctypes
import errno
import os
import select
import socket
import subprocess
import sys
import time
from collections import defaultdict
from pathlib import Path

import seccomp

CLONE_NEWNS = 0x20000
PROT_WRITE, PROT_EXEC = 2, 4
MOST_ADDRESS_FAMILIES = 64


class NotifySocket(socket.socket):
    def __init__(self, address, patience):
        super().__init__(socket.AF_UNIX, socket.SOCK_DGRAM)
        self.address = str(address)
        self.bind(self.address.replace("@", "\0"))
        self.settimeout(patience)

    def next(self):
        return self.recv(4096).decode()

    def forget(self):
        """Empties the queue, which is short."""
        while select.select([self], [], [], 0)[0]:
            self.next()

    def next_news(self):
        """Passes over what feeds the watchdog."""
        deadline = time.monotonic() + self.gettimeout()
        while (message := self.next()) == "WATCHDOG=1":
            assert time.monotonic() < deadline, "there is no news"
        return message


def read_unit(text):
    """The words of each setting, in the order of its lines."""
    settings = defaultdict(list)
    for line in text.splitlines():
        if "=" in line and not line.startswith("#"):
            key, _, value = line.partition("=")
            settings[key] += value.split()
    return settings


def system_calls(name):
    if not name.startswith("@"):
        return {name}
    listing = subprocess.check_output(["systemd-analyze", "syscall-filter", name], text=True).splitlines()[1:]
    return {call for line in map(str.strip, listing) if line and line[0] != "#" for call in system_calls(line)}


def filter_for(unit):
    allowed = set()
    for word in unit["SystemCallFilter"]:
        allowed = allowed - system_calls(word[1:]) if word.startswith("~") else allowed | system_calls(word)
    calls = seccomp.SyscallFilter(seccomp.KILL_PROCESS)
    # setpriv, which comes next, drops the capabilities.
    for call in allowed | {"capset"}:
        if seccomp.resolve_syscall(seccomp.Arch.NATIVE, call) >= 0:
            calls.add_rule(seccomp.ALLOW, call)
    if unit["SystemCallErrorNumber"]:
        calls.add_rule(seccomp.ERRNO(errno.EPERM), "iopl")

    arguments = seccomp.SyscallFilter(seccomp.ALLOW)
    families = {getattr(socket, name) for name in unit["RestrictAddressFamilies"]}
    for family in set(range(MOST_ADDRESS_FAMILIES)) - families:
        arguments.add_rule(seccomp.KILL_PROCESS, "socket", seccomp.Arg(0, seccomp.EQ, family))
    for call, protection in ("mmap", PROT_WRITE | PROT_EXEC), ("mprotect", PROT_EXEC):
        arguments.add_rule(seccomp.KILL_PROCESS, call, seccomp.Arg(2, seccomp.MASKED_EQ, protection, protection))
    return arguments, calls


def protect_files(unit):
    def mount(*arguments):
        subprocess.run(["mount", *arguments], check=True)

    if ctypes.CDLL(None).unshare(CLONE_NEWNS) != 0:
        sys.exit("cannot make a mount namespace")
    mount("--make-rprivate", "/")
    writable = [f"/run/{name}" for name in unit["RuntimeDirectory"]]
    for folder in writable:
        Path(folder).mkdir(0o700, exist_ok=True)
    for folder in *writable, "/run", "/proc/sys":
        mount("--rbind", folder, folder)
    for folder in "/run", "/proc/sys", "/sys", "/":
        mount("-o", "remount,bind,ro", folder)
    for folder in "/tmp", "/var/tmp":
        mount("-t", "tmpfs", "tmpfs", folder)


def main(unit_path, *command):
    unit = read_unit(Path(unit_path).read_text())
    filters = filter_for(unit)
    protect_files(unit)
    os.umask(int(unit["UMask"][0], 8))
    os.environ["RUNTIME_DIRECTORY"] = ":".join(f"/run/{name}" for name in unit["RuntimeDirectory"])
    for name in unit["UnsetEnvironment"]:
        os.environ.pop(name, None)
    kept = "".join(f",+{name.removeprefix('CAP_').lower()}" for name in unit["CapabilityBoundingSet"])
    for loaded in filters:
        loaded.load()
    os.execvp("setpriv", ["setpriv", "--no-new-privs", "--inh-caps=-all", f"--bounding-set=-all{kept}", *command])


if __name__ == "__main__":
    main(*sys.argv[1:])
