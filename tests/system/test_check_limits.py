"""Each limit of the configuration, at its edge and one past it. The figures are those of docs/configuration.md."""
import json
import re

import pytest

from harness.environment import isthmus
from harness.gateway import merge

BASE = {"version": 1, "cpus": {"control": 0, "workers": [1]},
        "ports": {"lan": {"type": "ethernet", "device": "net_null0"},
                  "fabric": {"type": "roce", "device": "net_null1", "mtu": 2200, "mac": "02:00:00:00:0f:01",
                             "gids": {"main": {"address": "192.0.2.1/16"}}}},
        "interfaces": {"eth0": {"port": "lan", "addresses": ["10.0.0.1/16", "2001:db8:a::1/64"]},
                       "ib0": {"port": "fabric", "gid": "main", "addresses": ["10.1.0.1/16"]}}}
GROUP = {"interface": "eth0", "id": 1, "addresses": {"eth0": ["10.0.0.2"]}}
PROXY = {"upstream": "eth0", "downstream": ["ib0"]}
SPARE_PORT = {"type": "ethernet", "device": "net_null2"}
ADAPTER = {"type": "verbs", "device": "mlx5_0"}


def at(path, value):
    for key in reversed(path.split(".")):
        value = {key: value}
    return value


def key(path, unit="", **siblings):
    parent, _, name = path.rpartition(".")
    return lambda value: at(parent, siblings | {name: f"{value}{unit}" if unit else value})


def numbered(prefix, count):
    return [f"{prefix}.{number >> 8}.{number & 0xFF}" for number in range(256, 256 + count)]


def vlans(count):
    """Beside eth0. A second port has those for which the first has no number left."""
    return {"ports": {"spare": SPARE_PORT}, "interfaces": {
        f"v{number}": {"port": ("lan", "spare")[number % 2], "vlan": 1 + number // 2} for number in range(count)}}


def proxy_key(name, unit="", **siblings):
    return lambda value: at("multicast-forwarding.proxies",
                            [PROXY | siblings | {name: f"{value}{unit}" if unit else value}])


def rules(count):
    return {"default": "deny", "rules": [{"action": "allow", "protocol": "tcp"}] * count}


def shared(name):
    return lambda value: {"interfaces": {
        "eth0": {"neighbor-proxy": {name: value}},
        "eth1": {"port": "lan", "vlan": 1, "addresses": ["10.0.0.2/16", "2001:db8:a::2/64"], "neighbor-proxy": True}}}


RA = "interfaces.eth0.router-advertisements"
# How to configure so many, and the most that may be.
COUNTS = {
    "workers": (lambda n: at("cpus.workers", list(range(1, n + 1))), 64),
    "ports": (lambda n: {"ports": {f"p{i}": {"type": "ethernet", "device": f"net_null{i}"} for i in range(2, n)}}, 32),
    "gid-entries": (lambda n: at("ports.fabric.gids", {
        f"g{vlan}": {"address": "192.0.2.1/24", "vlan": vlan} for vlan in range(2, n)}), 255),
    "interfaces": (lambda n: vlans(n - 2), 4096),
    "interfaces-of-an-adapter": (lambda n: {"ports": {"hca": ADAPTER}, "interfaces": {
        f"p{i}": {"port": "hca", "pkey": 0x8001 + i} for i in range(n)}}, 128),
    "vrfs": (lambda n: {"vrfs": {f"v{i}": {} for i in range(1, n)}}, 1024),
    "next-hops": (lambda n: {"routes": [{"to": "default", "via": numbered("10.0", n)}]}, 64),
    "failover-groups": (lambda n: {"failover": {
        f"g{i}": GROUP | {"id": 1 + i, "addresses": {"eth0": [f"10.0.1.{i}"]}} for i in range(n)}}, 32),
    "virtual-addresses": (lambda n: at("failover.main", GROUP | {"addresses": {"eth0": numbered("10.0", n)}}), 32),
    "peers": (lambda n: at("interfaces.ib0.peers", numbered("192.0", n)), 256),
    "subscriptions": (lambda n: at("interfaces.ib0.multicast", numbered("239.1", n)), 512),
    "multicast-routes": (lambda n: at("multicast-forwarding.routes", [
        {"group": group, "from": "eth0", "to": ["ib0"]} for group in numbered("239.1", n)]), 1024),
    "multicast-proxies": (lambda n: vlans(2 * n) | at("multicast-forwarding.proxies", [
        {"upstream": f"v{2 * i}", "downstream": [f"v{2 * i + 1}"]} for i in range(n)]), 1024),
    "multicast-egresses": (lambda n: vlans(n) | at("multicast-forwarding.routes", [
        {"group": f"239.1.1.{i}", "from": "eth0", "to": [f"v{i}"]} for i in range(n)]), 64),
    "access-rules": (lambda n: at("interfaces.eth0.access", rules(n)), 4096),
    "dhcp-servers": (lambda n: at("interfaces.eth0.dhcp-relay.servers", numbered("10.1", n)), 8),
    "dns-servers": (lambda n: at(f"{RA}.dns-servers", [f"2001:db8::{i + 1}" for i in range(n)]), 8),
    "listen-for": (lambda n: shared("listen-for")([f"2001:db8:a::1:{i:x}" for i in range(n)]), 1024),
    "name": (lambda n: {"name": "x" * n}, 32),
    "host-interface": (lambda n: at("interfaces.eth0.host-interface", "x" * n), 15),
}
# How to configure a value, and the least and the most that it may be.
RANGES = {
    "cpu": (key("cpus.control"), 0, 1023),
    "neighbor-cache": (key("neighbor-cache.size"), 16, 4_000_000),
    "duration": (key("neighbor-cache.stale-time", "ms"), 10, 86_400_000),
    "metrics-port": (key("metrics.port"), 1, 65535),
    "kernel-table": (key("vrfs.blue.kernel-table"), 1, 0xFFFFFFFF),
    "port-mtu": (key("ports.spare.mtu", **SPARE_PORT), 68, 16000),
    "fabric-mtu": (key("ports.fabric.mtu"), 352, 16000),
    "port-number": (key("ports.hca.port-number", **ADAPTER), 1, 254),
    "spare-interfaces": (key("ports.hca.spare-interfaces", **ADAPTER), 0, 128),
    "rping-server": (key("ports.fabric.rping-server"), 1, 65535),
    "queues": (key("ports.lan.queues"), 1, 64),
    "vlan": (key("interfaces.eth0.vlan"), 0, 4094),
    "datagram-mtu": (key("interfaces.ib0.mtu"), 68, 2044),
    "connected-mtu": (key("interfaces.ib0.mtu", mode="connected"), 68, 65520),
    "max-connections": (key("interfaces.ib0.max-connections", mode="connected"), 1, 32768),
    "qpn": (key("interfaces.ib0.qpn"), 2, 0xFFFFFE),
    "traffic-class": (key("interfaces.ib0.traffic-class"), 0, 255),
    "max-hosts": (shared("max-hosts"), 1, 65536),
    "solicited-groups": (shared("max-groups"), 0, 4096),
    "advertising-interval": (key(f"{RA}.interval", "s"), 4, 1800),
    "router-lifetime": (key(f"{RA}.router-lifetime", "s"), 600, 9000),
    "valid-lifetime": (key(f"{RA}.valid-lifetime", "s"), 600, 86400),
    "failover-id": (key("failover.main.id", **GROUP), 1, 255),
    "failover-priority": (key("failover.main.priority", **GROUP), 1, 254),
    "failover-interval": (key("failover.main.interval", "0ms", **GROUP), 1, 4095),
    "listened-groups": (proxy_key("max-groups"), 1, 4096),
    "query-interval": (proxy_key("query-interval", "ms", **{"query-response-time": "100ms"}), 1000, 3_600_000),
    "query-response-time": (proxy_key("query-response-time", "ms"), 100, 60_000),
    "last-member-interval": (proxy_key("last-member-interval", "ms"), 100, 60_000),
}


@pytest.fixture
def errors_in(tmp_path):
    def check(config):
        path = tmp_path / "gateway.yaml"
        path.write_text(config if isinstance(config, str) else json.dumps(merge(BASE, config)))
        result = isthmus("check", "-c", path)
        errors = [line.removeprefix(str(path)) for line in result.stderr.splitlines() if ": warning: " not in line]
        assert result.returncode == (2 if errors else 0)
        return errors

    return check


@pytest.mark.parametrize("name", COUNTS)
def test_one_too_many_is_refused_with_the_limit(errors_in, name):
    configure, most = COUNTS[name]
    assert errors_in(configure(most)) == []
    [error] = errors_in(configure(most + 1))
    assert re.search(rf" {most}\b", error), error


@pytest.mark.parametrize("name", RANGES)
def test_range_includes_both_ends_and_no_more(errors_in, name):
    configure, least, most = RANGES[name]
    values = least - 1, least, most, most + 1
    assert [len(errors_in(configure(value))) for value in values] == [1, 0, 0, 1]


def test_nesting(errors_in):
    def is_too_deep(levels):
        return "nested" in "".join(errors_in("version: 1\neal: " + "[" * (levels - 1) + "]" * (levels - 1)))

    assert (is_too_deep(32), is_too_deep(33)) == (False, True)


def test_file_size(errors_in):
    start = "version: 1\n#"
    assert errors_in(start.ljust(64 << 20, "x")) == []
    [error] = errors_in(start.ljust((64 << 20) + 1, "x"))
    assert "64 MiB" in error


def test_errors_shown(errors_in):
    def errors_of(count):
        return errors_in("version: 1\nroutes:\n" + "- 1\n" * count)

    shown, cut = errors_of(100_000), errors_of(100_001)
    [summary] = set(cut) - set(shown)
    assert (len(shown), len(cut)) == (100_000, 100_001) and "1 more error" in summary


def test_warnings_shown(tmp_path):
    """Each next hop outside its interface's subnets gets one. The default route's is one too many."""
    path = tmp_path / "gateway.yaml"
    hops = numbered("10.9", 50)
    routes = [{"to": to, "interface": "eth0", "via": hops} for to in numbered("10.8", 100_000 // len(hops))]
    path.write_text(json.dumps(BASE | {"routes": routes + [{"to": "default", "interface": "eth0", "via": "10.7.0.1"}]}))
    result = isthmus("check", "-c", path)
    assert (result.returncode, result.stderr.count(": warning: ")) == (0, 100_000)
    assert result.stderr.count("next hop 10.9.") == 100_000
