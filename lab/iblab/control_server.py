"""The socket through which lab/control reaches a running lab.

A client sends one line of JSON, and gets lines that each have one of `stdout`, `stderr`, `status` and `error`. The last
two end the answer. Output travels as Latin-1, which keeps every byte.
"""
import json
import os
import select
import signal
import socket
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from iblab.fabric import Fabric
from iblab.guest import Guest
from iblab.waiting import PATIENCE, LabError

_SOCKET_NAME = "control.sock"
_JOIN_STATES = {1: "full", 2: "non-member", 4: "send-only", 8: "send-only-full"}


@contextmanager
def socket_address(folder: Path) -> Iterator[str]:
    """A short name for it, since the folder's own may be longer than a socket's address can be."""
    descriptor = os.open(folder, os.O_PATH | os.O_DIRECTORY)
    try:
        yield f"/proc/self/fd/{descriptor}/{_SOCKET_NAME}"
    finally:
        os.close(descriptor)


def send(connection: socket.socket, **message: object) -> None:
    connection.sendall(json.dumps(message).encode() + b"\n")


def describe_ports(fabric: Fabric) -> str:
    return ", ".join(f"{host} has LID {fabric.port(host).lid} and GID {fabric.port(host).gid}" for host in fabric.hosts)


@contextmanager
def _answering(connection: socket.socket) -> Iterator[None]:
    """Neither a bad request nor a client that has gone may end the lab."""
    with connection, suppress(OSError):
        try:
            yield
        except LabError as error:
            send(connection, error=str(error))
        except (KeyError, TypeError, ValueError) as error:
            send(connection, error=f"the request is malformed: {error!r}")


def _execute(connection: socket.socket, guest: Guest, command: str) -> None:
    with _answering(connection):
        job = guest.start(command)
        try:
            for stdout, stderr in job.follow():
                for stream, output in ("stdout", stdout), ("stderr", stderr):
                    if output:
                        send(connection, **{stream: output.decode("latin-1")})
                if select.select([connection], [], [], 0)[0]:  # the client has hung up
                    return
            send(connection, status=job.returncode)
        finally:
            job.send_signal(signal.SIGKILL)
            job.wait()
            job.remove_files()


class ControlServer:
    """It is made before the fabric, because it is what keeps a second lab out of the folder."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._path = folder / _SOCKET_NAME

    def __enter__(self) -> "ControlServer":
        self._folder.mkdir(parents=True, exist_ok=True)
        with socket_address(self._folder) as address:
            with socket.socket(socket.AF_UNIX) as probe:
                if probe.connect_ex(address) == 0:
                    raise LabError(f"another lab runs in {self._folder}")
            self._path.unlink(missing_ok=True)
            self._listener = socket.socket(socket.AF_UNIX)
            self._listener.bind(address)
        self._path.chmod(0o600)
        self._listener.listen()
        return self

    def __exit__(self, *_: object) -> None:
        self._listener.close()
        self._path.unlink(missing_ok=True)

    def serve_one(self, fabric: Fabric, guests: Mapping[str, Guest], timeout: float) -> None:
        """Operations on the fabric take turns. A guest's command goes on in a thread of its own."""
        if not select.select([self._listener], [], [], timeout)[0]:
            return
        connection, _ = self._listener.accept()
        with _answering(connection):
            connection.settimeout(PATIENCE)
            with connection.makefile("rb") as stream:
                request = json.loads(stream.readline())
            if request["operation"] != "exec":
                send(connection, stdout=_operate(fabric, request))
                send(connection, status=0)
            elif request["guest"] in guests:
                connection.settimeout(None)
                threading.Thread(target=_execute, args=(connection.dup(), guests[request["guest"]], request["command"]),
                                 daemon=True).start()
            else:
                raise LabError(f"there is no guest '{request['guest']}'")


def _operate(fabric: Fabric, request: Mapping[str, Any]) -> str:
    match request["operation"]:
        case "saquery":
            return fabric.saquery(*request["arguments"])
        case "members":
            members = fabric.members(request["mgid"])
            states = {host: members.get(fabric.port(host).gid, 0) for host in fabric.hosts}
            return "".join(f"{host} {','.join(name for bit, name in _JOIN_STATES.items() if state & bit)}\n"
                           for host, state in states.items() if state)
        case "fail-over":
            fabric.fail_over(dict(request["lids"]))
            return f"the manager has LID {fabric.port(fabric.hosts[0]).sm_lid}: {describe_ports(fabric)}\n"
    raise LabError(f"there is no operation '{request['operation']}'")
