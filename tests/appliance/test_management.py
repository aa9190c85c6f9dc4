"""Large answers and bad clients on the management socket."""
import json
import socket
from contextlib import ExitStack
from ipaddress import ip_address

import pytest

from clients import descriptors, http_client, is_dropped, management_client, out_of_descriptors, read_all, trickle
from harness.site import Site
from harness.waiting import wait_for_value, wait_until

# Their rows are several times what a socket's buffer holds.
NEIGHBORS = [str(ip_address("10.0.1.0") + number) for number in range(6000)]
PREFIXES = [f"10.1.0.{number}/32" for number in range(200)]
METRICS = [1, 2, 3]  # of each prefix, so that slices end within one
VLANS = range(1, 41)
MOST_CLIENTS = 64


@pytest.fixture(scope="module")
def site(shared_lab):
    site = Site(shared_lab)
    site.namespace.ip("link set lo up")
    return site.start(
        {"metrics": {}},
        {"interfaces": {"eth0": {"addresses": ["198.51.100.1/24", "10.0.0.1/16", "2001:db8:a::1/64"],
                                 "neighbors": dict.fromkeys(NEIGHBORS, site.host.mac)}},
         "routes": [{"to": to, "via": site.host.address[4], "metric": metric}
                    for to in PREFIXES for metric in METRICS]},
        {"interfaces": {f"vlan{vlan}": {"port": "lan", "vlan": vlan} for vlan in VLANS}})


def ask(site, request):
    with management_client(site.gateway, request) as client:
        return json.loads(read_all(client))


def start_show(site):
    client = management_client(site.gateway, b'{"show":"neighbors"}\n')
    assert client.recv(1, socket.MSG_PEEK) == b"{"
    return client


def test_neighbor_resolves_in_the_middle_of_a_show(site):
    """It is in the answer, so that was still being made."""
    with start_show(site) as client:
        newcomer = site.newcomer("ipoib")
        packet = site.host.udp(newcomer.address[4])
        site.host.send(packet)
        newcomer.expect_solicitation(4)
        newcomer.advertise(4)
        newcomer.expect_forwarded(packet)
        answer = read_all(client)
    assert answer.count(b"\n") == 1 and answer.endswith(b"\n")
    rows = json.loads(answer)["neighbors"]
    assert [row["state"] for row in rows if row["address"] == newcomer.address[4]] == ["reachable"]
    assert [row["address"] for row in rows if row["address"].startswith("10.")] == NEIGHBORS


def test_slices_have_every_row_once(site):
    assert [(row["to"], row["metric"]) for row in site.gateway.show("routes", type="static")] == [
        (to, metric) for to in PREFIXES for metric in METRICS]
    names = ["eth0", "ib0", *(f"vlan{vlan}" for vlan in VLANS)]
    assert [row["name"] for row in site.gateway.show("interfaces")] == names
    assert [row["interface"] for row in site.gateway.show("multicast", group="ff02::2")] == [
        name for name in names if name != "ib0"]


@pytest.mark.parametrize("request_line, cause", [
    (b"\xff\x00{[nonsense\n", "does not know"),
    (b"\n", "does not know"),
    (b'{"show":7,"query":[],"multicast":{}}\n', "does not know"),
    (b"[" * 4000 + b"\n", "does not know"),
    (b'{"a":' * 300 + b"1" + b',"b":1}' * 300 + b"\n", "does not know"),
    (b'{"show":"ports"' + b" " * 16384 + b"}\n", "at most 16384 bytes"),
    (b"x" * 50000, "at most 16384 bytes"),
], ids=["binary", "empty", "types", "deep-list", "deep-map", "long", "endless"])
def test_malformed_request_gets_an_error(site, request_line, cause):
    assert cause in ask(site, request_line)["error"]


def test_name_in_an_error_is_escaped(site):
    request = {"multicast": "join", "group": "239.1.1.1", "interface": 'a"\\\n\x1b[2J'}
    assert """'a"\\\\x0a\\x1b[2J'""" in ask(site, json.dumps(request).encode() + b"\n")["error"]


def test_client_that_has_finished_sending_gets_its_answer(site):
    with management_client(site.gateway, b'{"show":"routes"}\n') as client:
        client.shutdown(socket.SHUT_WR)
        assert json.loads(read_all(client))["routes"]


@pytest.mark.parametrize("sent", [b"", b'{"show":', b'{"show":"neighbors"}\n'], ids=["silent", "halfway", "deaf"])
def test_crowd_of_stalled_clients_makes_room(site, sent):
    before = descriptors(site.gateway)
    with ExitStack() as stack:
        crowd = [stack.enter_context(management_client(site.gateway, sent)) for _ in range(MOST_CLIENTS + 20)]
        assert ask(site, b'{"show":"workers"}\n')["workers"]
        assert is_dropped(crowd[0]) and not is_dropped(crowd[-1])
        assert len(descriptors(site.gateway) - before) <= MOST_CLIENTS + 1
        site.host.ping()
    wait_until(lambda: descriptors(site.gateway) <= before, "the clients' sockets are closed")


def test_clients_that_die_while_they_wait_make_room_and_living_ones_stay(site):
    request = json.dumps({"ping": site.host.address[4], "timeout_ms": 10000}).encode() + b"\n"
    with management_client(site.gateway, request) as living:
        living.shutdown(socket.SHUT_WR)
        for _ in range(MOST_CLIENTS):
            management_client(site.gateway, request).close()
        assert ask(site, b'{"show":"workers"}\n')["workers"]
        assert not is_dropped(living)


def test_crowd_of_good_clients_is_served_in_turn(site):
    with ExitStack() as stack:
        crowd = [stack.enter_context(management_client(site.gateway, b'{"show":"workers"}\n'))
                 for _ in range(3 * MOST_CLIENTS)]
        assert all(json.loads(read_all(client))["workers"] for client in crowd)


def test_client_waits_while_there_is_no_descriptor(site):
    with out_of_descriptors(site.gateway):
        client = management_client(site.gateway, b'{"show":"workers"}\n')
        wait_until(lambda: "limit on open files" in site.gateway.log, "the gateway has tried to accept")
        site.host.ping()
    with client:
        assert json.loads(read_all(client))["workers"]


def test_trickling_and_deaf_clients_are_dropped(site):
    """One for the metrics is among them, as the wait is long."""
    with (start_show(site) as deaf, management_client(site.gateway) as trickling,
          http_client(site.namespace, b"GET /") as scraper):
        wait_for_value(lambda: [trickle(trickling), trickle(scraper)], [True, True])
        wait_until(lambda: is_dropped(deaf), "the client that does not read is dropped")
        assert not read_all(deaf).endswith(b"\n")


def test_show_survives_the_removal_of_the_interface_that_it_lists(site):
    with start_show(site) as client:
        site.gateway.reload("{interfaces: {eth0: null}, routes: null}")
        rows = json.loads(read_all(client))["neighbors"]
    site.gateway.reload()
    listed = [row["address"] for row in rows if row["interface"] == "eth0"]
    assert 0 < len(listed) < len(NEIGHBORS) and listed == NEIGHBORS[:len(listed)]
    assert site.node.address[4] in {row["address"] for row in rows}
