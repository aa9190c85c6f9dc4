"""The gateway recovers unaided from what happens to its manager, its port and its peers."""
import json
import time

import pytest

from cluster import Cluster, interface_in, partitions_with
from harness import packets
from harness.environment import run
from harness.packets import BROADCAST, VERSIONS
from harness.waiting import wait_for_value, wait_until
from iblab.faults import Fault
from scripted_host import FULL_MEMBER, GET, MEMBER_RECORD, NO_RECORDS, RESPONSE

GROUP, BLUE, NEW_LID = "239.1.2.3", 0x8010, 100
LONGEST_RECOVERY = 2  # seconds

with_and_without_reregistration = pytest.mark.parametrize("told", [True, False], ids=["reregistered", "untold"])


def forwarding(lab, told=True):
    """A cluster with a subscription, whose gateway knows the node."""
    cluster = Cluster(lab).start({"interfaces": {"ib0": {"multicast": [GROUP]}}})
    if not told:
        cluster.fabric.reregistering.clear()
    node = cluster.node()
    cluster.assert_forwards(node)
    return cluster, node


def assert_recovers(cluster, node):
    cluster.wait_for_own_groups()
    cluster.wait_for_membership(GROUP, FULL_MEMBER)
    node.join_groups()
    cluster.assert_forwards(node)
    node.join(GROUP)
    cluster.assert_hears(node, GROUP)


def traffic_to(cluster, node):
    """Fifty packets a second from the Ethernet host."""
    return cluster.host.wire.repeating(cluster.host.frame(cluster.host.udp(node.address[4])), 0.02)


def capture_times(cluster, *fields):
    """The time and the fields of each packet, as numbers. One that the packet lacks is None."""
    fields = [f"-einfiniband.{field}" for field in fields]
    # tshark complains if the file ends within a packet, as a growing one may.
    lines = run("tshark", "-r", cluster.capture, "-T", "fields", "-eframe.time_epoch", *fields, check=False).stdout
    rows = [line.split("\t") for line in lines.splitlines()]
    return [(float(moment), *(int(value, 0) if value else None for value in values)) for moment, *values in rows]


@with_and_without_reregistration
def test_failover_under_traffic_with_a_peer_at_a_new_lid(lab, told, record_property):
    cluster, node = forwarding(lab, told)
    fabric = cluster.fabric
    fabric.start_standby()
    with traffic_to(cluster, node):
        fabric.fail_over(lids={"node": NEW_LID})
        serving = time.time()
        node.host.receive(lambda seen: seen.dlid == NEW_LID and seen.qpn == node.qpn)
    assert_recovers(cluster, node)

    # The capture's clock leaves out how long this test took to look.
    port = fabric.port("gateway")
    rows = capture_times(cluster, "lrh.slid", "lrh.dlid", "mad.method", "mad.attributeid", "mad.status",
                         "mcmemberrecord.mlid")
    answers = [(moment, *rest) for moment, slid, dlid, *rest in rows if (slid, dlid) == (port.sm_lid, port.lid)]
    joined = {mlid: moment for moment, method, attribute, status, mlid in reversed(answers)
              if (method, attribute, status) == (GET | RESPONSE, MEMBER_RECORD, 0)}
    forwarded = next(moment for moment, slid, dlid, *_ in rows if (slid, dlid) == (port.lid, NEW_LID))
    subscribed = cluster.gateway.show("multicast", interface="ib0", membership="full")
    rejoined = max(joined[row["lid"]] for row in subscribed)
    # If the gateway asks late, the SA was answering by the time that the lab saw it up.
    answering = min(answers[0][0], serving)
    record_property("seconds", {"rejoined": rejoined - answering, "forwarded": forwarded - answering})
    assert max(rejoined, forwarded) - answering < LONGEST_RECOVERY


@with_and_without_reregistration
def test_restart_on_the_same_port_with_a_peer_at_a_new_lid(lab, told):
    cluster, node = forwarding(lab, told)
    cluster.fabric.change_lid("node", NEW_LID)
    wait_for_value(lambda: {row["lid"] for row in cluster.gateway.show("neighbors", interface="ib0")}, {NEW_LID})
    assert_recovers(cluster, node)
    assert told or cluster.warnings("has lost a membership") or "answers again" in cluster.gateway.log


def test_old_paths_forward_while_no_manager_runs(lab):
    cluster, node = forwarding(lab, told=False)
    cluster.fabric.stop_manager()
    cluster.fabric.reregister("gateway")
    wait_until(lambda: cluster.reach(node) and cluster.warnings("does not answer"), "the silence is reported")
    for version in VERSIONS:
        cluster.reach(node, version)
    assert cluster.interface()["state"] == "up"
    result = cluster.command("query", "port", "--port", "ib", "--json")
    assert json.loads(result.stdout)["port"]["sa_silent"]
    cluster.fabric.start_manager()
    assert_recovers(cluster, node)
    assert len(cluster.warnings("does not answer")) == 1


def test_reregistration_repeats_each_join_and_path_query_once_and_loses_no_packet(lab):
    cluster, node = forwarding(lab)
    groups = sorted(row["group"] for row in cluster.gateway.show("multicast", interface="ib0"))
    cluster.fabric.clear_records()
    with cluster.fabric.faulty(Fault(host="gateway", direction="to_host", kind="mad", delay=1, seconds=0.2)):
        cluster.fabric.reregister("gateway")
        wait_until(lambda: cluster.reach(node) and cluster.path_queries(), "the path is asked for again")
        wait_until(lambda: cluster.reach(node) and not cluster.gateway.show("multicast", membership="none"),
                   "every join is answered")
    assert sorted(str(request.gid) for request in cluster.requests() if request.is_join) == groups
    assert len(cluster.path_queries()) == 1 and not any(request.is_leave for request in cluster.requests())
    assert_recovers(cluster, node)


def test_gateway_follows_its_own_lid(lab):
    cluster, node = forwarding(lab, told=False)
    cluster.fabric.change_lid("gateway", NEW_LID)
    assert_recovers(cluster, node)
    assert [cluster.reach(node, version).slid for version in VERSIONS] == [NEW_LID] * 2


def test_link_flap(lab):
    cluster, node = forwarding(lab)
    for _ in range(2):
        cluster.fabric.unlink("gateway")
        cluster.wait_for_problem("ib0", "check its link to the switch")
        assert cluster.gateway.row("ports", name="ib")["link"] == "down" and cluster.membership(BROADCAST) == 0
        with cluster.gateway.dropping("interface_down"):
            cluster.host.send(cluster.host.udp(node.address[4]))
        cluster.fabric.relink("gateway")
        assert_recovers(cluster, node)


def test_gateway_that_starts_before_the_manager_waits_and_then_announces_itself(lab):
    cluster = Cluster(lab)
    cluster.fabric.unlink("gateway")
    cluster.fabric.stop_manager()
    cluster.fabric.relink("gateway")
    cluster.launch().wait_for_problem("ib0", "check that a subnet manager is running")
    with cluster.fabric.paused("gateway"):
        cluster.fabric.start_manager()
        node = cluster.node()
        node.join(packets.ALL_NODES)
    cluster.wait_for_own_groups()
    for version in VERSIONS:
        announcement = packets.announcement(cluster.interface()["link_address"], node.gateway_address[version], True)
        node.receive(lambda packet: packets.same_message(packet, announcement))
    cluster.assert_forwards(node)


def test_old_path_forwards_from_a_refused_refresh_until_a_good_one(lab):
    """The switch checks no P_Keys, so a node that the SA has out of the partition can still be reached."""
    both, alone = (partitions_with(f"blue=0x10, ipoib : {members};") for members in ("ALL=full", "{gateway}=full"))
    cluster = Cluster(lab, both).start({"interfaces": {"blue": interface_in(BLUE)}})
    fabric, node = cluster.fabric, cluster.node(BLUE)
    cluster.assert_forwards(node)

    def statuses():
        cluster.reach(node)
        return [query.status for query in cluster.path_queries()]

    fabric.set_partitions(alone)
    fabric.clear_records()
    fabric.reregister("gateway")
    wait_until(lambda: statuses().count(NO_RECORDS) >= 2, "the refresh has failed twice")
    fabric.set_partitions(both)
    wait_until(lambda: 0 in statuses(), "a refresh succeeds")
    cluster.assert_forwards(node)

    fabric.change_lid("node", NEW_LID)
    wait_for_value(lambda: cluster.gateway.row("neighbors", address=node.address[4])["lid"], NEW_LID)
    assert cluster.reach(node).dlid == NEW_LID


def test_peer_that_was_away_during_a_refresh_is_found_at_its_new_lid(lab):
    cluster, node = forwarding(lab)
    fabric = cluster.fabric
    fabric.unlink("node")
    fabric.change_lid("node", NEW_LID)
    wait_until(lambda: NO_RECORDS in [query.status for query in cluster.path_queries()], "the refresh has failed")
    fabric.relink("node")
    wait_for_value(lambda: cluster.gateway.row("neighbors", address=node.address[4])["lid"], fabric.port("node").lid)
    assert_recovers(cluster, node)
