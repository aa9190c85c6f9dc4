"""Debian's kernel in QEMU, with an InfiniBand port on a tap and the host's programs."""
import re
import shutil
import socket
import subprocess
from collections import Counter
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

from iblab.guest_adapter import DEVICE, Adapter
from iblab.guest_image import CHECKOUT, Image, prepare_image
from iblab.guest_jobs import PATIENCE, Agent, Job
from iblab.guest_nics import Nic
from iblab.guest_packages import find_tool
from iblab.waiting import LabError

PORT_FOLDER = f"/sys/class/infiniband/{DEVICE}/ports/1"
SELF_TEST_MODULE = "/run/iblab/iblab_selftest.ko"
VERBS_SELF_TEST = "/run/iblab/verbs_selftest"
CONNECTED_MTU = 65520

_BOOT_PATIENCE = 2 * PATIENCE
# Warnings reach the console. An oops ends the guest. An emulated CPU that the host starves is no lockup.
_KERNEL_ARGUMENTS = ("console=ttyS0", "loglevel=5", "panic=-1", "oops=panic", "nowatchdog", "mitigations=off",
                     "cryptomgr.notests", "no_timer_check", "tsc=reliable", "rcupdate.rcu_cpu_stall_timeout=120",
                     "acpi=noirq")  # interpreting ACPI's interrupt routes takes seconds
_KERNEL_TROUBLE = re.compile(r"WARNING:|\bBUG\b|Oops|Kernel panic|Call Trace:|general protection fault")


def _option_value(path: Path | str) -> str:
    return str(path).replace(",", ",,")


def _share(tag: str, path: Path | str, options: str) -> list[str]:
    return ["-fsdev", f"local,id={tag},path={_option_value(path)},security_model=none,multidevs=remap,{options}",
            "-device", f"virtio-9p-pci,fsdev={tag},mount_tag={tag}"]


class Guest:
    """A booted guest has `ib0`, which is down and has no address, unless it has no `tap` or no `ipoib`.

    It sees the host's files, but its changes stay its own, and it may go on seeing an old copy of a file that the host
    replaces. `folder` is the exception: it is shared for writing, uncached, at the same path, and commands start there.
    """

    def __init__(self, folder: Path | str, namespace: str, tap: str | None = None, *, name: str | None = None,
                 ethernet: Mapping[str, Nic] | None = None, ipoib: bool = True, memory_mib: int = 512, cpus: int = 1,
                 kernel_arguments: Sequence[str] = (), machine_options: Sequence[str] = ()) -> None:
        self.folder = Path(folder).resolve()
        self.name = name or (f"guest-{tap}" if tap else "guest")
        self.adapter = Adapter(self.run)
        if not re.fullmatch(r"[A-Za-z][A-Za-z0-9-]*", self.name):
            raise LabError(f"'{self.name}' cannot be a guest's name, which is its host name too")
        self.console_log = self.folder / f"{self.name}.console.log"
        self._qemu_log = self.folder / f"{self.name}.qemu.log"
        self._jobs = self.folder / f"{self.name}.jobs"
        self._namespace = namespace
        self._tap = tap
        self._ethernet = dict(ethernet or {})
        self._memory_mib = memory_mib
        self._cpus = cpus
        self._machine_options = machine_options
        self._kernel_arguments = [*_KERNEL_ARGUMENTS, f"iblab_adapter={bool(tap):d}",
                                  f"iblab_ipoib={bool(tap) and ipoib:d}", *kernel_arguments, "--", self.name]

    def __enter__(self) -> "Guest":
        image = prepare_image()
        shutil.rmtree(self._jobs, ignore_errors=True)
        self._jobs.mkdir(parents=True)
        (self._jobs / "paths").write_text(f"{CHECKOUT}\n{image.kernel.modules.resolve()}\n{self.folder}\n")
        self.console_log.write_bytes(b"")

        with ExitStack() as started:
            own_end, qemu_end = socket.socketpair()
            started.enter_context(own_end)
            # QEMU is killed when the thread that started it ends, so this one stays, and listens to the agent.
            thread = started.enter_context(ThreadPoolExecutor(1))
            with qemu_end, ExitStack() as handed_over:
                taps = {name: handed_over.enter_context(nic.open_tap()).fileno()
                        for name, nic in self._ethernet.items()}
                qemu = started.enter_context(thread.submit(self._start_qemu, image, qemu_end.fileno(), taps).result())
                started.callback(qemu.kill)
            self._agent = Agent(own_end, self._jobs, lambda: self._report("has ended"))
            thread.submit(self._agent.listen)
            if not self._agent.wait_for(lambda: self._agent.is_ready, _BOOT_PATIENCE):
                raise LabError(self._report(f"did not boot within {_BOOT_PATIENCE:g} s"))
            self._set_up_ethernet()
            self._started = started.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._started.close()

    def run(self, command: str, check: bool = True, timeout: float = PATIENCE) -> subprocess.CompletedProcess[str]:
        """Runs it in /bin/sh. With `check`, a failure raises a CalledProcessError that shows the output."""
        job = self.start(command)
        result = job.wait(timeout, check)
        job.remove_files()
        return result

    def start(self, command: str) -> Job:
        return self._agent.start(command)

    def ask(self, path: Path | str, line: str, timeout: float = PATIENCE) -> str:
        """Sends a line to a unix stream socket in the guest, and gives the line that answers, or raises an OSError."""
        return self._agent.ask(str(path), line, timeout)

    def read(self, path: str) -> str:
        """The first line of a file in /sys or /proc."""
        return self.run(f'read -r line <"{path}"; printf %s "$line"').stdout

    def wait_until(self, command: str, timeout: float = PATIENCE) -> None:
        """Repeats the command, inside the guest, until it succeeds."""
        self.run(f"until {command}\ndo sleep 0.02; done", timeout=timeout)

    def bring_up(self, *addresses: str, device: str = "ib0") -> None:
        """Returns when it has joined its broadcast group. The addresses have prefix lengths."""
        # Without duplicate address detection IPv6 works at once. A link with a small MTU has no IPv6.
        setting = f"/proc/sys/net/ipv6/conf/{device}/accept_dad"
        self.run("\n".join(["set -e", f"[ ! -e {setting} ] || echo 0 >{setting}",
                            *(f"ip address add {address} dev {device}" for address in addresses),
                            f"ip link set {device} up"]))
        self.wait_for_carrier(device)

    def set_connected_mode(self, device: str = "ib0", mtu: int = CONNECTED_MTU) -> None:
        """The device may be up or down. Linux accepts connections in either mode, but sends on them only in this."""
        self.run(f"ip link set {device} type ipoib mode connected && ip link set {device} mtu {mtu}")

    def set_datagram_mode(self, device: str = "ib0") -> None:
        """The MTU falls to that of the broadcast group."""
        self.run(f"ip link set {device} type ipoib mode datagram")

    def wait_for_carrier(self, device: str = "ib0", present: bool = True) -> None:
        self.wait_until(f"read -r carrier </sys/class/net/{device}/carrier && [ $carrier = {present:d} ]")

    def add_soft_roce(self, device: str, *addresses: str, name: str = "rxe0") -> None:
        """On an Ethernet device, which gets IPv6 and these addresses, with prefix lengths. It does not load ib_cm."""
        settings = f"/proc/sys/net/ipv6/conf/{device}"
        self.run("\n".join(["set -e", f"echo 0 >{settings}/accept_dad", f"echo 0 >{settings}/disable_ipv6",
                            *(f"ip address add {address} dev {device}" for address in addresses),
                            f"rdma link add {name} type rxe netdev {device}"]))
        self.wait_until(f"grep -q ACTIVE /sys/class/infiniband/{name}/ports/1/state")

    def counters(self) -> Counter[str]:
        """The adapter's, since the boot. Subtracting an earlier reading leaves those that have risen."""
        listing = self.run(f"cd {PORT_FOLDER}/hw_counters && grep '' *_*").stdout
        return Counter({name: int(value) for name, value in (line.split(":") for line in listing.split())})

    def faults(self) -> Counter[str]:
        """Those counters above zero that prove a fault of a peer, or of a program in the guest."""
        return Counter({name: value for name, value in self.counters().items() if value and "_bad_" in name})

    def kernel_log(self) -> str:
        """All of it. The console log has only warnings and worse, but outlives the guest."""
        return self.run("dmesg").stdout

    def check_health(self) -> None:
        """Fails if the guest has ended, or its kernel has had an oops or a WARNING. It costs the guest nothing."""
        if not self._agent.is_connected:
            raise LabError(self._report("has ended"))
        if _KERNEL_TROUBLE.search(self.console_log.read_text(errors="replace")):
            raise LabError(self._report("has trouble in its kernel"))

    def _report(self, what: str) -> str:
        logs = "".join(log.read_text(errors="replace") for log in (self._qemu_log, self.console_log))
        return f"{self.name} {what}:\n{logs}"

    def _set_up_ethernet(self) -> None:
        """Linux numbers the devices in the order of QEMU's options."""
        commands = [command for number, (name, nic) in enumerate(self._ethernet.items(), start=bool(self._tap))
                    for command in nic.setup_commands(name, f"eth{number:d}")]
        if commands:
            self.run("\n".join(["set -e", *commands]))

    def _network_options(self, taps: Mapping[str, int]) -> list[str]:
        wire = ["-netdev", f"tap,id=wire,ifname={self._tap},script=no,downscript=no,vhost=off",
                "-device", "virtio-net-pci,netdev=wire,romfile="] if self._tap else []
        return wire + [option for name, nic in self._ethernet.items() for option in nic.qemu_options(name, taps[name])]

    def _start_qemu(self, image: Image, agent_socket: int, taps: Mapping[str, int]) -> subprocess.Popen[bytes]:
        command = [
            find_tool("setpriv"), "--pdeathsig", "KILL", find_tool("ip"), "netns", "exec", self._namespace,
            find_tool("qemu-system-x86_64"), "-accel", "tcg", "-cpu", "max", "-smp", str(self._cpus),
            "-m", str(self._memory_mib), "-nodefaults", "-no-user-config", "-display", "none", "-no-reboot",
            *self._machine_options,
            "-kernel", str(image.kernel.executable), "-initrd", str(image.initramfs),
            "-append", " ".join(self._kernel_arguments),
            "-chardev", f"file,id=console,path={_option_value(self.console_log)}", "-serial", "chardev:console",
            "-chardev", f"socket,id=agent,fd={agent_socket}",
            "-device", "virtio-serial-pci,max_ports=2", "-device", "virtserialport,chardev=agent",
            *self._network_options(taps),
            *_share("host", "/", "readonly=on"), *_share("folder", self.folder, "readonly=off"),
        ]
        with self._qemu_log.open("wb") as log:
            return subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True,
                                    pass_fds=[agent_socket, *taps.values()])
