"""The Prometheus endpoint: what it says, who can scrape it, and what bad clients can do to it."""
import json
import re
import socket
from contextlib import ExitStack

import pytest
import yaml

from clients import METRICS_PORT, descriptors, http_client, http_get, out_of_descriptors, read_all, scrape
from harness.environment import ROOT, isthmus, run
from harness.network import Network
from harness.roce import Framing
from harness.site import Site, underlay_address
from harness.waiting import wait_for_value, wait_until
from scripted_cm import ScriptedCm, ipoib_private, ipoib_service
from scripted_host import NO_RECORDS
from scripted_rc import ScriptedConnection
from scripted_sa import from_sa
from scripted_site import ScriptedSite

RULES = ROOT / "configs/prometheus/alerts.yaml"
MOST_CLIENTS = 16
# More than go into one slice of a family.
VLANS = range(1, 601)
REQUEST = b"GET /metrics HTTP/1.1\r\nHost: gateway\r\n\r\n"


def start(site, *changes):
    site.namespace.ip("link set lo up")
    return site.start({"metrics": {}}, *changes)


@pytest.fixture(scope="module")
def site(shared_lab):
    return start(Site(shared_lab), "interfaces: {ib0: {mode: connected, max-connections: 10}}", {
        "vrfs": {"default": {"kernel-table": 100}},
        "interfaces": {f"vlan{vlan}": {"port": "lan", "vlan": vlan, "link-local": []} for vlan in VLANS}})


@pytest.fixture(scope="module")
def infiniband(shared_lab):
    return start(ScriptedSite(shared_lab))


def test_promtool_finds_no_fault(site, infiniband):
    for each in site, infiniband:
        result = run("promtool", "check", "metrics", stdin=scrape(each.gateway).text)
        assert result.stdout + result.stderr == ""


def test_documentation_has_exactly_the_metrics_and_their_labels(site, infiniband):
    documented = {}
    for names, labels in re.findall(r"^\| (`isthmus_.*?) \|(.*?)\|", (ROOT / "docs/metrics.md").read_text(), re.M):
        documented |= dict.fromkeys(re.findall(r"`(\w+)`", names), set(re.findall(r"`(\w+)`", labels)))
    assert documented.keys() == scrape(site.gateway).families.keys()
    for name, labels in [*scrape(site.gateway).series, *scrape(infiniband.gateway).series]:
        assert dict(labels).keys() - {"le"} == documented[re.sub("_(bucket|sum|count)$", "", name)], name


def test_rules_select_only_series_that_exist(lab, site, infiniband):
    group = {"interface": "eth0", "id": 1, "addresses": {"eth0": "198.51.100.250"}}
    redundant = start(Site(lab), {"failover": {"main": group}})
    series = [one for each in (site, infiniband, redundant) for one in scrape(each.gateway).series]
    selectors = re.findall(r"(isthmus_\w+)(?:{\s*(\w+)[=!~]+\"(.*?)\")?", RULES.read_text())
    assert len(selectors) > 20
    for name, label, values in selectors:
        for value in values.split("|"):
            assert any(seen == name and (not label or (label, value) in labels) for seen, labels in series), name


def test_traffic_and_drops_are_counted(site):
    before = scrape(site.gateway)
    for _ in range(3):
        size = len(site.host.reach(site.node).data)
    with site.gateway.dropping("bad_qkey", 2):
        site.node.but(qkey=1).send(*[site.node.udp(site.host.address[4])] * 2)
    rise = scrape(site.gateway) - before
    assert rise("isthmus_interface_rx_packets_total", interface="eth0") == 3
    assert rise("isthmus_interface_rx_bytes_total", interface="eth0") == 3 * size
    assert rise("isthmus_interface_tx_packets_total", interface="ib0") >= 3  # it may be announcing itself too
    assert rise("isthmus_interface_tx_bytes_total", interface="ib0") >= 3 * size
    assert rise("isthmus_port_rx_packets_total", port="lan") == 3
    assert rise("isthmus_port_rx_bytes_total", port="lan") == 3 * (size + 14)
    assert rise("isthmus_port_tx_bytes_total", port="fabric") > 3 * (size + 14)
    assert rise("isthmus_dropped_packets_total", reason="bad_qkey") == 2
    assert rise("isthmus_worker_packets_total", worker="0") == 5
    assert 0 < rise("isthmus_worker_busy_seconds_total", worker="0") < 100


def test_gauges_agree_with_show(site):
    metrics, gateway = scrape(site.gateway), site.gateway
    assert metrics.values("isthmus_interface_up", "interface") == {row["name"]: 1 for row in gateway.show("interfaces")}
    assert metrics.values("isthmus_port_buffers", "port") == {row["name"]: row["buffers"]
                                                              for row in gateway.show("ports")}
    assert metrics.values("isthmus_dropped_packets_total", "reason").keys() == {row["reason"]
                                                                                for row in gateway.show("drops")}
    entries = metrics.values("isthmus_table_entries", "table")
    assert entries["routes"] >= len(gateway.show("routes"))  # the underlay has some too
    assert (entries["neighbors"], entries["interfaces"]) == (len(gateway.show("neighbors")), len(VLANS) + 2)
    assert metrics("isthmus_table_limit", table="neighbors") == 262144
    assert metrics.values("isthmus_rc_connection_limit", "interface") == {"ib0": 10}
    assert metrics("isthmus_multicast_groups", interface="ib0") == len(gateway.show("multicast", interface="ib0"))
    assert metrics("isthmus_build_info", name=gateway.name, version=isthmus("--version").stdout.split()[1]) == 1


def test_subnet_administrator_is_measured(infiniband):
    site, before = infiniband, scrape(infiniband.gateway)
    assert before("isthmus_multicast_joins_total", interface="ib0", result="joined") >= 1

    def rise(name, **labels):
        return (scrape(site.gateway) - before)(name, **labels)

    def join(group):
        isthmus("multicast", "join", group, "--interface", "ib0", "--instance", site.gateway.name, check=True)

    # The first attempt is ignored, and the second comes 0.2 s later at the least.
    with site.sa.answering(lambda _, answer: [from_sa(answer)] * (len(site.sa.attempts("path")[-1]) > 1), "path"):
        site.reach(site.new_peer())
    assert rise("isthmus_sa_latency_seconds_count") > rise("isthmus_sa_latency_seconds_bucket", le="0.1")
    assert rise("isthmus_sa_latency_seconds_sum") > 0.1
    assert rise("isthmus_sa_tx_datagrams_total") > rise("isthmus_sa_requests_total") > 0

    with site.sa.answering(lambda _, answer: [from_sa(answer._replace(status=NO_RECORDS))], "join"):
        join("239.0.0.1")
        wait_until(lambda: rise("isthmus_multicast_joins_total", result="refused"), "a join is refused")
        assert rise("isthmus_sa_failures_total", cause="refused")

    with site.sa.silent():
        join("239.0.0.2")
        wait_until(lambda: scrape(site.gateway)("isthmus_sa_open_requests", state="in-flight"), "a request is open")
        wait_for_value(lambda: scrape(site.gateway)("isthmus_sa_silent"), 1)
        wait_until(lambda: rise("isthmus_multicast_joins_total", result="unanswered"), "a join is given up")
        assert rise("isthmus_sa_failures_total", cause="unanswered")
    wait_for_value(lambda: scrape(site.gateway)("isthmus_sa_silent"), 0)


def test_congestion_is_counted_and_links_are_followed(lab):
    network = Network.back_to_back(lab, "{metrics: {}, ports: {fabric: {rping-server: true}}}")
    near, far = network.ends
    near.configure("{metrics: {}, ports: {fabric: {faults: {congestion: 100%}}}}")
    for end in network.ends:
        end.namespace.ip("link set lo up")
    gateway = network.start().near.gateway
    isthmus("rping", underlay_address(Framing.V2_IPV4, 2), "--port", "fabric", "-C", 2, "--instance", gateway.name,
            check=True)
    metrics = scrape(gateway)
    assert metrics("isthmus_rc_tx_cnps_total") > metrics("isthmus_rc_rx_cnps_total") == 0
    wait_until(lambda: scrape(far.gateway)("isthmus_rc_rx_cnps_total"), "a notification arrives")

    assert metrics.values("isthmus_port_up", "port") == {"lan": 1, "fabric": 1}
    near.namespace.ip("link set fabric down")
    wait_for_value(lambda: scrape(gateway).values("isthmus_port_up", "port"), {"lan": 1, "fabric": 0})
    wait_for_value(lambda: scrape(gateway).values("isthmus_interface_up", "interface"), {"eth0": 1, "ib0": 0})


def test_connections_are_counted_and_their_retries_outlast_them(lab):
    site = Site(lab)
    neighbors = {address: "80" + site.node.link_address[2:] for address in site.node.address.values()}
    gateway = start(site, {"interfaces": {"ib0": {"mode": "connected", "neighbors": neighbors}}}).gateway
    ScriptedConnection(site.node, ack_timeout=14)
    site.host.send(site.host.udp(site.node.address[4]))  # and the node never acknowledges it
    wait_for_value(lambda: scrape(gateway).values("isthmus_rc_failures_total", "cause"),
                   {"retries_exceeded": 1, "rnr_retries_exceeded": 0, "other": 0})
    wait_for_value(lambda: scrape(gateway)("isthmus_rc_connections"), 0)
    assert scrape(gateway)("isthmus_rc_retransmissions_total") > 0

    cm, count = ScriptedCm(site.node), 130  # more than a slice of `show`
    qpns = [cm.connect(ipoib_service(site.node.gateway_qpn), private=ipoib_private(0x100 + number))[1].qpn
            for number in range(count)]
    assert scrape(gateway)("isthmus_rc_connections") == count
    assert [row["qpn"] for row in gateway.show("connections")] == qpns


def test_prometheus_scrapes_it_and_loads_the_rules(lab, site):
    config = lab.folder / "prometheus.yaml"
    config.write_text(yaml.safe_dump({"rule_files": [str(RULES)], "scrape_configs": [{
        "job_name": "isthmus", "scrape_interval": "1s",
        "static_configs": [{"targets": [f"127.0.0.1:{METRICS_PORT}"]}]}]}))
    lab.background(site.namespace, "prometheus", f"--config.file={config}", f"--storage.tsdb.path={lab.folder}/data",
                   "--web.listen-address=127.0.0.1:9090", "--log.level=error")

    def ask(path):
        try:
            status, body = http_get(site.namespace, f"/api/v1/{path}", port=9090)
        except ConnectionRefusedError:
            return {}
        return json.loads(body)["data"] if status == 200 else {}

    wait_until(lambda: ask("rules").get("groups"), "Prometheus has loaded the rules")
    wait_until(lambda: ask("targets").get("activeTargets"), "Prometheus knows the gateway")
    [result] = wait_until(lambda: ask("query?query=sum(isthmus_interface_up)").get("result"), "it has scraped")
    assert result["value"][1] == str(len(VLANS) + 2)


def listening(namespace):
    return [line.split()[3] for line in namespace.run("ss", "-Hltn").stdout.splitlines()]


def test_default_is_loopback_only(infiniband):
    assert listening(infiniband.namespace) == [f"127.0.0.1:{METRICS_PORT}"]


def test_endpoint_is_off_without_the_key(lab):
    assert listening(Site(lab).start().namespace) == []


def test_port_is_bound_again_at_once_after_a_kill(lab):
    site = Site(lab)
    site.namespace.sysctl("ipv6/conf/lo/disable_ipv6", 0)
    start(site, "metrics: {address: '::1', port: 9000}")
    with http_client(site.namespace, address="::1", port=9000):
        assert http_get(site.namespace, address="::1", port=9000)[0] == 200
        site.gateway.kill()
        site.gateway.start()
        assert http_get(site.namespace, address="::1", port=9000)[0] == 200


@pytest.mark.parametrize("metrics, pattern", [("{}", "already in use.*ss -ltnp"),
                                              ("{address: 192.0.2.77}", "192.0.2.77.*ip address")])
def test_address_that_cannot_be_bound_gets_the_remedy(lab, metrics, pattern):
    site = Site(lab)
    site.namespace.ip("link set lo up")
    with site.namespace.socket() as occupant:
        occupant.bind(("127.0.0.1", METRICS_PORT))
        occupant.listen()
        result = run(*site.configure(f"metrics: {metrics}").command(), check=False)
    assert result.returncode == 1 and re.search(rf"yaml:\d+:\d+: metrics: .*{pattern}", result.stderr)


@pytest.mark.parametrize("metrics, outcome", [
    ("{}", {"address": "127.0.0.1", "port": METRICS_PORT}),
    ("{address: '::', port: 80}", {"address": "::", "port": 80}),
    ("{address: 0.0.0.0}", {"address": "0.0.0.0", "port": METRICS_PORT}),
    ("{address: '127.0.0.1:80'}", "without a port"),
    ("{address: 'fe80::1'}", "not link-local"),
    ("{address: 224.0.0.1}", "of this machine"),
    ("{port: 0}", "1 to 65535"),
    ("{prot: 1}", "did you mean 'port'"),
    ("true", "map"),
])
def test_key_is_checked(tmp_path, metrics, outcome):
    (tmp_path / "config.yaml").write_text(f"version: 1\nmetrics: {metrics}\n")
    result = isthmus("check", "-c", tmp_path / "config.yaml", "--print")
    if isinstance(outcome, dict):
        assert json.loads(result.stdout)["metrics"] == outcome
    else:
        assert result.returncode == 2 and outcome in result.stderr


@pytest.mark.parametrize("sent, status", [
    (b"GET /metrics?x=1 HTTP/1.0\r\n\r\n", 200),
    (REQUEST * 3, 200),
    (b"GET / HTTP/1.1\r\n\r\n", 404),
    (b"DELETE /metrics HTTP/1.1\r\n\r\n", 501),
    (b"\x16\x03\x01\x00\xff nonsense\n", 400),
    (b"GET /metrics HTTP/1.1\r\nX: " + b"x" * 9000, 400),
    (b"GET /metrics HTTP/1.1\r\nContent-Length: 1000000000\r\n\r\n", 413),
], ids=["old", "pipelined", "path", "method", "binary", "headers", "body"])
def test_connection_gets_one_answer(infiniband, sent, status):
    with http_client(infiniband.namespace, sent) as client:
        assert re.findall(rb"^HTTP/1\.. (\d+)", read_all(client), re.M) == [b"%d" % status]


def test_endless_request_is_not_read(infiniband):
    start_of_chunk = b"GET /metrics HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n"
    with http_client(infiniband.namespace, start_of_chunk) as client:
        client.sendall(b"1" * 100000)
        scrape(infiniband.gateway)  # takes more turns of the loop than reading that would
        queues = infiniband.namespace.run("ss", "-Htn", "state", "established", "sport", METRICS_PORT).stdout
        assert int(queues.split()[0]) > 0


@pytest.mark.parametrize("sent", [b"", b"GET /metr", REQUEST], ids=["silent", "halfway", "deaf"])
def test_crowd_of_stalled_clients_makes_room(site, sent):
    site.namespace.sysctl("ipv4/tcp_wmem", "4096 16384 65536")  # so that the kernel cannot take a whole answer
    before = descriptors(site.gateway)
    with ExitStack() as stack:
        for _ in range(MOST_CLIENTS + 8):
            stack.enter_context(http_client(site.namespace, sent, buffer_size=4096))
        assert scrape(site.gateway)("isthmus_port_up", port="lan") == 1
        assert 0 < len(descriptors(site.gateway) - before) <= MOST_CLIENTS + 1
        site.host.ping()
    wait_until(lambda: descriptors(site.gateway) <= before, "the clients' sockets are closed")


def test_clients_that_leave_before_their_answer_do_no_harm(site):
    before = descriptors(site.gateway)
    for _ in range(2 * MOST_CLIENTS):
        with http_client(site.namespace, REQUEST) as client:
            client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, bytes([1, 0, 0, 0, 0, 0, 0, 0]))  # a reset
    assert scrape(site.gateway)("isthmus_port_up", port="lan") == 1
    wait_until(lambda: descriptors(site.gateway) <= before, "the clients' sockets are closed")


def test_client_waits_while_there_is_no_descriptor(site):
    with out_of_descriptors(site.gateway):
        client = http_client(site.namespace, REQUEST)
        wait_until(lambda: "limit on open files" in site.gateway.log, "the gateway has tried to accept")
    with client:
        assert read_all(client).startswith(b"HTTP/1.1 200")
