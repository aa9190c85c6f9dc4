"""A gateway shares its addresses with Debian's keepalived, which runs an instance for each IP version."""
import json
import subprocess
from signal import SIGKILL

import pytest

from failover_pair import (ID, MAIN, ON_LAN, VIRTUAL_LINK_LOCAL, VIRTUAL_MAC, Lan, drain, group, neighbor_on,
                           wait_for_states)
from harness.environment import require_tool
from harness.gateway import merge
from harness.packets import VERSIONS
from harness.site import lan_addresses, with_prefix
from harness.waiting import PATIENCE, wait_for_value

ADVERTISED = {4: [ON_LAN[4]], 6: [VIRTUAL_LINK_LOCAL, ON_LAN[6]]}
ALL = {*ADVERTISED[4], *ADVERTISED[6]}


class Keepalived:
    def __init__(self, lab, lan, priority, uses_virtual_mac):
        require_tool("keepalived")
        self.namespace = lab.namespace("keepalived")
        lan.plug("keepalived", self.namespace, "eth0")
        self.namespace.configure("eth0", map(with_prefix, lan_addresses(12).values()))
        self.namespace.sysctl("ipv6/conf/default/disable_ipv6", 0)
        config, self._log = lab.folder / "keepalived.conf", lab.folder / "keepalived.log"
        config.write_text("global_defs {\n vrrp_version 3\n}\nvrrp_sync_group main {\n group {\n v4\n v6\n }\n}\n"
                          + "".join(self._instance(version, priority, uses_virtual_mac) for version in VERSIONS))
        with self._log.open("w") as log:
            self.process = subprocess.Popen(
                self.namespace.command("keepalived", "--vrrp", "--dont-fork", "--dont-respawn", "--log-console",
                                       "--no-syslog", "--use-file", config, "--pid", lab.folder / "parent.pid",
                                       "--vrrp_pid", lab.folder / "vrrp.pid"), stdout=log, stderr=log)
        lab.callback(self.stop)

    @staticmethod
    def _instance(version, priority, uses_virtual_mac):
        lines = [f"vrrp_instance v{version} {{", "interface eth0", f"virtual_router_id {ID}", f"priority {priority}",
                 "advert_int 0.2", *(["use_vmac"] if uses_virtual_mac else []),
                 "virtual_ipaddress {", *map(with_prefix, ADVERTISED[version]), "}", "}"]
        return "\n".join(lines) + "\n"

    def stop(self):
        self.process.terminate()
        try:
            self.process.wait(PATIENCE)
        finally:
            self.process.send_signal(SIGKILL)

    def wait_until_it_holds(self, expected):
        __tracebackhide__ = True
        wait_for_value(lambda: ALL & {address["local"] for link in json.loads(self.namespace.run(
            "ip", "-json", "address").stdout) for address in link["addr_info"]}, expected)

    def complaints(self):
        """About our advertisements."""
        return [line for line in self._log.read_text().splitlines()
                if any(word in line.lower() for word in ("invalid", "mismatch", "not present", "expected", "bogus"))]


def assert_answered(host):
    __tracebackhide__ = True
    for address in *ON_LAN.values(), f"{VIRTUAL_LINK_LOCAL}%eth0":
        assert host.ping(address), address


@pytest.mark.parametrize("uses_virtual_mac", [True, False], ids=["virtual-mac", "own-mac"])
def test_they_take_turns(lab, uses_virtual_mac):
    lan = Lan(lab)
    gateway = lan.gateway("gateway", 11, merge(MAIN, group(priority=200, addresses={"ib0": None})))
    gateway.launch()
    keepalived = Keepalived(lab, lan, 100, uses_virtual_mac)

    def assert_gateway_is_master():
        wait_for_states((gateway, "master"))
        keepalived.wait_until_it_holds(set())
        for version in VERSIONS:
            wait_for_value(lambda: lan.host.ping(ON_LAN[version], "-W", 0.5) and neighbor_on(lan.host, ON_LAN[version]),
                           VIRTUAL_MAC[version])

    def assert_keepalived_is_master(state):
        keepalived.wait_until_it_holds(ALL)
        wait_for_value(lambda: len(gateway.show("failover", state=state, master=lan_addresses(12)[4], problem=None)), 1)
        assert_answered(lan.host)

    gateway.wait_until_up()
    assert_gateway_is_master()
    assert drain(gateway).returncode == 0
    assert_keepalived_is_master("drained")
    drain(gateway, "--undo")
    assert_gateway_is_master()
    gateway.kill()
    keepalived.wait_until_it_holds(ALL)
    assert_answered(lan.host)

    gateway.edit(group(priority=50))
    gateway.start()
    assert_keepalived_is_master("backup")
    keepalived.stop()
    assert_gateway_is_master()
    assert keepalived.complaints() == []
    assert [reason for reason in gateway.drops() if reason.startswith("vrrp")] == []
