"""Connected mode on an adapter: on Soft-RoCE against software nodes, and on InfiniBand against stock Linux."""
import pytest

from harness.lab import Lab
from harness.namespace import transfer
from harness.packets import VERSIONS
from harness.waiting import wait_for_value, wait_until
from infiniband_site import InfinibandSite
from linux_site import IB0, JUMBO, LAN, assert_reachable
from roce_site import IPV4, IPV6, RoceSite

CONNECTED = {"mode": "connected"}
CONNECTED_MTU, DATAGRAM_MTU = 65520, 2044
SHARED_RECEIVE_BUFFERS = 256 * 16


def established(gateway, **wanted):
    return gateway.show("connections", state="established", **wanted)


def assert_no_buffer_is_lost(gateway):
    """At rest only the receive queues hold any. Each datagram queue may lack less than one chain."""
    __tracebackhide__ = True
    port = gateway.row("ports", name="fabric")
    full = SHARED_RECEIVE_BUFFERS + port["rx_queues"] * port["adapter"]["queue_depth"]

    def unexplained():
        return {row["name"]: row["buffers_in_use"] for row in gateway.show("ports") if row["buffers_in_use"] not in (
            range(full - 31 * port["rx_queues"], full + 1) if row["name"] == "fabric" else [0])}

    wait_for_value(unexplained, {})


class TestSoftRoce:
    LAN_MTU = 9000

    @pytest.fixture(scope="class")
    def site(self, tmp_path_factory):
        with Lab(tmp_path_factory.mktemp("lab")) as lab:
            site = RoceSite(lab, links=(IPV4, IPV6), lan_mtu=self.LAN_MTU)
            site.configure(lab, {"interfaces": {link.name: CONNECTED for link in site.links}}).start()
            site.wait_until_up(*site.links)
            yield site
            site.guest.check_health()

    @pytest.mark.parametrize("link, initiator, faults", [(IPV4, "local", {}), (IPV6, "remote", {}),
                                                         (IPV4, "remote", {"loss": "1%"})], ids=str)
    def test_an_adapter_and_a_software_node_share_a_connection(self, site, lab, link, initiator, faults):
        node = site.start_node(lab, link, {"interfaces": {"ib0": CONNECTED}, "ports": {"fabric": {"faults": faults}}})
        node.gateway.wait_until_up()
        first, second = (site.near, node) if initiator == "local" else (node, site.near)
        wait_until(lambda: first.host.ping(second.host_address[4], "-W", 1) and established(site.gateway),
                   "a connection is made")
        assert established(site.gateway, initiator=initiator)
        for client, server in (first, second), (second, first):
            wait_until(lambda: established(client.gateway, sending=True), "it sends on the connection")
            for version in VERSIONS:
                assert client.host.ping(server.host_address[version], "-M", "do", "-s", self.LAN_MTU - 48)
            assert transfer(client.host, server.host, server.host_address[4], size=1 << 20)
        for direction in "rx_bytes", "tx_bytes":
            assert sum(row[direction] for row in established(site.gateway)) > 1 << 20
        assert not faults or node.gateway.drops()["injected_fault"]

        node.gateway.stop()
        wait_for_value(lambda: site.gateway.show("connections"), [])
        assert_no_buffer_is_lost(site.gateway)


class ConnectedSite(InfinibandSite):
    def make_gateway(self, *changes):
        return super().make_gateway({"interfaces": {IB0.name: CONNECTED}}, *changes)

    def flags(self):
        return int(self.interface()["link_address"][:2], 16)

    def unload_kernel_cm(self):
        self.machine.run("for name in ib_ipoib ib_cm; do ! test -e /sys/module/$name || rmmod $name; done")
        wait_for_value(lambda: self.interface()["mode"], "connected")
        self.wait_until_connected()

    def wait_until_connected(self):
        def directions():
            self.ping(LAN, IB0, 4, patience=0.5)
            return sorted(row["initiator"] for row in established(self.gateway))

        wait_for_value(directions, ["local", "remote"])
        self.wait_until_forwarding()


class TestInfiniband:
    """The gateway starts while the kernel of its machine has ib_cm, so the test of that comes first."""

    @pytest.fixture(scope="class")
    def site(self, tmp_path_factory):
        with Lab(tmp_path_factory.mktemp("lab")) as lab:
            site = ConnectedSite(lab)
            site.guest.set_connected_mode()
            site.wait_until_forwarding()
            yield site
            site.machine.check_health()
            assert not site.machine.faults() and not site.guest.faults()

    def test_beside_ib_cm_it_says_so_and_stays_in_datagram_mode(self, site):
        site.wait_for_warning("modprobe -r ib_ipoib")
        interface = site.interface()
        assert "ib_cm" in interface["mode_problem"]
        assert (interface["mode"], interface["mtu"], site.flags()) == ("datagram", DATAGRAM_MTU, 0)
        assert "qp1-cm" not in site.port()["supports"]
        assert_reachable(site)
        assert not site.gateway.show("connections") and not site.machine.counters()["live_user_srqs"]

    def test_without_ib_cm_it_connects_to_linux(self, site):
        site.unload_kernel_cm()
        assert (site.interface()["mtu"], site.flags()) == (CONNECTED_MTU, 0x80)
        assert "qp1-cm" in site.port()["supports"]
        site.forget_path_mtus()
        for version in VERSIONS:
            site.assert_answered(JUMBO, IB0, version, size=JUMBO.mtu)
        before = established(site.gateway, initiator="remote")[0]
        site.guest.run(f"ping -c 1 -W 15 -M do -s {CONNECTED_MTU - 28} {IB0.gateway[4]}")
        site.assert_tcp_works(JUMBO, IB0, 4)
        site.assert_tcp_works(IB0, JUMBO, 6)
        assert established(site.gateway, qpn=before["qpn"])[0]["rx_bytes"] > before["rx_bytes"] + (1 << 19)

    def test_broken_queue_pairs_are_replaced_and_leave_nothing_behind(self, site):
        site.unload_kernel_cm()
        broken = {row["qpn"] for row in established(site.gateway)}
        site.adapter.stall_sends()
        site.run_on(JUMBO, "ping", "-c", 100, "-l", 100, "-W", 0.1, "-s", 8000, IB0.node[4])
        wait_until(lambda: site.buffers_in_use()[JUMBO.name] > 64, "sends are stuck, and more wait behind them")
        for qpn in broken:
            site.adapter.break_qp(qpn)
        site.adapter.release_sends()
        wait_until(lambda: not broken & {row["qpn"] for row in site.gateway.show("connections")}, "both have ended")
        assert site.gateway.drops()["connection_lost"] > 64
        site.wait_until_connected()
        wait_for_value(lambda: site.machine.counters()["live_user_rc_qps"], 2)
        assert_no_buffer_is_lost(site.gateway)
