"""Starts the gateway and testpmd."""
import json
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from gwbench import devices
from gwbench.bench import Bench
from gwbench.configs import Config
from gwbench.namespaces import Namespace
from gwbench.session import Command, Process

SINK = "net_null0,no-rx=1"

_GATEWAY_FILES = Path("/run/isthmus")


@contextmanager
def gateway(bench: Bench, config: Config, place: Namespace | None = None) -> Iterator[Process]:
    session = bench.session
    folder = session.new_folder()
    instance = session.instance_of(folder)
    # Like every other program here, it has hugepages only if its ports need them.
    hugepages = any(devices.is_pci(port["device"]) for port in config["ports"].values())
    (folder / "gateway.json").write_text(json.dumps(
        {"version": 1, "name": instance, "idle": "poll", "hugepages": hugepages,
         "cpus": {"control": bench.cpus.control, "workers": [bench.cpus.worker]}} | config, indent=1))
    command: Command = [bench.options.isthmus, "run", "-c", folder / "gateway.json"]
    try:
        with session.running("the gateway", place.inside(command) if place else command, folder) as process:
            if not session.eventually(lambda: " ready" in process.output()):
                raise process.failure("did not get ready")
            yield process
    finally:
        for left_if_killed in _GATEWAY_FILES.glob(f"{instance}.*"):
            left_if_killed.unlink()


def drops(bench: Bench, process: Process) -> dict[str, int]:
    answer = bench.session.run([bench.options.isthmus, "show", "drops", "--json", "--instance", process.instance])
    return {row["reason"]: row["packets"] for row in json.loads(answer)["drops"] if row["packets"]}


def describe_drops(bench: Bench, process: Process) -> str:
    counts = ", ".join(f"{packets} as {reason}" for reason, packets in drops(bench, process).items())
    return f"the gateway dropped {counts or 'nothing'}"


def testpmd(bench: Bench, title: str, cpus: Sequence[int], ports: Sequence[str], extra: Sequence[str] = (),
            place: Namespace | None = None) -> AbstractContextManager[Process]:
    """Moves frames untouched between the first two ports, and between the next two."""
    folder = bench.session.new_folder()
    eal = devices.eal_arguments(bench.session.instance_of(folder), [bench.cpus.control, *cpus], ports, mebibytes=512)
    # With a period for its statistics it does not wait for a key. Flushing a port that replays would never end.
    command = [
        "dpdk-testpmd", *eal, "--", f"--portlist={','.join(map(str, devices.port_numbers(ports)))}",
        f"--nb-cores={len(cpus)}", "--rxd=1024", "--txd=1024", "--total-num-mbufs=16384", "--mbuf-size=4352",
        "--stats-period=86400", "--no-flush-rx", "--disable-link-check", "--no-mlockall", *extra]
    return bench.session.running(title, place.inside(command) if place else command, folder)


def replaying(capture: Path) -> str:
    return f"net_pcap0,rx_pcap={capture},infinite_rx=1"
