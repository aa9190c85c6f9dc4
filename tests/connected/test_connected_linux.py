"""Stock Linux ib_ipoib in connected mode talks to Linux hosts on Ethernet through the gateway."""
import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.packets import VERSIONS
from harness.waiting import wait_for_value, wait_until
from iblab.faults import CmAttribute, Fault
from iblab.packets import is_cm, mad_attribute
from linux_site import BLUE, IB0, JUMBO, LinuxSite, is_answer, take_complaints
from scripted_host import PACKET_TYPE

LARGEST = 65520


def is_request(frame):
    return frame.type == PACKET_TYPE and is_cm(frame.payload) and mad_attribute(frame.payload) == CmAttribute.REQ


class ConnectedSite(LinuxSite):
    def make_gateway(self, *changes):
        return super().make_gateway("interfaces: {ib0: {mode: connected}, blue: {mode: connected}}", *changes)

    def pairs(self, link=IB0):
        """The established ones, by who initiated them."""
        rows = self.gateway.show("connections", interface=link.name, state="established")
        assert len({row["initiator"] for row in rows}) == len(rows)
        return {row["initiator"]: row for row in rows}

    def make_cold(self, *changes):
        self.gateway.stop()
        self.take_down_guest()
        self.bring_up_guest()
        self.start_gateway(*changes)

    def ping_gateway(self, version, size):
        """With an IP packet of that size, which the guest may not fragment."""
        payload = size - 8 - (20 if version == 4 else 40)
        return self.run_on(IB0, "ping -n -c 1 -W 15 -M do -s", payload, IB0.gateway[version]).stdout

    def assert_one_connection_each_way(self, link=IB0):
        wait_for_value(lambda: {who: (row["sending"], row["tx_messages"] > 0, row["rx_messages"] > 0)
                                for who, row in self.pairs(link).items()},
                       {"local": (True, True, False), "remote": (False, False, True)})


@pytest.fixture(scope="module")
def shared_site(shared_lab):
    site = ConnectedSite(shared_lab)
    for link in IB0, BLUE:
        site.guest.set_connected_mode(link.name)
    site.guest.adapter.set_limits(min_ack_timeout=20)  # Linux never sends again, and the machine may be slow
    site.guest.run("dmesg --clear")
    return site


@pytest.fixture
def site(shared_site):
    shared_site.forget_path_mtus()
    take_complaints(shared_site.guest)
    yield shared_site
    shared_site.guest.check_health()


@pytest.fixture
def calm_site(site):
    """The guest's adapter refuses nothing, and its kernel logs no complaint."""
    before = site.guest.faults()
    yield site
    assert not site.guest.faults() - before and not take_complaints(site.guest)


@pytest.mark.parametrize("version", VERSIONS)
def test_gateway_answers_the_largest_ping(calm_site, version):
    site = calm_site
    assert is_answer(site.ping_gateway(version, 100))
    before = site.pairs()["local"]
    for size in 65000, LARGEST:
        assert is_answer(site.ping_gateway(version, size))
    wait_until(lambda: site.pairs()["local"]["tx_bytes"] > before["tx_bytes"] + 65000 + LARGEST, "they are counted")
    assert site.pairs()["local"]["tx_messages"] < before["tx_messages"] + 10  # not in fragments
    assert {row["mtu"] for row in site.pairs().values()} == {LARGEST}
    assert {row["link_address"] for row in site.pairs().values()} == {site.guest_link_address()}
    site.assert_one_connection_each_way()


def test_large_pings_pass_through_the_gateway(calm_site):
    site = calm_site
    site.assert_answered(IB0, JUMBO, 4, 65000, fragment="dont")
    for version in VERSIONS:
        site.assert_answered(JUMBO, IB0, version, JUMBO.mtu)
        assert re.search(rf"mtu ?= ?{JUMBO.mtu}\b", site.ping(IB0, JUMBO, version, 65000))
        site.assert_answered(IB0, JUMBO, version, 65000, fragment="want")


@pytest.mark.parametrize("version", VERSIONS)
def test_tcp_needs_no_smaller_mtu_than_the_lans(calm_site, version):
    site = calm_site
    site.assert_tcp_works(IB0, JUMBO, version)
    site.assert_tcp_works(JUMBO, IB0, version)
    assert "mtu" not in site.route(JUMBO, IB0, version)
    site.assert_one_connection_each_way()


def test_limited_member_connects_in_its_partition(calm_site):
    calm_site.assert_answered(JUMBO, BLUE, 4, JUMBO.mtu)
    calm_site.assert_one_connection_each_way(BLUE)


def test_crossing_requests_both_succeed(site):
    site.make_cold()
    with ThreadPoolExecutor(1) as background, site.watch_guest() as wire:
        with site.fabric.faulty(Fault(direction="from_host", kind="cm", attribute=CmAttribute.REQ, hold=1)):
            # The ping goes as a datagram once the gateway is tired of waiting. Linux connects in order to answer.
            ping = background.submit(site.ping, JUMBO, IB0, 4)
            wire.take(is_request, "the guest's request")
            assert site.gateway.row("connections", initiator="local")["state"] == "connecting"
        assert is_answer(ping.result())
    wait_for_value(lambda: set(site.pairs()), {"local", "remote"})
    site.assert_answered(JUMBO, IB0, 4, JUMBO.mtu)
    site.assert_one_connection_each_way()


@pytest.mark.parametrize("ending", ["stop", "kill"])
def test_traffic_resumes_after_a_restart_of_the_gateway(site, ending):
    site.assert_answered(JUMBO, IB0, 4)
    getattr(site.gateway, ending)()
    site.start_gateway()
    site.wait_until_answered(JUMBO, IB0, 4)
    site.assert_answered(JUMBO, IB0, 4, JUMBO.mtu)
    site.assert_one_connection_each_way()


def test_traffic_resumes_after_a_restart_of_the_guests_interface(site):
    site.assert_answered(IB0, JUMBO, 4)
    old = {row["qpn"] for row in site.pairs().values()}
    site.take_down_guest()
    site.bring_up_guest()
    site.wait_until_answered(IB0, JUMBO, 4)
    site.assert_one_connection_each_way()
    assert not old & {row["qpn"] for row in site.pairs().values()}


def test_linux_keeps_to_the_gateways_smaller_mtu(site):
    site.make_cold("interfaces: {ib0: {mtu: 5000}}")
    assert is_answer(site.ping_gateway(4, 5000))
    assert {row["mtu"] for row in site.pairs().values()} == {5000}
    assert re.search(r"mtu ?= ?5000\b", site.ping(JUMBO, IB0, 4, 5001))
    assert not is_answer(site.ping(IB0, JUMBO, 4, 5001, patience=1))
    assert any("5005 (> 5004) too long" in line for line in take_complaints(site.guest))


def test_linux_in_datagram_mode_still_accepts_a_connection(site):
    site.guest.set_datagram_mode()
    try:
        site.make_cold()
        site.assert_tcp_works(JUMBO, IB0, 4)
        wait_for_value(lambda: {who: row["tx_messages"] > 0 for who, row in site.pairs().items()}, {"local": True})
    finally:
        site.guest.set_connected_mode()
