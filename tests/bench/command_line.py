"""How each of the benchmarks in Python begins."""
import argparse
import os
import signal
import sys

SKIPPED = 77  # to Meson


def begin(description, **options):
    """Returns the arguments, or exits if it cannot run. Each option is given by what `add_argument` takes."""
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name, settings in options.items():
        parser.add_argument(f"--{name}", **settings)
    arguments = parser.parse_args()
    if os.geteuid() != 0:
        print("network namespaces need root")
        sys.exit(SKIPPED)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the lab is taken down
    return arguments


def number(default):
    return {"type": int, "default": default}


def some_of(choices, meaning=None):
    return {"type": type(next(iter(choices))), "nargs": "+", "choices": choices, "default": choices, "help": meaning}
