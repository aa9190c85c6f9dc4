"""What programs on a Linux host do with multicast."""
import itertools
import select
import socket
import struct

from harness.packets import version_of
from harness.waiting import wait_until

PORT = 5001
MCAST_JOIN_GROUP, MCAST_JOIN_SOURCE_GROUP = 42, 46
IP_MTU_DISCOVER, IP_PMTUDISC_DONT = 10, 0
FAMILIES = {4: socket.AF_INET, 6: socket.AF_INET6}
LEVELS = {4: socket.IPPROTO_IP, 6: socket.IPPROTO_IPV6}

_serial = itertools.count()


def _storage(address):
    version = version_of(address)
    padding = bytes(2 if version == 4 else 6)
    packed = socket.inet_pton(FAMILIES[version], address)
    return (struct.pack("H", FAMILIES[version]) + padding + packed).ljust(128, b"\0")


def join_request(index, group, source=None):
    return struct.pack("I4x", index) + _storage(group) + (_storage(source) if source else b"")


def listen(host, group, source=None):
    """A socket that has joined on `eth0`. Closing it leaves."""
    version = version_of(group)
    listener = host.socket(FAMILIES[version], socket.SOCK_DGRAM)
    listener.bind((group, PORT))
    request = join_request(host.link("eth0")["ifindex"], group, source)
    listener.setsockopt(LEVELS[version], MCAST_JOIN_SOURCE_GROUP if source else MCAST_JOIN_GROUP, request)
    return listener


def send(host, group, count=1, size=0):
    """Returns the messages, which are like no others."""
    version = version_of(group)
    messages = [(b"%d." % next(_serial)).ljust(size, b"x") for _ in range(count)]
    with host.socket(FAMILIES[version], socket.SOCK_DGRAM) as sender:
        sender.setsockopt(LEVELS[version], socket.IP_MULTICAST_TTL if version == 4 else socket.IPV6_MULTICAST_HOPS, 64)
        sender.setsockopt(socket.IPPROTO_IP, IP_MTU_DISCOVER, IP_PMTUDISC_DONT)
        for message in messages:
            sender.sendto(message, (group, PORT))
    return messages


def wait_until_heard(host, group, listener, size=0):
    """Sends until something arrives, and leaves nothing on the way."""
    wait_until(lambda: send(host, group, size=size) and select.select([listener], [], [], 0.02)[0], f"{group} is heard")
    [last] = send(host, group, size=size)
    while listener.recv(1 << 16) != last:
        pass


def assert_each_arrives_once(host, group, listener, count=20):
    __tracebackhide__ = True
    messages = send(host, group, count)
    assert [listener.recv(1 << 16) for _ in messages] == messages
    [last] = send(host, group)
    assert listener.recv(1 << 16) == last
