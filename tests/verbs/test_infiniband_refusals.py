"""A gateway that cannot use its adapter says why, and ends."""
import re

import pytest

from guest_gateway import isthmus_in

WITHOUT_LOCKING = "ulimit -l 1024; setpriv --bounding-set -ipc_lock"


def refusal(ib, *changes, status=1, wrapper=""):
    """Of a second gateway, which has the adapter and nothing else."""
    other = ib.make_gateway("{ports: {eth0: null, eth1: null}, interfaces: {eth0: null, eth1: null}}", *changes)
    before = ib.live_objects()["live_user_qps"]
    result = isthmus_in(ib.machine, "run", "-c", other.config_path, wrapper=wrapper)
    assert result.returncode == status and ib.live_objects()["live_user_qps"] == before, result.stderr
    assert re.search(rf"{other.config_path}:\d+:\d+: ", result.stderr), result.stderr
    return result.stderr


@pytest.mark.parametrize("port, cause", [
    ("{device: mlx5_0}", "there is no such RDMA device; this machine has iblab0"),
    ("{port-number: 2}", "the device has no port 2"),
    ("{device: null, guid: '0002:c903:00a1:b2c3'}", "no RDMA port has this GUID; iblab0/1 has 0x"),
], ids=["name", "number", "guid"])
def test_absent_device(ib, port, cause):
    assert cause in refusal(ib, f"ports: {{fabric: {port}}}")


@pytest.mark.parametrize("change, cause", [
    ("ports: {fabric: {gids: {main: {address: 192.0.2.1/24}}}}", "an InfiniBand port has one GID"),
    ("interfaces: {ib0: {qkey: 5}}", "'qkey' is for RoCE"),
    ("interfaces: {blue: {pkey: 0x7fff}}", "is already in partition 0xffff"),
], ids=["gids", "qkey", "partition"])
def test_configuration_that_does_not_suit_infiniband(ib, change, cause):
    assert cause in refusal(ib, change, status=2)


def test_locked_memory_limit(ib):
    assert re.search(r"refuses to register \d+ MiB .* may lock only 1024 KiB; raise that with `ulimit -l",
                     refusal(ib, wrapper=WITHOUT_LOCKING))


def test_refused_registration(ib):
    ib.adapter.refuse_registration()
    try:
        assert "the adapter refuses to register" in refusal(ib)
    finally:
        ib.adapter.allow_registration()


def test_missing_management_device(ib):
    wrapper = "unshare --mount sh -c 'mount -t tmpfs none /sys/class/infiniband_mad && exec \"$@\"' -"
    assert "load the module ib_umad" in refusal(ib, wrapper=wrapper)
