"""Waiting for conditions."""
import time

# Seconds. Only a failing test waits this long, so it is set for a sanitizer build on a loaded machine.
PATIENCE = 15


def attempts():
    """Paces a polling loop, and ends it when patience runs out."""
    deadline = time.monotonic() + PATIENCE
    pause = 0.002
    while time.monotonic() < deadline:
        yield
        time.sleep(pause)
        pause = min(2 * pause, 0.05)
    yield


def wait_until(condition, what):
    """Returns the first true value of `condition()`."""
    __tracebackhide__ = True
    for _ in attempts():
        if value := condition():
            return value
    raise AssertionError(f"waited in vain until {what}")


def wait_for_value(read, expected):
    __tracebackhide__ = True
    for _ in attempts():
        if (seen := read()) == expected:
            return
    assert seen == expected
