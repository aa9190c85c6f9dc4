"""Reloads at random, around flows that must not notice."""
import socket
import threading
from contextlib import contextmanager

from harness.packets import VERSIONS
from harness.roce import link_address
from harness.waiting import wait_until

WINDOW = 16  # datagrams on their way; no queue is that short, so none may be lost


class Flow(threading.Thread):
    """Numbered datagrams from one end's host to the other's, as fast as they arrive."""

    def __init__(self, source, destination, version):
        super().__init__()
        family = socket.AF_INET if version == 4 else socket.AF_INET6
        self._sender, self._receiver = (end.host.socket(family, socket.SOCK_DGRAM) for end in (source, destination))
        self._receiver.bind((destination.host_address[version], 0))
        self.is_wanted = True
        self.received = 0
        self.failure = None

    def run(self):
        sent = 0
        with self._sender, self._receiver:
            try:
                while self.is_wanted or self.received < sent:
                    while self.is_wanted and sent < self.received + WINDOW:
                        self._sender.sendto(str(sent).encode(), self._receiver.getsockname())
                        sent += 1
                    if self.received < sent:
                        assert int(self._receiver.recv(32)) == self.received
                        self.received += 1
            except (AssertionError, OSError) as failure:
                self.failure = f"at datagram {self.received} of {sent}: {failure!r}"


@contextmanager
def unbroken_flows(network):
    """Both ways, in both IP versions. Gives a function that waits until each has moved on."""
    assert all(network.ping(version) for version in VERSIONS)
    flows = [Flow(*ends, version) for ends in (network.ends, network.ends[::-1]) for version in VERSIONS]

    def wait_for_progress():
        for flow, before in [(flow, flow.received) for flow in flows]:
            wait_until(lambda: flow.received > before + WINDOW or flow.failure, "a flow has moved on")
            assert flow.failure is None

    for flow in flows:
        flow.start()
    try:
        wait_for_progress()
        yield wait_for_progress
    finally:
        for flow in flows:
            flow.is_wanted = False
        for flow in flows:
            flow.join()
    assert [flow.failure for flow in flows] == [None] * len(flows)


def random_changes(random, base, modes=("datagram",)):
    """For the near gateway of a Network: some of all that can be reloaded, right beside what the flows use."""
    def some(*items):
        return [item for item in items if random.random() < 0.5]

    def some_of(items):
        return dict(some(*items.items()))

    entries = some_of({"beside": {"address": f"192.0.2.{random.choice([101, 102])}/24"},
                       "tagged": {"address": "198.19.7.1/24", "vlan": random.choice([7, 8])},
                       "six": {"address": "2001:db8:100::1/64", "roce": random.choice(["v1", "v2"])}})
    vrfs = ["default", *some("red", "blue")]
    partitions = {f"part{number}": {
        "port": "fabric", "pkey": 0x8010 + 2 * number + random.randrange(2), "mode": random.choice(modes),
        "gid": random.choice(["main", "default", *entries]), "vrf": random.choice(vrfs),
        "addresses": [f"198.19.{20 + number}.1/24", *some(f"2001:db8:2{number}::1/64")],
        "multicast": some("239.1.1.1", "ff05::7")} for number in some(1, 2, 3)}
    vlans = {f"vlan{number}": {
        "port": "lan", "vlan": 10 * number + random.randrange(2), "vrf": random.choice(vrfs),
        "mtu": random.choice([1400, 1500]), "addresses": [f"198.19.{30 + number}.1/24"]} for number in some(1, 2)}
    eth0, ib0 = base["interfaces"]["eth0"], base["interfaces"]["ib0"]
    return {
        "neighbor-cache": {"stale-time": random.choice(["60s", "90s"])},
        "vrfs": {name: {} for name in vrfs},
        "ports": {"fabric": {"gids": entries | {"main": {"neighbors": some_of({"192.0.2.9": "02:00:00:00:09:09"})}}}},
        "interfaces": vlans | partitions | {
            "eth0": {"addresses": eth0["addresses"] + some("198.18.1.9/24", "198.19.1.1/24", "2001:db8:1::9/64"),
                     "neighbors": some_of({"198.18.1.77": f"02:00:00:00:00:{random.randrange(10, 13)}"}),
                     "multicast": some("239.1.1.1", "ff05::7")},
            "ib0": {"gid": "main", "addresses": ib0["addresses"] + some("203.0.113.9/24", "2001:db8:f::9/64"),
                    "neighbors": some_of({"203.0.113.77": link_address(random.randrange(9, 12), "192.0.2.9")}),
                    "multicast": some("239.1.1.1", "ff05::7"),
                    "forward-to": [name for name, other in some(*partitions.items()) if other["vrf"] == "default"]}},
        "routes": base["routes"] + some(
            {"to": "default", "via": "198.18.1.77"},
            {"to": "198.18.2.0/24", "via": "198.18.1.77", "metric": random.choice([5, 6])},
            {"to": "198.18.2.128/25", "via": ["198.18.1.77", "203.0.113.77"]},
            {"to": "2001:db8:2::/48", "via": "2001:db8:1::77"},
            *({"to": "10.0.0.0/8", "via": other["addresses"][0].replace(".1/24", ".2"), "vrf": other["vrf"],
               "metric": metric} for metric, other in enumerate((vlans | partitions).values()))),
    }
