"""Runs an InfiniBand fabric, managed by OpenSM, until SIGTERM or SIGINT."""
import argparse
import signal
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from iblab.fabric import DEFAULT_PARTITIONS, Fabric
from iblab.waiting import LabError

HEALTH_CHECK_INTERVAL = 1


class Wiring(NamedTuple):
    host: str
    namespace: str
    device: str


def parse_wiring(text: str) -> Wiring:
    host, _, place = text.partition("=")
    namespace, _, device = place.partition(":")
    if not (host and namespace and device):
        raise argparse.ArgumentTypeError(f"'{text}' is not NAME=NAMESPACE:DEVICE")
    return Wiring(host, namespace, device)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="lab/run", description=__doc__)
    parser.add_argument("--host", type=parse_wiring, action="append", required=True, metavar="NAME=NAMESPACE:DEVICE",
                        help="a host, whose link is a new veth in an existing network namespace; may be repeated")
    parser.add_argument("--partitions", type=Path, metavar="FILE",
                        help="OpenSM's partition file, in which {NAME} stands for that host's port GUID")
    parser.add_argument("--capture", type=Path, metavar="FILE", help="write every packet here, for Wireshark")
    parser.add_argument("--folder", type=Path, help="keep the logs here, and not in a temporary folder")
    return parser.parse_args()


def run(arguments: argparse.Namespace) -> None:
    partitions = arguments.partitions.read_text() if arguments.partitions else DEFAULT_PARTITIONS
    with ExitStack() as stack:
        folder = arguments.folder or stack.enter_context(tempfile.TemporaryDirectory(prefix="iblab-"))
        hosts = [wiring.host for wiring in arguments.host]
        fabric = stack.enter_context(Fabric(folder, hosts, partitions, arguments.capture))
        for wiring in arguments.host:
            fabric.connect(*wiring)
        ports = (f"{host} has LID {fabric.port(host).lid} and GID {fabric.port(host).gid}" for host in hosts)
        print(f"fabric ready in namespace {fabric.namespace}: {', '.join(ports)}", flush=True)
        while True:
            time.sleep(HEALTH_CHECK_INTERVAL)
            fabric.check_health()


def interrupt_once(*_: object) -> None:
    """A second signal must not cut the cleaning up short."""
    for number in signal.SIGINT, signal.SIGTERM:
        signal.signal(number, signal.SIG_IGN)
    raise KeyboardInterrupt


def main() -> None:
    for number in signal.SIGINT, signal.SIGTERM:
        signal.signal(number, interrupt_once)
    try:
        run(parse_arguments())
    except KeyboardInterrupt:
        pass
    except (LabError, OSError) as error:
        sys.exit(f"lab/run: {error}")


if __name__ == "__main__":
    main()
