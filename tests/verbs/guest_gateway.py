"""An `isthmus` that runs inside a guest, where there is an RDMA device."""
import json
import shlex
from signal import SIGKILL, SIGTERM

from harness.environment import ISTHMUS
from harness.gateway import SANITIZER_REPORT, Gateway
from iblab.guest_nics import Nic

MEMORY_MIB = 1536  # for a guest that runs the sanitized binary
_DRIVERS = "/usr/lib/x86_64-linux-gnu/dpdk"


def add_nic(namespace, device, mac, mtu=1500, **hardware):
    """A tap in the namespace, up, whose other end is for a guest."""
    namespace.ip(f"tuntap add {device} mode tap", f"link set {device} mtu {mtu} up")
    return Nic(namespace.name, device, mac, mtu, **hardware)


def hide_unused_drivers(guest, used="net_af_packet"):
    """DPDK loads every driver that it finds, which takes an emulated CPU seconds at each start."""
    guest.run(f"""set -e
        mkdir /run/drivers
        cd {_DRIVERS}/pmds-*
        for name in {used} mempool_ring bus_vdev bus_pci; do cp -L librte_$name.so.*.* /run/drivers; done
        mount --bind /run/drivers "$PWD"
    """)


def isthmus_in(guest, *arguments, wrapper="", check=False):
    assert ISTHMUS.is_file(), f"there is no {ISTHMUS}: build it, or set ISTHMUS"
    return guest.run(f"{wrapper} {shlex.join(map(str, [ISTHMUS, *arguments]))}", check=check)


class GuestGateway(Gateway):
    """The guest has one CPU, which the control thread and the workers share."""

    def __init__(self, lab, guest, *config):
        super().__init__(None, guest.folder, {"cpus": {"control": 0, "workers": [0]}}, *config)
        self.guest = guest
        lab.gateways.append(lab.enter_context(self))

    def launch(self):
        assert ISTHMUS.is_file(), f"there is no {ISTHMUS}: build it, or set ISTHMUS"
        self._log_path.write_text("")
        command = shlex.join(map(str, [ISTHMUS, "run", "-c", self.config_path]))
        self.process = self.guest.start(f"exec {command} 2>>{shlex.quote(str(self._log_path))}")

    def wait_until_ready(self):
        self.guest.wait_until(f"[ -S {self.socket_path} ] && grep -qw ready {self._log_path} || "
                              f"! kill -0 {self.process.pid}")
        super().wait_until_ready()

    def stop(self, signal=SIGTERM):
        try:
            status = self.process.stop(signal).returncode
        finally:
            self.kill()
        assert status == 0 and not SANITIZER_REPORT.search(self.log), f"exit status {status}:\n{self.log}"

    def kill(self):
        self.process.stop(SIGKILL)
        self.process = None

    def has_ended(self):
        return self.process is not None and self.process.returncode is not None

    def ask(self, **request):
        """Through the management socket itself, as starting a command in the guest is slow."""
        return json.loads(self.guest.ask(self.socket_path, json.dumps(request)))

    def try_reload(self, *changes):
        self.edit(*changes)
        return self.ask(reload="apply")["reload"]

    def reload(self, *changes):
        report = self.try_reload(*changes)
        assert report["outcome"] == "applied", report["errors"]
        return [" ".join(change.values()) for change in report["changes"]]

    def rows(self, topic):
        return self.ask(show=topic)[topic]
