"""Clients of a gateway's sockets, for tests that need more than the commands do."""
import os
import resource
import select
import socket
from contextlib import contextmanager

from harness.waiting import PATIENCE


def management_client(gateway, sent=b""):
    client = socket.socket(socket.AF_UNIX)
    client.connect(str(gateway.socket_path))  # with a timeout it would not wait for room in the backlog
    client.settimeout(PATIENCE)
    client.sendall(sent)
    return client


def read_all(client):
    """A server that hangs up with input unread causes a reset."""
    received = bytearray()
    try:
        while piece := client.recv(1 << 16):
            received += piece
    except ConnectionResetError:
        pass
    return bytes(received)


def is_dropped(client):
    """Tells without reading."""
    poll = select.poll()
    poll.register(client, select.POLLRDHUP)
    return bool(poll.poll(0))


def trickle(client):
    """Sends one more byte, and tells whether the client has been dropped."""
    try:
        client.send(b"x")
    except ConnectionError:
        return True
    return is_dropped(client)


def descriptors(gateway):
    return {int(name) for name in os.listdir(f"/proc/{gateway.process.pid}/fd")}


@contextmanager
def out_of_descriptors(gateway):
    pid = gateway.process.pid
    usual = resource.prlimit(pid, resource.RLIMIT_NOFILE)
    resource.prlimit(pid, resource.RLIMIT_NOFILE, (3, usual[1]))
    try:
        yield
    finally:
        resource.prlimit(pid, resource.RLIMIT_NOFILE, usual)
