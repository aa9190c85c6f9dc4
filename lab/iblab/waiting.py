"""Waiting for conditions, and the error that tells when the lab gave up."""
import time
from collections.abc import Callable

# Seconds. Only a broken lab waits this long, so it is set for a loaded machine.
PATIENCE = 20.0


class LabError(Exception):
    """The lab cannot do what was asked. The message names the cause."""


def wait_until(condition: Callable[[], object], what: str) -> None:
    deadline = time.monotonic() + PATIENCE
    pause = 0.002
    while not condition():
        if time.monotonic() > deadline:
            raise LabError(f"waited in vain until {what}")
        time.sleep(pause)
        pause = min(2 * pause, 0.02)
