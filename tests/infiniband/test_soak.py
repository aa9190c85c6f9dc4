"""scripts/soak: one cycle of every fault, and that each of its verdicts can fail."""
import os
import re
import signal
import subprocess
import sys
import time
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

import pytest

from harness.environment import ISTHMUS, ROOT

sys.path += [str(ROOT / "soak"), str(ROOT / "bench")]

from gwsoak import flows, verdicts  # noqa: E402
from gwsoak.faults import FAULTS  # noqa: E402
from gwsoak.ledger import DELIVERED, LEFT, OFFERED, SENT, TAKEN, Frames, Ledger  # noqa: E402
from gwsoak.memory import Sample  # noqa: E402


@contextmanager
def soak(*arguments):
    with subprocess.Popen([ROOT / "scripts/soak", "--seed", "1", *arguments], env=os.environ | {"ISTHMUS": ISTHMUS},
                          stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
        try:
            yield process
        finally:
            process.terminate()


def one_cycle(*arguments):
    """The exit status, the outcome of each verdict, and all that was printed."""
    with soak("--minutes", "0", *arguments) as process:
        output = process.communicate()[0]
    return process.returncode, dict(re.findall(r"^(\w+) +(ok|FAILED|not judged) ", output, re.MULTILINE)), output


def test_every_fault_once():
    status, outcomes, output = one_cycle()
    assert status == 0, output
    assert outcomes == dict.fromkeys(["recovery", "packets", "frames", "pools", "overload"], "ok") | {
        "memory": "not judged"}
    assert ("AddressSanitizer" in output) == (b"libasan" in ISTHMUS.read_bytes())
    assert f"from {len(FAULTS)} faults" in output
    overload = re.search(r"^overload.*", output, re.MULTILINE)[0]
    for full in "device_rx_missed handover_full hold_queue_full control_ring_full command_ring_full pool".split():
        assert full in overload


def test_run_that_fills_nothing_fails():
    status, outcomes, output = one_cycle("--fault", "lan-flap")
    assert (status, [name for name in outcomes if outcomes[name] == "FAILED"]) == (1, ["overload"]), output


def test_signal_leaves_nothing_behind():
    with soak() as process:
        children = Path(f"/proc/{process.pid}/task/{process.pid}/children")

        def subject_folder():
            for child in children.read_text().split():
                try:
                    if found := re.search(r"(/tmp/[^/]+)/subject\.json", Path(f"/proc/{child}/cmdline").read_text()):
                        return Path(found[1])
                except OSError:  # a command that has ended
                    pass

        while not (folder := subject_folder()):  # the soak has a patience of its own
            assert process.poll() is None, process.stdout.read()
            time.sleep(0.05)
        started = [child for task in children.parents[1].iterdir() for child in (task / "children").read_text().split()]
        process.send_signal(signal.SIGHUP)
        assert process.wait() == 128 + signal.SIGHUP
    assert not folder.exists() and not any(Path(f"/proc/{child}").exists() for child in started)


class TestLedger:
    @staticmethod
    def with_packet(seen, reason=None):
        ledger = Ledger()
        ledger.see(0, OFFERED | TAKEN | SENT | LEFT)
        ledger.see(1, seen)
        if reason:
            ledger.see_drop(1, reason)
        return ledger

    @pytest.mark.parametrize("seen, reason, fate", [(OFFERED, None, "device_rx_missed"),
                                                    (OFFERED | TAKEN, None, "connection_lost"),
                                                    (OFFERED | TAKEN, "no_route", "no_route")])
    def test_lost_packet_needs_its_own_counter(self, seen, reason, fate):
        ledger = self.with_packet(seen, reason)
        others = dict.fromkeys({"device_rx_missed", "connection_lost", "no_route"} - {fate}, 5)
        [problem] = ledger.close(2, others)
        assert f"{fate} rose by 0" in problem and not ledger.fates
        assert ledger.close(2, {fate: 1}) == [] and ledger.fates == {"out": 1, fate: 1}

    @pytest.mark.parametrize("seen, cause", [(OFFERED | TAKEN | SENT, "never left"), (SENT | LEFT, "from no wire")])
    def test_no_counter_excuses(self, seen, cause):
        [problem] = self.with_packet(seen).close(2, {"device_rx_missed": 5, "connection_lost": 5})
        assert cause in problem

    def test_later_packets_stay_open_and_repeated_ones_count_once(self):
        ledger = self.with_packet(OFFERED)
        assert ledger.close(1, {}) == []
        ledger.see(0, OFFERED)
        ledger.see_drop(0, "duplicate_packet")
        assert ledger.close(2, {"device_rx_missed": 1}) == [] and ledger.fates == {"out": 1, "device_rx_missed": 1}

    def test_recovery_needs_delivery(self):
        ledger = self.with_packet(OFFERED | TAKEN | SENT | LEFT | DELIVERED)
        assert (ledger.went_the_whole_way(0), ledger.went_the_whole_way(1)) == (False, True)

    def test_one_frame_unbalances(self):
        assert Frames(offered=10, received=7, missed=3, sent=5, left=5).imbalance() == []
        assert len(Frames(offered=10, received=7, missed=2, sent=5, left=4).imbalance()) == 2

    def test_captured_drop_must_be_counted(self):
        assert verdicts.uncounted(Counter(no_route=2), Counter(no_route=2, too_big=1)) == []
        assert len(verdicts.uncounted(Counter(no_route=2), Counter(no_route=1, too_big=1))) == 1

    def test_packet_in_an_icmp_error_is_not_the_packet(self):
        packet = bytes(28) + b"isthmus-soak" + (7).to_bytes(6, "big")
        assert flows.number_in(b"\x08\x00" + packet) == 7
        assert flows.number_in(b"\x08\x00" + bytes(28) + packet) is None


def test_one_buffer_fails_the_pools():
    assert verdicts.unreturned({"lan": 0, "roce": 0}) == []
    assert verdicts.unreturned({"lan": 0, "roce": 1}) == ["the roce pool lacks 1 buffers"]


@pytest.mark.parametrize("sample_of, outcome", [
    (lambda cycle: Sample(20000 + 1000 * min(cycle, 9), 500, 40), "ok"),
    (lambda cycle: Sample(20000 + 9000 * (cycle == 29), 500, 40), "ok"),
    (lambda cycle: Sample(20000 + 52 * cycle, 500, 40), "FAILED"),
    (lambda cycle: Sample(20000, 500 + cycle // 10, 40), "FAILED"),
    (lambda cycle: Sample(20000, 500, 40 + cycle // 10), "FAILED"),
], ids=["warming-up", "one-peak", "heap", "dpdk", "descriptors"])
def test_memory(sample_of, outcome):
    samples = list(map(sample_of, range(30)))
    assert verdicts.on_memory(samples, is_sanitized=False).outcome == outcome
    assert verdicts.on_memory(samples, is_sanitized=True).outcome == "not judged"
