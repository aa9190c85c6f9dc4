"""Bad options are refused before anything is installed or built."""
import subprocess

import pytest

from bench_run import BENCH

RIG = "--generator-ports 03:00.0 03:00.1 --gateway-ports"


@pytest.mark.parametrize("arguments, cause", [
    ("speed", "no part 'speed'"),
    ("--fast", "--fast"),
    ("--sizes 64,63", "'63'"),
    ("--loss nan", "'nan'"),
    ("--trial 0", "'0'"),
    ("--rivals vpp", "'vpp'"),
    ("--cpus 1,1", "different CPUs"),
    ("--pktgen /no/such/pktgen", "not a program"),
    ("--output /etc/passwd/results", "cannot be a folder"),
    ("latency --no-pktgen", "needs Pktgen"),
    ("--gateway-ports 03:00.0 03:00.1", "go together"),
    ("--fabric-ports 03:00.0 03:00.1", "--fabric-ports needs"),
    (f"{RIG} eth0 eth1", "neither a PCI address"),
    (f"{RIG} 0000:03:00.1 04:00.0", "0000:03:00.1 is named twice"),
])
def test_bad_option(arguments, cause):
    result = subprocess.run([BENCH, *arguments.split()], capture_output=True, text=True, env={"ISTHMUS": "/absent"})
    assert (result.returncode, result.stdout) == (2, "")
    assert cause in result.stderr


def test_help():
    result = subprocess.run([BENCH, "--help"], capture_output=True, text=True, env={"ISTHMUS": "/absent"})
    assert result.returncode == 0 and "--generator-ports" in result.stdout
