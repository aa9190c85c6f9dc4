"""Starting, refusing to start, being asked, and stopping."""
import json
import os
import re
import signal
import socket
import stat
from ipaddress import ip_interface
from pathlib import Path

import pytest

from harness.environment import ISTHMUS, isthmus, require_tool, run, unique_name
from harness.network import Network
from harness.packets import VERSIONS
from harness.site import FABRIC_MAC, LAN_MAC, Site
from harness.waiting import PATIENCE, wait_until

NOBODY = 65534

# What the text of each topic has to mention.
TOPICS = {
    "pools": ["control", "spare"],
    "ports": ["lan", "fabric", "net_af_packet", FABRIC_MAC, "Ethernet", "local-sa"],
    "interfaces": ["eth0", "ib0", "198.51.100.1/24", "2001:db8:f::1/64", "2044"],
    "gids": ["default", "main", "192.0.2.1", "v1", "v2"],
    "routes": ["203.0.113.0/24", "2001:db8:a::/64", "connected"],
    "neighbors": ["198.51.100.2", "02:00:00:00:0a:02", "permanent", "fabric/main"],
    "multicast": ["ib0", "ff12:401b:ffff::ffff:ffff", "full"],
    "connections": [],
    "failover": [],
    "drops": ["bad_qkey"],
    "workers": ["cpu"],
}

# A change to the configuration, and what the one line has to say: first the cause, then the remedy.
START_UP_FAULTS = {
    "interface": ("ports: {lan: {device: 'net_af_packet0,iface=absent'}}", "absent.*ip link"),
    "driver": ("ports: {lan: {device: net_absent0}}", "net_absent0.*installed"),
    "pci-device": ("ports: {lan: {device: 'ffff:ff:1f.7'}}", "ffff:ff:1f.7.*dpdk-devbind"),
    "worker-cpu": ("cpus: {workers: [1023]}", "1023.*lscpu"),
    "control-cpu": ("cpus: {control: 1023}", "1023.*lscpu"),
    "mtu-of-tap": ("ports: {lan: {device: net_tap0, mtu: 9000}}", "9000.*af_packet"),
    "mtu-of-veth": ("ports: {lan: {mtu: 2000}}", "2000.*ip link set lan mtu 2000"),
    "mtu-of-af-packet": ("ports: {fabric: {device: 'net_af_packet1,iface=fabric'}}", "2200.*framesz=4096"),
}


@pytest.fixture(scope="module")
def site(shared_lab):
    return Site(shared_lab).start()


@pytest.fixture(scope="module")
def vacant(shared_lab):
    """Has the devices, and no gateway on them."""
    return Site(shared_lab)


def assert_one_line(result, status, pattern):
    # On a machine with one CPU there is a warning that the threads share it.
    lines = [line for line in result.stderr.splitlines() if "warning" not in line.lower()]
    assert (result.returncode, len(lines)) == (status, 1), result.stderr
    assert re.search(pattern, lines[0])


def connect(path, kind=socket.SOCK_STREAM):
    client = socket.socket(socket.AF_UNIX, kind)
    client.settimeout(PATIENCE)
    try:
        client.connect(str(path))
    except OSError:
        client.close()
        raise
    return client


def status_of(task):
    return dict(line.split(":", 1) for line in (task / "status").read_text().splitlines())


@pytest.mark.parametrize("change, pattern", START_UP_FAULTS.values(), ids=START_UP_FAULTS)
def test_start_up_fault_gets_one_line_with_the_remedy(vacant, change, pattern):
    gateway = vacant.configure(change)
    assert_one_line(run(*gateway.command(), check=False), 1, pattern)
    assert not gateway.socket_path.exists()


@pytest.mark.parametrize("capability", ["net_raw", "net_admin"])
def test_missing_privilege_is_named(vacant, capability):
    require_tool("setpriv")
    command = vacant.configure().command("setpriv", f"--bounding-set=-{capability}", f"--inh-caps=-{capability}")
    assert_one_line(run(*command, check=False), 1, f"CAP_{capability.upper()}.*root")


def test_configuration_errors_change_nothing(vacant):
    gateway = vacant.configure("{colour: blue, ports: {lan: {device: 'net_tap0,iface=tap', mtu: 1}}}")
    result = run(*gateway.command(), check=False)
    assert result.returncode == 2
    assert result.stderr.splitlines() == isthmus("check", "-c", gateway.config_path).stderr.splitlines() != []
    assert not gateway.socket_path.exists() and not gateway.dpdk_folder.exists()


def test_second_instance_of_a_name_is_refused_and_disturbs_nothing(site):
    assert_one_line(run(*site.gateway.command(), check=False), 1, f"{site.gateway.name}.*name")
    assert len(site.gateway.show("ports")) == 2
    site.host.reach(site.node)


def test_management_socket_is_for_its_owner_only(site):
    path = site.gateway.socket_path
    assert (stat.filemode(path.stat().st_mode), path.stat().st_uid) == ("srw-------", os.geteuid())
    os.seteuid(NOBODY)
    try:
        with pytest.raises(PermissionError):
            connect(path)
    finally:
        os.seteuid(0)


def test_command_does_not_trust_a_socket_of_another_user(site):
    path = site.gateway.socket_path.with_name(f"impostor-{os.getpid()}.sock")
    with socket.socket(socket.AF_UNIX) as impostor:
        impostor.bind(str(path))
        os.seteuid(NOBODY)
        try:
            impostor.listen()
        finally:
            os.seteuid(0)
        result = isthmus("show", "ports", "--instance", path.stem)
    path.unlink()
    assert_one_line(result, 1, "another user listens")


def test_bad_clients_do_not_keep_others_from_the_management_socket(site):
    """One stays silent, one talks nonsense, and one hangs up."""
    with connect(site.gateway.socket_path), connect(site.gateway.socket_path) as babbling:
        babbling.sendall(b"\xff\x00{[nonsense\n")
        connect(site.gateway.socket_path).close()
        assert len(site.gateway.show("ports")) == 2
        site.host.ping()


def test_dpdk_telemetry_stays_on(site):
    with connect(site.gateway.dpdk_folder / "dpdk_telemetry.v2", socket.SOCK_SEQPACKET) as client:
        assert json.loads(client.recv(1 << 16))["pid"] == site.gateway.process.pid
        client.send(b"/ethdev/list")
        assert json.loads(client.recv(1 << 16)) == {"/ethdev/list": [0, 1]}


@pytest.mark.parametrize("topic", TOPICS)
def test_show_prints_text(site, topic):
    with site.gateway.dropping("bad_qkey"):
        site.node.but(qkey=1).send(site.node.udp(site.host.address[4]))
    result = isthmus("show", topic, "--instance", site.gateway.name, check=True)
    assert result.stdout.strip() and not result.stdout.startswith("{") and not result.stderr
    assert [word for word in TOPICS[topic] if word.lower() not in result.stdout.lower()] == []


def test_show_describes_the_ports_and_interfaces(site):
    assert site.gateway.show("ports", name="lan", type="ethernet", mac=LAN_MAC, mtu=1500, link="up")
    assert site.gateway.show("interfaces", name="eth0", port="lan", type="ethernet", vrf="default", mtu=1500,
                             link_address=LAN_MAC, pkey=None, qpn=None)
    assert site.gateway.show("interfaces", name="ib0", port="fabric", type="ipoib", mtu=2044, gid_names=["main"],
                             link_address=site.node.gateway_link_address, pkey=0xFFFF, qkey=0x0B1B, qpn=0x48)
    assert site.gateway.show("connections") == []


def test_every_drop_reason_is_explained(site):
    rows = site.gateway.show("drops")
    assert len({row["reason"] for row in rows}) == len({row["description"] for row in rows}) == len(rows) > 50


@pytest.mark.parametrize("options", [[], ["--json"]], ids=["text", "json"])
def test_show_fails_if_its_answer_cannot_be_written(site, options):
    result = run("sh", "-c", '"$@" >/dev/full', "-", ISTHMUS, "show", "pools", "--instance", site.gateway.name,
                 *options, check=False)
    assert_one_line(result, 1, "cannot write")


def test_show_without_a_gateway_fails():
    name = unique_name("absent")
    assert_one_line(isthmus("show", "ports", "--instance", name), 1, name)


@pytest.mark.parametrize("arguments", [[], ["run"], ["show", "weather"], ["dance"]], ids=" ".join)
def test_bad_usage(arguments):
    result = isthmus(*arguments)
    assert result.returncode == 2 and result.stderr


def test_gateway_stays_under_256_mib(site):
    process = Path(f"/proc/{site.gateway.process.pid}")
    if re.search("lib[at]san|clang_rt", (process / "maps").read_text()):
        pytest.skip("a sanitizer's shadow memory would be counted")
    assert int(status_of(process)["VmHWM"].split()[0]) < 256 * 1024


def test_idle_worker_sleeps(site):
    def most_sleeps():
        return max(int(status_of(task)["voluntary_ctxt_switches"])
                   for task in Path(f"/proc/{site.gateway.process.pid}/task").iterdir()
                   if int(task.name) != site.gateway.process.pid)

    before = most_sleeps()
    wait_until(lambda: most_sleeps() > before + 100, "the worker has slept a hundred times")


def test_polling_worker_forwards(lab):
    site = Site(lab).start("idle: poll")
    site.host.reach(site.node)
    site.node.ping()


@pytest.mark.parametrize("stop_signal", [signal.SIGTERM, signal.SIGINT], ids=lambda number: number.name)
def test_gateway_stops_cleanly_with_packets_held(lab, stop_signal):
    site = Site(lab).start("neighbor-cache: {retransmit-time: 1m}")
    silent = site.newcomer("ipoib")
    site.host.send(site.host.udp(silent.address[4]))
    silent.expect_solicitation(4)
    site.gateway.stop(stop_signal)
    assert not site.gateway.socket_path.exists()
    assert "PROMISC" not in site.namespace.link("fabric")["flags"]


def test_gateway_restarts_after_being_killed_and_keeps_its_addresses(lab):
    def identity():
        return [(row["link_address"], row["addresses"]) for row in site.gateway.show("interfaces")]

    site = Site(lab).start()
    before = identity()
    site.gateway.kill()
    assert isthmus("show", "ports", "--instance", site.gateway.name).returncode == 1
    site.gateway.start()
    assert identity() == before
    site.host.reach(site.node)


def test_link_local_address_is_not_the_one_that_linux_derives(site):
    for row in site.gateway.show("interfaces"):
        [address] = [address for address in map(ip_interface, row["addresses"]) if address.is_link_local]
        assert address.packed[11:13] != b"\xff\xfe"


def test_other_gateway_follows_a_restart_with_a_new_qpn(lab):
    """Its timers are too long to help: only the announcements can tell it."""
    network = Network.back_to_back(lab, "neighbor-cache: {reachable-time: 1h}").start()
    near, far = network.ends
    assert network.ping(4) and network.ping(6)
    far.gateway.kill()
    far.configure("interfaces: {ib0: {qpn: 0x777}}").start()
    link_address = far.gateway.row("interfaces", qpn=0x777)["link_address"]
    for version in VERSIONS:
        wait_until(lambda: near.gateway.show("neighbors", address=far.ipoib_address[version],
                                             link_address=link_address), "the new link address is known")
        assert network.ping(version)
