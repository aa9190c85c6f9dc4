"""`isthmus query` and `isthmus multicast` where there is no subnet manager: on RoCE and on Ethernet."""
import json
from concurrent.futures import ThreadPoolExecutor
from ipaddress import ip_address

import pytest

from harness.environment import isthmus, unique_name
from harness.packets import BROADCAST, multicast_mac
from harness.roce import DEFAULT_PKEY, DEFAULT_QKEY, mgid
from harness.site import FABRIC_MAC, Site
from harness.waiting import wait_for_value

FAILED, BAD_INPUT = 1, 2
CHANGE_TO_INCLUDE, CHANGE_TO_EXCLUDE = 3, 4


@pytest.fixture(scope="module")
def site(shared_lab):
    return Site(shared_lab).start("interfaces: {ib0: {traffic-class: 96, multicast: [239.5.5.5]}}")


def command(site, words):
    return isthmus(*words.split(), "--instance", site.gateway.name)


def answer(site, kind, target=""):
    result = command(site, f"query {kind} {target} --port fabric --json")
    assert (result.returncode, result.stderr) == (0, "")
    return json.loads(result.stdout)[kind]


def change(site, action, group, interface):
    result = command(site, f"multicast {action} {group} --interface {interface}")
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")


def test_path_is_answered_locally(site):
    assert answer(site, "path", site.node.gid).items() >= {
        "mac": site.node.mac, "pkey": DEFAULT_PKEY, "lid": None, "rate_gbps": None, "ib_mtu": 2048, "traffic_class": 96,
        "service_level": 3, "answered_by": "local"}.items()
    assert answer(site, "path")["mac"] == FABRIC_MAC
    assert site.node.received(lambda seen: not seen.frame.is_multicast) == []


def test_path_to_a_stranger_resolves_it_in_the_underlay(site):
    stranger = site.node.but(gid="192.0.2.77", mac="02:00:00:00:0f:77")
    with ThreadPoolExecutor(1) as background:
        path = background.submit(answer, site, "path", stranger.gid)
        stranger.underlay.expect_solicitation(4)
        stranger.underlay.advertise(4)
        assert path.result()["mac"] == stranger.mac


def test_path_to_nobody_fails(lab):
    result = command(Site(lab).start("neighbor-cache: {retransmit-time: 50ms}"), "query path 192.0.2.78 --port fabric")
    assert result.returncode == FAILED and "192.0.2.78" in result.stderr


@pytest.mark.parametrize("target, group", [("", BROADCAST), ("239.1.2.3", "239.1.2.3"), ("ff05::3", "ff05::3"),
                                           (mgid("239.1.2.3"), "239.1.2.3")], ids=["broadcast", "ipv4", "ipv6", "mgid"])
def test_group_is_answered_locally_without_being_joined(site, target, group):
    before = site.gateway.show("multicast")
    assert answer(site, "group", target).items() >= {
        "mgid": mgid(group), "mac": multicast_mac(site.node.underlay_group(group)), "qkey": DEFAULT_QKEY,
        "ib_mtu": 2048, "lid": None, "answered_by": "local"}.items()
    assert site.gateway.show("multicast") == before


@pytest.mark.parametrize("words, status, cause", [
    ("query port --port fabric", FAILED, "link layer is Ethernet (RoCE)"),
    ("query path 198.18.0.1 --port fabric", FAILED, "not in the subnet"),
    ("query path --port fabric --pkey 0x8001", FAILED, "none in this partition"),
    (f"query group {mgid(BROADCAST, 0x8001)} --port fabric", FAILED, "none in this partition"),
    *((f"query {kind} --port lan", FAILED, "'lan' is of type ethernet") for kind in ("path", "group", "port")),
    ("query port --port nowhere", FAILED, "no port 'nowhere'"),
    ("query port", BAD_INPUT, "--port"),
    ("query route --port fabric", BAD_INPUT, "route"),
    ("query port fe80::1 --port fabric", BAD_INPUT, "takes no address"),
    ("query path ff02::1 --port fabric", BAD_INPUT, "not a port's GID"),
    ("query path node --port fabric", BAD_INPUT, "not a port's GID"),
    ("query group 192.0.2.2 --port fabric", BAD_INPUT, "neither an MGID nor an IP group"),
    ("query path --port fabric --pkey 0x10000", BAD_INPUT, "--pkey"),
    ("multicast join 239.1.2.3 --interface nowhere", FAILED, "no interface 'nowhere'"),
    ("multicast join 239.1.2.3 --interface fabric/main", FAILED, "no interface"),
    ("multicast leave 239.9.9.9 --interface ib0", FAILED, "no subscription to 239.9.9.9"),
    ("multicast leave ff02::1 --interface ib0", FAILED, "no subscription to ff02::1"),
    ("multicast join 192.0.2.2 --interface ib0", BAD_INPUT, "not an IP multicast group"),
    ("multicast join 239.1.2.3", BAD_INPUT, "--interface"),
])
def test_failure_is_explained(site, words, status, cause):
    result = command(site, words)
    assert (result.returncode, result.stdout) == (status, "") and cause in result.stderr


@pytest.mark.parametrize("words", ["query port --port fabric", "multicast join 239.1.2.3 --interface ib0"])
def test_without_a_gateway_the_command_fails(words):
    name = unique_name("absent")
    result = isthmus(*words.split(), "--instance", name)
    assert result.returncode == FAILED and name in result.stderr


@pytest.mark.parametrize("group", ["239.7.7.7", "ff05::77"])
def test_join_and_leave_on_roce(site, group):
    def rows():
        return [(row["membership"], row["address"]) for row in site.gateway.show("multicast", group=mgid(group))]

    packet = site.node.udp(group)
    change(site, "join", group, "ib0")
    wait_for_value(rows, [("full", site.node.underlay_group(group))])
    assert set(site.gateway.row("interfaces", name="ib0")["subscriptions"]) == {"239.5.5.5", group}
    with site.gateway.dropping("not_forwarded"):
        site.node.send(packet, group=group)
    change(site, "leave", group, "ib0")
    wait_for_value(rows, [])
    with site.gateway.dropping("group_not_attached"):
        site.node.send(packet, group=group)


@pytest.mark.parametrize("group", ["239.7.7.7", "ff05::77"])
def test_join_and_leave_on_ethernet(site, group):
    def expect_record(kind):
        """Of an IGMPv3 or MLDv2 report."""
        record = bytes([kind, 0, 0, 0]) + ip_address(group).packed
        site.host.expect(lambda seen: seen.frame.is_multicast and record in seen.data, f"a report about {group}")

    change(site, "join", group, "eth0")
    expect_record(CHANGE_TO_EXCLUDE)
    assert site.gateway.row("interfaces", name="eth0")["subscriptions"] == [group]
    change(site, "leave", group, "eth0")
    expect_record(CHANGE_TO_INCLUDE)
    assert site.gateway.row("interfaces", name="eth0")["subscriptions"] == []
