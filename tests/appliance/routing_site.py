"""The usual site with host interfaces and a mirrored table, as in configs/bgp-gateway.yaml, and BIRD beside it."""
import json

from harness.environment import ROOT, run, unique_name
from harness.packets import forwarded
from harness.site import Site, lan_addresses, with_prefix
from harness.waiting import wait_until

TABLE = 100


class RoutingSite(Site):
    """The scripted routers .11 and .12 are on the LAN. The gateway's namespace is `the machine`."""

    def __init__(self, lab):
        super().__init__(lab)
        self.namespace.sysctl("ipv6/conf/default/disable_ipv6", 0)
        self.namespace.ip("link set lo up")
        self._name_routers()

    def _name_routers(self):
        self.routers = {number: self.host.but(address=lan_addresses(number), mac=f"02:00:00:00:0b:{number}")
                        for number in (11, 12)}

    def configure(self, *changes):
        neighbors = {address: router.mac for router in self.routers.values() for address in router.address.values()}
        eth0 = {"host-interface": "gw-eth0", "link-local": "fe80::1",
                "neighbors": neighbors | {"fe80::11": self.routers[11].mac}}
        return super().configure({"vrfs": {"default": {"kernel-table": TABLE}},
                                  "interfaces": {"eth0": eth0, "ib0": {"host-interface": "gw-ib0"}}}, *changes)

    def put_linux_on_lan(self):
        """A namespace takes the scripted host's place, with the addresses .2 and .3."""
        linux = self.lab.namespace("linux")
        self.namespace.ip(f"link set host address {self.host.mac}", f"link set host netns {linux.name}")
        linux.configure("host", [with_prefix(each) for number in (2, 3) for each in lan_addresses(number).values()])
        self.host = self.host.but(wire=self.lab.wire(linux, "host"))
        self._name_routers()
        return linux

    def route(self, *commands):
        """Each is what follows `ip route`, such as "add 10.0.0.0/8 via 198.51.100.11"."""
        self.namespace.ip(*("route {} table {} {}".format(verb, TABLE, rest)
                            for verb, rest in (command.split(" ", 1) for command in commands)))

    def learned(self, **wanted):
        """The next hops of the learned routes that are in use, by prefix."""
        return {row["to"]: sorted(hop["via"] or hop["interface"] for hop in row["next_hops"])
                for row in self.gateway.show("routes", type="learned", active=True, **wanted)}

    def router_for(self, destination, port=40000):
        """The number of the router that gets a packet from the fabric."""
        packet = self.node.udp(destination, port=port)
        self.node.send(packet)
        expected = forwarded(packet)
        mac = self.host.wire.take(lambda frame: frame.payload == expected and frame.destination, packet.summary())
        return next(number for number, router in self.routers.items() if router.mac == mac)

    def device(self, name):
        """What `ip address` says of it, or None."""
        return next((each for each in json.loads(self.namespace.run("ip", "-json", "address").stdout)
                     if each["ifname"] == name), None)


def many_prefixes(count, version=4):
    """In rising order."""
    return [f"{20 + (n >> 16)}.{n >> 8 & 255}.{n & 255}.0/24" if version == 4
            else f"3fff:{1 + (n >> 15):x}:{1 + n % 32768:x}::/48" for n in range(count)]


class Bird:
    def __init__(self, lab, namespace, config):
        base = lab.folder / unique_name("bird")
        base.with_suffix(".conf").write_text(config)
        self._socket = base.with_suffix(".ctl")
        # From its folder, because the path of a socket must be short.
        lab.background(namespace, "env", "-C", lab.folder, "bird", "-f", "-c", base.with_suffix(".conf"), "-s",
                       self._socket.name)
        wait_until(lambda: "up and running" in self.ask("show status", check=False), "BIRD is running")

    def ask(self, command, check=True):
        return run("env", "-C", self._socket.parent, "birdc", "-s", self._socket.name, command, check=check).stdout

    def prefixes(self, source):
        lines = self.ask(f"show route where source = {source}").splitlines()
        return {line.split()[0] for line in lines if line[:1].isdigit()}

    @classmethod
    def of_gateway(cls, site):
        return cls(site.lab, site.namespace, (ROOT / "configs/bgp-gateway.bird.conf").read_text())

    @classmethod
    def of_router(cls, site, linux, number, prefixes):
        """It speaks from .2 or .3, and names .11 or .12 as the next hop of the protocols `offer4` and `offer6`."""
        config = f"router id {lan_addresses(number)[4]};\nprotocol device {{}}\n"
        for version, address in lan_addresses(number).items():
            routes = "".join(f"route {prefix} blackhole;\n" for prefix in prefixes if (":" in prefix) == (version == 6))
            config += f"""
                protocol static offer{version} {{ disabled; ipv{version}; {routes} }}
                protocol bgp {{
                    local {address} as 64500; neighbor {lan_addresses(1)[version]} as 64512; strict bind yes;
                    connect delay time 1; connect retry time 1; error wait time 1, 1;
                    ipv{version} {{
                        import all; export where source = RTS_STATIC;
                        next hop address {lan_addresses(number + 9)[version]};
                    }};
                }}"""
        return cls(site.lab, linux, config)

    def wait_for_sessions(self):
        wait_until(lambda: self.ask("show protocols").count("Established") == 2, "both BGP sessions are established")
