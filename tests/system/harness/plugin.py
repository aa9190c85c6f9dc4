"""The fixtures and hooks that every suite of real gateways takes into its conftest.py."""
import signal

import pytest

from harness.lab import Lab


def pytest_configure():
    # An interrupt unwinds the fixtures, where the default action would leave gateways and namespaces behind.
    signal.signal(signal.SIGTERM, signal.default_int_handler)


@pytest.fixture
def lab(tmp_path):
    """For a test that needs gateways of its own."""
    with Lab(tmp_path) as opened:
        yield opened


@pytest.fixture(scope="module")
def shared_lab(tmp_path_factory):
    """For gateways that the tests of one file share."""
    with Lab(tmp_path_factory.mktemp("lab")) as opened:
        yield opened


@pytest.fixture(autouse=True)
def forget_earlier_frames():
    for opened in Lab.open_labs:
        for wire in opened.wires:
            wire.clear()


@pytest.hookimpl(trylast=True)
def pytest_runtest_call():
    """Runs after the test's body, so that a crash fails the test that caused it."""
    for gateway in Lab.all_gateways():
        gateway.check_health()


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    report = (yield).get_result()
    if report.failed:
        report.sections += [(f"stderr of {gateway.name}", gateway.log) for gateway in Lab.all_gateways()]
