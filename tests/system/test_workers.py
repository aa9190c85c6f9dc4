"""Several workers, on ports with one queue and with many."""
import os
from collections import defaultdict
from pathlib import Path

import pytest
from scapy.layers.inet import UDP

from harness.environment import CPUS
from harness.gateway import workers
from harness.namespace import transfer
from harness.network import Network
from harness.packets import VERSIONS, forwarded
from harness.peers import EthernetPeer
from harness.site import Site, addresses, interface_facing

WORKERS, FLOWS, PACKETS_IN_FLIGHT = 3, 32, 256
LINKS = "ethernet", "ipoib"
JOBS = "route", "encap", "decap"


@pytest.fixture(scope="module", params=[1, 2, 4], ids="{}-queues".format)
def site(shared_lab, request):
    with shared_lab.nested() as lab:
        started = Site(lab, queues=request.param)
        routed = started.host.but(vlan=7, address=addresses("198.18.7", "2001:db8:7", 2),
                                  gateway_address=addresses("198.18.7", "2001:db8:7", 1))
        started.start(workers(WORKERS), "neighbor-cache: {retransmit-time: 10s}",
                      {"interfaces": {"eth7": {"port": "lan", "vlan": 7} | interface_facing(routed)}})
        started.jobs = {"route": (started.host, routed), "encap": started.sides("ethernet"),
                        "decap": started.sides("ipoib")}
        started.queues = request.param
        yield started


@pytest.fixture(autouse=True)
def sender_stays_on_one_cpu():
    """A veth queues frames on the sender's CPU, so one that moved could reorder them itself."""
    os.sched_setaffinity(0, CPUS[:1])
    yield
    os.sched_setaffinity(0, CPUS)


class Flows:
    """Packets of many flows, interleaved."""

    def __init__(self, sender, receiver, count, flows=FLOWS):
        self.receiver = receiver
        self.frames = []
        self.flow_of = {}
        for index in range(count):
            flow = index % flows
            packet = sender.udp(receiver.address[4], port=41000 + flow)
            self.frames.append(self.frame(sender, packet, flow))
            self.flow_of[forwarded(packet)] = flow

    @staticmethod
    def frame(sender, packet, flow):
        if isinstance(sender, EthernetPeer):
            return sender.frame(packet)
        datagram = sender.datagram(packet)
        datagram[UDP].sport += flow  # the queue is chosen by the outer headers
        return sender.sealed(datagram)

    def by_flow(self, sequence):
        flows = defaultdict(list)
        for data in sequence:
            flows[self.flow_of[data]].append(data)
        return flows

    def assert_arrival_in_order(self):
        arrived = [self.receiver.expect(lambda seen: seen.data in self.flow_of, "a packet of a flow").data
                   for _ in self.frames]
        assert self.by_flow(arrived) == self.by_flow(self.flow_of)


@pytest.mark.parametrize("job", JOBS)
def test_flows_keep_their_order_and_lose_nothing(site, job):
    sender, receiver = site.jobs[job]
    flows = Flows(sender, receiver, PACKETS_IN_FLIGHT)
    with site.gateway.dropping_nothing():
        for _ in range(10):
            sender.wire.send(*flows.frames)
            flows.assert_arrival_in_order()


@pytest.mark.parametrize("link", LINKS)
def test_held_packets_are_not_overtaken_on_any_worker(site, link):
    receiver, (_, sender) = site.newcomer(link), site.sides(link)
    flows = Flows(sender, receiver, 64)
    with site.gateway.dropping_nothing():
        sender.wire.send(*flows.frames[:FLOWS])
        receiver.expect_solicitation(4)
        receiver.advertise(4)
        sender.wire.send(*flows.frames[FLOWS:])
        flows.assert_arrival_in_order()


def test_every_queue_is_served_and_the_work_is_shared(site):
    before = [row["packets"] for row in site.gateway.show("workers")]
    for sender, receiver in map(site.sides, LINKS):
        flows = Flows(sender, receiver, FLOWS)
        sender.wire.send(*flows.frames)
        flows.assert_arrival_in_order()
    shares = [row["packets"] - earlier for row, earlier in zip(site.gateway.show("workers"), before)]
    assert sum(shares) == 2 * FLOWS and sum(share > 0 for share in shares) > 1
    assert {(row["rx_queues"], row["tx_queues"]) for row in site.gateway.show("ports")} == {(site.queues, site.queues)}


@pytest.mark.parametrize("job", JOBS)
def test_flows_of_one_job_reach_as_many_workers_as_there_are_queues(site, job):
    """The kernel's hash has a random key. With so many flows it leaves no queue without one."""
    flows = Flows(*site.jobs[job], count=128, flows=128)
    before = [row["packets"] for row in site.gateway.show("workers")]
    site.jobs[job][0].wire.send(*flows.frames)
    flows.assert_arrival_in_order()
    shares = [row["packets"] - earlier for row, earlier in zip(site.gateway.show("workers"), before)]
    assert sum(shares) == len(flows.frames) and sum(share > 0 for share in shares) == min(site.queues, WORKERS)


def test_workers_are_pinned(site):
    cpus = workers(WORKERS)["cpus"]["workers"]
    assert [row["cpu"] for row in site.gateway.show("workers")] == cpus
    masks = [os.sched_getaffinity(int(task.name)) for task in Path(f"/proc/{site.gateway.process.pid}/task").iterdir()]
    assert all(masks.count({cpu}) >= cpus.count(cpu) for cpu in cpus)


def test_hosts_talk_through_gateways_with_several_workers(lab):
    near, far = Network.back_to_back(lab, workers(WORKERS)).start().ends
    assert all(transfer(near.host, far.host, far.host_address[version]) for version in VERSIONS)
