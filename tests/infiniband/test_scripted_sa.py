"""A gateway against a scripted subnet administrator: at scale, in silence, and with answers that OpenSM never gives."""
import itertools
import os
import re
import struct
import time
from collections import Counter
from contextlib import contextmanager
from ipaddress import ip_address
from pathlib import Path
from statistics import median

import pytest

from harness import packets
from harness.environment import isthmus
from harness.gateway import af_packet
from harness.packets import BROADCAST, IcmpError
from harness.roce import mgid
from harness.site import addresses, interface_facing
from harness.waiting import wait_for_value, wait_until
from scripted_host import (ACTIVE, DELETE, EXACTLY, FULL_MEMBER, GET, MEMBER_RECORD, NO_RECORDS, NOTICE, PATH_RECORD,
                           REPORT, RESPONSE, SEND_ONLY_FULL_MEMBER, Datagram, SaMad)
from scripted_sa import BUSY, FIRST_MLID, MTU_4096, SA_LID, from_sa, status_bytes
from scripted_site import ADDRESS, QPN, ScriptedSite

MOST_IN_FLIGHT, MOST_PATH_QUERIES, ATTEMPTS, HELD_PACKETS = 32, 28, 5, 1024
WITH_IPV6 = {"interfaces": {"ib0": {"addresses": [f"{ADDRESS}/12", "2001:db8:f::1/64"], "link-local": ["ipv6"]}}}
WRONG_LID = 0xBAD
STRAY_ANSWER = SaMad(GET | RESPONSE, 0, 0, PATH_RECORD, 0, b"")


@pytest.fixture(scope="module")
def site(shared_lab):
    """For the tests that change nothing for the others. It counts no stray answers but those that they send."""
    site = ScriptedSite(shared_lab)
    site.sa.answers_repetitions = False
    return site.start()


def packed_mgid(group):
    return ip_address(mgid(group)).packed


def gaps(requests):
    return [later.time - earlier.time for earlier, later in zip(requests, requests[1:])]


def held_packets(site):
    return site.gateway.row("workers")["held_packets"]


def buffers_in_use(site):
    return sum(port["buffers_in_use"] for port in site.gateway.show("ports"))


def subscribe(site, group):
    isthmus("multicast", "join", group, "--interface", "ib0", "--instance", site.gateway.name, check=True)


def wait_for_membership(site, group):
    __tracebackhide__ = True
    wait_for_value(lambda: [(row["membership"], row["lid"])
                            for row in site.gateway.show("multicast", group=mgid(group))],
                   [("full", site.sa.mlid_of(packed_mgid(group)))])


# Load on the SA.

def test_a_cold_start_asks_once_for_each_gid_and_pkey(lab):
    site = ScriptedSite(lab, pkeys=(0xFFFF, 0x8010))
    site.start({"interfaces": {"blue": {"port": "fabric", "pkey": 0x8010, "addresses": ["10.16.0.1/12"],
                                        "link-local": []}}})
    ports = site.new_peers(10_000)
    aliases = [peer._replace(address=b"\x0a\x02" + peer.address[2:], qpn=0x101) for peer in ports[::20]]
    in_blue = [peer._replace(address=b"\x0a\x11" + peer.address[2:], pkey=0x8010) for peer in ports[::25]]
    # Those that share a GID are neighbours in the order, so that they come while its query is open.
    peers = sorted(site.sa.add_peers(ports + aliases + in_blue), key=lambda peer: peer.gid)

    assert site.send_in_window(site.frames_to(peers)) == 0, site.gateway.drops()
    for peer in peers:
        site.delivery_to(peer)
    site.reach(site.sa.add_peers([ports[0]._replace(address=bytes([10, 3, 0, 1]))])[0])

    queries = Counter((query.gid, query.pkey) for query in site.sa.requests("path"))
    assert queries == Counter({(peer.gid, peer.pkey) for peer in peers})
    assert site.sa.most_unanswered <= MOST_IN_FLIGHT


def test_unanswered_queries_are_capped_and_repeated_with_back_off_and_jitter(lab):
    site = ScriptedSite(lab).start()
    with site.sa.silent("path"):
        site.send_to(site.new_peers(4 * MOST_IN_FLIGHT))
        wait_until(lambda: sum(len(sent) >= ATTEMPTS for sent in site.sa.attempts("path")) >= MOST_PATH_QUERIES,
                   "the first queries have had their attempts")
        wait_for_value(lambda: held_packets(site), 0)
    queries = site.sa.attempts("path")
    first, later = queries[:MOST_PATH_QUERIES], queries[MOST_PATH_QUERIES:]

    assert {len(sent) for sent in first} == {ATTEMPTS}
    first_given_up, last_begun = min(sent[-1].time for sent in first), first[-1][0].time
    assert last_begun < first_given_up and all(sent[0].time > first_given_up for sent in later)
    waits = [median(column) for column in zip(*map(gaps, first))]
    assert waits[0] < waits[1] and 1.5 * waits[0] < waits[-1]
    # With equal waits they would be repeated in the order in which they began.
    order = sorted(first, key=lambda sent: sent[-1].time)
    assert sum(earlier[0].time > next_one[0].time for earlier, next_one in zip(order, order[1:])) > MOST_IN_FLIGHT // 4


def test_busy_answers_are_followed_by_another_attempt(lab):
    site = ScriptedSite(lab).start()
    seen = Counter()

    def busy_twice(request, answer):
        seen[answer.transaction] += 1
        return [from_sa(answer._replace(status=BUSY, record=b"") if seen[answer.transaction] <= 2 else answer)]

    group = "239.0.1.1"
    with site.sa.answering(busy_twice, "path"), site.sa.answering(busy_twice, "join"):
        subscribe(site, group)
        site.reach(site.new_peer())
        wait_for_membership(site, group)
    [query] = site.sa.attempts("path")
    [join] = [sent for sent in site.sa.attempts("join") if sent[0].gid == packed_mgid(group)]
    assert len(query) >= 3 and len(join) >= 3


def test_an_sa_that_denies_every_membership_is_not_stormed(lab):
    site = ScriptedSite(lab).start()
    start, denied = len(site.sa.log), {}

    def deny(request, answer):
        denied.setdefault(answer.transaction, request)
        return [from_sa(answer._replace(status=NO_RECORDS))]

    with site.sa.answering(deny, "audit"):
        wait_until(lambda: len(denied) >= 3, "three audits are denied")
        site.reach(site.new_peer())

    # The least that the back-off allows. A slow machine only lengthens them.
    first_wait, second_wait, *_ = gaps(list(denied.values()))
    assert first_wait >= 0.6 and second_wait >= 1.2
    joins = Counter(join.gid for join in site.sa.requests("join", start))
    assert joins[packed_mgid(BROADCAST)] >= 2 and max(joins.values()) <= len(denied) + 1


# Silence.

@contextmanager
def stalled_fabric_link(site):
    """The kernel takes the gateway's frames and all but stops completing them. The port must not bypass its qdisc."""
    site.namespace.run("tc", "qdisc", "add", "dev", "fabric", "root", "tbf", "rate", "1kbit", "burst", 2400,
                       "limit", 1 << 26)
    try:
        yield
    finally:
        site.namespace.run("tc", "qdisc", "delete", "dev", "fabric", "root")


def test_lost_answers_and_a_stalled_link_hold_up_nothing_else(lab):
    site = ScriptedSite(lab)
    site.namespace.connect("side", site.namespace, "other")
    other = site.host.but(wire=lab.wire(site.namespace, "other"), gateway_mac="02:00:00:00:0b:01",
                          address=addresses("192.0.2", "2001:db8:b", 2),
                          gateway_address=addresses("192.0.2", "2001:db8:b", 1))
    site.start({"ports": {"side": {"type": "ethernet", "device": af_packet(2, "side"), "mac": other.gateway_mac},
                          "fabric": {"device": af_packet(1, "fabric", 2200) + ",qdisc_bypass=0"}},
                "interfaces": {"eth1": {"port": "side"} | interface_facing(other)}})
    known, without_path, unknown = site.new_peer(), site.new_peers(200), site.new_peers(1600)
    site.reach(known)
    idle_buffers = buffers_in_use(site)

    with site.sa.silent():
        subscribe(site, "239.0.2.1")
        site.send_to(without_path)
        wait_until(lambda: site.sa.solicited >= {peer.address for peer in without_path}, "the peers answer ARP")
        with stalled_fabric_link(site):
            for start in range(0, len(unknown), 200):
                site.send_to([known] * 200 + unknown[start:start + 200] * 2, size=1000)
                site.host.reach(other)
                other.reach(site.host)
                assert held_packets(site) <= HELD_PACKETS
            drops = site.gateway.drops()
            assert drops["tx_queue_full"] and drops["hold_queue_full"] and not drops["no_buffer"]
            assert site.port()["sa_in_flight"] <= MOST_IN_FLIGHT

            wait_until(lambda: site.port()["sa_silent"], "the requests time out")
            wait_for_value(lambda: held_packets(site), 0)
            wait_for_value(lambda: site.gateway.show("neighbors", state="incomplete"), [])
            wait_for_value(lambda: site.port()["sa_queued"], 0)
            wait_until(lambda: buffers_in_use(site) <= idle_buffers, "the buffers are back")
            site.host.reach(other)

    wait_for_membership(site, "239.0.2.1")
    for peer in known, unknown[0], site.new_peer():
        site.reach(peer)
    wait_until(lambda: site.send_to(without_path) or all(peer.address in site.sa.delivered for peer in without_path),
               "the peers whose queries were lost are reached")
    assert "answers again" in site.gateway.log


def heap_kib(gateway):
    """Packet buffers are in shared memory, and so not part of it."""
    return int(re.search(r"RssAnon:\s*(\d+)", Path(f"/proc/{gateway.process.pid}/status").read_text())[1])


def test_memory_is_flat_and_traffic_flows_while_the_sa_is_silent_for_a_minute(lab, monkeypatch):
    # The sanitizer's quarantine and its records of stacks grow by themselves.
    monkeypatch.setenv("ASAN_OPTIONS", os.environ.get("ASAN_OPTIONS", "") + ":quarantine_size_mb=0"
                       ":thread_local_quarantine_size_kb=0:malloc_context_size=0:detect_stack_use_after_return=0")
    # The cache is soon full, and gives way to each newcomer, so that all of them lead to a query.
    cache_size, batch, batch_seconds = 2048, 50, 0.1
    site = ScriptedSite(lab).start({"neighbor-cache": {"size": cache_size, "reachable-time": "1s"}})
    known = site.new_peer()
    site.reach(known)
    idle_buffers, requests_before = buffers_in_use(site), site.port()["sa_requests"]
    heap = []

    with site.sa.silent():
        end = time.monotonic() + 60
        while time.monotonic() < end or len(heap) * batch < 10 * cache_size:
            next_batch = time.monotonic() + batch_seconds
            site.send_to(site.new_peers(batch))
            site.reach(known)
            site.host.wire.clear()
            site.reach_host(known)
            heap.append(heap_kib(site.gateway))
            time.sleep(max(0, next_batch - time.monotonic()))  # sets the stream's rate, and waits for nothing
        port = site.port()
        assert port["sa_silent"] and port["sa_requests"] - requests_before > len(heap) * batch // 2
        wait_for_value(lambda: held_packets(site), 0)
        wait_until(lambda: buffers_in_use(site) <= idle_buffers, "the buffers are back")

    # After the first third come at least 13,000 destinations, so a leak of 80 bytes for each would show.
    assert max(heap) - max(heap[:len(heap) // 3]) < 1024, heap[::20]
    assert site.gateway.log.count("does not answer") == 1
    site.reach(site.new_peer())


# Bad input.

def patched(data, offset, replacement):
    return data[:offset] + replacement + data[offset + len(replacement):]


def with_bytes(offset, replacement):
    return lambda mad: from_sa(patched(bytes(mad), offset, replacement))


def with_fields(**fields):
    return lambda mad: from_sa(mad._replace(**fields))


def in_record(offset, replacement):
    return with_bytes(56 + offset, replacement)


def preceded_by(spoil, lid_offset, lid):
    """A script: first a spoilt answer with another LID, which would show if it were taken, and then the right one."""
    return lambda request, answer: [
        spoil(answer._replace(record=patched(answer.record, lid_offset, struct.pack("!H", lid)))), from_sa(answer)]


BAD_ANSWERS = {
    "empty": ("mad_malformed", lambda mad: from_sa(b"")),
    "header only": ("mad_malformed", lambda mad: from_sa(bytes(mad)[:24])),
    "a byte short": ("mad_malformed", lambda mad: from_sa(bytes(mad)[:255])),
    "too long": ("payload_too_long", lambda mad: from_sa(bytes(mad) + bytes(4))),
    "base version": ("mad_malformed", with_bytes(0, b"\x02")),
    "class": ("mad_unsolicited", with_bytes(1, b"\x04")),
    "class version": ("mad_malformed", with_bytes(2, b"\x01")),
    "method of another answer": ("mad_malformed", with_fields(method=DELETE | RESPONSE)),
    "method of a request": ("mad_unsolicited", with_fields(method=GET)),
    "report": ("mad_unsolicited", with_fields(method=REPORT, attribute=NOTICE)),
    "attribute": ("mad_malformed", lambda mad: from_sa(mad._replace(attribute=mad.attribute ^ PATH_RECORD
                                                                    ^ MEMBER_RECORD))),
    "transaction": ("mad_unsolicited", lambda mad: from_sa(mad._replace(transaction=mad.transaction ^ 1 << 31))),
    "source LID": ("mad_unsolicited", lambda mad: from_sa(mad)._replace(slid=SA_LID + 1)),
    "Q_Key": ("bad_qkey", lambda mad: from_sa(mad)._replace(qkey=1)),
}
BAD_PATHS = {
    "another GID": ("mad_malformed", in_record(16, b"\x77")),
    "LID 0": ("mad_malformed", in_record(40, b"\0\0")),
    "multicast LID": ("mad_malformed", in_record(40, b"\xc0\x00")),
    "MTU code 0": ("mad_malformed", in_record(54, bytes([EXACTLY]))),
    "MTU code 6": ("mad_malformed", in_record(54, bytes([EXACTLY | 6]))),
}
BAD_GROUPS = {
    "another MGID": ("mad_malformed", in_record(8, b"\x77")),
    "LID 0": ("mad_malformed", in_record(36, b"\0\0")),
    "unicast LID": ("mad_malformed", in_record(36, b"\x00\x09")),
    "MTU code 6": ("mad_malformed", in_record(38, bytes([EXACTLY | 6]))),
}


@pytest.mark.parametrize("fault", BAD_ANSWERS | BAD_PATHS)
def test_a_bad_answer_to_a_path_query_is_counted_and_ignored(site, fault):
    reason, spoil = (BAD_ANSWERS | BAD_PATHS)[fault]
    with site.gateway.dropping(reason), site.sa.answering(preceded_by(spoil, 40, WRONG_LID), "path"):
        site.reach(site.new_peer())


@pytest.mark.parametrize("number, fault", enumerate(BAD_GROUPS, 1))
def test_a_bad_answer_to_a_join_is_counted_and_ignored(site, number, fault):
    reason, spoil = BAD_GROUPS[fault]
    with site.gateway.dropping(reason), site.sa.answering(preceded_by(spoil, 36, FIRST_MLID + WRONG_LID), "join"):
        subscribe(site, f"239.0.3.{number}")
        wait_for_membership(site, f"239.0.3.{number}")


def test_a_second_answer_is_counted_and_ignored(site):
    peer, script = site.new_peer(), preceded_by(from_sa, 40, WRONG_LID)
    with site.gateway.dropping("mad_unsolicited"), site.sa.answering(lambda *asked: script(*asked)[::-1], "path"):
        site.reach(peer)
    site.reach(peer)


def test_a_flood_of_stray_mads_is_counted_and_changes_nothing(lab):
    site = ScriptedSite(lab).start()
    known = site.new_peer()
    site.reach(known)
    groups, drops, start = site.gateway.show("multicast"), site.gateway.drops(), len(site.sa.log)
    report = STRAY_ANSWER._replace(method=REPORT, attribute=NOTICE)
    flood = [bytes(from_sa(mad)) for mad in (STRAY_ANSWER, report, b"short")] * 200

    for _ in range(10):
        for packet in flood:
            site.sa.send(packet)
        site.reach_host(known)  # behind the flood on the same wire, so the receive ring never overflows
        site.reach(known)

    wait_until(lambda: (site.gateway.drops() - drops).total() >= 10 * len(flood), "all are counted")
    reasons = (site.gateway.drops() - drops).keys() - {"control_rate_limited", "control_ring_full"}
    assert reasons == {"mad_unsolicited", "mad_malformed"}
    assert site.gateway.show("multicast") == groups
    assert not site.sa.requests("join", start) and not site.sa.requests("path", start)
    site.reach(site.new_peer())


def status_with(**fields):
    return lambda status: status_bytes(status._replace(**fields))


BAD_STATUSES = {
    "short": lambda status: status_bytes(status)[:159],
    "version": lambda status: b"\x02" + status_bytes(status)[1:],
    "state 0": status_with(state=0),
    "state 5": status_with(state=ACTIVE + 1),
    "MTU code 0": status_with(mtu=0),
    "MTU code 6": status_with(mtu=6),
    "LID 0": status_with(lid=0),
    "multicast LID": status_with(lid=FIRST_MLID),
    "no manager": status_with(sm_lid=0),
    "GID 0": status_with(gid="::"),
    "multicast GID": status_with(gid="ff12::1"),
}


@pytest.mark.parametrize("fault", BAD_STATUSES)
def test_a_malformed_status_is_counted_and_ignored(site, fault):
    start = len(site.sa.log)
    with site.gateway.dropping("lab_status_malformed"):
        site.sa.send_status(BAD_STATUSES[fault](site.sa.status._replace(reregistrations=9)))
    site.reach(site.new_peer())
    assert not site.sa.requests("join", start)


# Other fabrics than the lab's.

@pytest.mark.parametrize("supported, join_state", [(True, SEND_ONLY_FULL_MEMBER), (False, FULL_MEMBER)])
def test_a_sender_joins_as_send_only_where_the_sa_supports_that(lab, supported, join_state):
    site = ScriptedSite(lab, send_only_joins=supported).start(WITH_IPV6)
    group = packets.solicited_node("2001:db8:f::77")
    site.host.send(site.host.udp("2001:db8:f::77"))

    wait_until(lambda: any(Datagram.parse(packet).dgid == mgid(group) for packet in site.sa.multicast[:]),
               "the solicitation goes to its group")
    assert [join.join_state for join in site.sa.requests("join") if join.gid == packed_mgid(group)] == [join_state]
    site.gateway.stop()
    assert not any(site.sa.members.values())


def test_a_refused_send_only_join_makes_it_ask_for_the_capabilities_again(lab):
    site = ScriptedSite(lab).start(WITH_IPV6)
    site.sa.send_only_joins = False
    group = packets.solicited_node("2001:db8:f::77")

    def is_joined():
        site.host.send(site.host.udp("2001:db8:f::77"))
        return any(member[0] == packed_mgid(group) and state for member, state in site.sa.members.copy().items())

    wait_until(is_joined, "the group is joined")
    states = [join.join_state for join in site.sa.requests("join") if join.gid == packed_mgid(group)]
    assert (states[0], states[-1]) == (SEND_ONLY_FULL_MEMBER, FULL_MEMBER)


def test_a_removed_interface_repeats_the_leaves_that_got_no_answer(lab):
    site = ScriptedSite(lab).start()
    with site.sa.silent("leave"):
        site.gateway.reload({"interfaces": {"ib0": None}})
        wait_until(lambda: len(site.sa.requests("leave")) >= 2, "the group is left in a second transaction")
    assert {leave.gid for leave in site.sa.requests("leave")} == {packed_mgid(BROADCAST)}


def test_a_new_subnet_prefix_is_followed(lab):
    site = ScriptedSite(lab).start()
    known = site.new_peer()
    site.reach(known)
    gid = ip_address("fec0:0:0:7::10:1")
    link_address = struct.pack("!I", QPN) + gid.packed
    announcement = bytes(packets.announcement(link_address.hex(":"), ADDRESS))

    site.sa.status = site.sa.status._replace(gid=str(gid))
    wait_until(lambda: site.sa.members.get((packed_mgid(BROADCAST), gid.packed)), "the new GID joins")
    announced = wait_until(lambda: [packet for packet in site.sa.multicast if announcement in packet],
                           "the new link address is announced")
    assert Datagram.parse(announced[0]).sgid == site.port()["gid"] == str(gid)
    newcomer = site.new_peer()
    site.reach(newcomer)
    assert [query.port_gid for query in site.sa.requests("path") if query.gid == newcomer.gid] == [gid.packed]
    site.reach(known)
    site.reach_host(known)


def test_only_a_path_with_a_hop_limit_gets_a_grh(site):
    assert site.reach(site.new_peer()).dgid is None
    routed = site.new_peer(hop_limit=7)
    datagram = site.reach(routed)
    assert (datagram.sgid, datagram.dgid) == (site.sa.status.gid, str(ip_address(routed.gid)))
    assert site.sa.delivered[routed.address][15] == 7


def test_an_mtu_of_4096_is_used_in_full(lab):
    site = ScriptedSite(lab, port_mtu=4200, lan_mtu=9000, mtu=MTU_4096).start()
    assert site.gateway.row("interfaces", name="ib0")["mtu"] == 4092
    for peer in site.new_peer(), site.new_peer(hop_limit=2):
        assert len(site.reach(peer, size=4092).payload) == 4096
        site.reach_host(peer, size=4092)
    too_big = site.host.udp(peer.ip, size=4093, flags="DF")
    site.host.send(too_big)
    assert site.host.expect_error(IcmpError.TOO_BIG, too_big).payload.nexthopmtu == 4092


def test_a_port_too_small_for_the_group_stays_down_and_says_why_once(lab):
    site = ScriptedSite(lab, mtu=MTU_4096)
    site.configure().launch()
    site.gateway.wait_until_ready()
    wait_until(lambda: len(site.sa.requests("join")) >= 3, "the join is tried again")

    cause = f"group {mgid(BROADCAST)} has MTU 4096, but the port only 2048"
    interface = site.gateway.row("interfaces", name="ib0")
    assert interface["state"] == "down" and cause in interface["problem"]
    assert site.gateway.log.count(cause) == 1
    assert not site.sa.multicast


def test_replaced_interface_joins_only_when_the_old_ones_requests_have_ended(lab):
    site = ScriptedSite(lab).start()
    peer, stranger = site.new_peers(2)
    site.reach(peer)
    since = len(site.sa.log)
    with site.sa.silent():
        subscribe(site, "239.1.2.3")
        site.send_to([stranger])
        wait_until(lambda: site.sa.requests("join", since) and site.sa.requests("path", since), "requests are open")
        for mtu in 1500, 1600:
            site.gateway.reload({"interfaces": {"ib0": {"mtu": mtu}}})
    site.gateway.wait_until_up()
    wait_for_value(lambda: site.gateway.show("multicast", membership="none"), [])
    site.reach(peer)
    asked = [(request.kind, request.gid) for request in site.sa.log[since:] if request.kind in ("join", "leave")]
    assert [kind for kind, _ in itertools.groupby(kind for kind, _ in asked)] == ["join", "leave", "join"]
    assert {gid for kind, gid in asked if kind == "leave"} == {packed_mgid(BROADCAST), packed_mgid("239.1.2.3")}
    assert {gid for (gid, _), state in site.sa.members.items() if state} == {packed_mgid(BROADCAST),
                                                                             packed_mgid("239.1.2.3")}
