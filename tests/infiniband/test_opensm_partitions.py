"""Partitions that are missing, unfit, limited or changing."""
import pytest

from cluster import DEFAULT_PKEY, Cluster, addresses_in, interface_in, partitions_with
from harness import packets
from harness.packets import BROADCAST, IcmpError
from harness.roce import mgid
from harness.waiting import wait_for_value, wait_until
from scripted_host import FULL_MEMBER, Datagram

BLUE, LIMITED_BLUE = 0x8123, 0x0123
WITH_BLUE = {"interfaces": {"blue": interface_in(BLUE)}}


def blue(flags="ipoib", members="ALL=full"):
    return partitions_with(f"blue=0x123{flags and ', '}{flags} : {members};")


@pytest.mark.parametrize("flags, cause", [("", "has no broadcast group"),
                                          ("ipoib, mtu=5", "has MTU 4096, but the port only 2048"),
                                          ("ipoib, rate=7", "has a rate of 40 Gb/s, but the port's link only 10")],
                         ids=["missing", "mtu", "rate"])
def test_unusable_broadcast_group_is_named_once_and_joined_when_it_is_mended(lab, flags, cause):
    cluster = Cluster(lab, blue(flags)).launch(WITH_BLUE)
    wait_until(lambda: len(cluster.joins(BROADCAST, BLUE)) >= 4, "the join has been tried four times")
    third, fourth = cluster.joins(BROADCAST, BLUE)[2:4]
    assert fourth.time - third.time > 0.4  # the first wait is 0.25 s at most
    row = cluster.interface("blue")
    assert row["state"] == "down" and cause in row["problem"] and mgid(BROADCAST, BLUE) in row["problem"]
    assert [row["problem"] in line for line in cluster.warnings("blue")] == [True]
    assert {join.gid for join in cluster.requests() if join.is_join and join.pkey == BLUE} == {fourth.gid}
    cluster.assert_forwards(cluster.node())

    cluster.fabric.reregistering.clear()
    cluster.fabric.set_partitions(blue())
    if flags:
        cluster.fabric.restart_manager()  # OpenSM never changes a group that exists
    cluster.wait_for_own_groups(BLUE)
    cluster.assert_forwards(cluster.node(BLUE))
    assert cluster.interface("blue")["problem"] is None and len(cluster.warnings("blue")) == 1


def test_group_beyond_the_ports_own_mtu_is_named_though_the_manager_admits_it(lab):
    cluster = Cluster(lab, blue("ipoib, mtu=3"))
    cluster.launch({"ports": {"ib": {"mtu": 1500}},
                    "interfaces": {"ib0": interface_in(DEFAULT_PKEY, [4]), "blue": interface_in(BLUE, [4])}})
    cluster.wait_for_problem("ib0", "has MTU 2048, but the port only 1024")
    wait_for_value(lambda: cluster.interface("blue")["mtu"], 1020)
    cluster.assert_forwards(cluster.node(BLUE), [4])


def test_reload_joins_a_partition_replaces_its_interface_and_leaves_it(lab):
    cluster = Cluster(lab, blue()).start()
    node, group = cluster.node(BLUE), "239.1.2.3"
    cluster.gateway.reload(WITH_BLUE, {"interfaces": {"blue": {"multicast": [group]}}})
    cluster.wait_for_own_groups(BLUE)
    cluster.wait_for_membership(group, FULL_MEMBER, BLUE)
    cluster.assert_forwards(node)

    assert "replace interface blue: mtu" in cluster.gateway.reload(WITH_BLUE, "interfaces: {blue: {mtu: 1500}}")
    cluster.wait_until_joined()
    cluster.wait_for_own_groups(BLUE)
    cluster.assert_forwards(node)
    assert cluster.membership(group, BLUE) == 0

    cluster.gateway.reload()
    for group in BROADCAST, packets.ALL_NODES, *(packets.solicited_node(addresses_in(BLUE, n)[6]) for n in (1, 2)):
        cluster.wait_for_membership(group, 0, BLUE)
    assert len(cluster.joins(BROADCAST)) == 1 and not cluster.leaves(BROADCAST)
    cluster.assert_forwards(cluster.node())


def test_interface_follows_its_pkey(lab):
    absent = blue(members="{node}=full")
    cluster = Cluster(lab, absent).launch(WITH_BLUE)
    fabric, node = cluster.fabric, cluster.node(BLUE)

    def assert_down_and_quiet():
        cluster.wait_for_problem("blue", f"P_Key 0x8123 is not in the port's table; add port GUID "
                                         f"0x{fabric.guid_of('gateway'):016x}")
        fabric.clear_records()
        fabric.reregister("gateway")
        wait_until(lambda: cluster.joins(BROADCAST), "the other interface joins again")
        cluster.wait_for_membership(BROADCAST, FULL_MEMBER)
        # The gateway checks its memberships at intervals, each longer than the wait before a second join.
        so_far = len(cluster.requests())
        wait_until(lambda: len(cluster.requests()) >= so_far + 2, "the gateway has asked twice more")
        assert [request for request in cluster.requests() if request.is_join and request.pkey == BLUE] == []

    def assert_up_with(partitions):
        fabric.set_partitions(partitions)
        cluster.wait_for_own_groups(BLUE)
        cluster.assert_forwards(node)
        return fabric.port("gateway").pkeys.index(BLUE)

    assert_down_and_quiet()
    assert not any(request.pkey == BLUE for request in cluster.requests())
    assert assert_up_with(blue()) != 0
    assert assert_up_with(blue("indx0, ipoib")) == 0
    assert len(cluster.warnings("blue")) == 1

    fabric.set_partitions(absent)
    assert_down_and_quiet()
    packet = cluster.host.udp(node.address[4])
    cluster.host.send(packet)
    cluster.host.expect_error(IcmpError.NO_ROUTE, packet)
    cluster.assert_forwards(cluster.node())
    assert len(cluster.warnings("blue")) == 2
    assert_up_with(blue())


def test_subscription_is_heard_again_after_the_pkey_was_long_gone(lab):
    """Its MGID sorts before the broadcast group's, so it is joined while the interface is still down."""
    group = "239.1.2.3"
    cluster = Cluster(lab, blue()).start(WITH_BLUE, {"interfaces": {"blue": {"multicast": [group]}}})
    cluster.fabric.set_partitions(blue(members="{node}=full"))
    wait_for_value(lambda: {row["lid"] for row in cluster.gateway.show("multicast", interface="blue")}, {None})
    cluster.fabric.set_partitions(blue())
    cluster.wait_for_own_groups(BLUE)
    cluster.assert_hears(cluster.node(BLUE), group)
    assert cluster.membership(group, BLUE) == FULL_MEMBER and len(cluster.warnings("blue")) == 1


def test_interface_follows_a_partition_that_is_made_again_with_other_parameters(lab):
    cluster = Cluster(lab, blue()).start(WITH_BLUE)
    cluster.assert_forwards(cluster.node(BLUE))
    cluster.fabric.set_partitions(partitions_with())
    cluster.wait_for_problem("blue", "P_Key")
    cluster.scripted["node"].interfaces.clear()
    cluster.fabric.set_partitions(blue("ipoib, sl=2, Q_Key=0x4321"))
    cluster.fabric.restart_manager()  # or the old groups would live on with their members
    wait_for_value(lambda: cluster.interface("blue")["qkey"], 0x4321)
    cluster.wait_for_own_groups(BLUE)
    node = cluster.node(BLUE)
    cluster.assert_forwards(node)
    wait_for_value(lambda: cluster.reach(node).sl, 2)


@pytest.mark.parametrize("configured", [BLUE, LIMITED_BLUE], ids=hex)
def test_full_gateway_serves_a_limited_node_however_the_pkey_is_written(lab, configured):
    cluster = Cluster(lab, blue(members="{gateway}=full, {node}=limited"))
    cluster.start({"interfaces": {"blue": interface_in(configured)}})
    node = cluster.node(LIMITED_BLUE)
    cluster.assert_forwards(node)
    assert cluster.reach(node).pkey == cluster.interface("blue")["pkey"] == BLUE
    assert cluster.warnings("limited") == []


def test_limited_gateway_warns_and_talks_only_to_full_members(lab):
    cluster = Cluster(lab, blue(members="{gateway}=limited, {node}=full, {other}=limited"), nodes=["node", "other"])
    port, address = cluster.fabric.port, addresses_in(BLUE, 3)[4]
    other = cluster.node(LIMITED_BLUE, "other", 3)
    cluster.start(WITH_BLUE, {"interfaces": {"blue": {"neighbors": {address: other.link_address}}}})
    node = cluster.node(BLUE)
    cluster.assert_forwards(node)
    assert cluster.reach(node).pkey == LIMITED_BLUE
    assert len(cluster.warnings("blue: the port is only a limited member of partition 0x8123")) == 1

    inward = packets.udp(address, cluster.host.address[4])
    datagram = Datagram(port("other").lid, port("gateway").lid, other.qpn, cluster.interface("blue")["qpn"],
                        other.broadcast.qkey, b"\x08\0\0\0" + bytes(inward), LIMITED_BLUE)
    with cluster.dropping("bad_pkey"):
        other.host.send(datagram)
    outward = cluster.host.udp(address)
    cluster.host.send(outward)
    cluster.host.expect_error(IcmpError.HOST_UNREACHABLE, outward)

    cluster.fabric.set_partitions(blue(members="{gateway}=full, {node}=full, {other}=limited"))
    wait_for_value(lambda: [row["lid"] for row in cluster.gateway.show("neighbors", address=address)],
                   [port("other").lid])
    assert cluster.reach(other).pkey == BLUE
    other.host.send(datagram)
    cluster.host.expect_forwarded(inward)


def test_limited_member_of_the_default_partition_reaches_the_administrator(lab):
    cluster = Cluster(lab, "Default=0x7fff : ALL=limited, SELF=full, {node}=full;\nblue=0x123, ipoib : ALL=full;")
    cluster.start(WITH_BLUE, "interfaces: {ib0: null}")
    assert DEFAULT_PKEY not in cluster.fabric.port("gateway").pkeys
    cluster.assert_forwards(cluster.node(BLUE))
