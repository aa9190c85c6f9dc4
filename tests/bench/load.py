"""How long a gateway takes to load 1,000,000 routes and 48,000 IPoIB neighbours, and how much memory.

    sudo ISTHMUS=build/isthmus /usr/bin/python3 tests/bench/load.py

Each neighbour has an underlay neighbour of its own on a `roce` port. The routes stand in random order, and lead
through all of the neighbours. The time runs from starting `isthmus run` until a packet arrives by the last route.
There are no hugepages, so the memory includes the packet buffers.

The flow form is then reloaded, with one route changed and with all.

It fails if that packet does not arrive. A missed goal is only reported.
"""
import json
import random
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from ipaddress import ip_address
from pathlib import Path

import yaml

from command_line import begin, some_of

sys.path.append(str(Path(__file__).resolve().parents[1] / "system"))

from harness import roce  # noqa: E402
from harness.crowd import FIRST_ADDRESS, FIRST_GID, GATEWAY_ADDRESS, GATEWAY_GID, CHANGES_TO_SITE, mac_of  # noqa: E402
from harness.lab import Lab  # noqa: E402
from harness.site import Site  # noqa: E402

ROUTES, NEIGHBORS = 1_000_000, 48_000
GOAL_SECONDS, GOAL_MIB = 10, 1024
# What stands before the routes, each of them, what stands between them, and the end of the file.
FORMS = {
    "block": ("routes:\n", "- to: {}\n  via: {}\n", "", ""),
    "flow": ("routes:\n", "- {{to: {}, via: {}}}\n", "", ""),
    "json": (', "routes": [', '{{"to": "{}", "via": "{}"}}', ", ", "]}"),
}


def neighbor_address(version, number):
    return str(ip_address(FIRST_ADDRESS + number)) if version == 4 else f"2001:db8:f::{0x100 + number:x}"


def make_routes(version):
    """Pairs of a prefix and a next hop."""
    vias = [neighbor_address(version, number) for number in range(NEIGHBORS)]
    numbers = random.Random(1).sample(range(11 << 16, 127 << 16), ROUTES)
    prefixes = (f"{n >> 16}.{n >> 8 & 255}.{n & 255}.0/24" if version == 4
                else f"3fff:{n >> 15:x}:{n % 32768 + 1:x}::/48" for n in numbers)
    return [(prefix, vias[index % NEIGHBORS]) for index, prefix in enumerate(prefixes)]


def write_config(path, version, form, routes):
    """Adds the neighbours and the routes to what the file has."""
    config = yaml.safe_load(path.read_text())
    gids = [str(ip_address(FIRST_GID + number)) for number in range(NEIGHBORS)]
    config["ports"]["fabric"]["gids"]["main"]["neighbors"] = {gid: mac_of(n).hex(":") for n, gid in enumerate(gids)}
    config["interfaces"]["ib0"] |= {
        "addresses": [f"{GATEWAY_ADDRESS}/14", "2001:db8:f::1/64"],
        "neighbors": {neighbor_address(version, n): roce.link_address(0x49, gid) for n, gid in enumerate(gids)}}
    head = json.dumps(config)[:-1] if form == "json" else yaml.dump(config, Dumper=yaml.CSafeDumper, sort_keys=False)
    opening, route, separator, end = FORMS[form]
    path.write_text(head + opening + separator.join(route.format(*pair) for pair in routes) + end)


def mebibytes(process, field):
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(status.split(f"{field}:")[1].split()[0]) / 1024


def time_reload(site, what):
    """Meanwhile the control thread is pinged, to see for how long it is ever away."""
    longest, start = 0, time.perf_counter()
    with ThreadPoolExecutor(1) as background:
        reload = background.submit(site.gateway.ask_to_reload)
        while not reload.done():
            sent = time.perf_counter()
            site.host.ping()
            longest = max(longest, time.perf_counter() - sent)
    assert reload.result().returncode == 0, reload.result().stderr
    print(f"  reload of {what}: {time.perf_counter() - start:.2f} s, the slowest ping {1000 * longest:.0f} ms, "
          f"{mebibytes(site.gateway.process, 'VmHWM'):.0f} MiB at the peak", flush=True)


def measure(version, form, routes, reloads):
    """Prints one run, and returns whether it met the goals."""
    with tempfile.TemporaryDirectory() as folder, Lab(Path(folder)) as lab:
        site = Site(lab)
        gateway = site.configure(CHANGES_TO_SITE)
        write_config(gateway.config_path, version, form, routes)
        last = (ROUTES - 1) % NEIGHBORS
        receiver = site.node.but(gid=str(ip_address(FIRST_GID + last)), mac=mac_of(last).hex(":"),
                                 gateway_gid=GATEWAY_GID)
        packet = site.host.udp(str(ip_address(routes[-1][0].split("/")[0]) + 1))

        start = time.perf_counter()
        gateway.launch()
        with site.host.wire.repeating(site.host.frame(packet), seconds_apart=0.01):
            receiver.expect_forwarded(packet)
            seconds = time.perf_counter() - start

        gateway.wait_until_ready()
        peak, resident = (mebibytes(gateway.process, field) for field in ("VmHWM", "VmRSS"))
        print(f"IPv{version} {form:5} {gateway.config_path.stat().st_size / 2**20:.0f} MiB of text: {seconds:.2f} s, "
              f"{peak:.0f} MiB at the peak, {resident:.0f} MiB afterwards", flush=True)
        for what, count in [("one route", 1), ("every route", ROUTES)] if reloads else []:
            moved = [(prefix, routes[index - 1][1]) for index, (prefix, _) in enumerate(routes[:count])]
            gateway.edit()
            write_config(gateway.config_path, version, form, moved + routes[count:])
            time_reload(site, what)
        return seconds < GOAL_SECONDS and peak < GOAL_MIB


def main():
    arguments = begin(__doc__, versions=some_of([4, 6], "of IP"), forms=some_of(FORMS, "of the file"))
    print(f"{ROUTES} routes through {NEIGHBORS} IPoIB neighbours")
    met = []
    for version in arguments.versions:
        routes = make_routes(version)
        met += [measure(version, form, routes, reloads=form == "flow") for form in arguments.forms]
    print(f"the goals of {GOAL_SECONDS} s and {GOAL_MIB} MiB are {'met' if all(met) else 'missed'}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
