"""Runs bench/trials.lua in Pktgen-DPDK, and hands on what it reports."""
import json
import os
import pty
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path as File

from gwbench import devices
from gwbench.bench import Bench, Record
from gwbench.captures import FCS, PREAMBLE_AND_GAP, Capture
from gwbench.options import ROOT
from gwbench.paths import RECEIVING_RING, Path
from gwbench.session import PATIENCE, Process

MEBIBYTES = 3072  # it makes five pools of 240 MiB for each port, whatever it is to send
_WITHOUT_LUA = ("please build with Lua", "Lua is not enabled")


@contextmanager
def _started(bench: Bench, path: Path, capture: Capture, plan: Record) -> Iterator[Process]:
    assert bench.options.pktgen
    folder = bench.session.new_folder()
    sending, receiving = devices.port_numbers(path.generator_ports)
    plan = plan | {"sending_port": sending, "receiving_port": receiving, "patience": path.patience,
                   # Rounded as Pktgen does when it turns a share of the link into packets.
                   "wire_bytes": sum(capture.lengths) // len(capture.lengths) + FCS + PREAMBLE_AND_GAP}
    fields = "".join(f"    {name} = {json.dumps(value)},\n" for name, value in plan.items())
    (folder / "plan.lua").write_text(f"return {{\n{fields}}}\n")
    (folder / "events").touch()

    cpus = [bench.cpus.control, *bench.cpus.generator]
    eal = devices.eal_arguments(bench.session.instance_of(folder), cpus, path.generator_ports, MEBIBYTES)
    # One lcore sends for both ports, as all would share one timer. Its first port sets the pace, so both get the file.
    lcores = "1" if len(cpus) == 2 else "[2:1]"
    command = [str(bench.options.pktgen), *eal, "--", "-P", *(["-j"] if capture.needs_jumbo_frames else []),
               f"--rxd={RECEIVING_RING}", "-m", f"{lcores}.[0-1]", "-s", f"0:{capture.path}", "-s", f"1:{capture.path}",
               "-f", str(ROOT / "bench/trials.lua")]
    with ExitStack() as stack:
        terminal = pty.openpty()  # it will not start without one
        for end in terminal:
            stack.callback(os.close, end)
        yield stack.enter_context(bench.session.running("the generator, Pktgen,", command, folder, stdin=terminal[1]))


def _calm_display_thread(bench: Bench, process: Process) -> None:
    """It spins on CPU 0 for as long as Pktgen runs. It is the one thread besides the first that DPDK has not named."""
    threads = File(f"/proc/{process.child.pid}/task")
    unnamed = (threads / str(process.child.pid) / "comm").read_text()
    for thread in threads.iterdir():
        if int(thread.name) != process.child.pid and (thread / "comm").read_text() == unnamed:
            os.sched_setaffinity(int(thread.name), {bench.cpus.control})
            os.sched_setscheduler(int(thread.name), os.SCHED_IDLE, os.sched_param(0))


def _events(bench: Bench, process: Process, patience: float) -> Iterator[Record]:
    seen = 0

    def lines() -> list[str]:
        return (process.folder / "events").read_text().split("\n")[:-1]

    def has_news() -> bool:
        if not seen and any(words in process.output() for words in _WITHOUT_LUA):
            raise process.failure("has no Lua; it must be built with -Denable_lua=true")
        return len(lines()) > seen

    while bench.session.eventually(has_news, patience):
        yield json.loads(lines()[seen])
        seen += 1
    raise process.failure(f"has reported nothing for {patience:.0f} s")


def run(bench: Bench, path: Path, capture: Capture, plan: Record,
        on_trial: Callable[[Record], None] = lambda _: None) -> Record:
    """Returns the script's result."""
    with _started(bench, path, capture, plan) as process:
        events = _events(bench, process, PATIENCE + path.patience + plan["seconds"])
        while (event := next(events))["event"] != "result":
            match event.pop("event"):
                case "started":
                    _calm_display_thread(bench, process)
                case "trial":
                    on_trial(event)
                case "zero":
                    raise path.zero_rate(event["cause"])
                case _:
                    raise process.failure(f"failed in its script: {event['cause']}")
        del event["event"]
        return event
