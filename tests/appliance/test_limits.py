"""Limits of a running gateway, at their edge and one past it."""
import json

import pytest
from scapy.layers.inet import fragment

from clients import http_client, management_client
from harness.packets import echo_reply_to, echo_request, icmp_message
from harness.site import Site


@pytest.fixture(scope="module")
def site(shared_lab):
    site = Site(shared_lab)
    site.namespace.ip("link set lo up")
    return site.start({"metrics": {}})


def ask(site, line):
    with management_client(site.gateway, line.encode() + b"\n") as client, client.makefile() as answers:
        return json.loads(answers.readline())


def test_length_of_a_request(site):
    assert "ports" in ask(site, '{"show":"ports"}'.ljust(16384))
    assert "16384" in ask(site, '{"show":"ports"}'.ljust(16385))["error"]


def test_headers_of_a_scrape(site):
    def status(size):
        """libevent counts the lines without their ends."""
        first = b"GET /metrics HTTP/1.0"
        request = b"%s\r\n%s\r\n\r\n" % (first, b"Filler: ".ljust(size - len(first), b"x"))
        with http_client(site.namespace, request) as client, client.makefile("rb") as answer:
            return int(answer.readline().split()[1])

    assert (status(8192), status(8193)) == (200, 400)


def test_subscriptions_by_command(site):
    def change(action, number):
        group = f"239.1.{number >> 8}.{number & 0xFF}"
        return ask(site, json.dumps({"multicast": action, "group": group, "interface": "ib0"})).get("error")

    assert {change("join", number) for number in range(512)} == {None}
    assert "512" in change("join", 512)
    assert len(site.gateway.row("interfaces", name="ib0")["subscriptions"]) == 512
    assert (change("leave", 0), change("join", 512)) == (None, None)


def test_changes_listed_by_a_reload(site):
    def planned(count):
        site.gateway.edit({"routes": [{"to": f"10.0.{number >> 8}.{number & 0xFF}", "via": site.host.address[4]}
                                      for number in range(count)]})
        report = ask(site, '{"reload":"plan"}')["reload"]
        return len(report["changes"]), report["change_count"]

    assert (planned(1000), planned(1001)) == ((1000, 1000), (1000, 1001))


def test_fragments_of_a_packet_for_the_gateway(site):
    host = site.host
    fitting, long = (echo_request(host.address[4], host.gateway_address[4], 20 + 64 * count, id=count)
                     for count in (8, 9))
    with site.gateway.dropping("reassembly_failed", 9):
        host.send(*fragment(long, 64), *fragment(fitting, 64))
        host.expect(lambda seen: icmp_message(seen.packet) == echo_reply_to(fitting), "the echo reply")
