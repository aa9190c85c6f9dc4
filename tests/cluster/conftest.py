"""The tests of what a cluster needs from its gateway. They share the harness of the other suites."""
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
sys.path += [str(ROOT / "lab"), *(str(ROOT / "tests" / suite) for suite in ("system", "infiniband", "appliance"))]
pytest.register_assert_rewrite("harness", "cluster", "linux_site", "proxy_site", "scripted_host")

from harness.environment import require_root, require_tool  # noqa: E402
from harness.packets import VERSIONS  # noqa: E402
from harness.plugin import *  # noqa: E402, F401, F403


@pytest.fixture(scope="session", autouse=True)
def lab_tools():
    require_root()
    for tool in "ip", "ibsim", "opensm", "saquery", "qemu-system-x86_64":
        require_tool(tool)


@pytest.fixture(params=VERSIONS)
def version(request):
    return request.param
