"""Network namespaces, the veths between them, and what a Linux host in one can do."""
import ctypes
import json
import os
import random
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from harness.environment import require_tool, run, unique_name
from harness.packets import version_of
from harness.waiting import PATIENCE, wait_until

CLONE_NEWNET = 0x40000000
_libc = ctypes.CDLL(None, use_errno=True)


def _enter(namespace_file):
    if _libc.setns(namespace_file.fileno(), CLONE_NEWNET) != 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), namespace_file.name)


class Namespace:
    """Its kernel is silent on a device until that gets an address."""

    def __init__(self, role):
        self.name = unique_name(role)

    def __enter__(self):
        run("ip", "netns", "add", self.name)
        return self

    def __exit__(self, *_):
        run("ip", "netns", "delete", self.name)

    @contextmanager
    def entered(self):
        """Sockets opened meanwhile belong to the namespace, and stay there."""
        with open("/proc/thread-self/ns/net") as home, open(f"/run/netns/{self.name}") as destination:
            _enter(destination)
            try:
                yield
            finally:
                _enter(home)

    def command(self, *words):
        require_tool(words[0])
        return ["ip", "netns", "exec", self.name, *map(str, words)]

    def run(self, *words, check=True):
        return run(*self.command(*words), check=check)

    def ip(self, *commands):
        run("ip", "-n", self.name, "-batch", "-", stdin="\n".join(commands) + "\n")

    def sysctl(self, key, value):
        with self.entered():
            Path("/proc/sys/net", key).write_text(str(value))

    def socket(self, *arguments):
        with self.entered():
            opened = socket.socket(*arguments)
        opened.settimeout(PATIENCE)
        return opened

    def link(self, device):
        return json.loads(run("ip", "-n", self.name, "-json", "link", "show", device).stdout)[0]

    def connect(self, device, other, other_device, mtu=1500):
        self.ip(f"link add {device} mtu {mtu} up type veth peer name {other_device} mtu {mtu} netns {other.name}")
        other.ip(f"link set {other_device} up")
        for namespace, end in (self, device), (other, other_device):
            wait_until(lambda: namespace.link(end)["operstate"] == "UP", f"{end} has a carrier")

    def configure(self, device, addresses, routers=()):
        """Makes it a host on `device`. The addresses have prefix lengths."""
        self.sysctl(f"ipv6/conf/{device}/accept_dad", 0)
        self.sysctl(f"ipv6/conf/{device}/disable_ipv6", 0)
        # With offloads a veth passes on unfinished checksums and frames of 64 KiB.
        self.run("ethtool", "--offload", device, "tx", "off")
        self.ip("link set lo up", f"link set {device} up",
                *(f"address add {address} dev {device}" for address in addresses),
                *(f"route add default via {router}" for router in routers))
        wait_until(lambda: not run("ip", "-n", self.name, "address", "show", "tentative").stdout, "addresses are valid")

    def ping(self, address, *options):
        """Whether one echo request is answered."""
        return self.run("ping", "-n", "-c", 1, "-W", PATIENCE, *options, address, check=False).returncode == 0

    def traceroute(self, address):
        lines = self.run("traceroute", "-n", "-q", 1, "-N", 1, "-m", 5, "-w", PATIENCE, address).stdout.splitlines()
        return [line.split()[1] for line in lines[1:]]


def transfer(client, server, address, size=1 << 21):
    """Sends random bytes over TCP, and tells whether the very same arrive."""
    data = random.Random(size).randbytes(size)
    family = socket.AF_INET if version_of(address) == 4 else socket.AF_INET6

    def receive():
        connection, _ = listener.accept()
        connection.settimeout(PATIENCE)
        with connection, connection.makefile("rb") as stream:
            return stream.read()

    with server.socket(family) as listener, client.socket(family) as sender, ThreadPoolExecutor(1) as background:
        listener.bind((address, 0))
        listener.listen()
        received = background.submit(receive)
        sender.connect(listener.getsockname())
        sender.sendall(data)
        sender.shutdown(socket.SHUT_WR)
        return received.result() == data
