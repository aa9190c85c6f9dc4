"""A fabric of 48,000 peers, with every setting at its default."""
import time
from collections import Counter

from harness.crowd import CHANGES_TO_SITE, FIRST_ADDRESS, FIRST_DEAD_ADDRESS, FIRST_GID, Crowd
from harness.site import Site

PEERS, DEAD_ADDRESSES = 48_000, 1 << 16
ROUNDS = 400
# The gateway takes 20,000 ARP packets a second, and as many misses. What is beyond costs a retransmission time.
MESSAGES_PER_SECOND = 19_000


def share_of(count, turn):
    return range(count * turn // ROUNDS, count * (turn + 1) // ROUNDS)


def send_to_every_peer(site, crowd, dead_addresses, messages):
    """One packet each, never repeated, between those of a scan. It causes so many rate-limited `messages`."""
    for turn in range(ROUNDS):
        next_turn = time.monotonic() + messages / ROUNDS / MESSAGES_PER_SECOND
        peers = share_of(PEERS, turn)
        site.host.wire.send(*(crowd.frame_to(FIRST_DEAD_ADDRESS + number) for number in share_of(dead_addresses, turn)),
                            *(crowd.frame_to(FIRST_ADDRESS + number) for number in peers))
        crowd.expect_packets(peers)
        time.sleep(max(next_turn - time.monotonic(), 0))


def test_live_peers_stay_resolved_while_a_dead_network_is_scanned(lab):
    site = Site(lab).start(CHANGES_TO_SITE)
    crowd = Crowd(site, PEERS)
    send_to_every_peer(site, crowd, dead_addresses=0, messages=2 * PEERS)
    crowd.broadcast_requests.clear()

    send_to_every_peer(site, crowd, DEAD_ADDRESSES, messages=DEAD_ADDRESSES)

    networks_asked = Counter(address >> 16 for address in +crowd.broadcast_requests)
    assert networks_asked[FIRST_DEAD_ADDRESS >> 16] > DEAD_ADDRESSES // 2
    assert networks_asked[FIRST_ADDRESS >> 16] == networks_asked[FIRST_GID >> 16] == 0
    resolved = Counter(row["interface"] for row in site.gateway.show("neighbors")
                       if row["state"] not in ("incomplete", "permanent"))
    assert resolved == {"ib0": PEERS, "fabric/main": PEERS}
