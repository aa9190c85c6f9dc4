"""The verdicts that are not the ledger's or memory's, and the report of them all."""
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from gwsoak import ledger, memory

FULL_REASONS = ("device_rx_missed", "tx_queue_full", "handover_full", "no_buffer", "connection_queue_full",
                "receiver_not_ready", "cm_overloaded", "hold_queue_full", "control_ring_full", "command_ring_full")


@dataclass(frozen=True)
class Verdict:
    subject: str
    outcome: str  # ok, FAILED or not judged
    detail: str

    @property
    def has_failed(self) -> bool:
        return self.outcome == "FAILED"

    def __str__(self) -> str:
        return f"{self.subject:14}{self.outcome:12}{self.detail}"


class Failure(Exception):
    """A verdict after which the run cannot go on."""

    def __init__(self, subject: str, problems: Sequence[str]) -> None:
        self.verdict = Verdict(subject, "FAILED", "; ".join(problems))


def listed(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count} {name}" for name, count in Counter(counts).most_common() if count)


def unreturned(in_use: Mapping[str, int]) -> list[str]:
    """An af_packet device keeps no buffers, so an idle pool is whole."""
    return [f"the {pool} pool lacks {count} buffers" for pool, count in in_use.items() if count != 0]


def uncounted(captured: Counter[str], counted: Counter[str]) -> list[str]:
    return [f"{captured[reason]} drops were captured as {reason}, which counts {counted[reason]}"
            for reason in captured - counted]


def on_packets(fates: Counter[str]) -> Verdict:
    drops = {fate: count for fate, count in fates.items() if fate != ledger.OUT}
    return Verdict("packets", "ok", f"{fates.total()} in = {fates[ledger.OUT]} out + {listed(drops) or 'no drops'}")


def on_frames(frames: ledger.Frames) -> Verdict:
    return Verdict("frames", "ok", f"{frames.offered} came = {frames.received} received + {frames.missed} missed; "
                                   f"{frames.sent} sent = {frames.left} left")


def on_overload(drops: Counter[str], emptied_pools: Collection[str]) -> Verdict:
    found = [listed({reason: drops[reason] for reason in FULL_REASONS}),
             *(f"the {pool} pool ran empty" for pool in emptied_pools)]
    if not any(found):
        return Verdict("overload", "FAILED", "no ring, queue or pool was ever full")
    return Verdict("overload", "ok", "; ".join(filter(None, found)))


def on_memory(samples: Sequence[memory.Sample], is_sanitized: bool) -> Verdict:
    if is_sanitized:
        return Verdict("memory", "not judged", "AddressSanitizer keeps what is freed; it looks for leaks at the exit")
    if len(samples) < memory.LEAST_SAMPLES:
        return Verdict("memory", "not judged", f"that takes {memory.LEAST_SAMPLES} cycles")
    if problems := memory.growth(samples):
        return Verdict("memory", "FAILED", "; ".join(problems))
    return Verdict("memory", "ok", "; ".join(f"{title} {before}, then {after}"
                                             for title, before, after in zip(memory.TITLES, *memory.levels(samples))))
