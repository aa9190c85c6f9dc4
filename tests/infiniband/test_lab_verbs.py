"""Stock libibverbs in the lab's guest: the adapter's rules for processes, its failures, and the guest's other links."""
import signal
import time
from collections import Counter
from contextlib import ExitStack
from typing import NamedTuple

import pytest

from harness.environment import require_tool
from harness.namespace import Namespace
from iblab.fabric import Fabric
from iblab.guest import VERBS_SELF_TEST, Guest
from iblab.guest_jobs import PATIENCE
from iblab.guest_nics import Nic

LAN_HOST, LAN_GUEST, LAN_MAC, JUMBO = "198.18.1.1", "198.18.1.2", "02:00:00:00:01:02", 9000
SMALL_LIMITS = dict(max_qp_wr=8, max_sge=2, max_inline=0, max_cqe=9, max_ah=2, max_mcast_grp=2, max_mcast_qp_attach=2,
                    max_total_mcast_qp_attach=3)


class Site(NamedTuple):
    guest: Guest
    bare: Guest  # without ib_ipoib
    lan: Namespace


@pytest.fixture(scope="module")
def shared_site(shared_lab):
    for tool in "qemu-system-x86_64", "ibv_devinfo", "ethtool":
        require_tool(tool)
    fabric = shared_lab.enter_context(Fabric(shared_lab.folder, ["guest", "bare"]))
    lan = shared_lab.enter_context(Namespace("lan"))
    lan.ip("tuntap add dev tap0 mode tap", f"link set tap0 mtu {JUMBO} up", f"address add {LAN_HOST}/24 dev tap0")
    guest = shared_lab.enter_context(Guest(shared_lab.folder, fabric.namespace, fabric.tap("guest")))
    bare = shared_lab.enter_context(Guest(shared_lab.folder, fabric.namespace, fabric.tap("bare"), ipoib=False,
                                          ethernet={"lan0": Nic(lan.name, "tap0", LAN_MAC, JUMBO)}))
    guest.run("echo 2 >/proc/sys/vm/nr_hugepages")
    guest.bring_up("198.18.0.1/24")
    bare.add_soft_roce("lan0", f"{LAN_GUEST}/24")
    return Site(guest, bare, lan)


@pytest.fixture
def site(shared_site):
    yield shared_site
    shared_site.guest.check_health()
    shared_site.bare.check_health()


def run_check(guest, check, **special_steps):
    """The checks are in lab/guest/verbs_selftest. They ask for steps, which are methods of the adapter or given here.

    Gives the counters that have risen, once the process's objects are gone.
    """
    before = guest.counters()
    deadline = time.monotonic() + PATIENCE
    with guest.start(f"exec {VERBS_SELF_TEST} {check}") as job:
        for output, _ in job.follow():
            for step in output.decode().split():
                (special_steps.get(step) or getattr(guest.adapter, step))()
                job.send_signal(signal.SIGUSR1)
            assert time.monotonic() < deadline, f"{check} hangs after: {job.stdout}"
        job.wait(check=True)
    after = guest.counters()
    assert not [name for name in +after if name.startswith("live_user_")]
    return after - before


def faults_in(counters):
    return Counter({name: count for name, count in counters.items() if "_bad_" in name})


def test_stock_tools_see_both_link_layers(site):
    assert "link_layer: InfiniBand" in " ".join(site.bare.run("ibv_devinfo -d iblab0").stdout.split())
    assert "link_layer: Ethernet" in " ".join(site.bare.run("ibv_devinfo -d rxe0").stdout.split())
    site.bare.run("test -c /dev/infiniband/umad0 && test -c /dev/infiniband/umad1 && ! test -e /sys/module/ib_cm")


def test_ethernet_device_carries_jumbo_frames(site):
    assert site.bare.read("/sys/class/net/lan0/address") == LAN_MAC
    assert site.lan.ping(LAN_GUEST, "-M", "do", "-s", JUMBO - 28)


def test_socket_in_the_guest_answers(site):
    server = ("import socket; s = socket.socket(socket.AF_UNIX); s.bind('/run/s'); s.listen()\n"
              "print('up', flush=True); c = s.accept()[0]\n"
              "c.sendall(c.makefile('rb').readline().upper()); s.accept()")
    with pytest.raises(FileNotFoundError):
        site.guest.ask("/run/s", "anybody?")
    with site.guest.start(f'/usr/bin/python3 -IS -c "{server}"') as job:
        job.wait_for_output("up")
        assert site.guest.ask("/run/s", "long " * 30000) == "LONG " * 30000


@pytest.mark.parametrize("check, faults", {
    "tables": [],
    "segments": [],
    "kinds_of_memory": [],
    "multicast": [],
    "notification": [],
    "early_handle_destruction": ["tx_bad_address_handle"],
    "early_deregistration": ["tx_bad_buffer"],
    "queue_depths": [],
    "completion_overflow": ["cq_bad_overflow"],
    "send_queue_errors": ["tx_bad_mtu", "tx_bad_buffer", "tx_bad_request"],
    "read_only_receive": ["rx_bad_buffer"],
    "reset": ["tx_bad_state"],
    "failed_send": [],
    "failed_receive": [],
    "refused_registration": [],
}.items())
def test_rule_or_failure(site, check, faults):
    assert faults_in(run_check(site.guest, check)) == Counter(faults)


def test_only_an_inline_send_is_read_at_once(site):
    risen = run_check(site.guest, "late_read")
    assert {name: count for name, count in risen.items() if name.startswith("user_")} == {
        "user_sends": 2, "user_sends_inline": 1, "user_doorbells": 3, "user_registrations": 1}


def test_limits_are_reported_and_enforced(site):
    with ExitStack() as stack:
        run_check(site.guest, "limits",
                  shrink_limits=lambda: stack.enter_context(site.guest.adapter.limited(**SMALL_LIMITS)))


def test_one_queue_pair_breaks_or_all(site):
    adapter = site.guest.adapter
    run_check(site.guest, "broken_qp", break_first_qp=lambda: adapter.break_qp(adapter.user_qpns()[0]))


def test_process_shares_the_port_with_the_kernel(site):
    received = "/sys/class/net/ib0/statistics/rx_packets"
    before = int(site.guest.read(received))
    risen = run_check(site.guest, "shared_port", solicit=lambda: site.guest.run("ping -c 1 -W 0.01 198.18.0.9", False))
    assert not faults_in(risen) and int(site.guest.read(received)) > before


def test_device_breaks_goes_and_comes_back(site):
    def remove():
        site.guest.adapter.remove()
        site.guest.run("! test -e /dev/infiniband/umad0 && ! test -e /sys/class/net/ib0")

    run_check(site.guest, "broken_device", remove=remove)
    site.guest.run("test -c /dev/infiniband/umad0")
    site.guest.bring_up("198.18.0.1/24")


@pytest.mark.parametrize("check, expected", {
    "rc_messages": dict(tx_rc_packets=14, rx_rc_packets=14, tx_rc_messages=3, rx_rc_messages=3, rx_rc_acks=3),
    "rc_retries": dict(tx_rc_retransmissions=3, tx_rc_timeouts=4, tx_rc_retries_exceeded=1),
    "rc_rnr_retries": dict(rx_rc_no_buffer=4, rx_rc_out_of_sequence=4, tx_rc_naks=4, tx_rc_rnr_retries_exceeded=1),
    "rc_late_short_buffer": dict(rx_bad_buffer=1, rx_rc_fatal_naks=1),
    "rc_injected_failures": dict(injected_failures=2),
}.items())
def test_connection_within_the_port(site, check, expected):
    risen = run_check(site.guest, check)
    assert {name: value for name, value in risen.items() if name in expected or "_bad_" in name} == expected


def test_stock_pingpong_between_two_guests(site):
    """The programs exchange their addresses over TCP, for which the bare guest gets IPoIB."""
    site.bare.run("modprobe ib_ipoib")
    site.bare.bring_up("198.18.0.2/24")
    before = site.guest.faults(), site.bare.faults()
    pingpong = "ibv_ud_pingpong --ib-dev iblab0 --size 2048 --iters 100 --chk --events"
    with site.bare.start(pingpong) as server:
        site.bare.wait_until("ss --listening --tcp --numeric | grep -q :18515")
        assert "100 iters" in site.guest.run(f"{pingpong} 198.18.0.2").stdout
        server.wait(check=True)
    assert (site.guest.faults(), site.bare.faults()) == before
    site.bare.run("rmmod ib_ipoib && { ! test -e /sys/module/ib_cm || rmmod ib_cm; }")
