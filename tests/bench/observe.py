"""How long a scrape and a `show` take on full tables, and how long they keep the control thread from other work.

    sudo ISTHMUS=build/isthmus /usr/bin/python3 tests/bench/observe.py

The gateway has the routes and neighbours of load.py, and 4096 interfaces. Meanwhile another process pings it, which
the control thread answers. The longest round trip bounds the longest stall.
"""
import re
import signal
import sys
import tempfile
import time
from pathlib import Path

import load
from command_line import begin, number

sys.path.append(str(Path(__file__).resolve().parents[1] / "appliance"))

from clients import http_get, management_client  # noqa: E402
from harness.crowd import CHANGES_TO_SITE  # noqa: E402
from harness.lab import Lab  # noqa: E402
from harness.site import Site  # noqa: E402

INTERFACES = 4096


def show(gateway, topic):
    size = 0
    with management_client(gateway, b'{"show":"%s"}\n' % topic.encode()) as client:
        while piece := client.recv(1 << 20):
            size += len(piece)
    return size


def idle():
    time.sleep(1)
    return 0


def measure(lab, site, name, action):
    ping = lab.background(site.namespace, "ping", "-n", "-i", 0.002, site.host.gateway_address[4], "-q")
    time.sleep(0.2)
    start = time.perf_counter()
    size = action()
    seconds = time.perf_counter() - start
    ping.send_signal(signal.SIGINT)
    longest = re.search(r"= [\d.]+/[\d.]+/([\d.]+)", ping.communicate()[0])[1]
    print(f"{name:16} {size / 2**20:6.1f} MiB in {seconds:6.3f} s, longest round trip {longest} ms, "
          f"{load.mebibytes(site.gateway.process, 'VmRSS'):.0f} MiB resident", flush=True)


def main():
    arguments = begin(__doc__, routes=number(load.ROUTES), neighbors=number(load.NEIGHBORS))
    load.ROUTES, load.NEIGHBORS = arguments.routes, arguments.neighbors
    with tempfile.TemporaryDirectory() as folder, Lab(Path(folder)) as lab:
        site = Site(lab)
        site.namespace.ip("link set lo up", f"link set host address {site.host.mac}",
                          f"address add {site.host.address[4]}/24 dev host")
        site.namespace.sysctl("ipv4/conf/lan/rp_filter", 1)  # or the kernel would answer on the gateway's device too
        vlans = {f"vlan{vlan}": {"port": "lan", "vlan": vlan, "link-local": []} for vlan in range(1, INTERFACES - 1)}
        gateway = site.configure(CHANGES_TO_SITE, {"metrics": {}, "interfaces": vlans})
        load.write_config(gateway.config_path, 4, "flow", load.make_routes(4))
        gateway.start()
        measure(lab, site, "nothing", idle)
        measure(lab, site, "scrape", lambda: len(http_get(site.namespace)[1]))
        for topic in "interfaces", "multicast", "neighbors", "routes":
            measure(lab, site, f"show {topic}", lambda: show(gateway, topic))
    return 0


if __name__ == "__main__":
    sys.exit(main())
