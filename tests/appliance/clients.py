"""Clients of a gateway's sockets, for tests that need more than the commands do."""
import http.client
import os
import re
import resource
import select
import socket
from contextlib import contextmanager

from harness.waiting import PATIENCE

METRICS_PORT = 9478


def management_client(gateway, sent=b""):
    client = socket.socket(socket.AF_UNIX)
    client.connect(str(gateway.socket_path))  # with a timeout it would not wait for room in the backlog
    client.settimeout(PATIENCE)
    client.sendall(sent)
    return client


def http_client(namespace, sent=b"", address="127.0.0.1", port=METRICS_PORT, buffer_size=None):
    client = namespace.socket(socket.AF_INET6 if ":" in address else socket.AF_INET)
    try:
        if buffer_size:
            client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, buffer_size)
        client.connect((address, port))
        client.sendall(sent)
    except OSError:
        client.close()
        raise
    return client


def http_get(namespace, path="/metrics", **where):
    """The status and the body."""
    with http_client(namespace, f"GET {path} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode(), **where) as client:
        with http.client.HTTPResponse(client) as response:
            response.begin()
            return response.status, response.read().decode()


class Metrics:
    def __init__(self, text):
        self.text = text
        self.families = dict(re.findall(r"^# TYPE (\w+) (\w+)$", text, re.M))
        self.series = {(name, frozenset(re.findall(r'(\w+)="(.*?)"', labels))): float(value)
                       for name, labels, value in re.findall(r"^(\w+)({.*})? (\S+)$", text, re.M)}

    def __call__(self, name, /, **labels):
        """The value of the one series that has these labels."""
        [value] = [value for (seen, its_labels), value in self.series.items()
                   if seen == name and labels.items() <= its_labels]
        return value

    def __sub__(self, earlier):
        return lambda name, /, **labels: self(name, **labels) - earlier(name, **labels)

    def values(self, name, label):
        return {dict(labels)[label]: value for (seen, labels), value in self.series.items() if seen == name}


def scrape(gateway):
    status, body = http_get(gateway.namespace)
    assert status == 200
    return Metrics(body)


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
