"""Random, truncated and damaged frames: each is forwarded or counted, and the gateway goes on."""
import random
import struct

import pytest
from scapy.layers.inet import IP
from scapy.layers.inet6 import IPv6
from scapy.layers.l2 import ARP
from scapy.utils import checksum

from harness import packets
from harness.packets import ETHER_TYPES, VERSIONS
from harness.roce import Framing
from harness.site import Site
from harness.waiting import wait_for_value

# Less than the control thread takes in one burst, so that its rate limit does not hide a parser.
BATCH = 100
LINKS = "ethernet", "ipoib"
SOURCE_BYTES = {4: range(12, 16), 6: range(8, 24)}


@pytest.fixture(scope="module", params=Framing)
def site(shared_lab, request):
    with shared_lab.nested() as lab:
        # With default routes, an ICMP error about a random source is sent, and is not a second drop.
        yield Site(lab, request.param).start("""
            neighbor-cache: {retransmit-time: 10ms}
            routes: [{to: default, via: 198.51.100.2}, {to: default, via: "2001:db8:a::2"}]
        """)


@pytest.fixture
def chance():
    return random.Random(4791)


def send_in_batches(site, sender, frames):
    """A good packet follows each batch, and has to get through."""
    receiver = site.node if sender is site.host else site.host
    for start in range(0, len(frames), BATCH):
        sender.wire.send(*frames[start:start + BATCH])
        sender.reach(receiver)


def assert_all_dropped(site, sender, frames):
    before = site.gateway.drops()
    send_in_batches(site, sender, frames)
    assert_unharmed(site)
    assert (site.gateway.drops() - before).total() == len(frames)


def assert_unharmed(site):
    """Once every buffer is back in its pool, no packet is still to be counted."""
    wait_for_value(lambda: [row["buffers_in_use"] for row in site.gateway.show("ports")], [0, 0])
    for version in VERSIONS:
        site.host.reach(site.node, version)
        site.node.reach(site.host, version)
        site.host.ping(version)


def specimens(sender, receiver):
    """A packet for each parser."""
    for version in VERSIONS:
        own, gateway = sender.address[version], sender.gateway_address[version]
        yield sender.udp(receiver.address[version])
        yield packets.echo_request(own, gateway)
        yield packets.solicitation(sender.link_address, own, gateway, gateway)
        yield packets.advertisement(sender.link_address, own, sender.gateway_link_address, gateway)


def damaged_frame(sender, packet, chance, spared=()):
    data = bytearray(bytes(packet))
    for offset in chance.sample([offset for offset in range(len(data)) if offset not in spared], chance.randint(1, 3)):
        data[offset] = chance.choice([0, 0xFF, chance.randrange(256)])
    return sender.frame_of_bytes(ETHER_TYPES[type(packet)], with_checksums(packet, bytes(data)))


def with_checksums(packet, data):
    """Repairs those of a damaged copy of the packet, so that the damage is seen by the code behind them."""
    def repaired(part, offset, pseudo_header=b""):
        blank = part[:offset] + bytes(2) + part[offset + 2:]
        return blank[:offset] + struct.pack("!H", checksum(pseudo_header + blank)) + blank[offset + 2:]

    if isinstance(packet, IP):
        return repaired(data[:20], 10) + repaired(data[20:], 2)
    if isinstance(packet, IPv6):
        return data[:40] + repaired(data[40:], 2, data[8:40] + struct.pack("!II", len(data) - 40, data[6]))
    return data


def test_sealed_datagrams_with_random_contents(site, chance):
    assert_all_dropped(site, site.node, [
        site.node.frame_of_bytes(chance.choice([*ETHER_TYPES.values()]), chance.randbytes(chance.randrange(100)))
        for _ in range(300)])


@pytest.mark.parametrize("link", LINKS)
class TestBothLinks:
    def test_random_frames(self, site, link, chance):
        sender, _ = site.sides(link)
        types = [*ETHER_TYPES.values(), Framing.V1.ether_type, 0x88B5]
        template = sender.frame_of_bytes(0, b"")
        assert_all_dropped(site, sender, [
            template._replace(type=chance.choice(types), payload=chance.randbytes(chance.randrange(1, 200)))
            for _ in range(2000)])

    def test_frames_cut_at_every_length(self, site, link):
        sender, receiver = site.sides(link)
        whole = [sender.frame(packet) for packet in specimens(sender, receiver)]
        assert_all_dropped(site, sender, [frame._replace(payload=frame.payload[:length])
                                          for frame in whole for length in range(1, len(frame.payload))])

    def test_damaged_packets_in_transit_are_forwarded_or_counted(self, site, link, chance):
        sender, receiver = site.sides(link)
        # The source is spared: an ICMP error that could not be delivered would be a second drop.
        frames = [damaged_frame(sender, sender.udp(receiver.address[version]), chance, spared=SOURCE_BYTES[version])
                  for version in VERSIONS for _ in range(150)]
        before = site.gateway.drops()
        send_in_batches(site, sender, frames)
        assert_unharmed(site)

        def is_from_sender(seen):
            return seen.ether_type != ETHER_TYPES[ARP] and seen.packet.src in sender.address.values()

        passed = len(sender.received(is_from_sender) + receiver.received(is_from_sender))
        dropped = (site.gateway.drops() - before).total()
        assert passed + dropped == len(frames) and passed > 0 and dropped > 0

    def test_damaged_messages_to_the_gateway_do_no_harm(self, site, link, chance):
        """Many are still valid and are answered, so they cannot be counted off. It is last, as it leaves neighbours."""
        sender, receiver = site.sides(link)
        before = site.gateway.drops()
        send_in_batches(site, sender, [damaged_frame(sender, packet, chance)
                                       for packet in specimens(sender, receiver) for _ in range(40)])
        assert_unharmed(site)
        assert {"arp_malformed", "nd_malformed"} <= (site.gateway.drops() - before).keys()
