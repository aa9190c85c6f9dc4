"""The guest's reliable connections between stock programs: ib_ipoib in connected mode, and libibverbs' examples."""
from contextlib import contextmanager
from typing import NamedTuple

import pytest

from harness.environment import require_tool
from harness.waiting import wait_for_value, wait_until
from iblab.fabric import Fabric
from iblab.faults import CmAttribute, Fault
from iblab.guest import Guest

PARTITIONS = """Default=0x7fff, ipoib : ALL=full;
blue=0x0010, ipoib, mtu=3 : {left}=limited, {right}=full;"""
LEFT, RIGHT, BLUE_LEFT, BLUE_RIGHT = "198.18.0.1", "198.18.0.2", "198.18.1.1", "198.18.1.2"
PATIENT_ACK_TIMEOUT = 19  # 2 s. The examples ask for 67 ms, which a starved guest can miss eight times


class Site(NamedTuple):
    fabric: Fabric
    left: Guest
    right: Guest


@pytest.fixture(scope="module")
def shared_site(shared_lab):
    for tool in "qemu-system-x86_64", "ibv_rc_pingpong", "iperf3":
        require_tool(tool)
    fabric = shared_lab.enter_context(Fabric(shared_lab.folder, ["left", "right"], PARTITIONS))
    guests = [shared_lab.enter_context(Guest(shared_lab.folder, fabric.namespace, fabric.tap(name)))
              for name in ("left", "right")]
    for guest, address in zip(guests, (LEFT, RIGHT)):
        guest.set_connected_mode()
        guest.bring_up(f"{address}/24")
        guest.adapter.set_limits(min_ack_timeout=PATIENT_ACK_TIMEOUT)
    return Site(fabric, *guests)


@pytest.fixture
def site(shared_site):
    yield shared_site
    for guest in shared_site.left, shared_site.right:
        guest.check_health()


@contextmanager
def counting(site):
    """Gives a list that afterwards holds the counters that have risen, left and right. None may be a fault."""
    guests = site.left, site.right
    before, risen = [guest.counters() for guest in guests], []
    yield risen
    risen += [guest.counters() - earlier for guest, earlier in zip(guests, before)]
    assert not [name for counters in risen for name in counters if "_bad_" in name]


def test_largest_ping_takes_one_connection_each_way(site):
    with counting(site) as risen:
        site.left.run(f"ping -c 1 -W 60 -M do -s 65492 {RIGHT}")
    for guest, counters in zip((site.left, site.right), risen):
        assert (counters["rx_rc_messages"], counters["rx_rc_packets"]) == (1, 32)
        assert guest.counters()["live_kernel_rc_qps"] == 2


def test_tcp_loses_no_packet(site):
    site.fabric.clear_records()
    with counting(site) as risen, site.right.start("iperf3 --server --one-off") as server:
        site.right.wait_until("ss --listening --tcp --numeric | grep -q :5201")
        site.left.run(f"iperf3 --client {RIGHT} --bytes 6M")
        server.wait(check=True)
    assert risen[1]["rx_rc_packets"] > 1000
    assert not risen[0]["tx_rc_retransmissions"] + risen[0]["tx_rc_retries_exceeded"] + risen[1]["tx_rc_naks"]
    assert not {"overrun", "link_refused"} & set(site.fabric.drops())
