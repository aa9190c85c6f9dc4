"""Whether memory is flat, by one sample after each cycle of the faults."""
from collections.abc import Sequence
from statistics import median_low
from typing import NamedTuple

LEAST_SAMPLES = 9


class Sample(NamedTuple):
    heap: int  # KiB of anonymous memory, resident or swapped
    dpdk_heap: int  # KiB that are allocated
    descriptors: int


TITLES = "heap (KiB)", "DPDK's heap (KiB)", "descriptors"
# The C library keeps what it has freed, so its heap creeps towards the worst coincidence of the faults.
TOLERANCE = Sample(heap=512, dpdk_heap=0, descriptors=0)


def _median(samples: Sequence[Sample]) -> Sample:
    return Sample._make(median_low(column) for column in zip(*samples))


def levels(samples: Sequence[Sample]) -> tuple[Sample, Sample]:
    """The medians of the middle third and of the last. In the first third, tables and caches fill."""
    third = len(samples) // 3
    return _median(samples[-2 * third:-third]), _median(samples[-third:])


def growth(samples: Sequence[Sample]) -> list[str]:
    return [f"{title} grew from {before} to {after}"
            for title, before, after, tolerance in zip(TITLES, *levels(samples), TOLERANCE)
            if after > before + tolerance]
