"""harness/__init__.py tells how the tests are built."""
import pytest

pytest.register_assert_rewrite("harness")

from harness.plugin import *  # noqa: E402, F401, F403
