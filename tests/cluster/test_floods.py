"""VRRP, DHCP and IGMP have a rate class each, so floods of two leave the third all its packets."""
import sys
from pathlib import Path

import pytest

from clients import Metrics, http_get
from harness.site import Site
from harness.waiting import wait_for_value, wait_until
from threads import frozen, thread_named

sys.path += [str(Path(__file__).resolve().parents[2] / folder) for folder in ("soak", "bench")]

from gwsoak import floods, layout  # noqa: E402

COUNTERS = {floods.vrrp: "isthmus_failover_rx_advertisements_total", floods.dhcp: "isthmus_dhcp_requests_total",
            floods.igmp: "isthmus_multicast_rx_reports_total"}
FLOOD, FEW = 450, 10  # two floods and the few fit the device's ring, and the few fit any class's burst


@pytest.fixture(scope="module")
def site(shared_lab):
    site = Site(shared_lab)
    site.namespace.ip("link set lo up")
    own, virtual = (layout.lan_address(layout.SUBJECT, 4, station) for station in (1, 2))
    site.start({
        "metrics": {},
        "interfaces": {"eth0": {"addresses": [layout.with_prefix(own)], "neighbors": None,
                                "dhcp-relay": {"servers": [site.node.address[4]]}}},
        "failover": {"main": {"interface": "eth0", "id": layout.VRRP_ID, "interval": "100ms",
                              "addresses": {"eth0": [virtual]}}},
        "multicast-forwarding": {"proxies": [{"upstream": "ib0", "downstream": ["eth0"]}]}})
    wait_for_value(lambda: site.gateway.row("failover")["state"], "master")
    return site


def handled(site, kind):
    series = Metrics(http_get(site.namespace)[1]).series
    return sum(value for (name, _), value in series.items() if name == COUNTERS[kind])


@pytest.mark.parametrize("victim", COUNTERS, ids=lambda kind: kind.__name__)
def test_floods_of_two_cost_the_third_nothing(site, victim):
    gateway, others = site.gateway, [kind for kind in COUNTERS if kind is not victim]
    frames = [kind(stranger) for stranger in range(FLOOD) for kind in others] + list(map(victim, range(FEW)))

    def totals():
        return {kind: handled(site, kind) for kind in COUNTERS} | {"drops": gateway.drops().total()}

    def both_were_limited():
        before = totals()
        with frozen(thread_named(gateway, "worker-0")):  # so that they come faster than any rate
            site.host.wire.send(*frames)
        wait_for_value(lambda: sum(totals().values()) - sum(before.values()), len(frames))
        taken = {kind: count - before[kind] for kind, count in totals().items()}
        assert taken[victim] == FEW
        return all(0 < taken[kind] < FLOOD for kind in others)

    wait_until(both_were_limited, "both floods are over their rates")
