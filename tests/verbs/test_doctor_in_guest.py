"""`isthmus doctor` on real RDMA devices: the lab's InfiniBand adapter, and Soft-RoCE."""
import json
from contextlib import contextmanager

import pytest

from guest_gateway import MEMORY_MIB, add_nic, isthmus_in
from harness.environment import isthmus
from iblab.fabric import DEFAULT_PARTITIONS, Fabric
from iblab.guest import Guest

NOBODY = "ulimit -l 64; setpriv --reuid 65534 --regid 65534 --clear-groups"


@pytest.fixture(scope="module")
def guest(shared_lab):
    partitions = DEFAULT_PARTITIONS + "\nstorage=0x10, ipoib : ALL=limited;"
    fabric = shared_lab.enter_context(Fabric(shared_lab.folder / "fabric", ["guest"], partitions))
    nic = add_nic(shared_lab.namespace("wire"), "tap0", "02:00:00:00:01:01")
    guest = shared_lab.enter_context(Guest(shared_lab.folder / "guest", fabric.namespace, fabric.tap("guest"),
                                           ethernet={"roce0": nic}, ipoib=False, memory_mib=MEMORY_MIB))
    guest.add_soft_roce("roce0", "192.0.2.1/24")
    guest.wait_until("grep -q ACTIVE /sys/class/infiniband/iblab0/ports/1/state")
    yield guest
    guest.check_health()


@contextmanager
def changed(guest, change, undo):
    guest.run(change)
    try:
        yield
    finally:
        guest.run(undo)


def doctor(guest, config=None, wrapper=""):
    """The report, and the text of each finding that is not ok by its status, check and subject."""
    arguments = []
    if config is not None:
        arguments = ["-c", "/run/doctor.yaml"]
        guest.run(f"cat >/run/doctor.yaml <<'END'\n{config}\nEND")
    result = isthmus_in(guest, "doctor", "--json", *arguments, wrapper=wrapper)
    assert result.stdout, result.stderr
    report = json.loads(result.stdout)["doctor"]
    assert result.returncode == (report["status"] == "problem")
    return report, {(each["status"], each["check"], each["subject"]): f"{each['message']}; {each['remedy']}"
                    for each in report["findings"] if each["status"] != "ok" and each["check"] != "hugepages"}


def both_ports(**interfaces):
    gids = {"main": {"address": "192.0.2.1/24"}, "absent": {"address": "198.51.100.1/24"}}
    return json.dumps({"version": 1, "interfaces": interfaces,
                       "ports": {"ib": {"type": "verbs", "device": "iblab0"},
                                 "roce": {"type": "verbs", "device": "rxe0", "gids": gids}}})


def test_it_lists_both_link_layers_and_sends_nothing(guest):
    sent = guest.counters()["tx_qp1"]
    report, complaints = doctor(guest)
    assert not complaints and guest.counters()["tx_qp1"] == sent
    native, roce = report["rdma_ports"]
    port = "/sys/class/infiniband/iblab0/ports/1"
    assert (native["device"], native["link_layer"], native["state"]) == ("iblab0", "InfiniBand", "active")
    assert [native["lid"], native["manager_lid"]] == [int(guest.read(f"{port}/{n}"), 16) for n in ("lid", "sm_lid")]
    assert native["guid"] == "0x" + guest.read(f"{port}/gids/0").replace(":", "")[16:]
    assert native["rate_gbps"] == float(guest.read(f"{port}/rate").split()[0])
    assert sorted(native["pkeys"]) == [0x10, 0xFFFF]
    assert (roce["device"], roce["link_layer"], roce["lid"], roce["ib_mtu"]) == ("rxe0", "Ethernet", None, 1024)
    assert ("::ffff:192.0.2.1", "v2", "roce0") in [(gid["gid"], gid["roce"], gid["interface"]) for gid in roce["gids"]]
    text = isthmus_in(guest, "doctor", check=True).stdout
    assert native["guid"] in text and "0xffff, 0x0010" in text and "::ffff:192.0.2.1" in text


def test_it_checks_partitions_and_gid_entries(guest):
    _, complaints = doctor(guest, both_ports(good={"port": "ib"}, limited={"port": "ib", "pkey": 0x8010},
                                             foreign={"port": "ib", "pkey": 0x8020},
                                             present={"port": "roce", "gid": "main"},
                                             absent={"port": "roce", "gid": "absent"}))
    assert set(complaints) == {("warning", "partition", "interface limited"),
                               ("problem", "partition", "interface foreign"), ("problem", "gid", "interface absent")}


def test_an_unprivileged_user_with_a_low_limit(guest):
    config = both_ports(controlled={"port": "roce", "gid": "main", "qkey": 0x80000001})
    guest.run("chmod 666 /dev/infiniband/uverbs*; chmod 600 /dev/infiniband/umad*")  # as udev would
    _, complaints = doctor(guest, config, NOBODY)
    assert "permissions of /dev/infiniband/umad" in complaints["problem", "rdma-device", "iblab0/1"]
    assert "64 KiB" in complaints["problem", "locked-memory", "process"]
    assert "CAP_NET_RAW" in complaints["problem", "permissions", "interface controlled"]
    with changed(guest, "chmod 600 /dev/infiniband/uverbs*", "chmod 666 /dev/infiniband/uverbs*"):
        _, complaints = doctor(guest, wrapper=NOBODY)
    assert "permissions of /dev/infiniband/uverbs" in complaints["problem", "rdma-device", "rxe0/1"]


def test_ib_umad_is_not_loaded(guest):
    with changed(guest, "rmmod ib_umad", "modprobe ib_umad"):
        _, complaints = doctor(guest)
    assert list(complaints) == [("problem", "rdma-device", "iblab0/1")]
    assert "load the module ib_umad" in complaints["problem", "rdma-device", "iblab0/1"]


def check_suggestion(guest, device):
    suggestion = isthmus_in(guest, "doctor", "--suggest", check=True).stdout
    assert f'device: "{device}"' in suggestion
    assert not doctor(guest, suggestion)[1]
    (guest.folder / "suggested.yaml").write_text(suggestion)
    isthmus("check", "-c", guest.folder / "suggested.yaml", check=True)


def test_the_suggestion_suits_either_link_layer(guest):
    guest.run("modprobe tun")
    check_suggestion(guest, "iblab0")
    guest.adapter.remove()
    try:
        check_suggestion(guest, "rxe0")
    finally:
        guest.adapter.add()
        guest.wait_until("grep -q ACTIVE /sys/class/infiniband/iblab0/ports/1/state")
