"""The part `throughput`: an RFC 2544 search with Pktgen, or else the rate under testpmd's full load."""
from gwbench import devices, figures, pktgen, programs, progress
from gwbench.bench import Bench, Record
from gwbench.captures import FCS, Capture, write_capture
from gwbench.paths import FRAMING_OF, TESTPMD, Path, link_kind, open_path
from gwbench.telemetry import counter

_LATENESS_PERCENT = 1
_SAMPLE_SECONDS = 0.1


def _search(bench: Bench, path: Path, capture: Capture, method: Record) -> Record:
    trials = []

    def on_trial(trial: Record) -> None:
        trials.append({"loss_percent": None} | dict(sorted(trial.items())))
        loss = f", lost {trial['loss_percent']:.3f}%" if "loss_percent" in trial else ""
        progress.step(f"    offered {trial['offered_mpps']:7.3f} Mpps, got {trial['received_mpps']:7.3f}{loss}: "
                      f"{trial['verdict']}")

    plan = {name: method[name] for name in ("loss_percent", "lateness_percent", "resolution_percent")}
    result = pktgen.run(bench, path, capture, plan | {"task": "search", "seconds": method["trial_seconds"]}, on_trial)
    method["pktgen_version"] = result.pop("version", None)
    return dict(sorted(result.items())) | {"trials": trials}


def _saturate(bench: Bench, path: Path, capture: Capture, method: Record) -> Record:
    sending, receiving = path.generator_ports
    ports = [programs.replaying(capture.path), sending, receiving, programs.SINK]
    # Virtual devices carry long frames as they are, and some refuse the setting.
    jumbo = capture.needs_jumbo_frames and devices.is_pci(sending)
    extra = [f"--max-pkt-len={max(capture.lengths) + FCS}"] if jumbo else []
    with (programs.testpmd(bench, "the generator, testpmd,", bench.cpus.generator, ports, extra) as generator,
          counter(bench.session, generator, receiving, "ipackets") as arrived):
        if not arrived.is_flowing(path.patience):
            raise path.zero_rate("the frames that testpmd sent did not come back")
        samples = [arrived.sample(_SAMPLE_SECONDS) for _ in range(method["samples"])]
        if not arrived.is_flowing(path.patience):
            raise path.zero_rate("the frames stopped coming back")
    return {"mpps": figures.median_rate(samples, f"the path {path.name}"),
            "loss_percent": None, "limit": None, "line_mpps": None, "trials": []}


def _method(bench: Bench) -> Record:
    options = bench.options
    if options.pktgen:
        return {"kind": "rfc2544", "generator": "pktgen", "link": link_kind(bench),
                "loss_percent": options.loss_percent, "trial_seconds": options.trial_seconds,
                "lateness_percent": _LATENESS_PERCENT, "resolution_percent": 10 if options.quick else 2}
    return {"kind": "saturation", "generator": "testpmd", "link": link_kind(bench),
            "sample_seconds": _SAMPLE_SECONDS, "samples": max(3, round(3 * options.trial_seconds / _SAMPLE_SECONDS))}


def title(method: Record) -> str:
    if method["kind"] == "rfc2544":
        return f"RFC 2544 throughput within {method['loss_percent']:g}% loss: Pktgen over {method['link']}"
    return f"Rate under overload, loss not bounded: testpmd over {method['link']}"


def measure(bench: Bench) -> Record:
    method = _method(bench)
    progress.heading(title(method))
    rows: list[Record] = []
    sizes = bench.options.throughput_sizes
    for size in sizes:
        for name, framing in FRAMING_OF.items():
            progress.step(f"throughput {len(rows) + 1}/{len(sizes) * len(FRAMING_OF)}: {name}, size {size}")
            capture = write_capture(bench.session.new_folder(), framing, size)
            with open_path(bench, name) as path:
                result = (_search if bench.options.pktgen else _saturate)(bench, path, capture, method)
                drops = None if name == TESTPMD else programs.drops(bench, path.forwarder)
            rows.append({"path": name, "size": size} | figures.rate_of(result["mpps"], size) | {"drops": drops}
                        | result)
    progress.table(["Size", "Path", "Mpps", "Gb/s", "Limit"],
                   [[row[field] for field in ("size", "path", "mpps", "gbps", "limit")] for row in rows])
    if any(row["limit"] == "late" for row in rows):
        progress.note("late: at the next rate the link held the generator back, or the generator was too slow.")
    return {"method": method, "results": rows}
