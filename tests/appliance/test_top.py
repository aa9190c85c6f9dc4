"""`isthmus top`, on a terminal and off one."""
import fcntl
import json
import os
import re
import select
import signal
import struct
import subprocess
import termios
from contextlib import ExitStack

import pytest

from harness.environment import ISTHMUS, isthmus, unique_name
from harness.site import Site
from harness.waiting import PATIENCE, wait_until

HOME, LEAVE = "\x1b[H", "\x1b[?25h\x1b[?1049l"
VLANS = {"interfaces": {f"vlan{vlan}": {"port": "lan", "vlan": vlan, "link-local": []} for vlan in range(1, 31)}}


@pytest.fixture(scope="module")
def site(shared_lab):
    """The last of its 32 interfaces is the one that `busy` is on."""
    site = Site(shared_lab)
    site.busy = site.host.but(vlan=30)
    return site.start(VLANS)


class Terminal(ExitStack):
    """`top`, with a pseudo-terminal as its controlling one."""

    def __init__(self, gateway):
        super().__init__()
        self.output = ""
        self._master, self._slave = os.openpty()
        self.callback(os.close, self._master)
        self.callback(os.close, self._slave)
        self.resize(80, 24)
        self.usual_mode = self.mode()
        self.process = self.enter_context(subprocess.Popen(
            ["setsid", "--ctty", ISTHMUS, "top", "-i", "0.1", "--instance", gateway.name], stdin=self._slave,
            stdout=self._slave, stderr=self._slave, env=os.environ | {"TERM": "xterm"}))
        self.callback(self.process.kill)

    def mode(self):
        return termios.tcgetattr(self._slave)

    def resize(self, columns, rows):
        fcntl.ioctl(self._master, termios.TIOCSWINSZ, struct.pack("HHHH", rows, columns, 0, 0))

    def type(self, keys):
        os.write(self._master, keys)

    def read(self):
        while select.select([self._master], [], [], 0)[0]:
            self.output += os.read(self._master, 1 << 16).decode()
        return self.output

    def pictures(self):
        """The whole ones so far, as text."""
        return [re.sub(r"\x1b\[[0-9]*[mK]|\r", "", picture) for picture in self.read().split(HOME)[1:-1]]

    def wait_for(self, pattern):
        """The next picture that has the pattern."""
        __tracebackhide__ = True
        seen = len(self.pictures())
        return wait_until(lambda: [picture for picture in self.pictures()[seen:] if re.search(pattern, picture, re.M)],
                          f"top shows {pattern}")[0]

    def wait_until_restored(self):
        wait_until(lambda: self.read().endswith(LEAVE) and self.mode() == self.usual_mode, "the terminal is restored")


def size_of(picture):
    lines = picture.split("\n")
    return max(map(len, lines)), len(lines)


def test_it_fits_the_window_and_puts_the_busiest_first(site):
    with Terminal(site.gateway) as terminal, site.host.wire.repeating(site.busy.frame(site.busy.udp("10.0.0.1")), 0.01):
        picture = terminal.wait_for(r"^INTERFACE \(\d+ of 32\).*\nvlan30 +up +[1-9](.|\n)*^no_route +[1-9]")
        assert size_of(picture) == (79, 24) and re.search(r"^WORKER.*\n0 .*%", picture, re.M)
        terminal.resize(100, 60)
        assert size_of(terminal.wait_for(r"^INTERFACE +STATE.*\neth0")) == (79, 60)
        terminal.resize(30, 5)
        assert size_of(terminal.wait_for(r"^PORT \(0 of 2\)")) == (30, 5)


@pytest.mark.parametrize("end", [b"q", b"\x03", signal.SIGTERM], ids=["q", "ctrl-c", "sigterm"])
def test_it_restores_the_terminal(site, end):
    with Terminal(site.gateway) as terminal:
        terminal.wait_for("PORT")
        assert terminal.mode() != terminal.usual_mode
        terminal.type(end) if isinstance(end, bytes) else terminal.process.send_signal(end)
        terminal.wait_until_restored()
        assert terminal.process.wait(PATIENCE) == 0


def test_it_gives_the_terminal_back_while_suspended(site):
    with Terminal(site.gateway) as terminal:
        terminal.wait_for("PORT")
        terminal.type(b"\x1a")
        terminal.wait_until_restored()
        os.waitpid(terminal.process.pid, os.WUNTRACED)
        terminal.process.send_signal(signal.SIGCONT)
        terminal.wait_for("PORT")
        assert terminal.mode() != terminal.usual_mode


def test_it_outlasts_a_restart_with_other_interfaces(lab):
    site = Site(lab).start({"interfaces": {"old": {"port": "lan", "vlan": 1}}})
    for _ in range(5):
        site.host.reach(site.node)
    with Terminal(site.gateway) as terminal:
        terminal.wait_for("^old +up +0 ")
        site.gateway.kill()
        terminal.wait_for("Waiting for the gateway")
        site.gateway.config_path.write_text(site.gateway.config_path.read_text().replace("  old:", "  new:"))
        site.gateway.start()
        assert "old" not in terminal.wait_for("^new +up +0 ")
        assert not re.search(r"\d[GTPE]\b", "".join(terminal.pictures()))


def test_the_rates_add_up_to_what_was_sent(site, lab):
    count, size = 50, 1000
    process = lab.background(site.namespace, ISTHMUS, "top", "-i", 0.1, "--json", "--instance", site.gateway.name)
    frames = (json.loads(line)["top"] for line in process.stdout)
    next(frames)
    site.host.send(*[site.host.udp(site.node.address[4], size=size)] * count)
    packets = bits = 0
    for frame, _ in zip(frames, range(10 * PATIENCE)):
        [row] = [row for row in frame["interfaces"] if row["name"] == "eth0"]
        packets += row["rx_packets_per_second"] * frame["seconds"]
        bits += row["rx_bits_per_second"] * frame["seconds"]
        if round(packets) >= count:
            break
    assert (packets, bits) == pytest.approx((count, 8 * size * count))


def test_off_a_terminal_it_prints_whole_plain_frames(site):
    text = isthmus("top", "-i", 0.05, "-c", 2, "--instance", site.gateway.name, check=True).stdout
    assert "\x1b" not in text and text.count("\nPORT ") == 2
    assert len(re.findall(r"^vlan\d+ +up +\d", text, re.M)) == 60


@pytest.mark.parametrize("arguments, status", [([], 1), (["-i", 0], 2), (["-i", "nan"], 2)])
def test_it_refuses_to_start(arguments, status):
    result = isthmus("top", *arguments, "--instance", unique_name("absent"))
    assert (result.returncode, result.stdout) == (status, "") and result.stderr
