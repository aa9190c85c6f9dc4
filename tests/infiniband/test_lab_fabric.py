"""The lab itself: scripted hosts on the switch, under real OpenSM."""
import fcntl
import json
import os
import re
import select
import struct
import subprocess
import time
from ipaddress import ip_address
from pathlib import Path

import pytest

from harness import packets
from harness.environment import ISTHMUS, ROOT, isthmus, run
from harness.namespace import Namespace
from harness.roce import mgid
from harness.waiting import PATIENCE, wait_for_value, wait_until
from iblab.fabric import DEFAULT_PARTITIONS, Fabric
from iblab.faults import Fault
from iblab.mads import Attribute, Method
from iblab.waiting import LabError
from scripted_host import (ACTIVE, DOWN, FULL_MEMBER, GSI_QKEY, GSI_QPN, INFORM_INFO, INIT, INSUFFICIENT_COMPONENTS,
                           INVALID_REQUEST, MULTICAST_QPN, NO_RECORDS, REPORT, RESPONSE, SEND_ONLY_FULL_MEMBER, SET,
                           Datagram, IpoibInterface, Refused, SaMad, ScriptedHost, Status)

BROADCAST_MGID = mgid(packets.BROADCAST)
QPN, QKEY = 0x100, 0x0B1B
TUNSETIFF, IFF_TAP, IFF_NO_PI = 0x400454CA, 0x0002, 0x1000


def start(lab, names="ab", **options):
    fabric = lab.enter_context(Fabric(lab.folder, list(names), **options))
    return fabric, *(ScriptedHost.on(lab, fabric, name) for name in names)


@pytest.fixture(scope="module")
def shared_fabric(shared_lab):
    return start(shared_lab, "abc")


@pytest.fixture
def trio(shared_fabric):
    """For tests that leave the managers, the links and the memberships as they were."""
    fabric, *hosts = shared_fabric
    fabric.clear_records()
    for host in hosts:
        host.take_all()
    return shared_fabric


def unicast(sender, receiver, payload=b"data"):
    return Datagram(sender.status.lid, receiver.status.lid, QPN, QPN, QKEY, payload)


def multicast(sender, group, payload=b"data"):
    return Datagram(sender.status.lid, group.mlid, QPN, MULTICAST_QPN, group.qkey, payload, group.pkey, group.sl,
                    sender.status.gid, group.mgid)


def assert_carried(sender, receiver, datagram=None):
    """Also shows that nothing sent earlier is still to come."""
    datagram = datagram or unicast(sender, receiver, os.urandom(8))
    sender.send(datagram)
    assert receiver.receive() == datagram


def assert_groups_work(a, b):
    a.join_broadcast()
    assert_carried(b, a, multicast(b, b.join_broadcast()))


def wait_for_drops(fabric, **expected):
    wait_for_value(fabric.drops, expected)


def refusal(action, *arguments):
    with pytest.raises(Refused) as raised:
        action(*arguments)
    return raised.value.status


def members(fabric, group=BROADCAST_MGID):
    return {str(gid): join_state for gid, join_state in fabric.members(group).items()}


def send_numbered(sender, receiver, count):
    datagram = unicast(sender, receiver)
    for number in range(count):
        sender.send(datagram._replace(payload=struct.pack("!I", number)))


def receive_numbers(receiver, count):
    return [int.from_bytes(receiver.receive().payload, "big") for _ in range(count)]


def pass_barrier(host):
    """The switch has dealt with everything that the host sent before."""
    host.path_to(host.status.gid)


class TestForwarding:
    def test_a_host_learns_its_port(self, trio):
        fabric, a, *_ = trio
        port = fabric.port("a")
        assert a.status == (ACTIVE, 4, 3, port.lid, port.sm_lid, 0, 0, str(port.gid), (0xFFFF,) + (0,) * 63)
        assert port.gid == ip_address("fe80::") + fabric.guid_of("a")
        assert port.guid == fabric.guid_of("a")

    @pytest.mark.parametrize("size", [0, 1, 2048])
    def test_unicast_follows_the_path_record(self, trio, size):
        _, a, b, c = trio
        assert_carried(a, b, unicast(a, b, bytes(size))._replace(dlid=a.path_to(b.status.gid).dlid))
        assert_carried(a, c)

    def test_padding_is_accepted(self, trio):
        _, a, b, _ = trio
        a.send(bytes(unicast(a, b)) + bytes(22))
        assert b.receive() == unicast(a, b)

    def test_multicast_reaches_members_from_their_join_to_their_leave(self, lab):
        fabric, a, b, c = start(lab, "abc")
        template = a.join_broadcast()
        for number in range(1, 41):  # more groups than one block of the table holds
            group = a.join(template._replace(mgid=mgid(f"239.0.0.{number}")))
            b.join(group, SEND_ONLY_FULL_MEMBER)
            assert_carried(b, a, multicast(b, group))
        assert_carried(b, c)
        assert members(fabric, group.mgid) == {a.status.gid: FULL_MEMBER, b.status.gid: SEND_ONLY_FULL_MEMBER}

        c.join(group)
        a.leave(group)
        assert_carried(b, c, multicast(b, group))
        assert_carried(b, a)
        assert_carried(a, b)
        assert set(members(fabric, group.mgid)) == {b.status.gid, c.status.gid}

    def test_six_hosts_fit_beside_two_managers_and_saquery(self, lab):
        fabric, *hosts = start(lab, "abcdef")
        fabric.start_standby()
        for host in hosts:
            host.join_broadcast()
        assert members(fabric) == {host.status.gid: FULL_MEMBER for host in hosts}

    @pytest.mark.parametrize("own, other", [("192.0.2.1", "192.0.2.2"), ("2001:db8::1", "2001:db8::2")])
    def test_ipoib_hosts_find_each_other(self, lab, own, other):
        _, a, b = start(lab)
        near, far = IpoibInterface(a, [own]), IpoibInterface(b, [other], qpn=0x200)
        near.solicit(other)
        far.receive(lambda packet: packets.asks_for(packet, other))
        assert near.learn(other) == far.link_address
        packet = packets.udp(own, other)
        near.send(packet, far.link_address)
        assert bytes(far.receive()) == bytes(packet)

    def test_a_burst_arrives_whole_and_in_order(self, trio):
        fabric, a, b, _ = trio
        send_numbered(a, b, 10000)
        assert receive_numbers(b, 10000) == list(range(10000))
        assert not fabric.drops()

    def test_drops_have_reasons(self, trio):
        fabric, a, b, _ = trio
        good = unicast(a, b)
        for bad in (bytes(good)[:-1], b"", bytes(60), good._replace(dlid=999), good._replace(dlid=0xC123),
                    good._replace(dlid=a.status.lid), good._replace(dlid=a.status.sm_lid)):
            a.send(bad)
        wait_for_drops(fabric, malformed=3, no_route=1, no_multicast_route=1, own_port=1, not_a_mad=1)
        assert_carried(a, b)

    def test_a_tap_carries_a_link_and_a_veth_can_replace_it(self, lab):
        fabric = lab.enter_context(Fabric(lab.folder, ["a", "b"]))
        a = ScriptedHost.on(lab, fabric, "a")
        to_b = Datagram(a.status.lid, fabric.port("b").lid, QPN, QPN, QKEY, b"data")
        a.send(to_b)
        wait_for_drops(fabric, no_link=1)

        assert fabric.tap("b") == fabric.tap("b")
        inside = Namespace("fabric")
        inside.name = fabric.namespace
        with inside.entered(), open("/dev/net/tun", "r+b", buffering=0) as tap:
            fcntl.ioctl(tap, TUNSETIFF, struct.pack("16sH22x", fabric.tap("b").encode(), IFF_TAP | IFF_NO_PI))
            assert select.select([tap], [], [], PATIENCE)[0]
            assert Status.parse(tap.read(4096)[14:]).lid == to_b.dlid
            to_a = to_b._replace(slid=to_b.dlid, dlid=to_b.slid)
            tap.write(b"\xff" * 12 + b"\x88\xb5" + bytes(to_a))
            assert a.receive() == to_a
        assert_carried(a, ScriptedHost.on(lab, fabric, "b"))


class TestRelay:
    def test_an_answer_comes_from_the_managers_qp1(self, trio):
        _, a, b, _ = trio
        a.send(a.datagram_to_sa(a.path_query(b.status.gid)))
        answer = a.receive(lambda _: True)
        assert answer == Datagram(a.status.sm_lid, a.status.lid, GSI_QPN, GSI_QPN, GSI_QKEY, answer.payload)

    def test_transaction_ids_may_differ_in_the_top_half_only(self, trio):
        _, a, b, _ = trio
        known = a.path_query(b.status.gid)._replace(transaction=1 << 32 | 7)
        unknown = a.path_query("fe80::dead")._replace(transaction=2 << 32 | 7)
        for request in known, unknown:
            a.send(a.datagram_to_sa(request))
        assert (a.answer_to(known).status, a.answer_to(unknown).status) == (0, NO_RECORDS)

    def test_requests_are_logged(self, lab):
        fabric, a, b = start(lab)
        a.leave(a.join_broadcast())
        assert refusal(b.path_to, "fe80::dead") == NO_RECORDS
        assert [(each.host, each.method, each.attribute, str(each.gid), each.pkey, each.join_state, each.status)
                for each in fabric.sa_requests()] == [
            ("a", Method.SET, Attribute.MC_MEMBER_RECORD, BROADCAST_MGID, 0xFFFF, FULL_MEMBER, 0),
            ("a", Method.DELETE, Attribute.MC_MEMBER_RECORD, BROADCAST_MGID, 0xFFFF, FULL_MEMBER, 0),
            ("b", Method.GET, Attribute.PATH_RECORD, "fe80::dead", 0xFFFF, None, NO_RECORDS)]
        assert [each.is_path_query for each in fabric.sa_requests("b")] == [True]

    def test_the_managers_port_is_as_strict_as_an_adapter(self, trio):
        fabric, a, b, _ = trio
        good = a.datagram_to_sa(a.path_query(b.status.gid))
        for bad in (bytes(good)[:-2] + b"no", good._replace(qkey=1), good._replace(pkey=0x8001),
                    good._replace(payload=good.payload[:100]), good._replace(payload=b"\1\x81" + good.payload[2:])):
            a.send(bad)
        wait_for_drops(fabric, bad_crc=1, bad_qkey=1, bad_pkey=1, not_a_mad=2)
        assert not fabric.sa_requests()

    def test_mads_between_hosts_are_switched(self, trio):
        fabric, a, b, _ = trio
        datagram = a.datagram_to_sa(a.path_query(b.status.gid))._replace(dlid=b.status.lid)
        a.send(datagram)
        assert b.receive(lambda _: True) == datagram
        assert not fabric.sa_requests()

    def test_a_flood_of_requests_is_answered(self, trio):
        _, a, b, _ = trio
        requests = [a.path_query(b.status.gid) for _ in range(2000)]
        for packet in [bytes(a.datagram_to_sa(request)) for request in requests]:
            a.send(packet)
        answers = [SaMad.parse(a.receive(lambda _: True).payload) for _ in requests]
        assert {answer.transaction for answer in answers} == {request.transaction for request in requests}

    def test_a_subscriber_gets_reports(self, lab):
        _, a, b = start(lab)
        group_created = 66
        a.ask(a.request(SET, INFORM_INFO, 0, struct.pack("!16xH4xBBHHII", 0xFFFF, 1, 1, 0xFFFF, group_created,
                                                         GSI_QPN << 8, 0xFFFFFF)))
        group = b.join_broadcast()
        report = SaMad.parse(a.receive(lambda _: True).payload)
        assert (report.method, report.record[16:32]) == (REPORT, ip_address(group.mgid).packed)
        a.send(a.datagram_to_sa(report._replace(method=REPORT | RESPONSE)))
        pass_barrier(a)


class TestFaults:
    def test_losses_repeat_with_the_seed(self, trio):
        fabric, a, b, _ = trio

        def survivors(seed):
            fabric.clear_records()
            with fabric.faulty(Fault(host="a", kind="data", drop=0.3, seed=seed)):
                send_numbered(a, b, 200)
                pass_barrier(a)
            return receive_numbers(b, 200 - fabric.drops()["fault"])

        first = survivors(1)
        assert 110 < len(first) < 170
        assert survivors(1) == first != survivors(2)

    def test_a_fault_selects_host_direction_and_kind(self, trio):
        fabric, a, b, _ = trio
        with fabric.faulty(Fault(host="a", direction="to_host", kind="mad", drop=1)):
            a.send(a.datagram_to_sa(a.path_query(b.status.gid)))
            wait_for_drops(fabric, fault=1)
            assert [request.status for request in fabric.sa_requests("a")] == [0]
            assert_carried(b, a)
            pass_barrier(b)
        assert not a.take_all()
        pass_barrier(a)

    def test_duplicates_and_faults_in_series(self, trio):
        fabric, a, b, _ = trio
        twice = Fault(host="b", duplicate=1)
        with fabric.faulty(twice), fabric.faulty(twice):
            send_numbered(a, b, 2)
            assert receive_numbers(b, 8) == [0] * 4 + [1] * 4
        assert_carried(a, b)

    def test_a_delay_keeps_the_order_and_outlasts_the_fault(self, trio):
        fabric, a, b, _ = trio
        started = time.monotonic()
        with fabric.faulty(Fault(host="a", kind="data", delay=1, seconds=0.2)):
            send_numbered(a, b, 50)
            pass_barrier(a)
        assert receive_numbers(b, 1) == [0]
        assert time.monotonic() - started >= 0.2
        assert receive_numbers(b, 49) == list(range(1, 50))

    def test_reordering_swaps_neighbours_and_loses_nothing(self, trio):
        fabric, a, b, _ = trio
        with fabric.faulty(Fault(host="b", reorder=1, seconds=0.5)):
            send_numbered(a, b, 5)
            assert receive_numbers(b, 5) == [1, 0, 3, 2, 4]

    def test_a_pause_holds_both_directions(self, trio):
        fabric, a, b, c = trio
        with fabric.paused("b"):
            send_numbered(a, b, 3)
            send_numbered(b, c, 3)
            assert_carried(a, c)
            assert not b.take_all()
            assert b.status.state == ACTIVE
        assert receive_numbers(b, 3) == receive_numbers(c, 3) == [0, 1, 2]


class TestManagers:
    def test_failover(self, lab):
        fabric, a, b = start(lab)
        fabric.reregistering.discard("b")
        fabric.start_standby()
        assert_groups_work(a, b)
        first_sm_lid = a.status.sm_lid

        fabric.fail_over()
        assert a.status.sm_lid == b.status.sm_lid != first_sm_lid
        assert (a.status.reregistrations, b.status.reregistrations) == (1, 0)
        assert members(fabric) == {}
        assert_groups_work(a, b)

        fabric.fail_over(lids={"b": 500})
        assert (a.status.sm_lid, b.status.lid, a.path_to(b.status.gid).dlid) == (first_sm_lid, 500, 500)
        assert_carried(a, b)

    def test_traffic_flows_without_a_manager_and_a_restart_forgets_members(self, lab):
        fabric, a, b = start(lab)
        assert_groups_work(a, b)
        group, before = a.join_broadcast(), a.status
        fabric.stop_manager()
        a.send(a.datagram_to_sa(a.path_query(b.status.gid)))
        wait_for_drops(fabric, no_manager=1)
        assert_carried(a, b)
        assert_carried(a, b, multicast(a, group))

        fabric.start_manager()
        assert a.status == before._replace(reregistrations=1)
        assert members(fabric) == {}
        assert_groups_work(a, b)

    def test_restarts_do_not_use_up_ibsims_slots(self, lab):
        fabric, a = start(lab, "a")
        for _ in range(10):
            fabric.restart_manager()
            pass_barrier(a)

    def test_reregistration_on_request(self, lab):
        fabric, a, b = start(lab)
        fabric.reregister("a")
        assert (a.status.reregistrations, b.status.reregistrations) == (1, 0)

    def test_a_changed_lid(self, lab):
        fabric, a, b = start(lab)
        to_old_lid = unicast(a, b)
        fabric.change_lid("b", 0x1234)
        assert b.status.lid == a.path_to(b.status.gid).dlid == 0x1234
        a.send(to_old_lid)
        wait_for_drops(fabric, no_route=1)
        assert_carried(a, b)

    def test_a_link_flap(self, lab):
        fabric, a, b = start(lab)
        assert_groups_work(a, b)
        fabric.unlink("b")
        assert b.status.state == DOWN
        assert members(fabric) == {a.status.gid: FULL_MEMBER}
        assert refusal(a.path_to, b.status.gid) == NO_RECORDS
        b.send(unicast(b, a))
        wait_for_drops(fabric, source_not_active=1)

        fabric.relink("b")
        assert b.status.state == ACTIVE
        assert_groups_work(a, b)

    def test_a_port_waits_for_a_manager_to_activate_it(self, lab):
        fabric, a, b = start(lab)
        fabric.stop_manager()
        fabric.unlink("b")
        fabric.relink("b")
        assert b.status.state == INIT
        a.send(unicast(a, b))
        wait_for_drops(fabric, destination_not_active=1)
        fabric.start_manager()
        assert_carried(a, b)


class TestPartitions:
    def test_a_pkey_comes_changes_moves_and_goes(self, lab):
        fabric, a, b = start(lab)

        def slots(partition):
            fabric.set_partitions(f"{DEFAULT_PARTITIONS}\n{partition}")
            return {pkey: index for index, pkey in enumerate(a.status.pkeys) if pkey}

        assert slots("blue=0x10 : {a}=full;") == {0xFFFF: 0, 0x8010: 1}
        assert not any(b.status.pkeys[1:])
        assert slots("blue=0x10 : {a}=limited;") == {0xFFFF: 0, 0x0010: 1}
        assert slots("blue=0x10, indx0 : {a}=full;")[0x8010] == 0
        assert slots("") == {0xFFFF: 0}

    def test_a_partition_has_its_own_parameters(self, lab):
        blue = "blue=0x10, ipoib, mtu=3, rate=2, sl=1, Q_Key=0x1234 : {a}=full, {b}=limited;"
        fabric, a, b, c = start(lab, "abc", partitions=f"{DEFAULT_PARTITIONS}\n{blue}")
        group = a.join_broadcast(0x8010)
        assert (group.mtu, group.rate, group.sl, group.qkey) == (3, 2, 1, 0x1234)
        assert b.join_broadcast(0x0010) == group
        assert a.path_to(b.status.gid, 0x8010).sl == 1
        assert refusal(c.join_broadcast, 0x8010) == INVALID_REQUEST
        assert members(fabric, group.mgid) == {a.status.gid: FULL_MEMBER, b.status.gid: FULL_MEMBER}

    def test_a_missing_broadcast_group_appears(self, lab):
        fabric, a = start(lab, "a", partitions="Default=0x7fff : ALL=full;")
        assert refusal(a.join_broadcast) == INSUFFICIENT_COMPONENTS
        fabric.set_partitions(DEFAULT_PARTITIONS)
        a.join_broadcast()

    @pytest.mark.parametrize("excess", ["mtu=5", "rate=7"])
    def test_a_group_beyond_the_port_is_mended_by_a_restart_only(self, lab, excess):
        fabric, a = start(lab, "a", partitions=f"Default=0x7fff, ipoib, {excess} : ALL=full;")
        assert refusal(a.join_broadcast) == INVALID_REQUEST
        fabric.set_partitions(DEFAULT_PARTITIONS)
        assert refusal(a.join_broadcast) == INVALID_REQUEST
        fabric.restart_manager()
        a.join_broadcast()


class TestCapture:
    @pytest.fixture
    def capture(self, lab):
        """Read while the fabric still runs."""
        _, a, b = start(lab, capture=lab.folder / "fabric.pcap")
        near, far = IpoibInterface(a, ["192.0.2.1"]), IpoibInterface(b, ["192.0.2.2"])
        near.solicit("192.0.2.2")
        far.receive()
        near.learn("192.0.2.2")
        return lab.folder / "fabric.pcap"

    def test_wireshark_reads_it(self, capture):
        lines = run("tshark", "-r", capture, "-T", "fields", "-E", "separator=,", "-e", "infiniband.mad.method",
                    "-e", "arp.opcode", "-e", "_ws.malformed").stdout.split()
        assert lines == ["0x02,,", "0x81,,", "0x02,,", "0x81,,", ",1,", "0x01,,", "0x81,,", ",2,"]

    @pytest.mark.skipif(not ISTHMUS.is_file() and not os.environ.get("CI"), reason="isthmus is not built")
    def test_isthmus_decodes_it(self, capture):
        lines = isthmus("decode", capture, "--json", check=True).stdout.splitlines()
        assert [json.loads(line)["icrc"] for line in lines] == ["ok"] * 8


class TestUsage:
    def test_the_command_runs_until_sigterm_and_leaves_nothing(self, lab):
        place = lab.namespace("hosts")
        process = lab.enter_context(subprocess.Popen(
            [ROOT / "lab/run", "--host", f"a={place.name}:wire0", "--host", f"b={place.name}:wire1"],
            stdout=subprocess.PIPE, text=True))
        lab.callback(process.terminate)
        namespace = re.fullmatch(r"fabric ready in namespace (\S+): a has LID 4 .*\n", process.stdout.readline())[1]
        assert_carried(*(lab.enter_context(ScriptedHost(place, device)) for device in ("wire0", "wire1")))
        children = run("ip", "netns", "pids", namespace).stdout.split()
        assert len(children) == 3

        process.terminate()
        assert process.wait(PATIENCE) == 0
        assert not any(Path("/proc", pid).exists() for pid in children)
        assert not Path("/run/netns", namespace).exists()
        wait_until(lambda: "wire" not in run("ip", "-n", place.name, "link").stdout, "the veths are gone")

    def test_the_command_explains_a_failure(self, lab):
        result = run(ROOT / "lab/run", "--host", f"a={lab.namespace('hosts').name}-absent:wire", check=False)
        assert (result.returncode, result.stdout) == (1, "")
        assert "-absent" in result.stderr and "Traceback" not in result.stderr

    def test_mistakes_are_named(self, lab):
        fabric, *_ = start(lab)
        for cause, mistake in {
            "1 to 6 hosts": lambda: Fabric(lab.folder, list("abcdefg")),
            "no host 'z'": lambda: fabric.add_fault(Fault(host="z")),
            "no host 'y'": lambda: fabric.set_partitions("blue=0x10 : {y}=full;"),
            "between 0 and 1": lambda: Fault(drop=50),
            "another port has that LID": lambda: fabric.change_lid("a", fabric.port("b").lid),
            "running already": fabric.start_manager,
            "rejects the partitions: line 1": lambda: fabric.set_partitions("nonsense"),
        }.items():
            with pytest.raises(LabError, match=cause):
                mistake()
        fabric.set_partitions(DEFAULT_PARTITIONS)
