"""`isthmus rping` between gateways and against a scripted station: its report, its errors and its limits."""
import json
import signal
import socket

import pytest

from harness.roce import Framing
from harness.site import Site
from harness.waiting import PATIENCE, wait_until
from roce_site import IPV4, IPV6
from rping_nodes import Node, make_switch, rping, start_rping
from scripted_cm import CONSUMER, NO_LISTENER, NO_RESOURCES, ScriptedCm, ip_private, ip_service

SERVICE = ip_service(7174)
MOST_SESSIONS, MOST_RUNS = 64, 16
NEAR, FAR, FAR_PORT = 2, 3, 9000


def entries(station):
    return {"old": {"address": f"2001:db8:a::{station}/64", "roce": "v1"},
            "wide": {"address": f"198.19.0.{station}/16"},
            "routed": {"address": f"198.18.0.{station}/24", "gateway": "198.18.0.3" if station == NEAR else None}}


@pytest.fixture(scope="module")
def nodes(shared_lab):
    switch = make_switch(shared_lab)
    lan = {"ports": {"lan": {"type": "ethernet", "device": "net_null0,no-rx=1"}}}
    wrap = {"first-psn": 0xFFFFFE}  # within the server's first large Read
    both = (Node(shared_lab, switch, NEAR, {"gids": entries(NEAR), "rping-server": False, "faults": wrap}, lan),
            Node(shared_lab, switch, FAR, {"gids": entries(FAR), "rping-server": FAR_PORT}))
    for node in both:
        node.gateway.wait_until_ready()
    return both


@pytest.fixture
def near(nodes):
    return nodes[0]


@pytest.fixture(scope="module")
def site(shared_lab):
    return Site(shared_lab, Framing.V2_IPV4).start({"ports": {"fabric": {"rping-server": True}}})


def ask(gateway, request):
    with socket.socket(socket.AF_UNIX) as link:
        link.settimeout(PATIENCE)
        link.connect(str(gateway.socket_path))
        link.sendall(json.dumps(request).encode() + b"\n")
        with link.makefile() as answer:
            return json.loads(answer.readline())


def start_request(**changes):
    return {"rping": "start", "address": IPV4.gid(FAR), "port": "fabric", "service_port": FAR_PORT, "count": 1,
            "size": 64, "timeout_ms": 10_000} | changes


def assert_fails(result, status, *phrases):
    __tracebackhide__ = True
    assert result.returncode == status and all(phrase in result.stderr for phrase in phrases), result


def test_report(near):
    report = near.report(IPV6.gid(FAR), "-p", FAR_PORT, "-C", 20, "-S", 65536)
    times = {name: report.pop(name) for name in ("round_trip_us", "iteration_us")}
    assert isinstance(report.pop("retransmissions"), int)
    assert report == {"address": IPV6.gid(FAR), "service_port": FAR_PORT, "port": "fabric", "gid_name": "ipv6",
                      "source": IPV6.gid(NEAR), "ib_mtu": 1024, "size": 65536, "count": 20, "completed": 20,
                      "error": None}
    assert [each.pop("samples") for each in times.values()] == [40, 20]
    for each in times.values():
        assert list(each) == ["min", "p50", "p90", "p99", "max"]
        assert list(each.values()) == sorted(each.values()) and each["min"] > 0


def test_text(near):
    lines = near.rping(IPV4.gid(FAR), "-p", FAR_PORT, "-C", 2).stdout.splitlines()
    assert lines[0] == "198.19.1.3 port 9000 from 198.19.1.2 (fabric/ipv4), path MTU 1024"
    assert lines[1].startswith("2 of 2 iterations of 64 bytes validated, ")
    assert lines[2].split() == ["MICROSECONDS", "SAMPLES", "MIN", "P50", "P90", "P99", "MAX"]
    assert [line.split()[:-5] for line in lines[3:]] == [["round", "trip", "4"], ["iteration", "2"]]


@pytest.mark.parametrize("address, options, entry", [
    ("2001:db8:a::3", (), "old"),  # RoCEv1
    ("198.19.3.3", (), "tagged"),
    ("198.19.0.3", (), "wide"),
    ("198.19.1.3", (), "ipv4"),  # which "wide" reaches too
    ("198.19.0.3", ("--gid", "wide"), "wide"),
])
def test_choice_of_entry(near, address, options, entry):
    assert near.report(address, "-p", FAR_PORT, "-C", 2, "-S", 3000, *options)["gid_name"] == entry


@pytest.mark.parametrize("address, options", [("203.0.113.1", ()), (IPV4.gid(FAR), ("--gid", "routed"))])
def test_entry_with_a_gateway_is_the_last_resort_unless_it_is_named(near, address, options):
    result = near.rping(address, *options, "-W", 1, "--json")
    assert json.loads(result.stdout)["rping"]["source"] == "198.18.0.2"


@pytest.mark.parametrize("address, options, status, phrase", [
    ("2001:db8:dead::1", (), 1, "no route to 2001:db8:dead::1 from any GID entry"),
    ("198.18.0.3", ("--gid", "ipv4"), 1, "no route to 198.18.0.3 from GID entry ipv4"),
    ("198.19.1.3", ("--gid", "none"), 1, "has no GID entry"),
    ("198.19.1.3", ("--port", "none"), 1, "there is no port"),
    ("198.19.1.3", ("--port", "lan"), 1, "is of type ethernet"),
    ("198.19.1.3", (), 1, "port 7174: the peer rejects"),
    ("198.19.1.99", ("-W", 1), 1, "on the underlay"),
    ("node3", (), 2, "not a node's IP address"),
    ("239.1.1.1", (), 2, "not a node's IP address"),
    ("198.19.1.3", ("-S", 0), 2, "1 to 65536"),
    ("198.19.1.3", ("-S", 65537), 2, "1 to 65536"),
    ("198.19.1.3", ("-C", -1), 2, "--count"),
    ("198.19.1.3", ("-p", 65536), 2, "--service-port"),
])
def test_errors(near, address, options, status, phrase):
    assert_fails(near.rping(address, *options), status, phrase)


@pytest.mark.parametrize("change", [{"size": 0}, {"size": 65537}, {"size": "1"}, {"count": -1}, {"address": "::"},
                                    {"timeout_ms": None}, {"rping": "stop"}, {"rping": "watch", "run": 1 << 40}],
                         ids=str)
def test_gateway_checks_a_request_itself(near, change):
    assert list(ask(near.gateway, start_request(**change))) == ["error"]


def test_server_is_off_unless_configured(nodes):
    assert_fails(nodes[1].rping(IPV4.gid(NEAR)), 1, "the peer rejects")


def test_interrupt_ends_an_endless_run_with_its_report(lab, near):
    def received():
        return near.gateway.row("ports", name="fabric")["rx_packets"]

    before = received()
    process = start_rping(lab, near.gateway, IPV4.gid(FAR), "-p", FAR_PORT, "-C", 0, "--json")
    wait_until(lambda: received() > before + 100, "it has made some iterations")
    process.send_signal(signal.SIGINT)
    report = json.loads(process.communicate(timeout=PATIENCE)[0])["rping"]
    assert (process.returncode, report["count"], report["error"]) == (0, None, None) and report["completed"] > 0


def test_peer_that_ignores_the_request(site):
    assert_fails(rping(site.gateway, site.node.gid, "-W", 1), 1, "did not answer the connection request within 1 s")


@pytest.mark.parametrize("hangs_up, phrase", [(True, "the server has disconnected"),
                                              (False, "did not read the data within 1 s")])
def test_peer_that_only_connects(lab, site, hangs_up, phrase):
    cm = ScriptedCm(site.node)
    process = start_rping(lab, site.gateway, site.node.gid, "-W", PATIENCE if hangs_up else 1)
    request = cm.expect("REQ", service=SERVICE)
    reply = cm.accept(request)
    if hangs_up:
        cm.disconnect(reply, request)
    else:
        cm.send(cm.expect("DREQ", recipient=reply.sender).answer("DREP"))
    output = process.communicate(timeout=PATIENCE)[0]
    assert process.returncode == 1 and phrase in output


def test_server_checks_the_ip_header(site):
    cm, ours, theirs = ScriptedCm(site.node), site.node.gid, site.node.gateway_gid
    for header in b"", ip_private(ours, "198.19.9.9"), ip_private("198.19.9.9", theirs), ip_private("::1", "::2"):
        assert cm.ask(cm.request(SERVICE, private=header), "REJ").reason == CONSUMER
    assert cm.ask(cm.request(SERVICE + 1, private=ip_private(ours, theirs)), "REJ").reason == NO_LISTENER
    cm.disconnect(*cm.connect(SERVICE, private=ip_private(ours, theirs)))


def test_sessions_are_bounded(site):
    cm, header = ScriptedCm(site.node), ip_private(site.node.gid, site.node.gateway_gid)
    sessions = [cm.connect(SERVICE, private=header) for _ in range(MOST_SESSIONS)]
    assert cm.ask(cm.request(SERVICE, private=header), "REJ").reason == NO_RESOURCES
    cm.disconnect(*sessions.pop())
    for session in *sessions, cm.connect(SERVICE, private=header):
        cm.disconnect(*session)


def test_runs_are_bounded_and_one_whose_command_has_vanished_ends(near):
    endless = ask(near.gateway, start_request(count=0))["rping"]["run"]
    for _ in range(MOST_RUNS - 1):
        assert "rping" in ask(near.gateway, start_request())
    assert "takes no more" in ask(near.gateway, start_request())["error"]
    wait_until(lambda: "rping" in ask(near.gateway, start_request()), "a run is given up")
    assert "given up" in ask(near.gateway, {"rping": "watch", "run": endless})["error"]
