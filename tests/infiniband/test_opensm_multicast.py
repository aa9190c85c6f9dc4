"""Group memberships, as OpenSM has them on record. What the gateway sends to groups is its neighbour solicitations."""
import itertools
from ipaddress import ip_address

import pytest

from cluster import DEFAULT_PKEY, Cluster, addresses_in, interface_in, partitions_with
from harness import packets
from harness.packets import ALL_NODES, BROADCAST, IcmpError, solicited_node
from harness.roce import mgid
from harness.waiting import wait_for_value, wait_until
from iblab.faults import Fault
from scripted_host import FULL_MEMBER, MULTICAST_QPN, SEND_ONLY_FULL_MEMBER as SEND_ONLY

CONFIGURED = ["239.1.2.3", "ff05::1:3"]
ALL_ROUTERS, BLUE = "ff02::2", 0x8010

_suffixes = itertools.count(0x100)


class Audience:
    """IPv6 addresses that nobody has. They end alike, so each makes the gateway send one packet to the same group."""

    def __init__(self, cluster):
        self.cluster = cluster
        self._first = ip_address(addresses_in(DEFAULT_PKEY, f"{next(_suffixes):x}")[6])
        self._targets = (str(self._first + (number << 32)) for number in itertools.count(1))
        self.group = solicited_node(self._first)

    def provoke(self, count=1):
        """Returns the addresses that the gateway has to ask for."""
        targets = list(itertools.islice(self._targets, count))
        self.cluster.host.send(*map(self.cluster.host.udp, targets))
        return targets

    def expect(self, node, targets):
        """In this order. Returns the last datagram."""
        seen = [node.host.receive(lambda seen: seen.dgid == mgid(self.group)) for _ in targets]
        assert [str(ip_address(datagram.payload[52:68])) for datagram in seen] == targets
        return seen[-1]

    def rows(self):
        return [row["membership"] for row in self.cluster.gateway.show("multicast", group=mgid(self.group))]


def slow_answers(seconds):
    return Fault(host="gateway", direction="to_host", kind="mad", delay=1, seconds=seconds)


@pytest.fixture(scope="module")
def cluster(shared_lab):
    return Cluster(shared_lab).start({"interfaces": {"ib0": {"multicast": CONFIGURED}}})


@pytest.fixture(scope="module")
def node(cluster):
    node = cluster.node()
    cluster.assert_forwards(node)
    return node


@pytest.fixture
def audience(cluster, node):
    """The node listens."""
    audience = Audience(cluster)
    node.join(audience.group)
    return audience


def test_configured_and_own_groups_are_joined(cluster):
    row = cluster.interface()
    own = [address.split("/")[0] for address in row["addresses"] if ":" in address]
    assert len(own) == 2 and row["subscriptions"] == CONFIGURED
    for group in BROADCAST, ALL_NODES, ALL_ROUTERS, *map(solicited_node, own), *CONFIGURED:
        assert cluster.membership(group) == FULL_MEMBER and len(cluster.joins(group)) == 1


@pytest.mark.parametrize("group", ["239.7.7.7", "ff05::77"])
def test_join_and_leave_commands(cluster, node, group):
    for _ in range(2):
        cluster.multicast("join", group)
    cluster.wait_for_membership(group, FULL_MEMBER)
    wait_for_value(lambda: cluster.gateway.row("multicast", group=mgid(group))["lid"], node.join(group).mlid)
    cluster.assert_hears(node, group)
    cluster.multicast("leave", group)
    cluster.wait_for_membership(group, 0)
    wait_for_value(lambda: cluster.gateway.show("multicast", group=mgid(group)), [])
    assert (len(cluster.joins(group)), len(cluster.leaves(group))) == (1, 1)


def test_groups_that_share_an_mgid_share_a_membership(cluster):
    first, second, witness = "ff05::88", "ff08::88", "ff05::89"
    for action, groups in ("join", [first, second, witness]), ("leave", [first, witness]):
        for group in groups:
            cluster.multicast(action, group)
    wait_until(lambda: cluster.leaves(witness), "the later group is left")
    assert cluster.membership(second) == FULL_MEMBER and cluster.leaves(second) == []


def test_packets_wait_in_order_for_one_send_only_join_while_others_pass(cluster, node, audience):
    other = cluster.host.udp(node.address[6])
    node.host.take_all()
    with cluster.fabric.faulty(slow_answers(1)):
        targets = audience.provoke(8)
        cluster.host.send(other)
        first = node.host.receive()
    assert first.payload[4:] == packets.forwarded(other)
    audience.expect(node, targets)
    audience.expect(node, audience.provoke(20))
    assert cluster.membership(audience.group) == SEND_ONLY and audience.rows() == ["send-only"]
    assert [join.join_state for join in cluster.joins(audience.group)] == [SEND_ONLY]


def test_send_only_member_does_not_receive(cluster, node, audience):
    audience.expect(node, audience.provoke())
    with cluster.dropping("group_not_attached"):  # OpenSM routes to every kind of member
        node.send_to_group(packets.udp(node.address[6], audience.group), audience.group)


@pytest.mark.parametrize("moment, join_states", [("before", [FULL_MEMBER]), ("during", [SEND_ONLY, FULL_MEMBER]),
                                                 ("after", [SEND_ONLY, FULL_MEMBER])])
def test_subscription_around_a_send_only_join_ends_in_one_full_membership(cluster, node, audience, moment, join_states):
    if moment == "before":
        cluster.multicast("join", audience.group)
        audience.expect(node, audience.provoke(5))
    elif moment == "during":
        with cluster.fabric.paused("gateway"):
            targets = audience.provoke(5)
            wait_for_value(audience.rows, ["none"])
            cluster.multicast("join", audience.group)
        audience.expect(node, targets)
    else:
        audience.expect(node, audience.provoke(5))
        cluster.multicast("join", audience.group)
    wait_for_value(audience.rows, ["full"])
    assert cluster.membership(audience.group) == sum(join_states)
    audience.expect(node, audience.provoke())
    cluster.assert_hears(node, audience.group)
    assert [join.join_state for join in cluster.joins(audience.group)] == join_states


@pytest.mark.parametrize("first", ["subscription", "send"])
def test_leaving_keeps_a_group_that_the_send_path_uses(cluster, node, audience, first):
    unused = Audience(cluster).group
    if first == "send":
        audience.expect(node, audience.provoke())
    for group in audience.group, unused:
        cluster.multicast("join", group)
    wait_for_value(audience.rows, ["full"])
    audience.expect(node, audience.provoke())
    joins = cluster.joins(audience.group)
    for group in audience.group, unused:
        cluster.multicast("leave", group)
    wait_until(lambda: cluster.leaves(unused), "the group that was given up later is left")
    assert cluster.membership(audience.group) != 0
    audience.expect(node, audience.provoke())
    assert cluster.leaves(audience.group) == [] and cluster.joins(audience.group) == joins
    with cluster.dropping("group_not_attached"):
        node.send_to_group(packets.udp(node.address[6], audience.group), audience.group)


def test_own_multicast_that_comes_back_is_dropped(cluster, node):
    """The switch sends nothing back, as an adapter would, so the node does."""
    target = ip_address(node.address[4]) + 200
    cluster.host.send(cluster.host.udp(str(target)))
    request = node.host.receive(lambda seen: seen.qpn == MULTICAST_QPN and seen.payload.endswith(target.packed))
    with cluster.dropping("own_multicast"):
        node.host.send(request)


def test_duplicated_delayed_and_reordered_answers_are_harmless(lab):
    kept, dropped = ([f"239.{kind}.0.{number}" for number in range(4)] for kind in (1, 2))
    cluster = Cluster(lab)
    node = cluster.node()
    faults = {"host": "gateway", "direction": "to_host", "kind": "mad"}
    cluster.fabric.add_fault(Fault(**faults, duplicate=1, delay=0.3, seconds=0.45))
    cluster.fabric.add_fault(Fault(**faults, reorder=0.5, seed=1))
    cluster.start({"interfaces": {"ib0": {"multicast": kept + dropped}}})
    cluster.fabric.reregister("gateway")
    for group in dropped:
        cluster.multicast("leave", group)
    cluster.assert_forwards(node)
    for group in dropped:
        cluster.wait_for_membership(group, 0)
    cluster.wait_for_own_groups()
    for group in kept:
        assert cluster.membership(group) == FULL_MEMBER
        assert cluster.gateway.row("multicast", group=mgid(group))["lid"] == node.join(group).mlid
    assert cluster.gateway.drops()["mad_unsolicited"] > 0 and cluster.warnings() == []


def test_group_without_a_listener_is_counted_quietly_until_one_joins(lab):
    cluster = Cluster(lab).start("neighbor-cache: {retransmit-time: 100ms}")
    log, address = cluster.gateway.log, addresses_in(DEFAULT_PKEY, 2)[6]
    for _ in range(3):
        packet = cluster.host.udp(address)
        with cluster.dropping("unresolved"):
            cluster.host.send(packet)
        cluster.host.expect_error(IcmpError.HOST_UNREACHABLE, packet)
    assert cluster.fabric.members(mgid(solicited_node(address))) == {cluster.fabric.port("gateway").gid: SEND_ONLY}

    node = cluster.node()
    packet = cluster.host.udp(address)

    def arrives():
        cluster.host.send(packet)  # again, as the gateway may give up before a slow node answers
        return any(seen.payload[4:] == packets.forwarded(packet) for seen in node.host.take_all())

    wait_until(arrives, "the listener is reached")
    assert cluster.gateway.log == log and len(cluster.joins(solicited_node(address))) == 1


def test_idle_group_is_left_and_found_again_under_another_mlid(lab):
    cluster = Cluster(lab).start("interfaces: {ib0: {send-only-time: 300ms}}")
    node, audience = cluster.node(), Audience(cluster)
    old = node.join(audience.group)
    assert audience.expect(node, audience.provoke()).dlid == old.mlid
    wait_for_value(audience.rows, [])
    assert cluster.membership(audience.group) == 0
    assert [(leave.join_state, leave.status) for leave in cluster.leaves(audience.group)] == [(SEND_ONLY, 0)]

    node.leave(audience.group)
    assert cluster.fabric.members(old.mgid) == {}
    assert node.join("239.9.9.9").mlid == old.mlid
    new = node.join(audience.group)
    assert audience.expect(node, audience.provoke()).dlid == new.mlid != old.mlid
    cluster.wait_for_own_groups()


def test_groups_in_use_follow_a_new_manager_to_other_mlids(lab):
    group = CONFIGURED[0]
    cluster = Cluster(lab).start({"interfaces": {"ib0": {"multicast": [group]}}})
    node, audience = cluster.node(), Audience(cluster)
    before = [node.join(each).mlid for each in (group, audience.group)]
    audience.expect(node, audience.provoke())

    cluster.fabric.reregistering.clear()
    with cluster.fabric.paused("gateway"):
        cluster.fabric.restart_manager()
        node.join_groups()
        for number in itertools.count():
            if node.join(f"239.9.9.{number}").mlid >= max(before):
                break
        after = {each: node.join(each).mlid for each in (group, audience.group)}
    for each, mlid in after.items():
        wait_for_value(lambda: cluster.gateway.row("multicast", group=mgid(each))["lid"], mlid)
    assert (cluster.membership(group), cluster.membership(audience.group)) == (FULL_MEMBER, SEND_ONLY)
    assert audience.expect(node, audience.provoke()).dlid == after[audience.group]
    cluster.assert_hears(node, group)


def test_every_group_is_left_on_sigterm(lab):
    cluster = Cluster(lab, partitions_with("blue=0x10, ipoib : ALL=full;"))
    cluster.start({"interfaces": {"ib0": {"multicast": CONFIGURED}, "blue": interface_in(BLUE, [4])}})
    sent_to, alone, shared = (Audience(cluster) for _ in range(3))
    cluster.node().join(shared.group)
    for audience in sent_to, alone, shared:
        audience.provoke()
        wait_for_value(audience.rows, ["send-only"])
    for audience in alone, shared:
        cluster.multicast("join", audience.group)
        cluster.wait_for_membership(audience.group, FULL_MEMBER | SEND_ONLY)
    groups, gid = [row["group"] for row in cluster.gateway.show("multicast")], cluster.fabric.port("gateway").gid
    assert mgid(BROADCAST, BLUE) in groups
    cluster.gateway.stop()
    wait_for_value(lambda: [group for group in groups if gid in cluster.fabric.members(group)], [])
