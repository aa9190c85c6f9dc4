"""Runs cycles of the faults until the time is up, and reports."""
import random
import signal
import sys
import time
from contextlib import ExitStack

from gwbench.errors import BenchError, Interrupted
from iblab.waiting import LabError

from gwsoak import options, verdicts
from gwsoak.audit import Audit
from gwsoak.faults import FAULTS, Scene
from gwsoak.memory import Sample
from gwsoak.session import SoakSession
from gwsoak.site import Site
from gwsoak.traffic import Traffic
from gwsoak.verdicts import Verdict


def _soak(scene: Scene, chosen: options.Options) -> list[Verdict]:
    site, audit = scene.site, Audit(scene.site, scene.traffic, chosen.patience)
    samples: list[Sample] = []
    began = time.monotonic()
    audit.after("the start")
    while not samples or time.monotonic() - began < 60 * chosen.minutes:
        for name in scene.choice.sample(chosen.faults, len(chosen.faults)):
            FAULTS[name](scene)
            audit.after(name)
        audit.check_pools(f"cycle {len(samples) + 1}")
        samples.append(site.subject.sample())
        print(f"{time.monotonic() - began:5.0f} s  cycle {len(samples)}: heap {samples[-1].heap} KiB", flush=True)

    seconds, slowest = audit.slowest_recovery
    drops = site.subject.drops()
    with scene.traffic.books() as books:
        report = [Verdict("recovery", "ok", f"from {len(samples) * len(chosen.faults)} faults; the slowest took "
                                            f"{seconds:.1f} s, after {slowest}"),
                  verdicts.on_packets(books.fates), verdicts.on_frames(audit.frames),
                  Verdict("pools", "ok", "every buffer was back after each cycle"),
                  verdicts.on_overload(drops, scene.emptied_pools),
                  verdicts.on_memory(samples, site.subject.is_sanitized())]
    print(f"All of the subject's drops: {verdicts.listed(drops)}\n")
    return report


def _run(chosen: options.Options) -> list[Verdict]:
    with SoakSession() as session, ExitStack() as owner:
        site = Site(session, owner)
        traffic = Traffic(site, owner, chosen.seed)
        try:
            report = _soak(Scene(site, traffic, random.Random(chosen.seed)), chosen)
        except verdicts.Failure as failure:
            for gateway in site.subject, site.peer:
                print(gateway.process.failure(f"dropped {verdicts.listed(gateway.drops())}; its log ends with"))
            return [failure.verdict]
        traffic.stop()
        site.capturing.close()
        for gateway in site.subject, site.peer:
            gateway.end(signal.SIGTERM)
    return report


def main() -> int:
    chosen = options.parse()
    print(f"Soaking for {chosen.minutes:g} minutes, with --seed {chosen.seed}", flush=True)
    try:
        report = _run(chosen)
    except (BenchError, LabError, OSError) as error:
        print(f"soak: {error}", file=sys.stderr)
        return 1
    except Interrupted as interruption:
        return 128 + interruption.signal_number
    print(*report, sep="\n")
    return int(any(verdict.has_failed for verdict in report))


if __name__ == "__main__":
    sys.exit(main())
