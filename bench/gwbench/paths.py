"""The link to the generator, and what forwards between its two ends."""
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from gwbench import configs, devices, programs
from gwbench.bench import Bench
from gwbench.configs import Pair
from gwbench.errors import BenchError
from gwbench.session import Process
from gwbench.telemetry import counter

ENCAP_DECAP, DECAP, TESTPMD = "encap-decap", "decap", "testpmd"
FRAMING_OF = {ENCAP_DECAP: "lan", DECAP: "roce", TESTPMD: "lan"}

# Pktgen's rates are shares of the link's speed, which virtio would give as 10 Gb/s.
_VIRTIO = "queues=1,speed=200000"
# The generator can receive more than it can have sent, so a pause of its own loses nothing.
_SENDING_RING, RECEIVING_RING = 1024, 2048


@dataclass(frozen=True)
class Path:
    bench: Bench
    name: str
    forwarder: Process
    generator_ports: Pair

    @property
    def patience(self) -> float:
        """Seconds until traffic must flow. A cable's ends take a while to agree."""
        return 30 if any(map(devices.is_pci, self.generator_ports)) else 5

    def zero_rate(self, what: str) -> BenchError:
        causes = [f"zero rate on the path {self.name}: {what}"]
        if self.name != TESTPMD:
            causes.append(programs.describe_drops(self.bench, self.forwarder))
        if self.bench.options.gateway_ports:
            causes.append("check the cables, and the order of the ports")
        return BenchError("; ".join(causes))


def link_kind(bench: Bench) -> str:
    ports = bench.options.gateway_ports
    return "vhost-user" if not ports else "pci" if all(map(devices.is_pci, ports)) else "virtual devices"


def _ends(bench: Bench) -> tuple[Pair, Pair]:
    """The generator's ports, and the forwarder's."""
    if bench.options.generator_ports and bench.options.gateway_ports:
        return bench.options.generator_ports, bench.options.gateway_ports
    folder = bench.session.new_folder()
    return ((f"net_virtio_user0,path={folder}/near,{_VIRTIO},queue_size={_SENDING_RING}",
             f"net_virtio_user1,path={folder}/far,{_VIRTIO},queue_size={RECEIVING_RING}"),
            (f"net_vhost0,iface={folder}/near,queues=1", f"net_vhost1,iface={folder}/far,queues=1"))


@contextmanager
def open_path(bench: Bench, name: str) -> Iterator[Path]:
    generator_ports, ports = _ends(bench)
    if name == TESTPMD:
        with (programs.testpmd(bench, "the forwarding testpmd", [bench.cpus.worker], ports) as process,
              counter(bench.session, process, ports[1], "opackets")):
            yield Path(bench, name, process, generator_ports)
    else:
        fabric = bench.options.fabric_ports
        config = configs.one_way(name, ports) if name == DECAP else configs.encap_decap(ports, fabric)
        with programs.gateway(bench, config) as process:
            yield Path(bench, name, process, generator_ports)
