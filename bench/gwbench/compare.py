"""The part `compare`: one core's rate, with a replayed capture as the source and a null device as the sink."""
import signal
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import NamedTuple

from gwbench import configs, devices, figures, ovs, programs, progress, rivals
from gwbench.bench import Bench, Record
from gwbench.captures import FLOWS, write_capture
from gwbench.configs import Pair
from gwbench.session import Process
from gwbench.telemetry import Counter, counter

JOBS = ("route", "encap", "decap")
_SAMPLE_SECONDS = 0.05
_SETTLING_SECONDS = 0.02  # after a pause, for the caches to fill
_PATIENCE = 10  # seconds until packets must flow


class Contender(NamedTuple):
    program: str
    job: str

    def __str__(self) -> str:
        return f"{self.program} {self.job}"

    @property
    def framing(self) -> str:
        return "lan" if self.job != "decap" else "vxlan" if self.program == "ovs" else "roce"


_CONTENDERS = (Contender("testpmd", "forward"), Contender("l3fwd", "route"),
               *(Contender(program, job) for job in JOBS for program in ("ovs", "isthmus")))


def _l3fwd(bench: Bench, ports: Pair) -> AbstractContextManager[Process]:
    folder = bench.session.new_folder()
    eal = devices.eal_arguments(bench.session.instance_of(folder), [bench.cpus.worker], ports, mebibytes=512)
    # It finds the packets' types in software, as these devices do not.
    return bench.session.running("l3fwd", [rivals.L3FWD, *eal, "--", "-p", "0x3", "--config", "(0,0,0),(1,0,0)",
                                           "--parse-ptype"], folder)


def _start(bench: Bench, contender: Contender, ports: Pair) -> AbstractContextManager[Process]:
    match contender.program:
        case "testpmd":
            return programs.testpmd(bench, "testpmd", [bench.cpus.worker], ports)
        case "l3fwd":
            return _l3fwd(bench, ports)
        case "ovs":
            return ovs.switch(bench, contender.job, ports)
        case _:
            return programs.gateway(bench, configs.one_way(contender.job, ports))


@contextmanager
def _turn(process: Process) -> Iterator[None]:
    process.send(signal.SIGCONT)
    yield
    process.send(signal.SIGSTOP)


def _expect_flow(bench: Bench, contender: Contender, process: Process, sent: Counter) -> None:
    if not sent.is_flowing(_PATIENCE):
        drops = f"; {programs.describe_drops(bench, process)}" if contender.program == "isthmus" else ""
        raise process.failure(f"has a zero rate in the job {contender.job}{drops}")


def _round(bench: Bench, size: str, turns: int, samples: dict[Contender, list[float]]) -> None:
    """All are started, and all but one are kept stopped. So each sees the same moods of the machine."""
    with ExitStack() as stack:
        started = {}
        for contender in samples:
            progress.step(f"    starting {contender}")
            capture = write_capture(bench.session.new_folder(), contender.framing, size)
            process = stack.enter_context(_start(bench, contender, (programs.replaying(capture.path), programs.SINK)))
            sent = stack.enter_context(counter(bench.session, process, programs.SINK, "opackets"))
            with _turn(process):
                _expect_flow(bench, contender, process, sent)
            started[contender] = process, sent
        for turn in range(turns):
            if turn % 10 == 0:
                progress.step(f"    turn {turn + 1}/{turns}")
            for contender, (process, sent) in started.items():
                with _turn(process):
                    bench.session.sleep(_SETTLING_SECONDS)
                    samples[contender].append(sent.sample(_SAMPLE_SECONDS))
                    if turn == turns - 1:
                        _expect_flow(bench, contender, process, sent)


def _rows(size: str, samples: dict[Contender, list[float]]) -> list[Record]:
    medians = {contender: figures.median_rate(taken, str(contender)) for contender, taken in samples.items()}

    def ratio(contender: Contender, rival: Contender) -> float | None:
        return medians[contender] / medians[rival] if rival in medians else None

    return [{"size": size, "program": contender.program, "job": contender.job, "median_mpps": medians[contender],
             "p90_mpps": figures.percentile(taken, 90), "to_l3fwd": ratio(contender, Contender("l3fwd", "route")),
             "to_ovs": ratio(contender, Contender("ovs", contender.job)), "samples": len(taken)}
            for contender, taken in samples.items()]


def measure(bench: Bench) -> Record:
    options = bench.options
    rounds, turns = (1, 5) if options.quick else (2, 40)
    progress.heading("One core, from a replayed capture into a null device")
    rows = []
    for size in options.compare_sizes:
        samples: dict[Contender, list[float]] = {contender: [] for contender in _CONTENDERS
                                                 if contender.program in ("isthmus", *options.rivals)}
        for number in range(rounds):
            progress.step(f"compare, size {size}, round {number + 1}/{rounds}")
            _round(bench, size, turns, samples)
        rows += _rows(size, samples)
    progress.table(["Size", "Program", "Job", "Median Mpps", "90th percentile", "To l3fwd", "To OVS", "Samples"],
                   [list(row.values()) for row in rows])
    return {"method": {"flows": FLOWS, "rounds": rounds, "turns": turns, "sample_seconds": _SAMPLE_SECONDS},
            "results": rows}
