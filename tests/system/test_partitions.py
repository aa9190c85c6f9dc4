"""P_Keys and Q_Keys keep links apart, and the router joins them only where it is told to."""
import pytest

from harness.packets import BROADCAST, VERSIONS, IcmpError, echo_request
from harness.site import Site, addresses, interface_facing

ONE_GROUP = "239.1.1.1/32"

# Every link is on the same GID entry, and all their groups collide in the underlay.
LINKS = {
    "full": {"pkey": 0x8123},
    "limited": {"pkey": 0x0456},
    "other-qkey": {"pkey": 0x8123, "qkey": 0x80001234},
    "open": {"pkey": 0x8001, "forward-to": ["full", "open"]},
}


@pytest.fixture(scope="module")
def site(shared_lab):
    site = Site(shared_lab)
    site.nodes, interfaces = {}, {}
    for number, (name, keys) in enumerate(LINKS.items(), start=1):
        networks = f"198.18.{number}", f"2001:db8:{number}"
        node = site.nodes[name] = site.node.but(
            address=addresses(*networks, 2), gateway_address=addresses(*networks, 1), gateway_qpn=0x50 + number,
            pkey=keys["pkey"] | 0x8000, qkey=keys.get("qkey", site.node.qkey), group_range=ONE_GROUP)
        interfaces[name] = ({"port": "fabric", "gid": "main", "qpn": node.gateway_qpn, "group-range": ONE_GROUP}
                            | keys | interface_facing(node))
    return site.start({"interfaces": interfaces})


@pytest.mark.parametrize("name, pkey", [("full", 0x8123), ("full", 0x0123), ("limited", 0x8456)],
                         ids=["full-to-full", "limited-to-full", "full-to-limited"])
def test_members_of_one_partition_talk_if_one_is_full(site, name, pkey):
    node = site.nodes[name].but(pkey=pkey)
    node.reach(site.host)
    node.resolve(4)
    assert site.host.reach(node).datagram.pkey == LINKS[name]["pkey"]


@pytest.mark.parametrize("name, pkey", [("limited", 0x0456), ("full", 0x8124), ("full", 0xFFFF), ("full", 0x8000),
                                        ("full", 0x0000)],
                         ids=["limited-to-limited", "other-partition", "default-partition", "invalid", "zero"])
def test_other_pkeys_are_refused(site, name, pkey):
    node = site.nodes[name].but(pkey=pkey)
    with site.gateway.dropping("bad_pkey"):
        node.send(node.udp(site.host.address[4]))


def test_gateway_warns_that_it_is_a_limited_member(site):
    assert "limited" in site.gateway.log and "warning" in site.gateway.log.lower()


def test_qkey_is_the_links(site):
    node = site.nodes["other-qkey"]
    node.reach(site.host)
    assert site.host.reach(node).datagram.qkey == site.gateway.row("interfaces", name="other-qkey")["qkey"] == node.qkey
    with site.gateway.dropping("bad_qkey", 3):
        for qkey in site.node.qkey, node.qkey & 0x7FFFFFFF, 0:
            node.but(qkey=qkey).send(node.udp(site.host.address[4]))


@pytest.mark.parametrize("name", LINKS)
def test_colliding_groups_are_told_apart_by_their_keys(site, name):
    def arrivals():
        return {row["name"]: row["rx_packets"] for row in site.gateway.show("interfaces", type="ipoib")}

    expected = arrivals()
    expected[name] += 2
    with site.gateway.dropping_nothing():
        for version in VERSIONS:
            site.nodes[name].resolve(version)
    assert arrivals() == expected


def test_colliding_groups_are_told_apart_by_their_inner_destination(site):
    node = site.nodes["full"]
    with site.gateway.dropping("nd_not_for_us"):
        node.solicit(6, "2001:db8:1::abcd")


def test_keys_are_checked_on_multicast(site):
    node = site.node.but(qkey=0x1234)
    with site.gateway.dropping("bad_qkey"):
        node.send(node.udp(BROADCAST), group=BROADCAST)


@pytest.mark.parametrize("version", VERSIONS)
class TestForwardingBetweenIpoibLinks:
    @pytest.mark.parametrize("source, destination", [("full", "limited"), ("full", "full"), ("full", "open"),
                                                     ("open", "limited")],
                             ids=["other-link", "same-link", "opened-the-other-way", "opened-to-another"])
    def test_is_closed(self, site, version, source, destination):
        sender = site.nodes[source]
        packet = sender.udp(site.nodes[destination].address[version])
        with site.gateway.dropping("partition_closed"):
            sender.send(packet)
        sender.expect_error(IcmpError.PROHIBITED, packet)

    def test_is_closed_to_the_gateways_replies(self, site, version):
        sender = site.nodes["full"]
        with site.gateway.dropping("partition_closed"):
            sender.send(echo_request(site.nodes["limited"].address[version], sender.gateway_address[version]))

    @pytest.mark.parametrize("destination", LINKS["open"]["forward-to"])
    def test_is_opened_by_forward_to(self, site, version, destination):
        arrived = site.nodes["open"].reach(site.nodes[destination], version)
        assert arrived.datagram.pkey == LINKS[destination]["pkey"]
