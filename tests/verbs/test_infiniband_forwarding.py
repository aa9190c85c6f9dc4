"""The gateway routes for stock Linux ib_ipoib through libibverbs and libibumad, under OpenSM."""
import re
import socket

import pytest

from guest_gateway import isthmus_in
from harness.packets import VERSIONS
from harness.waiting import wait_for_value
from iblab.mads import Attribute
from linux_site import (BLUE, BLUE_QKEY, BLUE_SL, ECHO_PORT, IB0, IPOIB_LINKS, JUMBO, LAN, NARROW, assert_reachable,
                        qpn_in, streaming)
from scripted_host import MULTICAST_QPN, PACKET_TYPE, Datagram

SPARE_INTERFACES = 3
THREE_WORKERS = "{cpus: {workers: [0, 0, 0]}, ports: {eth1: null}, interfaces: {eth1: null}}"


def test_port_is_as_the_manager_set_it_up(ib):
    told, port = ib.fabric.port("gateway"), ib.gateway.ask(query="port", port="fabric")["port"]
    assert (port["state"], port["lid"], port["manager_lid"], port["gid"]) == ("active", told.lid, told.sm_lid,
                                                                              str(told.gid))
    assert (port["ib_mtu"], port["rate_gbps"], port["pkeys"]) == (2048, 10, [key for key in told.pkeys if key])
    row = ib.port()
    assert (row["type"], row["link"], row["link_layer"]) == ("verbs", "up", "InfiniBand")
    assert (int(row["adapter"]["guid"], 16), row["adapter"]["ib_mtu"], row["mtu"]) == (told.guid, 2048, None)
    qpns, in_use = set(ib.adapter.user_qpns()), {ib.interface(link)["qpn"] for link in IPOIB_LINKS}
    assert in_use <= qpns and (len(in_use), len(qpns - in_use)) == (len(IPOIB_LINKS), SPARE_INTERFACES)
    assert [ib.interface(link)["mtu"] for link in IPOIB_LINKS] == [link.mtu for link in IPOIB_LINKS]
    shown = isthmus_in(ib.machine, "show", "ports", "--instance", ib.gateway.name, check=True).stdout
    assert f"{told.guid:#018x}" in shown


@pytest.mark.parametrize("source, destination, version", [(IB0, LAN, 4), (LAN, IB0, 6)], ids=["from-ib", "to-ib"])
def test_first_ping_and_tcp_from_cold_caches(ib, source, destination, version):
    ib.gateway.stop()
    ib.take_down_guest()
    ib.bring_up_guest()
    ib.fabric.clear_records()
    ib.start_gateway()
    ib.assert_answered(source, destination, version)
    assert any(request.attribute == Attribute.PATH_RECORD for request in ib.fabric.sa_requests("gateway"))
    before = ib.guest.faults()
    for each in VERSIONS:
        ib.assert_tcp_works(source, destination, each)
    assert ib.guest.faults() == before


def test_packets_of_every_size_and_fragments_pass(ib):
    for link in IB0, NARROW:
        for size in 28 + 16, 119, 120, 121, link.mtu - 1, link.mtu:  # 120 is the last that is inlined
            ib.assert_answered(JUMBO, link, 4, size)
        ib.assert_answered(JUMBO, link, 4, 9000, fragment="dont")
    assert re.search(r"mtu ?= ?2044\b", ib.ping(JUMBO, IB0, 6, 2045))
    ib.forget_path_mtus()


def test_partition_has_its_own_keys_and_service_level(ib):
    with ib.watch_guest() as wire:
        ib.restart_gateway()
        ib.wait_until_forwarding([BLUE])
        assert_reachable(ib, BLUE)
        datagrams = wire.take_all(lambda frame: frame.type == PACKET_TYPE and Datagram.parse(frame.payload))
    sender = ib.fabric.port("gateway").lid, ib.interface(BLUE)["qpn"]
    sent = [each for each in datagrams if (each.slid, each.source_qpn) == sender]
    assert {(each.pkey, each.qkey, each.sl) for each in sent} == {(BLUE.pkey, BLUE_QKEY, BLUE_SL)}
    assert {each.qpn == MULTICAST_QPN for each in sent} == {True, False}
    assert ib.gateway.drops()["own_multicast"] > 0 and ib.gateway.drops()["address_conflict"] == 0


def test_memory_is_registered_once_and_sends_go_in_chains(ib):
    before = ib.machine.counters()
    ib.assert_tcp_works(LAN, IB0, 4, size=1 << 20)
    risen = ib.machine.counters() - before
    assert risen["user_registrations"] == 0 and 0 < before["live_user_mrs"] <= 8
    assert risen["user_sends_signalled"] == risen["user_doorbells"] < risen["user_sends"]
    assert 0 < risen["user_sends_inline"] < risen["user_sends"]
    ib.assert_no_buffer_is_lost()


def test_queues_fit_a_modest_adapter(ib):
    with ib.adapter.limited(max_qp_wr=100, max_sge=1, max_inline=0):
        ib.restart_gateway()
    ib.wait_until_forwarding()
    adapter = ib.port()["adapter"]
    assert (adapter["queue_depth"], adapter["inline_size"]) == (64, 0)
    ib.assert_answered(JUMBO, IB0, 4, 9000, fragment="dont")  # a fragment is a chain, which has to be copied
    ib.assert_tcp_works(LAN, IB0, 4)
    ib.restart_gateway()


def test_port_is_found_by_its_guid_and_workers_share_it_in_order(ib):
    guid = ib.fabric.guid_of("gateway")
    with ib.restarted(THREE_WORKERS, {"ports": {"fabric": {"device": None, "guid": f"{guid:#018x}"}}}):
        ib.wait_until_forwarding(IPOIB_LINKS)
        ib.assert_tcp_works(IB0, LAN, 6)
        flows, count = 12, 20
        with ib.hosts[LAN].socket(socket.AF_INET, socket.SOCK_DGRAM) as receiver:
            receiver.bind((LAN.node[4], ECHO_PORT))
            receiver.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 20)
            one_flow = f"for number in $(seq {count}); do echo $number; done >/dev/udp/{LAN.node[4]}/{ECHO_PORT}"
            ib.guest.run(f"bash -c 'for flow in $(seq {flows}); do {one_flow}; done'")
            arrived = {}
            for _ in range(flows * count):
                number, source = receiver.recvfrom(16)
                arrived.setdefault(source, []).append(int(number))
        assert list(arrived.values()) == [list(range(1, count + 1))] * flows
        assert all(row["busy_cycles"] for row in ib.gateway.show("workers"))
        ib.assert_no_buffer_is_lost()


def test_reload_removes_and_adds_a_partition_while_another_carries_a_stream(ib):
    ib.wait_until_forwarding(IPOIB_LINKS)
    with ib.connection(LAN, IB0, 4) as connection, streaming([connection]):
        restarts = ib.port()["adapter"]["restarts"]
        assert ib.gateway.reload("interfaces: {blue: null}") == ["remove interface blue"]
        assert ib.port()["rx_queues"] == len(IPOIB_LINKS) - 1
        ib.assert_answered(LAN, NARROW, 4)
        assert ib.gateway.reload() == ["add interface blue"]
        ib.wait_until_forwarding([BLUE])
        assert ib.port()["adapter"]["restarts"] == restarts
    ib.assert_no_buffer_is_lost()


def test_exit_leaves_nothing_on_the_adapter(ib):
    assert ib.live_objects()["live_user_ahs"] > 0
    ib.gateway.stop()
    assert not ib.live_objects()
    ib.start_gateway()
    wait_for_value(lambda: qpn_in(ib.guest.run(f"ip neighbor show {IB0.gateway[4]}").stdout.split()[4]),
                   ib.interface()["qpn"])
