"""The command line. Run as a program, it only checks the arguments, or prints the help."""
import argparse
import math
import secrets
from dataclasses import dataclass

from gwbench.session import PATIENCE

from gwsoak.faults import FAULTS


@dataclass(frozen=True)
class Options:
    minutes: float
    seed: int
    faults: list[str]
    patience: float


def _time(text: str) -> float:
    if not 0 <= float(text) < math.inf:
        raise ValueError
    return float(text)


def parse() -> Options:
    parser = argparse.ArgumentParser(
        "scripts/soak", formatter_class=argparse.RawDescriptionHelpFormatter,
        description="Runs two gateways on RoCE and InfiniBand, under traffic and faults, in namespaces of its own.\n"
                    "Exits with 1 if memory grows, a pool is not full again, a packet goes without a named drop,\n"
                    "forwarding does not recover, or no queue was filled. ISTHMUS names a binary, to skip the build.",
        epilog="faults:\n" + "\n".join(f"  {name:16}{fault.__doc__}" for name, fault in FAULTS.items()))
    _time.__name__ = "time"
    parser.add_argument("--minutes", type=_time, default=20, metavar="N",
                        help="begin no cycle of the faults after so long; 0 gives one cycle (default: 20)")
    parser.add_argument("--seed", type=int, default=secrets.randbelow(1 << 20), metavar="N",
                        help="for the order and the details of the faults (default: at random)")
    parser.add_argument("--fault", action="append", choices=FAULTS, dest="faults", metavar="NAME",
                        help="only this fault; may be repeated (default: all)")
    parser.add_argument("--patience", type=_time, default=PATIENCE, metavar="SECONDS",
                        help=f"how long a recovery or a balance may take (default: {PATIENCE:.0f})")
    given = parser.parse_args()
    return Options(given.minutes, given.seed, given.faults or list(FAULTS), given.patience)


if __name__ == "__main__":
    parse()
