"""How long two gateways take to set up 1,000 IPoIB connections, and what an idle one costs each of them.

    sudo ISTHMUS=build/isthmus /usr/bin/python3 tests/bench/connections.py

Each gateway has one worker, and 1,000 interfaces in connected mode, each in its own partition, with the other gateway
as a static neighbour. A host sends one packet through each, 250 at a time. The time runs from the first packet sent to
the last delivered. The memory is the growth of the heap in use, on the gateway where that is more. It includes the
endpoint, and whatever the set-up itself left behind.

It fails if a packet is lost or does not go by a connection. A missed goal is only reported.
"""
import re
import socket
import statistics
import sys
import tempfile
import time
from pathlib import Path

from command_line import begin

sys.path.append(str(Path(__file__).resolve().parents[1] / "system"))

from harness.environment import CPUS  # noqa: E402
from harness.lab import Lab  # noqa: E402
from harness.network import Network  # noqa: E402
from harness.roce import link_address  # noqa: E402
from harness.waiting import wait_for_value  # noqa: E402

CONNECTIONS, AT_A_TIME, RUNS = 1000, 250, 5
GOAL_SECONDS, GOAL_BYTES = 2, 4096


def link_of(number, station):
    return f"10.{number >> 8}.{number & 0xFF}.{station}"


def destination_of(number):
    return f"198.19.{number >> 8}.{number & 0xFF}"


def configuration(station):
    other = 3 - station
    interfaces = {f"ib{number + 1}": {
        "port": "fabric", "mode": "connected", "max-connections": 2, "pkey": 0x8001 + number, "qpn": 0x1000 + number,
        "link-local": False, "addresses": [f"{link_of(number, station)}/24"],
        "neighbors": {link_of(number, other): "80" + link_address(0x1000 + number, f"192.0.2.{other}")[2:]},
    } for number in range(CONNECTIONS)}
    routes = ([{"to": destination_of(number), "via": link_of(number, other)} for number in range(CONNECTIONS)]
              if station == 1 else [{"to": "198.19.0.0/16", "via": "198.18.2.2"}])
    return {"cpus": {"control": CPUS[-station % len(CPUS)], "workers": [CPUS[(station - 1) % len(CPUS)]]},
            "interfaces": interfaces | {"ib0": None}, "routes": routes}


def heap_bytes(gateway):
    """The sum of glibc's chunks in use. Resident memory shows nothing, as what the configuration took is used again."""
    process = Path(f"/proc/{gateway.process.pid}")
    spans = re.findall(r"^(\w+)-(\w+) .*\[heap\]", (process / "maps").read_text(), re.MULTILINE)
    start, end = int(spans[0][0], 16), int(spans[-1][1], 16)
    with (process / "mem").open("rb") as memory:
        memory.seek(start)
        words = memoryview(memory.read(end - start)).cast("Q")
    total = place = size = 0
    while place < len(words):
        total += size * (words[place + 1] & 1)  # a chunk says whether the one before it is in use
        size = words[place + 1] & ~7
        assert size, "the heap changed while it was read"
        place += size // 8
    return total


def measure():
    with tempfile.TemporaryDirectory() as folder, Lab(Path(folder)) as lab:
        network = Network.back_to_back(lab)
        gateways = [end.configure(configuration(end.number)) for end in network.ends]
        network.start()
        network.far.host.ip("route add local 198.19.0.0/16 dev lo")
        for end in network.ends:
            assert end.host.ping(end.lan_address[4])
        announcements = 2 * 3 * CONNECTIONS
        wait_for_value(lambda: sum(row["tx_packets"] for gateway in gateways
                                   for row in gateway.show("interfaces", type="ipoib")), announcements)
        before = [heap_bytes(gateway) for gateway in gateways]
        with (network.near.host.socket(socket.AF_INET, socket.SOCK_DGRAM) as sender,
              network.far.host.socket(socket.AF_INET, socket.SOCK_DGRAM) as receiver):
            receiver.bind(("", 9))
            receiver.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 20)
            start = time.perf_counter()
            for number in range(CONNECTIONS + AT_A_TIME):
                if number >= AT_A_TIME:
                    receiver.recv(1)
                if number < CONNECTIONS:
                    sender.sendto(b"x", (destination_of(number), 9))
            seconds = time.perf_counter() - start
        each = max(heap_bytes(gateway) - earlier for gateway, earlier in zip(gateways, before)) / CONNECTIONS
        assert len(gateways[1].show("connections", rx_messages=1)) == CONNECTIONS
        print(f"{seconds:.3f} s, {each:.0f} bytes for each connection", flush=True)
        return seconds, each


def main():
    begin(__doc__)
    seconds, each = map(statistics.median, zip(*(measure() for _ in range(RUNS))))
    print(f"median {seconds:.3f} s: the goal of {GOAL_SECONDS} s is {'met' if seconds < GOAL_SECONDS else 'missed'}")
    print(f"median {each:.0f} bytes: the goal of {GOAL_BYTES} is {'met' if each < GOAL_BYTES else 'missed'}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
