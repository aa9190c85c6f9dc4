"""Limits of a running gateway, at their edge and one past it."""
import json
from contextlib import ExitStack

import pytest
from scapy.layers.inet import fragment

from clients import http_client, is_dropped, management_client, read_all
from harness.environment import isthmus, unique_name
from harness.packets import echo_reply_to, echo_request, icmp_message
from harness.site import Site
from harness.waiting import wait_until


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


def test_clients_and_scrapers_that_may_take_their_time(site):
    """Only in a crowd is one dropped that has been silent for 1 s."""
    def dropped(crowd):
        return [number for number, client in enumerate(crowd) if is_dropped(client)]

    def join(crowd, client):
        crowd.append(stack.enter_context(client))

    clients, scrapers = [], []
    with ExitStack() as stack:
        for _ in range(63):
            join(clients, management_client(site.gateway))
        for _ in range(16):
            join(scrapers, http_client(site.namespace))
        # The 64th waits for a probe that is never answered, so the gateway's own clock shows that the time is over.
        probe = json.dumps({"ping": site.host.address[4], "timeout_ms": 1300})
        with management_client(site.gateway, probe.encode() + b"\n") as last:
            assert json.loads(read_all(last))["ping"]["result"] == "timeout"
        assert (dropped(clients), dropped(scrapers)) == ([], [])

        join(clients, management_client(site.gateway))
        join(clients, management_client(site.gateway))
        join(scrapers, http_client(site.namespace))
        wait_until(lambda: dropped(clients) and dropped(scrapers), "each crowd has lost one")
        assert (dropped(clients), dropped(scrapers)) == ([0], [0])


@pytest.mark.parametrize("levels", [8, 9, 8000])
def test_nesting_of_a_request(site, levels):
    """No request has a use for what lies deep, so all that shows is that the members after it still count."""
    assert "ports" in ask(site, '{"deep":' + "[" * (levels - 1) + "0" + "]" * (levels - 1) + ',"show":"ports"}')


@pytest.mark.parametrize("command, least", [(["ping", "10.0.0.1"], 0), (["top"], 0.05)], ids=["ping", "top"])
def test_interval(command, least):
    """With one that is taken, the command gets as far as looking for the gateway."""
    def outcome(interval):
        result = isthmus(*command, f"--interval={interval}", "--instance", unique_name("absent"))
        return result.returncode, "--interval" in result.stderr

    taken, refused = (1, False), (2, True)
    assert [outcome(each) for each in (least - 0.001, least, 3600, 3600.001)] == [refused, taken, taken, refused]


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
