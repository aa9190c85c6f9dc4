"""Runs the chosen parts. One that fails does not cost the results of the others."""
import datetime
import json
import os
import shutil
from pathlib import Path

from gwbench import (compare, cpus, devices, kept_captures, latency, machine, options, pktgen, plot, progress, rivals,
                     tcp, throughput)
from gwbench.bench import Bench, Record
from gwbench.errors import BenchError, exit_on_failure
from gwbench.session import Session

_FORWARDER_MEBIBYTES = 1024
_WITHOUT_PKTGEN = """\
dpdk-testpmd generates the traffic instead. It cannot hold a rate or time a packet, so `throughput` is the rate that
gets through under overload, with no bound on the loss and no RFC 2544 search, and latency is not measured."""


def _place(chosen: options.Options) -> cpus.Cpus:
    generator, gateway = chosen.generator_ports or (), (*(chosen.gateway_ports or ()), *(chosen.fabric_ports or ()))
    devices.check_pci([*generator, *gateway], _FORWARDER_MEBIBYTES + (pktgen.MEBIBYTES if chosen.pktgen else 0))
    placement = cpus.Cpus.of(chosen.cpus) if chosen.cpus else cpus.choose(
        sorted(os.sched_getaffinity(0)), devices.numa_node(gateway), devices.numa_node(generator))
    cpus.settle_on(placement)
    return placement


def _introduce(bench: Bench) -> None:
    placement, chosen = bench.cpus, bench.options
    progress.note(f"CPUs: {placement.worker} forwards, {' and '.join(map(str, placement.generator))} generates, "
                  f"{placement.control} has the control threads.")
    if "throughput" in chosen.parts and not chosen.pktgen:
        progress.note("Pktgen-DPDK is turned off." if chosen.no_pktgen else
                      "Pktgen-DPDK was not found: there is no `pktgen` on PATH, and no --pktgen.")
        progress.note(_WITHOUT_PKTGEN)


def _rounded(value: object) -> object:
    if isinstance(value, dict):
        return {name: _rounded(item) for name, item in value.items()}
    if isinstance(value, list):
        return list(map(_rounded, value))
    return float(f"{value:.5g}") if isinstance(value, float) else value


def _deliver(finished: Path, output: Path) -> None:
    """Under sudo, what is made here goes to the user."""
    files = sorted(finished.rglob("*"))
    targets = [output / file.relative_to(finished) for file in files]
    made = [path for path in (output, *output.parents, *targets) if not os.path.lexists(path)]
    output.mkdir(parents=True, exist_ok=True)
    (output / "results.svg").unlink(missing_ok=True)  # it would show another run
    for file, target in zip(files, targets):
        if file.is_dir():
            target.mkdir(exist_ok=True)
        else:
            shutil.copyfile(file, target)
    if "SUDO_UID" in os.environ:
        for path in filter(Path.exists, (*made, output / "results.svg")):
            os.chown(path, int(os.environ["SUDO_UID"]), int(os.environ["SUDO_GID"]))
    progress.heading("Wrote " + ", ".join(str(output / file.name) for file in sorted(finished.iterdir())))


def _run(session: Session, chosen: options.Options) -> None:
    if os.geteuid() != 0:
        raise BenchError("root is needed, for DPDK's devices and for network namespaces")
    bench = Bench(chosen, _place(chosen), session)
    _introduce(bench)
    rivals.prepare(session, chosen)
    finished = session.new_folder()
    results: Record = {"version": 1, "date": datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds"),
                       "quick": chosen.quick, "machine": machine.describe(bench)}
    parts = {"captures": lambda bench: kept_captures.write(bench, finished), "throughput": throughput.measure,
             "latency": latency.measure, "compare": compare.measure, "tcp": tcp.measure}
    failures: dict[str, str] = {}
    for name in options.PARTS:
        try:
            results[name] = parts[name](bench) if name in chosen.parts else None
        except (BenchError, OSError) as error:
            results[name], failures[name] = None, str(error)
            progress.note(f"The part {name} has failed.")
    if not failures or any(results[name] for name in options.PARTS):
        (finished / "results.json").write_text(json.dumps(_rounded(results | {"failures": failures}), indent=1) + "\n")
        plot.draw(session, results, finished / "results.svg")
        session.check()
        _deliver(finished, chosen.output)
    if failures:
        raise BenchError("\n".join(failures.values()))


if __name__ == "__main__":
    given = options.parse()
    with exit_on_failure(), Session() as opened:
        _run(opened, given)
