"""The ways in which a run fails."""
import sys
from collections.abc import Iterator
from contextlib import contextmanager


class BenchError(Exception):
    """Something could not be measured. The message names the cause."""


class Interrupted(BaseException):
    def __init__(self, signal_number: int) -> None:
        self.signal_number = signal_number


@contextmanager
def exit_on_failure() -> Iterator[None]:
    try:
        yield
    except (BenchError, OSError) as error:
        sys.exit(f"bench: {error}")
    except Interrupted as interruption:
        sys.exit(128 + interruption.signal_number)
