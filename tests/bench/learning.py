"""How long a gateway takes to absorb 100,000 routes from a kernel table.

    sudo ISTHMUS=build/isthmus /usr/bin/python3 tests/bench/learning.py

They come from `ip -batch`, or over BGP through the gateway to BIRD. The time runs from the first being offered until a
packet arrives by a route that was added behind the last, so it includes the work of `ip` or of both BIRDs.

It fails if a route is missing then. A missed goal is only reported.
"""
import sys
import tempfile
import time
from pathlib import Path

from command_line import begin, number, some_of

sys.path += [str(Path(__file__).resolve().parents[1] / folder) for folder in ("system", "appliance")]

from harness.lab import Lab  # noqa: E402
from harness.waiting import wait_until  # noqa: E402
from routing_site import Bird, RoutingSite, many_prefixes  # noqa: E402

GOAL_SECONDS = 5
# Beyond the others, so that it also comes last when the whole table is read again.
LAST = {4: "126.0.0.1", 6: "fd00::1"}


def prepare_batch(site, version, prefixes):
    site.start()
    commands = [f"add {prefix} via {site.routers[11].address[version]}" for prefix in prefixes]
    return lambda: site.route(*commands)


def prepare_bgp(site, version, prefixes):
    linux = site.put_linux_on_lan()
    site.start()
    ours, theirs = Bird.of_gateway(site), Bird.of_router(site, linux, 2, prefixes)
    theirs.wait_for_sessions()

    def offer():
        theirs.ask(f"enable offer{version}")
        wait_until(lambda: f" {len(prefixes)} imported" in ours.ask(f"show protocols all first{version}"),
                   "BIRD has the routes")

    return offer


SOURCES = {"batch": prepare_batch, "bgp": prepare_bgp}


def measure(version, source, count):
    """Prints one run, and returns its time."""
    with tempfile.TemporaryDirectory() as folder, Lab(Path(folder)) as lab:
        site = RoutingSite(lab)
        prefixes = many_prefixes(count, version)
        offer = SOURCES[source](site, version, prefixes)
        packet = site.node.udp(LAST[version])

        start = time.perf_counter()
        offer()
        site.route(f"add {LAST[version]} via {site.routers[12].address[version]}")
        offered = time.perf_counter() - start
        with site.node.wire.repeating(site.node.frame(packet), seconds_apart=0.01):
            next(data for data in site.host.wire.stream(packet.summary) if data.endswith(packet.load))
            seconds = time.perf_counter() - start

        assert site.learned().keys() >= set(prefixes), "routes are missing"
        print(f"IPv{version} {source:5}: {seconds:.2f} s, of which {offered:.2f} s until the kernel had them",
              flush=True)
        return seconds


def main():
    arguments = begin(__doc__, versions=some_of([4, 6], "of IP"), sources=some_of(SOURCES), routes=number(100_000))
    print(f"{arguments.routes} routes")
    slowest = max(measure(version, source, arguments.routes)
                  for version in arguments.versions for source in arguments.sources)
    print(f"the goal of {GOAL_SECONDS} s is {'met' if slowest < GOAL_SECONDS else 'missed'}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
