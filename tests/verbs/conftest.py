"""The tests of the verbs port, which runs in a guest. They share the system and the InfiniBand tests' harness."""
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
sys.path += [str(ROOT / "lab"), str(ROOT / "tests/system"), str(ROOT / "tests/infiniband")]
pytest.register_assert_rewrite("harness", "cluster", "linux_site", "scripted_host", "guest_gateway", "infiniband_site",
                               "roce_site")

from harness.environment import require_root, require_tool  # noqa: E402
from harness.lab import Lab  # noqa: E402
from harness.plugin import *  # noqa: E402, F401, F403
from infiniband_site import InfinibandSite  # noqa: E402


@pytest.fixture(scope="session", autouse=True)
def lab_tools():
    require_root()
    for tool in "ip", "ibsim", "opensm", "saquery", "qemu-system-x86_64":
        require_tool(tool)


@pytest.fixture(scope="session")
def shared_infiniband_site(tmp_path_factory):
    with Lab(tmp_path_factory.mktemp("lab")) as opened:
        yield InfinibandSite(opened)


@pytest.fixture
def ib(shared_infiniband_site):
    """Every test also shows that the gateway used its adapter by the rules, and leaves it forwarding."""
    machine = shared_infiniband_site.machine
    shared_infiniband_site.wait_until_forwarding()
    before = machine.faults()
    yield shared_infiniband_site
    machine.check_health()
    shared_infiniband_site.guest.check_health()
    assert not [name for name in machine.faults() - before if name.startswith("tx_") or name == "rx_bad_buffer"]


def pytest_collection_modifyitems(items):
    """That site stays up until the end, and even an idle gateway keeps an emulated CPU half busy."""
    items.sort(key=lambda item: "ib" in item.fixturenames)
