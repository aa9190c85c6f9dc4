"""How long a gateway takes to resolve 10,000 InfiniBand peers from cold, against a scripted SA that answers at once.

    sudo ISTHMUS=build/isthmus /usr/bin/python3 tests/bench/cold_start.py

An Ethernet host sends one packet to each peer, and never repeats it. Each costs an ARP exchange and a path query. The
time runs from the first packet sent to the last delivered, on a new gateway each run. The host keeps a window of
unresolved peers, as a gateway holds packets for only so many. One Python thread plays the host, the SA and the peers
from frames built beforehand; its CPU time is printed, because no run can be quicker than that.

It fails if a packet is lost or a path is asked for twice. A missed goal is only reported.
"""
import statistics
import sys
import tempfile
import time
from pathlib import Path

from command_line import begin, number

TESTS = Path(__file__).resolve().parents[1]
sys.path += [str(TESTS / "infiniband"), str(TESTS / "system")]

from harness.lab import Lab  # noqa: E402
from scripted_site import ADDRESS, QPN, WINDOW, ScriptedSite  # noqa: E402

PEERS = 10_000
GOAL_SECONDS = 2


def measure():
    """Prints one run. Returns its seconds, and whether it was without fault."""
    with tempfile.TemporaryDirectory() as folder, Lab(Path(folder)) as lab:
        site = ScriptedSite(lab)
        peers = site.new_peers(PEERS)
        site.sa.prepare(peers, QPN, ADDRESS)
        frames = site.frames_to(peers)
        drops_before = site.start().gateway.drops()

        cpu_before, start = site.sa.cpu_seconds, time.perf_counter()
        lost = site.send_in_window(frames)
        seconds, cpu_seconds = time.perf_counter() - start, site.sa.cpu_seconds - cpu_before

        queries, drops = site.sa.attempts("path"), dict(site.gateway.drops() - drops_before)
        print(f"{seconds:.3f} s, {len(queries)} path queries, {sum(map(len, queries)) - len(queries)} repeated, "
              f"{lost} packets lost, drops {drops}, scripted side {cpu_seconds:.3f} s of CPU", flush=True)
        return seconds, lost == 0 and len(queries) == PEERS


def main():
    runs = begin(__doc__, runs=number(5)).runs
    print(f"{PEERS} peers from cold against a scripted SA, at most {WINDOW} unresolved at a time")
    times, faultless = zip(*(measure() for _ in range(runs)))
    median = statistics.median(times)
    print(f"best {min(times):.3f} s, median {median:.3f} s: "
          f"the goal of {GOAL_SECONDS} s is {'met' if median < GOAL_SECONDS else 'missed'}")
    return 0 if all(faultless) else 1


if __name__ == "__main__":
    sys.exit(main())
