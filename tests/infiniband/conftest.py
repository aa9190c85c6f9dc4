"""Fixtures of the tests that run on the InfiniBand lab. They share the system tests' harness."""
import signal
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
sys.path += [str(ROOT / "lab"), str(ROOT / "tests/system")]
pytest.register_assert_rewrite("harness", "scripted_host")

from harness.environment import require_root, require_tool  # noqa: E402
from harness.lab import Lab  # noqa: E402


def pytest_configure():
    # An interrupt unwinds the fixtures, where the default action would leave namespaces behind.
    signal.signal(signal.SIGTERM, signal.default_int_handler)


@pytest.fixture(scope="session", autouse=True)
def lab_tools():
    require_root()
    for tool in "ip", "ibsim", "opensm", "saquery":
        require_tool(tool)


@pytest.fixture
def lab(tmp_path):
    """Owns what one test sets up."""
    with Lab(tmp_path) as opened:
        yield opened


@pytest.fixture(scope="module")
def shared_lab(tmp_path_factory):
    """Owns what the tests of one file share."""
    with Lab(tmp_path_factory.mktemp("lab")) as opened:
        yield opened
