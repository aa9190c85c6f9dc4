"""The site of linux_site.py, with the gateway inside a second guest, on that guest's adapter.

The kernel of the gateway's machine has its own `ib0` on the same port, as station 3.
"""
from collections import Counter
from contextlib import contextmanager

from guest_gateway import MEMORY_MIB, GuestGateway, add_nic, hide_unused_drivers
from harness.waiting import wait_for_value, wait_until
from iblab.guest import Guest
from iblab.guest_adapter import DEVICE
from linux_site import IB0, IPOIB_LINKS, LAN, LinuxSite, configuration, qpn_in

KERNEL_ADDRESS = "198.18.3.3"
HUGEPAGES = 536  # an emulated CPU takes ten seconds to fault the same memory in by small pages
MACHINE_MIB = MEMORY_MIB + 256  # the hugepages are of no use to anything else
ON_THE_ADAPTER = {"hugepages": True,
                  "ports": {"fabric": {"type": "verbs", "device": DEVICE}},
                  "interfaces": {link.name: {"qpn": None} for link in IPOIB_LINKS}}
LIVE_OBJECTS = [f"live_user_{kind}" for kind in ("ahs", "cqs", "qps", "mrs", "attachments")]


class InfinibandSite(LinuxSite):
    def wire_gateway(self):
        nics = {lan.name: add_nic(host, "eth0", f"02:00:00:00:{lan.number:02x}:01", lan.mtu)
                for lan, host in self.hosts.items()}
        # The guest's own devices are called eth0 and so on until they are renamed.
        self.machine = self.lab.enter_context(Guest(
            self.lab.folder, self.fabric.namespace, self.fabric.tap("gateway"), name="machine",
            memory_mib=MACHINE_MIB, ethernet={f"to-{name}": nic for name, nic in nics.items()}))
        self.adapter = self.machine.adapter
        hide_unused_drivers(self.machine)
        self.machine.run(f"echo {HUGEPAGES} >/proc/sys/vm/nr_hugepages")

    def make_gateway(self, *changes):
        base = configuration()
        for lan in self.hosts:
            port = base["ports"][lan.name]
            port["device"] = port["device"].replace(f"iface={lan.name}", f"iface=to-{lan.name}")
        return GuestGateway(self.lab, self.machine, base, ON_THE_ADAPTER, *changes)

    def port(self):
        return self.gateway.row("ports", name="fabric")

    def interface(self, link=IB0):
        return self.gateway.row("interfaces", name=link.name)

    def live_objects(self):
        counters = self.machine.counters()
        return Counter({name: counters[name] for name in LIVE_OBJECTS if counters[name]})

    def buffers_in_use(self):
        return {row["name"]: row["buffers_in_use"] for row in self.gateway.show("ports")}

    def wait_for_problem(self, words, link=IB0):
        __tracebackhide__ = True
        wait_until(lambda: words in (self.interface(link)["problem"] or ""), f"{link.name} is down with '{words}'")

    def wait_for_warning(self, words):
        __tracebackhide__ = True
        wait_until(lambda: any("warning" in line and words in line for line in self.gateway.log.splitlines()),
                   f"the log warns of '{words}'")

    def wait_until_forwarding(self, links=(IB0,)):
        __tracebackhide__ = True
        self.gateway.wait_until_up()
        for link in links:
            for version in link.versions:
                self.wait_until_answered(LAN, link, version)

    def assert_no_buffer_is_lost(self):
        """At rest only the receive queues hold any. Each may lack less than one chain."""
        __tracebackhide__ = True
        port = self.port()
        full = port["rx_queues"] * port["adapter"]["queue_depth"]
        wait_for_value(lambda: {name: count for name, count in self.buffers_in_use().items()
                                if name != "fabric" and count}, {})
        wait_until(lambda: full - 32 * port["rx_queues"] < self.buffers_in_use()["fabric"] <= full,
                   f"only the {full} receive buffers are in use")

    def wait_until_guest_knows_qpn(self):
        qpn = self.interface()["qpn"]
        wait_until(lambda: qpn_in(self.guest.run(f"ip neighbor show {IB0.gateway[4]}").stdout.split()[4]) == qpn,
                   "the guest has heard the gateway's announcement")

    @contextmanager
    def restarted(self, *changes):
        self.restart_gateway(*changes)
        yield
        self.restart_gateway()

    @contextmanager
    def kernel_interface(self):
        self.machine.bring_up(f"{KERNEL_ADDRESS}/24")
        try:
            yield
        finally:
            self.machine.run("ip address flush dev ib0; ip link set ib0 down")
