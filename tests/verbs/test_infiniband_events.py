"""What the fabric and the adapter do to a running gateway. It recovers from each without a restart."""
import socket
import time
from contextlib import ExitStack

import pytest

from harness.packets import BROADCAST
from harness.roce import mgid
from harness.waiting import wait_for_value, wait_until
from iblab.guest_adapter import CompletionStatus
from linux_site import (BLUE, BLUE_QKEY, IB0, IPOIB_LINKS, JUMBO, LAN, PARTITIONS, assert_reachable, groups_of,
                        streaming, wait_until_both_are_members)


def joins_of(ib, link):
    return [each for each in ib.fabric.sa_requests("gateway") if each.is_join and each.pkey == link.pkey]


def flood(ib, count):
    """From the LAN to the guest, in batches that the gateway has taken before the next is sent."""
    with ib.hosts[LAN].socket(socket.AF_INET, socket.SOCK_DGRAM) as sender:
        for _ in range(count // 200):
            for _ in range(200):
                sender.sendto(bytes(200), (IB0.node[4], 9))
            ib.assert_answered(LAN, JUMBO, 4)


# The fabric.

def test_link_goes_down_and_comes_back(ib):
    ib.fabric.unlink("gateway")
    ib.wait_for_problem("the port is in state down")
    assert ib.port()["link"] == "down"
    wait_for_value(lambda: set(ib.buffers_in_use().values()), {0})
    ib.assert_answered(LAN, JUMBO, 4)
    ib.fabric.relink("gateway")
    wait_until_both_are_members(ib)
    ib.wait_until_forwarding(IPOIB_LINKS)


def test_reregistration_joins_every_group_again(ib):
    ib.fabric.clear_records()
    ib.fabric.reregister("gateway")
    wanted = {group for link in IPOIB_LINKS for group in groups_of(link, link.gateway)}
    wait_until(lambda: wanted <= {str(each.gid) for each in ib.fabric.sa_requests("gateway") if each.is_join},
               "every group has been joined again")
    assert "registers again" in ib.gateway.log
    assert_reachable(ib)


def test_own_lid_changes(ib):
    ib.fabric.change_lid("gateway", 77)
    wait_for_value(lambda: ib.gateway.ask(query="port", port="fabric")["port"]["lid"], 77)
    wait_until_both_are_members(ib)
    ib.wait_until_forwarding(IPOIB_LINKS)
    ib.assert_answered(IB0, LAN, 4)


def test_tcp_outlives_a_failover_that_changes_the_guests_lid(ib):
    ib.wait_until_forwarding(IPOIB_LINKS)
    ib.fabric.start_standby()
    with ExitStack() as stack:
        connections = [stack.enter_context(ib.connection(LAN, link, version))
                       for link, version in [(IB0, 6), (BLUE, 4)]]
        with streaming(connections):
            ib.fabric.clear_records()
            ib.fabric.fail_over(lids={"guest": 100})
            manager_is_up = time.monotonic()
            for link in IB0, BLUE:
                for address in link.node.values():
                    wait_for_value(lambda: ib.neighbor(address, "lid"), 100)
            wait_until_both_are_members(ib)
    in_time = {str(each.gid) for each in ib.fabric.sa_requests("gateway")
               if each.status == 0 and (each.is_join or each.is_path_query) and each.time < manager_is_up + 2}
    assert in_time >= {str(ib.fabric.port("guest").gid), *groups_of(IB0, IB0.gateway), *groups_of(BLUE, BLUE.gateway)}
    assert ib.gateway.ask(query="port", port="fabric")["port"]["manager_lid"] == ib.fabric.port("gateway").sm_lid
    assert_reachable(ib)


def test_interface_waits_quietly_for_its_pkey(ib):
    ib.fabric.set_partitions(PARTITIONS.replace("{gateway}=full, ", ""))
    ib.wait_for_problem("P_Key 0x8010 is not in the port's table", BLUE)
    ib.fabric.clear_records()
    ib.fabric.reregister("gateway")
    wait_until(lambda: joins_of(ib, IB0), "another interface joins again")
    so_far = len(ib.fabric.sa_requests("gateway"))
    wait_until(lambda: len(ib.fabric.sa_requests("gateway")) >= so_far + 3, "the gateway has asked three times more")
    assert not joins_of(ib, BLUE)
    assert_reachable(ib)

    ib.fabric.set_partitions(PARTITIONS)
    ib.wait_until_forwarding(IPOIB_LINKS)


def test_queue_pair_and_sa_client_follow_their_pkey_to_another_index(ib):
    """Only in the gateway's table: a Linux parent interface takes whatever key is first."""
    for partitions, is_first in ((PARTITIONS + "\nfirst=0x0030, indx0 : {gateway}=full;", False),
                                 (PARTITIONS.replace("0x7fff,", "0x7fff, indx0,"), True)):
        ib.fabric.set_partitions(partitions)
        wait_for_value(lambda: ib.gateway.ask(query="port", port="fabric")["port"]["pkeys"][0] == IB0.pkey, is_first)
        ib.wait_until_forwarding(IPOIB_LINKS)
        assert ib.gateway.ask(query="group", port="fabric", pkey=BLUE.pkey)["group"]["qkey"] == BLUE_QKEY


# The adapter.

FAILURES = {
    "fatal": (lambda adapter, qpn: adapter.break_qp(qpn), "local work queue catastrophic error", 0),
    "send": (lambda adapter, qpn: adapter.fail_next_send(CompletionStatus.LOC_PROT_ERR, qpn),
             "a send failed: local protection error", 1),
    "receive": (lambda adapter, qpn: adapter.fail_next_receive(CompletionStatus.LOC_LEN_ERR, qpn),
                "a receive failed: local length error", 1),
}


@pytest.mark.parametrize("kind", FAILURES)
def test_queue_pair_is_restarted_after_an_error_and_no_buffer_is_lost(ib, kind):
    strike, cause, failed_packets = FAILURES[kind]
    qpn, rounds = ib.interface()["qpn"], 3
    restarts, failed = ib.port()["adapter"]["restarts"], ib.gateway.drops()["completion_error"]
    with ib.connection(LAN, IB0, 4) as connection, streaming([connection]):
        for number in range(1, rounds + 1):
            strike(ib.adapter, qpn)
            wait_for_value(lambda: ib.port()["adapter"]["restarts"], restarts + number)
            ib.wait_until_answered(LAN, IB0, 4)
    ib.wait_for_warning(cause)
    assert ib.gateway.drops()["completion_error"] == failed + rounds * failed_packets
    assert ib.interface()["qpn"] == qpn
    ib.assert_no_buffer_is_lost()
    ib.guest.run("ip neighbor flush dev ib0")
    assert_reachable(ib)  # so it is still attached to its groups


def test_stalled_send_queue_drops_and_counts_while_other_ports_forward(ib):
    with ib.adapter.limited(max_qp_wr=64):
        ib.restart_gateway()
    ib.wait_until_forwarding()
    ib.adapter.stall_sends()
    try:
        flood(ib, 400)
        assert ib.gateway.drops()["tx_queue_full"] > 0
        ib.wait_for_warning("no send has completed for 2 s")
        wait_until(lambda: ib.gateway.drops()["queue_pair_down"] >= 64, "the stalled packets are counted")
    finally:
        ib.adapter.release_sends()
    ib.wait_until_forwarding()
    ib.assert_no_buffer_is_lost()
    ib.restart_gateway()


@pytest.mark.parametrize("ending", ["fatal", "removed"])
def test_adapter_is_opened_again_after_it_has_gone(ib, ending):
    ib.wait_until_forwarding(IPOIB_LINKS)
    before, reopenings = ib.live_objects(), ib.port()["adapter"]["reopenings"]
    with ib.connection(LAN, IB0, 4) as connection, streaming([connection]):
        if ending == "fatal":
            ib.adapter.break_device()
            ib.wait_for_warning("the device reports a fatal error")
            wait_for_value(lambda: dict(ib.live_objects()), {})
        ib.adapter.remove()
        ib.wait_for_problem("no RDMA port has this GUID")
        wait_for_value(lambda: set(ib.buffers_in_use().values()), {0})
        ib.assert_answered(LAN, JUMBO, 4)
        ib.adapter.add()
        ib.wait_until_forwarding(IPOIB_LINKS)
    assert ib.port()["adapter"]["reopenings"] == reopenings + 1
    ib.wait_until_guest_knows_qpn()
    ib.assert_no_buffer_is_lost()
    for kind in "live_user_qps", "live_user_cqs", "live_user_mrs", "live_user_attachments":
        wait_for_value(lambda: ib.live_objects()[kind], before[kind])


def test_attachment_beyond_the_adapters_limit_is_named_and_made_once_there_is_room(ib):
    group, attached = "239.1.2.3", ib.live_objects()["live_user_attachments"]
    with ib.adapter.limited(max_total_mcast_qp_attach=attached):
        ib.gateway.ask(multicast="join", group=group, interface="ib0")
        ib.wait_for_warning(f"cannot receive {mgid(group)}: the adapter has no room for another attachment")
    wait_for_value(lambda: ib.live_objects()["live_user_attachments"], attached + 1)
    ib.gateway.ask(multicast="leave", group=group, interface="ib0")
    wait_for_value(lambda: ib.live_objects()["live_user_attachments"], attached)
    assert ib.fabric.port("gateway").gid in ib.fabric.members(mgid(BROADCAST))
