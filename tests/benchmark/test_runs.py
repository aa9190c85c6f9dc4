"""Real runs of scripts/bench, with the real gateway."""
import json
import os
import signal
from pathlib import Path
from xml.etree import ElementTree

import pytest

from bench_run import write_script
from harness.environment import ISTHMUS, ROOT, require_tool

THROUGHPUT = ("throughput", "--sizes", "64")
GENERATOR = "infinite_rx"
PATHS = ["encap-decap", "decap", "testpmd"]


def column(part, field):
    return [row[field] for row in part["results"]]


def simulated_pktgen(folder, path):
    require_tool("lua5.4")
    simulator = Path(__file__).with_name("simulated_pktgen.lua")
    return write_script(folder / "pktgen", f"#!/bin/sh\nlua5.4 '{simulator}' '{ROOT}/bench/trials.lua' '{{{path}}}'\n"
                                           "exec sleep infinity\n")


def test_without_pktgen_every_other_part_measures(start):
    run = start("--sizes", "imix", "--trial", "0.1", "--rivals", "testpmd")
    results = run.results()
    assert "Pktgen-DPDK was not found" in run.log and "throughput 3/3" in run.log
    assert results["latency"] is None
    assert results["throughput"]["method"]["kind"] == "saturation"
    assert column(results["throughput"], "path") == PATHS
    assert column(results["compare"], "job") == ["forward", "route", "encap", "decap"]
    assert column(results["tcp"], "streams") == [8] * 4
    for part, field in ("throughput", "mpps"), ("compare", "median_mpps"), ("tcp", "median_gbps"):
        assert min(column(results[part], field)) > 0
    for drops in column(results["throughput"], "drops")[:2]:
        assert "bad_icrc" not in drops and "no_route" not in drops
    assert all((run.output / file).is_file() for file in column(results["captures"], "file"))
    assert results["machine"]["cpu_count"] == os.cpu_count() and results["machine"]["versions"]["dpdk"]
    words = " ".join(ElementTree.parse(run.output / "results.svg").getroot().itertext())
    assert all(title in words for title in ("loss not bounded", "One core", "TCP"))


def test_pktgens_findings_reach_the_results(start, tmp_path):
    pktgen = simulated_pktgen(tmp_path, "capacity=3e6, megabits=10000")
    results = start("throughput", "latency", "--sizes", "512", "--loss", "0", "--pktgen", pktgen).results()
    method = results["throughput"]["method"]
    assert (method["kind"], method["loss_percent"], method["pktgen_version"]) == ("rfc2544", 0, "simulated")
    # 10 Gb/s, of frames of 512 bytes and, as RoCE, of 570.
    assert column(results["throughput"], "line_mpps") == pytest.approx([2.3496, 2.1186, 2.3496], rel=1e-4)
    assert column(results["throughput"], "limit") == ["line"] * 3
    assert results["latency"]["results"] == [{"path": path, "median_us": 100.5, "p99_us": 198, "samples": 200}
                                             for path in ("encap-decap", "testpmd")]


def test_a_rig_of_three_cables(start):
    cables = ("generator0", "gateway0"), ("generator1", "gateway1"), ("fabric0", "fabric1")
    wiring = "".join(f"ip link add {one} mtu 2200 up type veth peer {other} mtu 2200; ip link set {other} up; "
                     for one, other in cables)
    options = []
    for number, role in enumerate(("generator", "gateway", "fabric")):
        ports = [f"net_af_packet{number}{end},iface={role}{end},framesz=4096" for end in "01"]
        options += [f"--{role}-ports", *ports]
    in_namespace = ["unshare", "--net", "sh", "-ec", wiring + 'exec "$@"', "-"]
    results = start(*THROUGHPUT, "--trial", "0.1", *options, prefix=in_namespace).results()
    assert results["throughput"]["method"]["link"] == "virtual devices"
    assert column(results["throughput"], "path") == PATHS and min(column(results["throughput"], "mpps")) > 0


@pytest.mark.parametrize("victim, name", [(GENERATOR, "the generator"), ("gateway.json", "the gateway")])
def test_a_lost_process_is_an_error(start, victim, name):
    run = start(*THROUGHPUT, "--trial", "60")
    run.await_process(GENERATOR)
    os.kill(run.await_process(victim), signal.SIGKILL)
    failure = run.failure().splitlines()[0]
    assert name in failure and "killed by signal 9" in failure


def test_a_gateway_that_forwards_nothing_is_an_error(start, tmp_path):
    misrouted = write_script(tmp_path / "isthmus", f"""#!/bin/sh
        [ "$1" != run ] || sed -i 's|198.18.1.0/24|198.18.9.0/24|' "$3"
        exec '{ISTHMUS}' "$@"\n""")
    failure = start(*THROUGHPUT, isthmus=misrouted).failure()
    assert "zero rate on the path encap-decap" in failure and "no_route" in failure


@pytest.mark.parametrize("script, cause", [
    ("echo 'Cannot create mbuf pool'; exit 3", "ended with status 3\n    Cannot create mbuf pool"),
    ("echo '>>> User State for CLI not set for Lua, please build with Lua enabled'; exec sleep infinity", "has no Lua"),
    (None, "zero rate on the path encap-decap: the frames that Pktgen sent did not come back"),
])
def test_a_pktgen_that_fails_is_an_error(start, tmp_path, script, cause):
    pktgen = (write_script(tmp_path / "pktgen", f"#!/bin/sh\n{script}\n") if script
              else simulated_pktgen(tmp_path, "capacity=0, megabits=10000"))
    assert cause in start(*THROUGHPUT, "--pktgen", pktgen).failure()


def test_a_part_that_fails_leaves_the_others_results(start, tmp_path):
    pktgen = write_script(tmp_path / "pktgen", "#!/bin/sh\nexit 3\n")
    run = start("captures", *THROUGHPUT, "--pktgen", pktgen)
    assert "ended with status 3" in run.failure(partly=True)
    results = json.loads((run.output / "results.json").read_text())
    assert results["captures"]["results"] and results["throughput"] is None
    assert list(results["failures"]) == ["throughput"]


@pytest.mark.parametrize("number, arguments, moment", [
    (signal.SIGINT, ["tcp"], "--client"),
    (signal.SIGTERM, ["compare", "--rivals", "testpmd"], "gateway.json"),  # testpmd is stopped by then
])
def test_a_signal_leaves_nothing_behind(start, number, arguments, moment):
    run = start(*arguments)
    run.await_process(moment)
    run.process.send_signal(number)
    assert run.finish() == 128 + number
