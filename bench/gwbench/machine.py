"""What the figures were taken on."""
import dataclasses
import os
import platform
import re
from pathlib import Path

from gwbench import devices, ovs
from gwbench.bench import Bench, Record


def _first(pattern: str, text: str) -> str | None:
    found = re.search(pattern, text, re.MULTILINE)
    return found[1].strip() if found else None


def _versions(bench: Bench) -> Record:
    run, options = bench.session.run, bench.options
    versions = {"isthmus": _first(r"(\d\S*)", run([options.isthmus, "--version"])),
                "dpdk": _first(r"'DPDK (\S+)'", run(["sh", "-c", "dpdk-testpmd -v --help || true"])),
                "ovs": None, "iperf3": None}
    if "compare" in options.parts and "ovs" in options.rivals:
        versions["ovs"] = _first(r"vSwitch\) (\S+)", run([ovs.SWITCH, "--version"]))
    if "tcp" in options.parts:
        versions["iperf3"] = _first(r"iperf (\S+)", run(["iperf3", "--version"]))
    return versions


def describe(bench: Bench) -> Record:
    options = bench.options
    processors = Path("/proc/cpuinfo").read_text()
    rig = {"generator": options.generator_ports, "gateway": options.gateway_ports, "fabric": options.fabric_ports}
    return {
        "cpu": _first(r"^model name\s*:(.*)", processors) or platform.machine(),
        "cpu_count": os.cpu_count(),
        "virtual": " hypervisor" in processors,
        "memory_mib": os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") >> 20,
        "system": platform.freedesktop_os_release().get("PRETTY_NAME"),
        "kernel": platform.release(),
        "load_average": os.getloadavg()[0],
        "placement": dataclasses.asdict(bench.cpus),
        "ports": [{"role": role, "device": device, "driver": devices.driver_of(device)}
                  for role, ports in rig.items() for device in ports or ()],
        "versions": _versions(bench),
    }
