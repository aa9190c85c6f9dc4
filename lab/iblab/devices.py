"""The veths and taps that carry the hosts' links."""
import json

from iblab.link import MTU
from iblab.processes import run
from iblab.waiting import wait_until

_TAP_QUEUE_LENGTH = 10000  # an emulated guest reads in fits and starts


def _bring_up(namespace: str, device: str) -> None:
    """With IPv6 off the kernel sends nothing of its own."""
    run(["ip", "netns", "exec", namespace, "tee", f"/proc/sys/net/ipv6/conf/{device}/disable_ipv6"], stdin="1")
    run(["ip", "-n", namespace, "link", "set", "dev", device, "mtu", str(MTU), "up"])


def _has_carrier(namespace: str, device: str) -> bool:
    link, = json.loads(run(["ip", "-n", namespace, "-json", "link", "show", "dev", device]))
    return bool(link["operstate"] == "UP")


def add_veth(namespace: str, device: str, peer_namespace: str, peer: str) -> None:
    run(["ip", "-n", namespace, "link", "add", device, "type", "veth", "peer", "name", peer, "netns", peer_namespace])
    _bring_up(namespace, device)
    _bring_up(peer_namespace, peer)
    wait_until(lambda: _has_carrier(namespace, device) and _has_carrier(peer_namespace, peer), f"{peer} has a carrier")


def add_tap(namespace: str, device: str) -> None:
    run(["ip", "-n", namespace, "tuntap", "add", "dev", device, "mode", "tap"])
    run(["ip", "-n", namespace, "link", "set", "dev", device, "txqueuelen", str(_TAP_QUEUE_LENGTH)])
    _bring_up(namespace, device)


def remove_if_present(namespace: str, device: str) -> None:
    """A veth also goes when the namespace of its other end does, which may be happening right now."""
    run(["ip", "netns", "exec", namespace, "sh", "-c", 'ip link delete dev "$0" || ! ip link show dev "$0"', device])
