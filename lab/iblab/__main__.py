"""Runs an InfiniBand fabric, managed by OpenSM, until SIGTERM, SIGINT or SIGHUP."""
import argparse
import signal
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from iblab.control_server import ControlServer, describe_ports
from iblab.fabric import DEFAULT_PARTITIONS, Fabric
from iblab.guest import Guest
from iblab.waiting import LabError

HEALTH_CHECK_INTERVAL = 1
ENDING_SIGNALS = signal.SIGHUP, signal.SIGINT, signal.SIGTERM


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
    parser.add_argument("--host", type=parse_wiring, action="append", default=[], metavar="NAME=NAMESPACE:DEVICE",
                        help="a host, whose link is a new veth in an existing network namespace; may be repeated")
    parser.add_argument("--guest", action="append", default=[], metavar="NAME",
                        help="a host that is Linux in QEMU, with stock ib_ipoib; may be repeated")
    parser.add_argument("--partitions", type=Path, metavar="FILE",
                        help="OpenSM's partition file, in which {NAME} stands for that host's port GUID")
    parser.add_argument("--capture", type=Path, metavar="FILE", help="write every packet here, for Wireshark")
    parser.add_argument("--folder", type=Path,
                        help="keep the logs and lab/control's socket here, not in a temporary folder")
    arguments = parser.parse_args()
    if not (arguments.host or arguments.guest):
        parser.error("give at least one --host or --guest")
    return arguments


def run(arguments: argparse.Namespace) -> None:
    partitions = arguments.partitions.read_text() if arguments.partitions else DEFAULT_PARTITIONS
    with ExitStack() as stack:
        folder = arguments.folder or Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="iblab-")))
        server = stack.enter_context(ControlServer(folder))
        hosts = [wiring.host for wiring in arguments.host] + arguments.guest
        fabric = stack.enter_context(Fabric(folder, hosts, partitions, arguments.capture))
        for wiring in arguments.host:
            fabric.connect(*wiring)
        guests = {name: stack.enter_context(Guest(folder, fabric.namespace, fabric.tap(name), name=name))
                  for name in arguments.guest}
        print(f"fabric ready in namespace {fabric.namespace}: {describe_ports(fabric)}; folder {folder}", flush=True)
        while True:
            server.serve_one(fabric, guests, HEALTH_CHECK_INTERVAL)
            fabric.check_health()
            for guest in guests.values():
                guest.check_health()


def interrupt_once(*_: object) -> None:
    """A second signal must not cut the cleaning up short."""
    for number in ENDING_SIGNALS:
        signal.signal(number, signal.SIG_IGN)
    raise KeyboardInterrupt


def main() -> None:
    for number in ENDING_SIGNALS:
        signal.signal(number, interrupt_once)
    try:
        run(parse_arguments())
    except KeyboardInterrupt:
        pass
    except (LabError, OSError) as error:
        sys.exit(f"lab/run: {error}")


if __name__ == "__main__":
    main()
