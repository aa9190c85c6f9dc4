"""From samples to the figures that are reported."""
import math
import statistics
from collections.abc import Sequence

from gwbench.bench import Record
from gwbench.captures import mean_lan_size
from gwbench.errors import BenchError


def percentile(samples: Sequence[float], percent: float) -> float:
    """By nearest rank, so it is one of the samples."""
    return sorted(samples)[math.ceil(len(samples) * percent / 100) - 1]


def median_rate(samples: Sequence[float], what: str) -> float:
    median = statistics.median(samples)
    if median <= 0:
        raise BenchError(f"zero rate from {what}")
    return median


def rate_of(mpps: float, size: str) -> Record:
    return {"mpps": mpps, "gbps": mpps * mean_lan_size(size) * 8 / 1000}
