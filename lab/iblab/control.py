"""Works on the lab that `lab/run --folder FOLDER` runs."""
import argparse
import json
import shlex
import signal
import socket
import sys
from ipaddress import IPv6Address
from pathlib import Path

from iblab.control_server import send, socket_address
from iblab.waiting import LabError


def parse_lid(text: str) -> tuple[str, int]:
    host, _, lid = text.partition("=")
    if not (host and lid.isdecimal()):
        raise argparse.ArgumentTypeError(f"'{text}' is not NAME=LID")
    return host, int(lid)


def parse_mgid(text: str) -> str:
    try:
        if IPv6Address(text).is_multicast:
            return text
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"'{text}' is not an MGID")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="lab/control", description=__doc__)
    parser.add_argument("folder", type=Path, metavar="FOLDER")
    operations = parser.add_subparsers(dest="operation", required=True)

    execute = operations.add_parser("exec", help="run a program in a guest, and end with its status")
    execute.add_argument("guest", metavar="GUEST")
    execute.add_argument("command", nargs=argparse.REMAINDER, metavar="PROGRAM [ARGUMENT...]")
    # With no option prefix of its own, it leaves every option to saquery.
    saquery = operations.add_parser("saquery", help="run saquery on the master's port", prefix_chars="\0",
                                    add_help=False)
    saquery.add_argument("arguments", nargs="*")
    members = operations.add_parser("members", help="list a group's members, as saquery gets them from the SA")
    members.add_argument("mgid", type=parse_mgid, metavar="MGID")
    fail_over = operations.add_parser("fail-over", help="kill the master, and have a second OpenSM take over")
    fail_over.add_argument("lids", type=parse_lid, nargs="*", metavar="NAME=LID", help="a new LID for that host")

    arguments = parser.parse_args()
    if arguments.operation == "exec":
        if not arguments.command:
            execute.error("a program is required")
        arguments.command = shlex.join(arguments.command)
    return arguments


def ask(folder: Path, **request: object) -> int:
    with socket.socket(socket.AF_UNIX) as connection:
        try:
            with socket_address(folder) as address:
                connection.connect(address)
        except OSError as error:
            raise LabError(f"cannot reach a lab in {folder}: {error.strerror}") from None
        send(connection, **request)
        for line in connection.makefile("rb"):
            (kind, value), = json.loads(line).items()
            if kind == "status":
                return int(value)
            if kind == "error":
                raise LabError(value)
            stream = sys.stdout.buffer if kind == "stdout" else sys.stderr.buffer
            stream.write(value.encode("latin-1"))
            stream.flush()
    raise LabError("the lab has ended")


def main() -> None:
    for number in signal.SIGINT, signal.SIGPIPE:
        signal.signal(number, signal.SIG_DFL)
    try:
        sys.exit(ask(**vars(parse_arguments())))
    except (LabError, OSError) as error:
        sys.exit(f"lab/control: {error}")


if __name__ == "__main__":
    main()
