"""`isthmus capture`: its files are read with tshark, tcpdump, Scapy and `isthmus decode`."""
import json
import os
import re
import select
import signal
import struct
import subprocess
import tempfile
import time
from contextlib import ExitStack, contextmanager
from decimal import Decimal
from pathlib import Path

import pytest
from scapy.layers.inet import IP
from scapy.utils import RawPcapNgReader

from clients import management_client
from harness import packets
from harness.environment import ISTHMUS, isthmus, run
from harness.gateway import workers
from harness.network import Network
from harness.site import Site
from harness.waiting import PATIENCE, wait_for_value, wait_until
from scripted_site import ScriptedSite

COOKED_SIZE = 16
SECTION, INTERFACE, STATISTICS, PACKET = 0x0A0D0D0A, 1, 5, 6
IN, OUT = "0x00000001", "0x00000002"


class Capture:
    """A running command."""

    def __init__(self, gateway, *arguments, pipe=False, wrapper=()):
        self.path = Path(tempfile.mkdtemp(dir=gateway.config_path.parent), "packets.pcapng")
        self._log_path = self.path.with_suffix(".log")
        command = [*wrapper, ISTHMUS, "capture", "--instance", gateway.name, *([] if pipe else ["-w", self.path])]
        with self._log_path.open("w") as log:
            self.process = subprocess.Popen([*map(str, command + list(arguments))], stdout=subprocess.PIPE, stderr=log)

    def __enter__(self):
        wait_until(lambda: "capturing" in self.log or self.process.poll() is not None, "the capture begins")
        assert "capturing" in self.log
        return self

    def __exit__(self, *_):
        with self.process:
            self.process.kill()

    @property
    def log(self):
        return self._log_path.read_text()

    def wait(self, status=0):
        assert self.process.wait(PATIENCE) == status, self.log
        return self

    def interrupt(self):
        self.process.send_signal(signal.SIGINT)
        return self.wait()

    def totals(self):
        """Captured and lost."""
        return tuple(map(int, re.search(r"(\d+) packets? captured, (\d+) lost", self.log).groups()))

    def records(self):
        with self.path.open("rb") as file:
            return list(RawPcapNgReader(file))

    def packets(self):
        return [data for data, _ in self.records()]

    def comments(self):
        """Scapy reads only those that end in a newline."""
        found = (re.search(rb"dropped: .*?\)", body) for kind, body in blocks(self.path) if kind == PACKET)
        return [match and match[0].decode() for match in found]

    def fields(self, *names):
        """By tshark, which also fails on a file that is cut short."""
        lines = run("tshark", "-n", "-r", self.path, "-T", "fields", *(f"-e{name}" for name in names)).stdout
        return [tuple(line.split("\t")) for line in lines.splitlines()]


def blocks(path):
    """The type and the body of each. The file must end with a whole one."""
    data, found = path.read_bytes(), []
    while data:
        kind, size = struct.unpack_from("=II", data)
        assert data[size - 4:size] == data[4:8]
        found.append((kind, data[8:size - 4]))
        data = data[size:]
    return found


def forwarded(data):
    packet = IP(data)
    del packet.chksum
    return packets.forwarded(packet)


def buffers_of(gateway):
    return Path(f"/proc/{gateway.process.pid}/maps").read_text().count("isthmus-capture")


def attempt(gateway, *arguments):
    return isthmus("capture", "--instance", gateway.name, *arguments)


def pass_traffic(site, count, size=1400):
    """All of it arrives."""
    packet = site.host.udp(site.node.address[4], size=size)
    frame, ending = bytes(site.host.frame(packet)), packets.forwarded(packet)
    for start in range(0, count, 200):
        batch = min(200, count - start)
        site.host.wire.send(*[frame] * batch)
        arrivals = (seen for seen in site.node.wire.stream(lambda: "traffic") if ending in seen)
        for _ in range(batch):
            next(arrivals)


@pytest.fixture(scope="module")
def site(shared_lab):
    vlan = "interfaces: {tagged: {port: lan, vlan: 7, addresses: [10.7.0.1/24], link-local: []}}"
    return Site(shared_lab).start(vlan, workers(2))


@pytest.fixture(autouse=True)
def no_capture_is_left(site):
    yield
    wait_for_value(lambda: buffers_of(site.gateway), 0)


@contextmanager
def captures(gateway, *argument_lists):
    with ExitStack() as stack:
        yield [stack.enter_context(Capture(gateway, *arguments)) for arguments in argument_lists]


def test_what_linux_sends_and_gets_is_seen_at_each_place(lab):
    network = Network.back_to_back(lab).start()
    near, far = network.ends
    wire = lab.wire(near.host, "eth0")
    with captures(near.gateway, ["--port", "lan", "icmp or arp"], ["-i", "ib0", "icmp", "or", "arp"],
                  ["--port", "fabric", "udp port 4791"]) as (lan, ib0, fabric):
        began = time.time_ns()
        assert network.ping(4, "-s", 1000)
        ended = time.time_ns()
        for capture in lan, ib0, fabric:
            capture.interrupt()

    on_wire = wire.take_all(lambda frame: frame.type == 0x0800 and frame)
    assert [data for data in lan.packets() if data[12:14] == b"\x08\x00"] == [bytes(frame) for frame in on_wire]
    seen = lan.fields("frame.interface_name", "frame.packet_flags_direction", "arp.opcode", "icmp.type",
                      "frame.time_epoch")
    assert {("lan", IN, "1", ""), ("lan", OUT, "2", "")} <= {row[:4] for row in seen}
    assert [row[1:4] for row in seen if row[3]] == [(IN, "", "8"), (OUT, "", "0")]
    times = [int(Decimal(row[4]) * 10**9) for row in seen if row[3]]
    assert began < times[0] < times[1] < ended

    request, reply = (frame.payload for frame in on_wire)
    sent, received = (data[COOKED_SIZE:] for data in ib0.packets() if data[14:16] == b"\x08\x00")
    assert (sent, forwarded(received)) == (forwarded(request), reply)
    assert ("32", "2") in ib0.fields("arp.hw.type", "arp.opcode")
    assert f"IP {near.host_address[4]} > {far.host_address[4]}: ICMP echo request" in run(
        "tcpdump", "-n", "-Z", "root", "-r", ib0.path, "outbound").stdout
    assert isthmus("decode", ib0.path).returncode == 0

    decoded = [json.loads(line) for line in isthmus("decode", fabric.path, "--json", check=True).stdout.splitlines()]
    assert {row["icrc"] for row in decoded} == {"ok"}
    assert [row["ipoib"]["dest"] for row in decoded if row["ipoib"].get("protocol") == 1] == [
        far.host_address[4], near.host_address[4]]


def test_an_ib_lab_port_is_captured_as_infiniband(lab):
    site = ScriptedSite(lab).start()
    peer = site.new_peer()
    with captures(site.gateway, ["--port", "fabric"], ["--port", "fabric", "-s", 30, "len > 400"]) as (whole, long):
        began = time.time()
        site.reach(peer, size=500)
        site.reach_host(peer)
        whole.interrupt()
        long.interrupt()
    seen = whole.fields("frame.packet_flags_direction", "infiniband.mad.attributeid", "ip.dst", "frame.time_epoch")
    assert {(OUT, "0x0035", ""), (IN, "0x0035", "")} <= {row[:3] for row in seen}, "a path query and its answer"
    assert [(row[0], row[2]) for row in seen if row[2]] == [(OUT, peer.ip), (IN, site.host.address[4])]
    assert began < float(seen[-1][3]) < time.time()
    decoded = isthmus("decode", whole.path, "--json", check=True).stdout.splitlines()
    assert [json.loads(line)["icrc"] for line in decoded] == ["ok"] * len(seen)
    assert [len(data) for data in long.packets()] == [16 + 30]
    assert isthmus("decode", long.path).returncode == 0


def test_filter_direction_snap_length_and_vlan_select(site):
    tagged = site.host.but(vlan=7, address={4: "10.7.0.2"})
    with captures(site.gateway, ["--port", "lan", "vlan 7 and udp"], ["-i", "tagged", "udp"],
                  ["-i", "eth0", "-Q", "out", "-s", 50, "udp"], ["-i", "ib0", "src port 7"]) as running:
        packet = tagged.udp(site.node.address[4])
        tagged.send(packet)
        site.node.expect_forwarded(packet)
        chosen = site.host.reach(site.node, port=7)
        inward = site.node.reach(site.host, size=900)
        by_vlan, by_interface, outgoing, by_port = (capture.interrupt() for capture in running)
    assert by_vlan.packets() == [bytes(tagged.frame(packet))]
    assert [data[COOKED_SIZE:] for data in by_interface.packets()] == [bytes(packet)]
    assert [(data[COOKED_SIZE:], about.wirelen) for data, about in outgoing.records()] == [
        (inward.data[:50 - COOKED_SIZE], COOKED_SIZE + 900)]
    assert [data[COOKED_SIZE:] for data in by_port.packets()] == [chosen.data]


def test_drops_carry_their_reasons(site):
    node = site.node
    unrouted = node.udp("192.0.2.200")
    unasked = packets.solicitation(node.link_address, "203.0.113.50", "203.0.113.51")
    frames = [node.but(qkey=1).frame(unrouted), node.frame(unrouted), node.frame(unasked)]
    with captures(site.gateway, ["--port", "fabric", "--only-drops"], ["-i", "ib0", "--drops", "udp"],
                  ["--drops"], ["--port", "lan", "--only-drops"]) as running:
        with site.gateway.dropping(bad_qkey=1, no_route=1, arp_not_for_us=1):
            node.wire.send(*frames)
        port, interface, everywhere, elsewhere = (capture.interrupt() for capture in running)
    assert port.packets() == [bytes(frame) for frame in frames]
    assert port.comments() == [f"dropped: {reason} (in on port fabric)"
                               for reason in ("bad_qkey", "no_route", "arp_not_for_us")]
    assert [data[COOKED_SIZE:] for data in interface.packets()] == [bytes(unrouted)] * 2
    assert interface.comments() == [None, "dropped: no_route (in on interface ib0)"]
    assert everywhere.fields("frame.comment", "infiniband.bth.destqp", "arp.dst.proto_ipv4") == [
        ("dropped: bad_qkey (in on port fabric)", "0x000048", ""),
        ("dropped: no_route (in on interface ib0)", "", ""),
        ("dropped: arp_not_for_us (in on interface ib0)", "", "203.0.113.51")]
    assert elsewhere.totals() == (0, 0)


def test_limits_end_it_and_are_never_exceeded(site):
    with captures(site.gateway, ["--port", "lan", "-c", 7], ["--port", "lan", "--max-size", "10k"]) as (count, size):
        pass_traffic(site, 50)
        assert count.wait().totals() == (7, 0) and len(count.packets()) == 7
        assert 10240 - 1500 < size.wait().path.stat().st_size <= 10240
    assert blocks(size.path)[-1][0] == STATISTICS


def test_a_pipe_gets_each_packet_at_once_and_may_be_closed(site):
    with Capture(site.gateway, "-i", "eth0", "udp", pipe=True) as capture:
        packet, received = site.host.udp(site.node.address[4]), b""
        site.host.send(packet)
        while bytes(packet) not in received:
            assert select.select([capture.process.stdout], [], [], PATIENCE)[0]
            received += os.read(capture.process.stdout.fileno(), 4096)
        capture.process.stdout.close()
        assert capture.wait().totals() == (1, 0)


def test_a_stopped_reader_delays_nobody_and_its_losses_are_counted(site):
    count = 1000
    arguments = "--port", "lan", "--buffer-size", "1M", "udp"
    with Capture(site.gateway, *arguments) as stopped, Capture(site.gateway, *arguments, pipe=True) as blocked:
        stopped.process.send_signal(signal.SIGSTOP)
        wait_until(lambda: ") T " in Path(f"/proc/{stopped.process.pid}/stat").read_text(), "it has stopped")
        with site.gateway.dropping_nothing():
            pass_traffic(site, count)
            site.host.ping()
        stopped.process.send_signal(signal.SIGCONT)
        captured, lost = stopped.interrupt().totals()

        blocked.process.send_signal(signal.SIGINT)
        blocked.path.write_bytes(blocked.process.stdout.read())
        assert len(blocks(blocked.path)) == 3 + blocked.wait().totals()[0] and sum(blocked.totals()) == count
    assert lost > 0 and captured + lost == count and len(stopped.packets()) == captured
    assert struct.pack("=HHQ", 5, 8, lost) in blocks(stopped.path)[-1][1], "isb_ifdrop"


def test_a_full_disk_leaves_a_whole_file(site):
    with Capture(site.gateway, "--port", "lan", wrapper=["prlimit", "--fsize=5000"]) as capture:
        pass_traffic(site, 10)
        assert "File too large" in capture.wait(1).log
    assert len(blocks(capture.path)) - 2 == capture.totals()[0] == 3
    result = attempt(site.gateway, "--port", "lan", "-w", "/dev/full")
    assert result.returncode == 1 and "No space left" in result.stderr


def test_eight_run_at_once_and_a_killed_one_makes_room(site, tmp_path):
    earlier = tmp_path / "earlier"
    earlier.write_text("kept")
    with captures(site.gateway, *[["-i", "eth0", "--buffer-size", "1M", "udp"]] * 8) as running:
        refused = attempt(site.gateway, "-i", "eth0", "-w", earlier)
        assert refused.returncode == 1 and "8 captures" in refused.stderr and earlier.read_text() == "kept"
        running[0].process.kill()
        wait_for_value(lambda: buffers_of(site.gateway), 7)
        with Capture(site.gateway, "-i", "eth0", "udp") as ninth:
            site.host.reach(site.node)
            assert [capture.interrupt().totals() for capture in running[1:] + [ninth]] == [(1, 0)] * 8


def test_a_reload_ends_only_the_capture_of_an_interface_that_it_removes(lab):
    def vlan(name):
        return {"interfaces": {name: {"port": "lan", "vlan": 7, "addresses": ["10.7.0.1/24"], "link-local": []}}}

    site = Site(lab).start()
    site.gateway.reload(vlan("old"))
    tagged = site.host.but(vlan=7, address={4: "10.7.0.2"})
    with captures(site.gateway, ["-i", "old", "udp"], ["-i", "ib0", "udp"], ["--drops", "udp"]) as (old, ib0, drops):
        tagged.reach(site.node)
        site.gateway.reload(vlan("new"))
        tagged.reach(site.node)
        with site.gateway.dropping("ip_bad_destination"):
            tagged.send(tagged.udp("127.0.0.1"))
        assert "interface old has been removed" in old.wait(1).log
        assert (old.totals(), ib0.interrupt().totals()) == ((1, 0), (2, 0))
        assert drops.interrupt().comments() == ["dropped: ip_bad_destination (in on interface new)"]
    assert blocks(old.path)[-1][0] == STATISTICS


def test_the_end_of_the_gateway_leaves_a_whole_file(lab):
    site = Site(lab).start()
    with Capture(site.gateway, "-i", "eth0", "udp") as capture:
        site.host.reach(site.node)
        site.gateway.stop()
        assert "the gateway has stopped" in capture.wait(1).log
    assert [kind for kind, _ in blocks(capture.path)] == [SECTION, INTERFACE, PACKET, STATISTICS]


@pytest.mark.parametrize("arguments, status, cause", [
    ([], 2, "--port NAME"),
    (["--port", "lan", "-i", "eth0"], 2, "excludes"),
    (["--port", "", "--drops"], 2, "empty"),
    (["--port", "eth0"], 1, "no port"),
    (["-i", "no\x1b[2J"], 1, "no interface"),
    (["-i", "eth0", "udp and and"], 2, "syntax error"),
    (["--port", "lan", "ip protochain 6"], 2, "loop"),
    (["--port", "lan", " or ".join(f"ether[{number}] = 1" for number in range(260))], 2, "at most 512"),
    (["-i", "eth0", "-c", "-1"], 2, "--count"),
    (["-i", "eth0", "--max-size", "100"], 2, "too small"),
    (["-i", "eth0", "--buffer-size", "1G"], 2, "--buffer-size"),
    (["-i", "eth0", "-w", "/nonexistent/file"], 1, "No such file"),
], ids=lambda value: value if isinstance(value, str) else "")
def test_refusals_name_their_cause(site, arguments, status, cause):
    result = attempt(site.gateway, *arguments)
    assert (result.returncode, result.stdout) == (status, "") and cause in result.stderr and "\x1b" not in result.stderr


def test_a_terminal_gets_nothing(site):
    master, terminal = os.openpty()
    with open(master), open(terminal):
        for arguments in [], ["-w", os.ttyname(terminal)]:
            result = subprocess.run([ISTHMUS, "capture", "--instance", site.gateway.name, "-i", "eth0", *arguments],
                                    stdout=terminal, stderr=subprocess.PIPE, text=True, timeout=PATIENCE)
            assert result.returncode == 2 and "terminal" in result.stderr
        assert not select.select([master], [], [], 0)[0]


@pytest.mark.parametrize("change, cause", [
    ({"filter": "00050000ffffffff" "0006000000000001"}, "loop"),
    ({"filter": "00ff000000000000" "0006000000000001"}, "unknown"),
    ({"filter": "0006"}, "hexadecimal"),
    ({"link_type": 113}, "link type"),
    ({"buffer_size": 1 << 40}, "in range"),
    ({"layout": 0}, "versions"),
])
def test_the_gateway_checks_a_request_itself(site, change, cause):
    request = {"capture": "start", "layout": 1, "port": "lan", "link_type": 1, "snap_length": 100,
               "buffer_size": 1 << 20, "direction": "inout", "drops": "no", "filter": ""} | change
    with management_client(site.gateway, json.dumps(request).encode() + b"\n") as client, client.makefile() as answer:
        assert cause in json.loads(answer.read())["error"]
