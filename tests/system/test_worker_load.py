"""The live figures of `show workers`. The unit tests have the arithmetic."""
import pytest

from harness.gateway import workers
from harness.site import Site
from harness.waiting import wait_for_value, wait_until

FULL_BURST = 32
IDLE = {"busy_share": 0, "cycles_per_packet": None, "burst_size": None}


def loads(gateway):
    return [{field: row[field] for field in IDLE} for row in gateway.show("workers")]


@pytest.mark.parametrize("idle", ["sleep", "poll"])
def test_figures_follow_a_trickle_across_a_handover_ring_and_back_to_nothing(lab, idle):
    """Each port has one queue, and so one of the two workers."""
    site = Site(lab).start(workers(2), {"idle": idle})

    def shows_a_trickle():
        receiver, sender = loads(site.gateway)
        return (all(load["cycles_per_packet"] and load["busy_share"] < 0.5 for load in (receiver, sender))
                and 1 <= receiver["burst_size"] < FULL_BURST and sender["burst_size"] is None)

    with site.host.wire.repeating(site.host.frame(site.host.udp(site.node.address[4])), seconds_apart=0.01):
        site.node.expect(lambda seen: not seen.frame.is_multicast, "the first packet")
        wait_until(shows_a_trickle, "both workers show a trickle")
    wait_for_value(lambda: loads(site.gateway), [IDLE, IDLE])
    receiver, sender = site.gateway.show("workers")
    assert sender["packets"] == 0 and sender["handed_packets"] >= receiver["packets"] > 0


def test_worker_that_never_finds_its_queue_empty_is_always_busy(lab):
    endless_frames = "ports: {lan: {type: ethernet, device: net_null0}}\ninterfaces: {eth0: {port: lan}}"
    gateway = lab.gateway(lab.namespace("busy"), endless_frames).start()

    def is_saturated():
        [load] = loads(gateway)
        return 0.95 < load["busy_share"] <= 1 and round(load["burst_size"]) == FULL_BURST and load["cycles_per_packet"]

    wait_until(is_saturated, "the worker shows that it is saturated")
