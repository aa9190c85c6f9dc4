"""Draws the results with gnuplot: a panel of grouped bars for each table."""
import math
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from gwbench import throughput
from gwbench.bench import Record
from gwbench.session import Session

# Isthmus is blue wherever it appears. The hues stay apart for the colour-blind.
_SERIES = {"isthmus": ("Isthmus", "#0072b2"), "encap-decap": ("Isthmus, encap+decap", "#0072b2"),
           "decap": ("Isthmus, decap", "#56b4e9"), "testpmd": ("testpmd", "#999999"), "l3fwd": ("l3fwd", "#009e73"),
           "ovs": ("OVS-DPDK", "#e69f00"), "kernel-vxlan": ("Linux VXLAN", "#e69f00"),
           "kernel-vxlan-offloads": ("Linux VXLAN, offloads", "#d55e00")}
_PANEL_WIDTH, _PANEL_HEIGHT = 620, 300

Bar = tuple[str, str, float]  # group, series, height


@dataclass(frozen=True)
class Panel:
    title: str
    across: str
    unit: str
    bars: Sequence[Bar]


def _bars(rows: Sequence[Record], group: Callable[[Record], object], series: str, height: str) -> list[Bar]:
    return [(str(group(row)), row[series], row[height]) for row in rows]


def _panels(results: Record) -> Iterator[Panel]:
    if part := results["throughput"]:
        for field, unit in ("mpps", "Mpps"), ("gbps", "Gb/s of LAN frames"):
            yield Panel(throughput.title(part["method"]), "Frame size, bytes", unit,
                        _bars(part["results"], lambda row: row["size"].upper(), "path", field))
    if part := results["compare"]:
        for size in dict.fromkeys(row["size"] for row in part["results"]):
            rows = [row for row in part["results"] if row["size"] == size]
            frames = f"{size}-byte frames" if size.isdecimal() else size.upper()
            yield Panel(f"One core, {frames}: pcap device to null device", "Job", "Mpps, median",
                        _bars(rows, lambda row: row["job"], "program", "median_mpps"))
    if part := results["latency"]:
        yield Panel(f"Latency at {part['method']['load_mpps']} Mpps: Pktgen over {part['method']['link']}", "",
                    "Microseconds", [(name, row["path"], row[field]) for row in part["results"]
                                     for name, field in (("median", "median_us"), ("99th percentile", "p99_us"))])
    if part := results["tcp"]:
        yield Panel("TCP between Linux hosts, over veth", "Streams", "Gb/s, median",
                    _bars(part["results"], lambda row: row["streams"], "setup", "median_gbps"))


def _quoted(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def _commands(panel: Panel) -> Iterator[str]:
    groups = list(dict.fromkeys(group for group, _, _ in panel.bars))
    members = {group: [series for other, series, _ in panel.bars if other == group] for group in groups}
    width = 0.88 / max(map(len, members.values()))
    ticks = ", ".join(f"{_quoted(group)} {place}" for place, group in enumerate(groups))
    yield f"set title {_quoted(panel.title)}; set xlabel {_quoted(panel.across or ' ')}"
    yield f"set ylabel {_quoted(panel.unit)}; set xtics ({ticks}); set boxwidth {0.92 * width}"
    yield f"set xrange [-0.55:{len(groups) - 0.45}]; set yrange [0:{1.4 * max(bar[2] for bar in panel.bars)}]"
    yield "unset label"
    points: dict[str, list[str]] = {}
    for group, series, height in panel.bars:
        place = groups.index(group) + width * (members[group].index(series) - (len(members[group]) - 1) / 2)
        points.setdefault(series, []).append(f"{place} {height}")
        figure = f"{height:.{2 if height < 1 else 1 if height < 100 else 0}f}"
        yield f"set label '{figure}' at {place},{height} center offset 0,0.5 font ',9'"
    yield "plot " + ", ".join(f"'-' with boxes title {_quoted(_SERIES[series][0])} linecolor '{_SERIES[series][1]}'"
                              for series in points)
    for lines in points.values():
        yield from (*lines, "e")


def draw(session: Session, results: Record, file: Path) -> None:
    """Writes nothing if nothing was measured."""
    panels = list(_panels(results))
    if not panels:
        return
    columns = min(2, len(panels))
    rows = math.ceil(len(panels) / columns)
    machine = results["machine"]
    caption = f"{machine['cpu']}, {machine['cpu_count']} {'virtual ' if machine['virtual'] else ''}CPUs"
    script = session.new_folder() / "plot"
    script.write_text("\n".join([
        f"set terminal svg size {columns * _PANEL_WIDTH},{rows * _PANEL_HEIGHT + 30} font 'sans-serif,12' "
        "noenhanced background 'white'",
        f"set output {_quoted(str(file))}",
        "set style fill solid noborder; set border 3; set tics nomirror scale 0; set grid ytics linetype 1 "
        "linecolor '#e5e5e5'; set key horizontal top center Left reverse samplen 1 font ',10'",
        f"set multiplot layout {rows},{columns} title {_quoted(caption + (', quick run' * results['quick']))}",
        *(line for panel in panels for line in _commands(panel)),
        "unset multiplot\n"]))
    session.run(["gnuplot", "--default-settings", script])
    # Half of what gnuplot writes is empty groups.
    file.write_text(re.sub(r"<g [^>]*>\s*</g>\n", "", file.read_text()))
