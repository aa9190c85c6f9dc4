"""The part `latency`: from Pktgen's sending port to its receiving port, under a light load."""
import statistics

from gwbench import figures, pktgen, progress
from gwbench.addresses import FAR_LAN, GATEWAY, HOSTS, NEAR_LAN, SENDER, mac
from gwbench.bench import Bench, Record
from gwbench.captures import write_capture
from gwbench.paths import ENCAP_DECAP, TESTPMD, link_kind, open_path

_LOAD_SIZE = "64"
_PROBE_SIZE = "128"  # Pktgen's choice


def _sample(bench: Bench, name: str, method: Record) -> list[float]:
    """In microseconds."""
    folder = bench.session.new_folder()
    plan = {"task": "latency", "seconds": method["seconds"], "rate": method["load_mpps"] * 1e6,
            "loss_percent": 0, "lateness_percent": 1, "latencies": str(folder / "latencies"),
            "source": f"{NEAR_LAN}.{SENDER}", "destination": f"{FAR_LAN}.{HOSTS[0]}",
            "source_mac": mac(NEAR_LAN, SENDER), "destination_mac": mac(NEAR_LAN, GATEWAY)}
    with open_path(bench, name) as path:
        pktgen.run(bench, path, write_capture(folder, "lan", _LOAD_SIZE), plan)
        samples = [int(word) / 1000 for word in (folder / "latencies").read_text().split() if word.isdecimal()]
        if not samples:
            raise path.zero_rate("no latency probe came back")
    return samples


def measure(bench: Bench) -> Record:
    quick = bench.options.quick
    method: Record = {"link": link_kind(bench), "rounds": 1 if quick else 3, "seconds": 2 if quick else 6,
                      "load_mpps": 0.1, "load_size": _LOAD_SIZE, "probe_size": _PROBE_SIZE}
    progress.heading(f"Latency at {method['load_mpps']} Mpps: Pktgen over {method['link']}")
    samples: dict[str, list[float]] = {ENCAP_DECAP: [], TESTPMD: []}
    for number in range(method["rounds"]):
        for name in samples:
            progress.step(f"latency, round {number + 1}/{method['rounds']}: {name}")
            samples[name] += _sample(bench, name, method)
    rows = [{"path": name, "median_us": statistics.median(taken), "p99_us": figures.percentile(taken, 99),
             "samples": len(taken)} for name, taken in samples.items()]
    progress.table(["Path", "Median, us", "99th percentile, us", "Probes"], [list(row.values()) for row in rows])
    return {"method": method, "results": rows}
