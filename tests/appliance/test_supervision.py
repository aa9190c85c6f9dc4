"""What a service manager hears from a gateway, and what the next start finds after a kill."""
import errno
import select
import socket
from contextlib import suppress

import pytest

from harness.environment import run, unique_name
from harness.gateway import workers
from harness.site import Site
from harness.waiting import PATIENCE, attempts, wait_until
from service_manager import NotifySocket
from threads import frozen, thread_named

WATCHDOG_SECONDS = 0.4
WATCHDOG = f"WATCHDOG_USEC={WATCHDOG_SECONDS * 1e6:.0f}"


@pytest.fixture
def manager(lab, tmp_path_factory):
    return lab.enter_context(NotifySocket(tmp_path_factory.mktemp("notify") / "socket", PATIENCE))


def launch(gateway, manager, *variables):
    gateway.launch(gateway.command("env", f"NOTIFY_SOCKET={manager.address}", *variables))
    return gateway


def wait_until_fed(manager, times):
    for _ in range(times):
        wait_until(lambda: manager.next() == "WATCHDOG=1", "the watchdog is fed")


def wait_until_starved(manager):
    """Returns what was said meanwhile."""
    said = []
    for _ in attempts():
        if not select.select([manager], [], [], 2 * WATCHDOG_SECONDS)[0]:
            return said
        said.append(manager.next())
    raise AssertionError("the watchdog is still fed")


@pytest.mark.parametrize("is_abstract", [False, True], ids=["path", "abstract"])
def test_gateway_is_ready_when_it_says_so_and_says_when_it_stops(lab, manager, is_abstract):
    site = Site(lab)
    if is_abstract:
        with site.namespace.entered():
            manager = lab.enter_context(NotifySocket("@" + unique_name("notify"), PATIENCE))
    gateway = launch(site.configure(), manager)
    assert manager.next() == "READY=1"
    assert len(gateway.show("ports")) == 2
    site.host.reach(site.node)
    gateway.stop()
    assert manager.next_news() == "STOPPING=1"


def test_gateway_that_cannot_start_is_never_ready(lab, manager):
    gateway = Site(lab).configure("ports: {lan: {device: net_absent0}}")
    assert run(*gateway.command("env", f"NOTIFY_SOCKET={manager.address}"), check=False).returncode == 1
    assert not select.select([manager], [], [], 0)[0]


def test_file_for_another_instance_is_refused(lab):
    gateway = Site(lab).configure()
    result = run(*gateway.command(), "--instance", "other", check=False)
    assert result.returncode == 2 and gateway.name in result.stderr and "`name: other`" in result.stderr


@pytest.mark.parametrize("idle", ["sleep", "poll"])
def test_stuck_thread_starves_the_watchdog(lab, manager, idle):
    site = Site(lab)
    gateway = launch(site.configure(workers(2), {"idle": idle}), manager, WATCHDOG)
    assert manager.next() == "READY=1"
    wait_until_fed(manager, 5)

    with frozen(thread_named(gateway, "worker-1")):
        wait_until(lambda: wait_until_starved(manager)[-1:] == ["STATUS=worker 1 is stuck"], "that is the last word")
        complaint = f"worker 1 on CPU {gateway.row('workers', worker=1)['cpu']} is stuck"
        wait_until(lambda: complaint in gateway.log, "the log names the worker")
    wait_until(lambda: manager.next() == "STATUS=", "the status is cleared")
    wait_until_fed(manager, 1)

    with frozen(gateway.process.pid):
        wait_until_starved(manager)
    wait_until_fed(manager, 1)
    site.host.reach(site.node)


def test_manager_that_does_not_read_delays_nothing_and_hears_later(lab, manager):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as other, suppress(BlockingIOError):
        other.connect(manager.address)
        while True:
            other.send(b"WATCHDOG=1", socket.MSG_DONTWAIT)
    site = Site(lab)
    launch(site.configure(), manager, WATCHDOG).wait_until_up()
    site.host.ping()
    assert site.gateway.log.count("cannot reach the service manager") == 1
    wait_until(lambda: manager.next_news() == "READY=1", "the gateway is ready")


@pytest.mark.parametrize("variable, complaint", [
    ("NOTIFY_SOCKET=relative", "NOTIFY_SOCKET is"), ("NOTIFY_SOCKET=/" + "a" * 200, "NOTIFY_SOCKET is"),
    ("WATCHDOG_USEC=soon", "WATCHDOG_USEC is")], ids=["relative", "long", "time"])
def test_bad_variable_gets_a_warning(lab, manager, variable, complaint):
    gateway = launch(Site(lab).configure(), manager, variable)
    gateway.wait_until_up()
    assert complaint in gateway.log


def gateway_on(lab, *devices):
    ports = {f"port{index}": {"type": "ethernet", "device": device} for index, device in enumerate(devices)}
    interface = {"port": "port0", "addresses": ["198.51.100.1/24"], "host-interface": "gw-eth0"}
    return lab.gateway(lab.namespace("gateway"), {"ports": ports, "interfaces": {"eth0": interface}})


def is_listening(path):
    """It does not connect: DPDK's memif driver aborts if a client hangs up at once."""
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as client:
        return client.connect_ex(str(path)) == errno.EPROTOTYPE


def test_start_after_a_kill_needs_no_clean_up(lab, tmp_path_factory):
    folder = tmp_path_factory.mktemp("sockets")
    gateway = gateway_on(lab, "net_tap0,iface=lan0", f"net_vhost0,iface={folder}/vhost",
                         f"net_memif0,role=server,socket={folder}/memif,socket-abstract=no",
                         "net_memif1,role=server")
    sockets = [folder / "vhost", folder / "memif", gateway.dpdk_folder / "dpdk_telemetry.v2", gateway.socket_path]
    gateway.start().kill()
    assert all(path.is_socket() and not is_listening(path) for path in sockets)
    gateway.start()
    assert [path for path in sockets if not is_listening(path)] == []
    assert all("UP" in gateway.namespace.link(device)["flags"] for device in ("lan0", "gw-eth0"))


def test_live_socket_or_other_file_in_a_sockets_place_stays(lab, tmp_path_factory):
    folder = tmp_path_factory.mktemp("sockets")
    (folder / "file").write_text("precious")
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(folder / "live"))
        listener.listen()
        for name in "file", "live":
            assert run(*gateway_on(lab, f"net_vhost0,iface={folder / name}").command(), check=False).returncode == 1
        assert not select.select([listener], [], [], 0)[0]
        assert is_listening(folder / "live") and (folder / "file").read_text() == "precious"
