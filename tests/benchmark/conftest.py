"""The tests of scripts/bench. They need neither Pktgen nor OVS, and assert no speed."""
import signal
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
sys.path += [str(ROOT / "bench"), str(ROOT / "tests/system")]
pytest.register_assert_rewrite("harness", "bench_run")

from bench_run import Run  # noqa: E402
from harness.environment import require_root, require_tool  # noqa: E402


def pytest_configure():
    signal.signal(signal.SIGTERM, signal.default_int_handler)


@pytest.fixture
def start(tmp_path):
    """Starts scripts/bench, and ends it if the test does not."""
    require_root()
    for tool in "dpdk-testpmd", "gnuplot", "iperf3":
        require_tool(tool)
    runs = []

    def start_run(*arguments, **settings):
        runs.append(Run(tmp_path / f"run{len(runs)}", arguments, **settings))
        return runs[-1]

    yield start_run
    for run in runs:
        run.process.terminate()
        run.process.wait()
