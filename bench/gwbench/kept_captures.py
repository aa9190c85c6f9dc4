"""The part `captures`: the traffic of `throughput`, for replaying elsewhere."""
from pathlib import Path

from gwbench import progress
from gwbench.bench import Bench, Record
from gwbench.captures import FLOWS, write_capture


def write(bench: Bench, results: Path) -> Record:
    progress.heading("Captures")
    folder = results / "captures"
    folder.mkdir()
    rows = []
    for size in bench.options.throughput_sizes:
        for framing in "lan", "roce":
            capture = write_capture(folder, framing, size)
            if framing == "roce":
                bench.session.run([bench.options.isthmus, "decode", capture.path])  # fails on a bad ICRC
            rows.append({"size": size, "framing": framing, "file": str(capture.path.relative_to(results)),
                         "frames": len(capture.lengths)})
    progress.table(["Size", "Framing", "File", "Frames"], [list(row.values()) for row in rows])
    return {"method": {"flows": FLOWS}, "results": rows}
