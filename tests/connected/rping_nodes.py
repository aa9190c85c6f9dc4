"""Gateways that have nothing but a `roce` port, on one bridge, and `isthmus rping` on them."""
import json

from harness.environment import ISTHMUS, isthmus
from harness.gateway import af_packet
from roce_site import LINKS

PATH_MTU = 1024  # of a link with Ethernet's usual MTU


def make_switch(lab):
    switch = lab.namespace("switch")
    switch.ip("link add switch up type bridge mcast_snooping 0")
    return switch


class Node:
    """It has an entry on each of LINKS, and a server. Its gateway is launched, and may not be ready yet."""

    def __init__(self, lab, switch, station, port=None, *changes):
        self.lab, self.station = lab, station
        namespace = lab.namespace("node")
        switch.connect(f"node{station}", namespace, "fabric")
        switch.ip(f"link set node{station} master switch")
        self.gateway = lab.gateway(namespace, {"ports": {"fabric": {
            "type": "roce", "device": af_packet(0, "fabric"), "rping-server": True,
            "gids": {link.name: link.entry(station) for link in LINKS}}}}, {"ports": {"fabric": port or {}}}, *changes)
        self.gateway.launch()

    def rping(self, address, *options):
        return rping(self.gateway, address, *options)

    def report(self, address, *options):
        """Of a run that succeeds."""
        __tracebackhide__ = True
        result = self.rping(address, "--json", *options)
        assert (result.returncode, result.stderr) == (0, ""), result.stdout
        report = json.loads(result.stdout)["rping"]
        assert report["completed"] == report["count"] and report["error"] is None
        return report


def arguments(gateway, address, *options):
    port = () if "--port" in options else ("--port", "fabric")
    return "rping", address, "--instance", gateway.name, *port, *options


def rping(gateway, address, *options):
    return isthmus(*arguments(gateway, address, *options))


def start_rping(lab, gateway, address, *options):
    """Its standard error is in its output."""
    return lab.background(gateway.namespace, ISTHMUS, *arguments(gateway, address, *options))
