"""One subnet on several interfaces, where a second gateway shares it too."""
import pytest

from failover_pair import drain
from harness import packets
from harness.packets import ALL_NODES, BROADCAST, solicited_node
from harness.waiting import wait_for_value
from proxy_site import MARK, PATIENT, assert_no_answer, flat, introduce, respond, side_of, start

ROLL_CALL = bytes.fromhex("026973746802")


@pytest.fixture(scope="module")
def site(shared_lab):
    return start(shared_lab, PATIENT)


def test_other_gateway_is_neither_answered_nor_taken_for_a_host(site, version):
    other, asker, target = site.new("ethernet"), site.new("ethernet"), site.new("ipoib")
    address = target.address[version]
    introduce(asker, target, version)
    request = packets.solicitation(other.link_address, other.address[version], address)
    claim = packets.announcement(other.link_address, address)
    if version == 4:
        request.hwdst = claim.hwdst = MARK.hex(":")
    else:
        request, claim = (packet / (bytes([14, 1]) + MARK) for packet in (request, claim))

    other.send(request, group=BROADCAST if version == 4 else solicited_node(address))
    other.send(claim, group=BROADCAST if version == 4 else ALL_NODES)

    assert_no_answer(other, address)
    assert other.but(address=target.address).solicitations(version) == []
    assert side_of(site, address) == ["ib0"]


def failover(interval):
    return {"failover": {"main": {"interface": "eth0", "id": 7, "interval": interval,
                                  "addresses": {"eth0": [flat(5)[4]]}}}}


def test_virtual_address_that_another_gateway_holds_stays_on_its_side(site):
    thief = site.new("ipoib", flat(5))
    site.gateway.reload(failover("40s"))
    try:
        with site.gateway.dropping("address_conflict"):
            thief.announce(4)
            respond(thief, 4)
        assert side_of(site, flat(5)[4]) == []
    finally:
        site.gateway.reload()


def test_master_that_resigns_names_its_hosts(lab):
    site = start(lab, PATIENT, failover("100ms"))
    asker, target = site.new("ethernet"), site.new("ipoib")
    wait_for_value(lambda: site.gateway.row("neighbor-proxy", interface="eth0")["state"], "active")
    introduce(asker, target, 4)

    assert drain(site.gateway).returncode == 1  # there is no successor, so it never stands by

    asker.expect(lambda seen: ROLL_CALL in seen.data and seen.packet.pdst == target.address[4], "a roll call")
