"""`isthmus ping` against Linux hosts, through a fabric that can be made to lose packets."""
import json
import select
import signal
import socket
import subprocess
import threading
from contextlib import ExitStack, contextmanager

import pytest

from clients import management_client
from harness.environment import ISTHMUS, isthmus
from harness.gateway import af_packet
from harness.network import Network
from harness.packets import VERSIONS
from harness.probes import LONGEST_TIMEOUT, explain, failure_of, ping
from harness.site import with_prefix
from harness.waiting import PATIENCE, wait_until
from harness.wire import ETH_P_ALL

FABRIC_MTU, LAN_MTU, MOST_OPEN = 2044, 1500, 32
# Ethernet, IPv4, UDP, BTH, DETH, the IPoIB header and the ICRC.
FRAMING = 14 + 20 + 8 + 12 + 8 + 4 + 4
BLUE_TTL = 33
REFUSED = {4: "10.9.0.1", 6: "fd09::1"}
SWALLOWED = "10.8.0.1"


class Cable(threading.Thread):
    """Passes each frame between two devices through `treat`, which returns what is to arrive, or None."""

    def __init__(self, namespace, *devices):
        super().__init__()
        self.treat = bytes
        self._is_over = False
        self._ends = [namespace.socket(socket.AF_PACKET, socket.SOCK_RAW) for _ in devices]
        for end, device in zip(self._ends, devices):
            end.bind((device, ETH_P_ALL))

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self._is_over = True
        self.join()
        for end in self._ends:
            end.close()

    def run(self):
        while not self._is_over:
            for end in select.select(self._ends, [], [], 0.1)[0]:
                if frame := self.treat(end.recv(1 << 14)):
                    self._ends[end is self._ends[0]].send(frame)

    @contextmanager
    def treating(self, treat):
        self.treat = treat
        try:
            yield
        finally:
            self.treat = bytes


@pytest.fixture(scope="module")
def network(shared_lab):
    """The near gateway also has a VRF, whose host has the near host's addresses and another TTL.

    Its eth0 has a host interface, which takes the replies that `ping` does not.
    """
    network = Network(shared_lab)
    near = network.near
    middle, blue = shared_lab.namespace("cable"), shared_lab.namespace("blue")
    for end in network.ends:
        end.namespace.connect("fabric", middle, f"end{end.number}", 2200)
        end.plug_in_host()
    network.cable = shared_lab.enter_context(Cable(middle, "end1", "end2"))
    near.namespace.connect("blue", blue, "eth0")
    blue.configure("eth0", map(with_prefix, near.host_address.values()))
    blue.sysctl("ipv4/ip_default_ttl", BLUE_TTL)
    blue.sysctl("ipv6/conf/eth0/hop_limit", BLUE_TTL)
    for key in "ipv4/ip_forward", "ipv6/conf/all/forwarding":
        near.host.sysctl(key, 1)
    near.host.ip(*(f"route add prohibit {address}" for address in REFUSED.values()), f"route add blackhole {SWALLOWED}",
                 "address add fe80::2/64 dev eth0")
    base = near.configuration()
    near.configure({
        "vrfs": {"blue": {}},
        "ports": {"blue": {"type": "ethernet", "device": af_packet(2, "blue")}},
        "interfaces": {"eth0": {"link-local": "fe80::1", "host-interface": "gw-eth0"},
                       "blue0": {"port": "blue", "vrf": "blue", "addresses": base["interfaces"]["eth0"]["addresses"]}},
        "routes": base["routes"] + [
            {"to": SWALLOWED, "via": near.host_address[4]},
            {"to": "198.18.0.0/16", "via": near.host_address[4]},
            *({"to": REFUSED[version], "via": near.host_address[version]} for version in VERSIONS)]})
    network.far.configure()
    network.start()
    network.gateway = near.gateway
    for end in network.ends:
        for address in end.host_address.values():
            assert ping(network.gateway, address)["replies"] == 1
    return network


def text_of(network, *arguments):
    return isthmus("ping", *arguments, "--instance", network.gateway.name)


def start_ping(lab, network, *arguments):
    process = lab.enter_context(subprocess.Popen(
        [ISTHMUS, "ping", *map(str, arguments), "--instance", network.gateway.name], stdout=subprocess.PIPE, text=True))
    lab.callback(process.kill)
    return process


@contextmanager
def request(gateway, **fields):
    with management_client(gateway, json.dumps(fields).encode() + b"\n") as client, client.makefile() as answer:
        yield answer


@pytest.mark.parametrize("version", VERSIONS)
class TestBothVersions:
    def test_a_host_beyond_the_fabric_answers(self, network, version):
        before = network.gateway.drops()["no_listener"]
        report = ping(network.gateway, network.far.host_address[version], "-c", 3, "-i", 0)
        assert report.items() >= {"status": 0, "probes": 3, "replies": 3, "failures": [], "limit": None,
                                  "interface": "ib0", "source": network.near.ipoib_address[version]}.items()
        assert report["round_trip_us"]["samples"] == 3 and report["round_trip_us"]["min"] > 0
        assert network.gateway.drops()["no_listener"] == before

    @pytest.mark.parametrize("options, ttl", [([], 64), (["--vrf", "blue"], BLUE_TTL), (["-I", "blue0"], BLUE_TTL)])
    def test_the_vrf_chooses_the_host(self, network, version, options, ttl):
        address = network.near.host_address[version]
        result = text_of(network, address, "-c", 1, "-W", LONGEST_TIMEOUT, *options)
        assert result.returncode == 0 and f"reply from {address}, ttl {ttl}," in result.stdout
        assert "1 of 1 probes answered" in result.stdout

    def test_the_source_and_size_are_as_asked(self, network, lab, version):
        wire = lab.wire(network.near.host, "eth0")
        source = network.near.ipoib_address[version]
        assert ping(network.gateway, network.near.host_address[version], "--source", source, "--size", 777)["replies"]
        packed = socket.inet_pton(socket.AF_INET if version == 4 else socket.AF_INET6, source)
        assert wire.take_all(lambda frame: len(frame.payload) == 777 and packed in frame.payload[:40]) == [True] * 2

    def test_a_large_probe_is_fragmented_unless_forbidden(self, network, version):
        address = network.near.host_address[version]
        assert ping(network.gateway, address, "--size", 9000)["status"] == 0
        assert ping(network.gateway, network.far.host_address[version], "--size", 5000)["status"] == 0
        assert ping(network.gateway, address, "--size", LAN_MTU, "--dont-fragment")["status"] == 0
        report = ping(network.gateway, address, "--size", LAN_MTU + 1, "--dont-fragment")
        assert failure_of(report, "result", "reason", "mtu") == ("not_sent", "too_big", LAN_MTU)

    def test_an_error_from_linux_is_reported(self, network, version):
        assert failure_of(ping(network.gateway, REFUSED[version]), "result", "reason", "from") == (
            "icmp_error", "prohibited", network.near.host_address[version])

    def test_a_sweep_finds_the_gateways_mtu(self, network, version):
        report = ping(network.gateway, network.far.ipoib_address[version], "--sweep")
        assert (report["status"], report["limit"]) == (0, {"size": FABRIC_MTU, "cause": "local_mtu"})

    def test_a_sweep_finds_a_routers_mtu(self, network, version):
        report = ping(network.gateway, network.far.host_address[version], "--sweep")
        assert (report["status"], report["limit"]) == (0, {"size": LAN_MTU, "cause": "icmp_too_big"})


def test_a_sweep_finds_where_a_fabric_silently_loses_packets(network):
    """The first packet of the largest size that fits is lost as well."""
    limit, unlucky = 412, []

    def lose(frame):
        if len(frame) == FRAMING + limit and not unlucky:
            return unlucky.append(frame)
        return frame if len(frame) <= FRAMING + limit else None

    with network.cable.treating(lose):
        result = text_of(network, network.far.host_address[4], "--sweep", "-W", 0.4)
    assert unlucky and result.returncode == 1
    assert result.stdout.splitlines()[-1].startswith(f"{limit} bytes pass: larger packets are lost silently")


def test_a_sweep_stops_at_the_size_and_gives_up_on_silence(network):
    report = ping(network.gateway, network.far.host_address[4], "--sweep", "--size", 1000)
    assert (report["status"], report["limit"]) == (0, {"size": 1000, "cause": "none"})
    report = ping(network.gateway, SWALLOWED, "--sweep", timeout=0.01)
    assert (failure_of(report, "result"), report["limit"]) == (("timeout",), None)


@pytest.mark.parametrize("target", [["fe80::2%eth0"], ["fe80::2", "-I", "eth0"]])
def test_a_link_local_address_answers(network, target):
    assert ping(network.gateway, *target).items() >= {"status": 0, "source": "fe80::1"}.items()


def test_an_interface_takes_its_own_best_route(network):
    assert explain(network.gateway, "198.18.2.2")["route"]["to"] == "198.18.2.0/24"
    assert explain(network.gateway, "198.18.2.2", "-I", "eth0")["route"]["to"] == "198.18.0.0/16"
    # The near host sends it back to the gateway, which passes it on.
    assert ping(network.gateway, "198.18.2.2", "-I", "eth0").items() >= {"status": 0, "interface": "eth0"}.items()
    assert failure_of(ping(network.gateway, "198.18.1.2", "-I", "ib0"), "reason") == ("no_route",)


def test_it_says_why_it_did_not_send(network):
    assert failure_of(ping(network.gateway, "10.7.0.1"), "result", "reason") == ("not_sent", "no_route")
    assert failure_of(ping(network.gateway, "198.18.1.99", timeout=0.05), "result", "reason", "description") == (
        "not_sent", "unresolved", "198.18.1.99 on eth0 is not resolved.")


@pytest.mark.parametrize("arguments, status, words", [
    (["host"], 2, "not an IP address"), (["224.0.0.1"], 2, "one node"), (["fe80::2"], 2, "--interface"),
    (["fe80::2%eth0", "-I", "ib0"], 2, "different"), (["::2", "--size", 47], 2, "48 bytes"),
    (["10.0.0.1", "--size", 65536], 2, "--size"), (["10.0.0.1", "--source", "::2"], 2, "IPv4"),
    (["10.0.0.1", "-W", "nan"], 2, "--timeout"), (["10.0.0.1", "-i", -1], 2, "--interval"),
    (["10.0.0.1", "--sweep", "-c", 1], 2, "excludes"), (["10.0.0.1", "--vrf", "red"], 1, "no VRF"),
    (["10.0.0.1", "-I", "fabric/main"], 1, "no interface"), (["10.0.0.1", "-I", "eth0", "--vrf", "blue"], 1, "not in"),
    (["198.18.1.2", "--source", "198.18.1.9"], 1, "none of the gateway's"), (["198.18.1.1"], 1, "own address")])
def test_what_makes_no_sense_is_refused(network, arguments, status, words):
    result = text_of(network, *arguments)
    assert (result.returncode, result.stdout) == (status, "") and words in result.stderr


@pytest.mark.parametrize("fields", [
    {"ping": 1}, {"ping": "ff02::1"}, {"ping": SWALLOWED, "size": 27}, {"ping": SWALLOWED, "size": 65536},
    {"ping": SWALLOWED, "timeout_ms": 10001}, {"ping": SWALLOWED, "source": "::2"}, {"ping": "fe80::2"},
    {"explain": SWALLOWED, "ttl": 256}, {"explain": SWALLOWED, "protocol": []}, {"explain": "fe80::2"},
    {"explain": SWALLOWED, "from": "eth0", "interface": "ib0"}], ids=json.dumps)
def test_the_gateway_checks_requests_itself(network, fields):
    with request(network.gateway, **fields) as answer:
        assert json.load(answer).keys() == {"error"}


def test_an_interruption_brings_the_summary(network, lab):
    process = start_ping(lab, network, network.near.host_address[4], "-c", 0, "-i", 3600, "-W", LONGEST_TIMEOUT)
    assert "on eth0" in process.stdout.readline() and "probe 1, 84 bytes: reply" in process.stdout.readline()
    process.send_signal(signal.SIGINT)
    assert process.wait(PATIENCE) == 0 and process.stdout.readline() == "1 of 1 probes answered\n"


def test_several_run_at_once_and_each_gets_its_own_replies(network, lab):
    processes = [start_ping(lab, network, network.far.host_address[4], "-c", 20, "-i", 0, "-W", LONGEST_TIMEOUT,
                            "--size", size) for size in range(100, 108)]
    assert [process.wait(2 * PATIENCE) for process in processes] == [0] * len(processes)


def test_open_probes_are_limited_and_those_of_vanished_clients_end(network, lab):
    gateway, address, held = network.gateway, network.far.host_address[4], []
    size = 600

    def hold(frame):
        return held.append(frame) if len(frame) == FRAMING + size else frame

    def ask():
        with request(gateway, ping=address) as answer:
            return json.load(answer)

    with network.cable.treating(hold), ExitStack() as clients:
        killed = start_ping(lab, network, address, "-c", 1, "-W", LONGEST_TIMEOUT, "--size", size)
        wait_until(lambda: held, "the command's probe is on its way")
        for _ in range(MOST_OPEN - 1):
            clients.enter_context(request(gateway, ping=address, size=size, timeout_ms=1000 * LONGEST_TIMEOUT))
        wait_until(lambda: len(held) == MOST_OPEN, "all probes are on their way")
        assert "limit" in ask()["error"]
        killed.kill()
        clients.close()
        wait_until(lambda: "ping" in ask(), "there is room again")
        assert len(held) == MOST_OPEN
