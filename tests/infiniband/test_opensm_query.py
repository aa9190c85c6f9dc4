"""`isthmus query` on an InfiniBand port."""
import json

import pytest

from cluster import DEFAULT_PKEY, Cluster, partitions_with
from harness.packets import BROADCAST
from harness.roce import mgid
from iblab.faults import Fault

BLUE = 0x8010
PARTITIONS = partitions_with("blue=0x10, ipoib, mtu=3, rate=2, sl=1, Q_Key=0x1234 : ALL=full;",
                             "mine=0x11, ipoib : {gateway}=limited;", "theirs=0x12, ipoib : {node}=full;")
NODE_GID = "fe80::10:3"


@pytest.fixture(scope="module")
def cluster(shared_lab):
    """The gateway has an interface only in the default partition."""
    return Cluster(shared_lab, PARTITIONS).start()


def answer(cluster, kind, *words):
    result = cluster.command("query", kind, *words, "--port", "ib", "--json")
    assert (result.returncode, result.stderr) == (0, "")
    return json.loads(result.stdout)[kind]


def assert_fails(cluster, words, cause):
    result = cluster.command("query", *words.split(), "--port", "ib")
    assert (result.returncode, result.stdout) == (1, "") and cause in result.stderr


def test_port(cluster):
    port, row = cluster.fabric.port("gateway"), answer(cluster, "port")
    assert row.items() >= {"state": "active", "gid": str(port.gid), "lid": port.lid, "manager_lid": port.sm_lid,
                           "ib_mtu": 2048, "rate_gbps": 10, "sa_silent": False}.items()
    assert sorted(row["pkeys"]) == [0x0011, BLUE, DEFAULT_PKEY]
    assert row["sa_tx_datagrams"] >= row["sa_requests"] - 1 > 0


@pytest.mark.parametrize("words, host, pkey, level", [([], "gateway", DEFAULT_PKEY, 0),
                                                      ([NODE_GID], "node", DEFAULT_PKEY, 0),
                                                      ([NODE_GID, "--pkey", "0x8010"], "node", BLUE, 1),
                                                      ([NODE_GID, "--pkey", "0x10"], "node", BLUE, 1)])
def test_path_is_asked_of_the_administrator(cluster, words, host, pkey, level):
    port = cluster.fabric.port(host)
    cluster.fabric.clear_records()
    assert answer(cluster, "path", *words).items() >= {
        "gid": str(port.gid), "lid": port.lid, "pkey": pkey, "service_level": level, "ib_mtu": 2048, "rate_gbps": 10,
        "mac": None, "answered_by": "subnet-administrator"}.items()
    assert [query.pkey for query in cluster.path_queries(host)] == [pkey]


@pytest.mark.parametrize("words, group", [(["--pkey", "0x8010"], BROADCAST),
                                          (["239.1.2.3", "--pkey", "0x8010"], "239.1.2.3"),
                                          (["ff05::3", "--pkey", "0x8010"], "ff05::3"),
                                          ([mgid("239.1.2.3", BLUE)], "239.1.2.3")],
                         ids=["broadcast", "ipv4", "ipv6", "mgid"])
def test_group_is_described_without_being_joined(cluster, words, group):
    record = cluster.node(BLUE).join(group)
    assert answer(cluster, "group", *words).items() >= {
        "mgid": record.mgid, "lid": record.mlid, "pkey": BLUE, "qkey": 0x1234, "ib_mtu": 1024, "rate_gbps": 2.5,
        "service_level": 1, "answered_by": "subnet-administrator"}.items()
    assert cluster.membership(group, BLUE) == 0


def test_text_has_a_line_for_each_field(cluster):
    lines = [line.split() for line in cluster.command("query", "group", "--port", "ib").stdout.splitlines()]
    assert ["mgid", mgid(BROADCAST)] in lines and ["qkey", "0x0b1b"] in lines and ["pkey", "0xffff"] in lines


@pytest.mark.parametrize("words, cause", [
    ("path fe80::dead", "fe80::dead"),
    ("path 2001:db8::10:3", "2001:db8::10:3"),
    (f"path {NODE_GID} --pkey 0x11", f"knows no path to {NODE_GID} in partition 0x8011"),
    (f"path {NODE_GID} --pkey 0x12", "P_Key 0x8012 is not in the port's table"),
    ("group 239.9.9.9", f"group {mgid('239.9.9.9')}: the subnet administrator has no such record"),
    ("group --pkey 0x12", "P_Key 0x8012 is not in the port's table"),
])
def test_refusal_is_explained(cluster, words, cause):
    assert_fails(cluster, words, cause)


def test_silence_is_explained(cluster):
    with cluster.fabric.faulty(Fault(host="gateway", kind="mad", drop=1)):
        assert_fails(cluster, "path", "the subnet administrator at LID 1 does not answer")
        assert answer(cluster, "port")["sa_unanswered"] > 0
    answer(cluster, "path")


def test_port_that_is_down_describes_itself_and_asks_nothing(lab):
    cluster = Cluster(lab).start()
    cluster.fabric.unlink("gateway")
    cluster.wait_for_problem("ib0", "down")
    assert answer(cluster, "port")["state"] == "down"
    for kind in "path", "group":
        assert_fails(cluster, kind, "check its link to the switch")
