"""The part `tcp`: iperf3 between two Linux hosts."""
import json

from gwbench import figures, progress, tcp_network
from gwbench.bench import Bench, Record
from gwbench.errors import BenchError
from gwbench.namespaces import Namespace
from gwbench.tcp_network import SERVER, SETUPS

_SECONDS = 1  # of each transfer


def _transfer(bench: Bench, setup: str, hosts: tuple[Namespace, Namespace], streams: int) -> Record:
    session = bench.session
    client, server = hosts
    # The kernel routes on the CPU of whoever sends, so the hosts may use the worker's CPU as well.
    iperf3 = ["taskset", "--cpu-list", ",".join(map(str, bench.cpus.all)), "iperf3"]
    with session.running("the iperf3 server", server.inside([*iperf3, "--server", "--forceflush"])) as process:
        if not session.eventually(lambda: "listening" in process.output()):
            raise process.failure("does not listen")
        report = json.loads(session.run(client.inside([
            *iperf3, "--client", SERVER, "--parallel", str(streams), "--time", str(_SECONDS), "--interval", "0",
            "--connect-timeout", "10000", "--json"])))
    if "error" in report:
        raise BenchError(f"zero rate of TCP through {setup}: iperf3 says: {report['error']}")
    return {"gbps": report["end"]["sum_received"]["bits_per_second"] / 1e9,
            "retransmissions": report["end"]["sum_sent"]["retransmits"]}


def measure(bench: Bench) -> Record:
    rounds, counts = (1, [8]) if bench.options.quick else (3, [1, 2, 8])
    progress.heading("TCP between two Linux hosts, over veth")
    runs: dict[tuple[int, str], list[Record]] = {(streams, setup): [] for streams in counts for setup in SETUPS}
    for number in range(rounds):
        for setup in SETUPS:
            with tcp_network.hosts(bench, setup) as hosts:
                for streams in counts:
                    run = _transfer(bench, setup, hosts, streams)
                    runs[streams, setup].append(run)
                    progress.step(f"tcp, round {number + 1}/{rounds}: {setup} x{streams}, {run['gbps']:.2f} Gb/s")
    rows = [{"streams": streams, "setup": setup,
             "median_gbps": figures.median_rate([run["gbps"] for run in taken], f"TCP through {setup}"),
             "best_gbps": max(run["gbps"] for run in taken),
             "retransmissions": sum(run["retransmissions"] for run in taken)}
            for (streams, setup), taken in runs.items()]
    progress.table(["Streams", "Set-up", "Median Gb/s", "Best", "Retransmissions"],
                   [list(row.values()) for row in rows])
    return {"method": {"rounds": rounds, "seconds": _SECONDS, "mtu": tcp_network.HOST_MTU}, "results": rows}
