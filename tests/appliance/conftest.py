"""The gateway as operators install, change and look into it. The harness is that of tests/system."""
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
sys.path += [str(ROOT / folder) for folder in ("tests/system", "tests/infiniband", "tests/connected", "lab")]
pytest.register_assert_rewrite("harness")

from harness.plugin import *  # noqa: E402, F401, F403
