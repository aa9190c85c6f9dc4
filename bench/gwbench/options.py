"""The command line. Run by itself, this only checks it."""
import argparse
import os
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from gwbench import devices
from gwbench.captures import IMIX, LARGEST, SMALLEST
from gwbench.configs import Pair

ROOT = Path(__file__).resolve().parents[2]
PARTS = ("captures", "throughput", "latency", "compare", "tcp")
RIVALS = ("testpmd", "l3fwd", "ovs")

_ABOUT = """\
Installs the packages, builds, measures, and writes results.json and results.svg. The default is every part.

  captures    writes the traffic as pcap files, for the LAN and for the RoCE fabric
  throughput  Pktgen-DPDK's RFC 2544 search, through a gateway that encapsulates and decapsulates
  latency     median and 99th percentile on that path, beside testpmd's; needs Pktgen
  compare     one core's rate, beside testpmd, l3fwd and OVS-DPDK
  tcp         iperf3 through the gateway, beside the Linux kernel routing into VXLAN"""
_NOTES = """\
It needs root, and uses sudo if need be. If ISTHMUS names a binary, it is used and not built.
docs/benchmark.md has the method."""


@dataclass(frozen=True)
class Options:
    parts: tuple[str, ...]
    quick: bool
    output: Path
    isthmus: Path
    pktgen: Path | None
    no_pktgen: bool
    throughput_sizes: tuple[str, ...]
    compare_sizes: tuple[str, ...]
    loss_percent: float
    trial_seconds: float
    rivals: tuple[str, ...]
    cpus: tuple[int, ...]
    generator_ports: Pair | None
    gateway_ports: Pair | None
    fabric_ports: Pair | None


def _number(least: float, most: float) -> Callable[[str], float]:
    def parse(text: str) -> float:
        try:
            if least <= float(text) <= most:
                return float(text)
        except ValueError:
            pass
        raise argparse.ArgumentTypeError(f"{text!r} is not a number from {least:g} to {most:g}")
    return parse


def _words(text: str) -> list[str]:
    return [word.strip().lower() for word in text.split(",")]


def _sizes(text: str) -> tuple[str, ...]:
    for word in _words(text):
        if word != IMIX and not (word.isdecimal() and SMALLEST <= int(word) <= LARGEST):
            raise argparse.ArgumentTypeError(f"{word!r} is neither {IMIX} nor a size from {SMALLEST} to {LARGEST}")
    return tuple(dict.fromkeys(word if word == IMIX else str(int(word)) for word in _words(text)))


def _rivals(text: str) -> tuple[str, ...]:
    for word in _words(text):
        if word not in RIVALS:
            raise argparse.ArgumentTypeError(f"{word!r} is not one of {', '.join(RIVALS)}")
    return tuple(rival for rival in RIVALS if rival in _words(text))


def _cpus(text: str) -> tuple[int, ...]:
    cpus = tuple(int(word) for word in _words(text) if word.isdecimal())
    if len(cpus) != len(_words(text)) or len(set(cpus)) != len(cpus) or not 2 <= len(cpus) <= 4:
        raise argparse.ArgumentTypeError(f"{text!r} is not a list of two to four different CPUs, such as 3,2")
    return cpus


def _device(text: str) -> str:
    try:
        return devices.normalised(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def _program(text: str) -> Path:
    found = shutil.which(text)
    if found is None:
        raise argparse.ArgumentTypeError(f"{text!r} is not a program")
    return Path(found).absolute()


def _folder(text: str) -> Path:
    folder = Path(text).absolute()
    if not text or not next(path for path in (folder, *folder.parents) if os.path.lexists(path)).is_dir():
        raise argparse.ArgumentTypeError(f"{text!r} cannot be a folder")
    return folder


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("scripts/bench", usage="%(prog)s [PART...] [OPTION...]", description=_ABOUT,
                                     epilog=_NOTES, formatter_class=argparse.RawDescriptionHelpFormatter,
                                     allow_abbrev=False)
    add = parser.add_argument
    add("parts", nargs="*", help=argparse.SUPPRESS)
    add("--quick", action="store_true", help="fewer sizes and shorter runs: a check, not a measurement")
    add("--output", type=_folder, default=ROOT / "build/bench", metavar="FOLDER", help="default: build/bench")
    generator = parser.add_mutually_exclusive_group().add_argument
    generator("--pktgen", type=_program, metavar="PROGRAM", help="Pktgen-DPDK, with Lua (default: pktgen on PATH)")
    generator("--no-pktgen", action="store_true", help="generate with dpdk-testpmd, as when there is no Pktgen")
    add("--sizes", type=_sizes, metavar="LIST",
        help="frame sizes with FCS (default: 64,128,512,1024,1518,imix; for compare, 64,1400)")
    add("--loss", type=_number(0, 50), default=0.1, metavar="PERCENT", help="what a trial may lose (default: 0.1)")
    add("--trial", type=_number(0.1, 600), metavar="SECONDS", help="a trial's length (default: 1; RFC 2544 has 60)")
    add("--rivals", type=_rivals, default=RIVALS, metavar="LIST", help="for compare (default: testpmd,l3fwd,ovs)")
    add("--cpus", type=_cpus, default=(), metavar="LIST",
        help="for the worker, the generator, and optionally the control threads and the generator's receiving")
    rig = parser.add_argument_group("a rig, in place of vhost-user; a port is a PCI address or a DPDK device")
    for name, meaning in (("generator", "the generator sends on the first and receives on the second"),
                          ("gateway", "cabled to the generator's, in the same order"),
                          ("fabric", "cabled to each other, to carry the RoCE (default: a ring in memory)")):
        rig.add_argument(f"--{name}-ports", type=_device, nargs=2, metavar="PORT", help=meaning)
    return parser


def _check_ports(parser: argparse.ArgumentParser, given: argparse.Namespace) -> None:
    if bool(given.generator_ports) != bool(given.gateway_ports):
        parser.error("--generator-ports and --gateway-ports go together")
    if given.fabric_ports and not given.gateway_ports:
        parser.error("--fabric-ports needs --generator-ports and --gateway-ports")
    # A virtual device's name need only be unique within its process.
    generator = given.generator_ports or []
    gateway = (given.gateway_ports or []) + (given.fabric_ports or [])
    for ports in generator, gateway, list(filter(devices.is_pci, generator + gateway)):
        names = list(map(devices.name_of, ports))
        for name in names:
            if names.count(name) > 1:
                parser.error(f"the port {name} is named twice")


def _pair(ports: list[str] | None) -> Pair | None:
    return (ports[0], ports[1]) if ports else None


def parse() -> Options:
    parser = _parser()
    given = parser.parse_intermixed_args()
    for part in given.parts:
        if part not in PARTS:
            parser.error(f"there is no part {part!r}; choose from {', '.join(PARTS)}")
    _check_ports(parser, given)
    on_path = None if given.no_pktgen else shutil.which("pktgen")
    pktgen = given.pktgen or (Path(on_path).absolute() if on_path else None)
    if "latency" in given.parts and not pktgen:
        parser.error("latency needs Pktgen-DPDK, as dpdk-testpmd cannot time packets; name it with --pktgen")
    return Options(
        parts=tuple(part for part in PARTS if part in (given.parts or PARTS) and (pktgen or part != "latency")),
        quick=given.quick,
        output=given.output,
        isthmus=Path(os.environ.get("ISTHMUS") or ROOT / "build/isthmus").absolute(),
        pktgen=pktgen,
        no_pktgen=given.no_pktgen,
        throughput_sizes=given.sizes or (("64", "1518") if given.quick else ("64", "128", "512", "1024", "1518", IMIX)),
        compare_sizes=given.sizes or (("64",) if given.quick else ("64", "1400")),
        loss_percent=given.loss,
        trial_seconds=given.trial or (0.3 if given.quick else 1.0),
        rivals=given.rivals,
        cpus=given.cpus,
        generator_ports=_pair(given.generator_ports),
        gateway_ports=_pair(given.gateway_ports),
        fabric_ports=_pair(given.fabric_ports))


if __name__ == "__main__":
    parse()
