"""The log: its limits, its forms, and a reader that stalls."""
import fcntl
import os
import re
import subprocess

import pytest

from clients import http_client, management_client, out_of_descriptors
from harness.site import Site
from harness.waiting import wait_for_value, wait_until
from scripted_site import ScriptedSite

LEAST_BURST = 20


@pytest.fixture
def pipe():
    reading, writing = os.pipe()
    os.set_blocking(reading, False)
    with open(reading, "rb", buffering=0) as source, open(writing, "wb", buffering=0) as sink:
        yield source, sink


def launch(gateway, sink, *options, **environment):
    gateway.process = subprocess.Popen([*gateway.command(), *options], stdin=subprocess.DEVNULL, stderr=sink,
                                       env=os.environ | environment)
    wait_until(lambda: gateway.socket_path.exists() or gateway.check_health(), "the gateway listens")


def read_until(source, words):
    received = bytearray()
    wait_until(lambda: received.extend(source.read(1 << 20) or b"") or words.encode() in received, f"it logs {words}")
    return received.decode()


def fill(sink):
    sink.write(b"\n" * fcntl.fcntl(sink, fcntl.F_GETPIPE_SZ))


def name_of(stream):
    status = os.fstat(stream.fileno())
    return f"{status.st_dev}:{status.st_ino}"


def test_start_up_has_a_line_for_each_of_many_interfaces(lab):
    """Each is down at first, as the port is in none of the partitions."""
    gateway = ScriptedSite(lab).configure({"interfaces": {
        f"part{number}": {"port": "fabric", "pkey": 0x8001 + number} for number in range(3 * LEAST_BURST)}})
    gateway.launch()
    wait_for_value(lambda: len(set(re.findall(r"warning: (part\d+): is down", gateway.log))), 3 * LEAST_BURST)


def test_flood_of_one_line_is_summed_up_and_hides_no_other(lab):
    site = Site(lab)
    site.namespace.ip("link set lo up")
    gateway = site.start({"metrics": {}}).gateway
    summary = r"warning: suppressed \d+ similar lines, ending with: cannot accept a client"
    with out_of_descriptors(gateway), management_client(gateway), http_client(site.namespace):
        wait_until(lambda: re.search(summary, gateway.log), "the flood is summed up")
    site.namespace.ip("link set lan down")
    wait_until(lambda: "warning: port lan: link is down" in gateway.log, "another warning is logged")


def test_gateway_works_while_nobody_reads_and_its_lines_come_later(lab, pipe):
    source, sink = pipe
    site = Site(lab)
    fill(sink)
    launch(site.configure(), sink, JOURNAL_STREAM="1:1")
    assert len(site.gateway.show("ports")) == 2
    site.host.ping()
    assert re.search(r"^[-\d]+ [:.\d]+ info: \S+ is ready", read_until(source, "is ready"), re.M)

    fill(sink)
    site.gateway.stop()


def test_journal_gets_priorities_and_no_time_stamps(lab, pipe):
    source, sink = pipe
    site = Site(lab)
    launch(site.configure(), sink, JOURNAL_STREAM=name_of(sink))
    assert re.search(r"^<6>\S+ is ready", read_until(source, "is ready"), re.M)
    site.namespace.ip("link set lan down")
    assert "<4>port lan: link is down\n" in read_until(source, "link is down")

    second = subprocess.run(site.gateway.command(), stderr=sink, env=os.environ | {"JOURNAL_STREAM": name_of(sink)})
    assert second.returncode == 1 and re.search(r"^<3>.*name", read_until(source, "<3>"), re.M)


def test_level_leaves_out_what_is_below_it(lab, pipe):
    source, sink = pipe
    site = Site(lab)
    launch(site.configure(), sink, "--log-level", "warning")
    site.gateway.show("ports")
    site.namespace.ip("link set lan down")
    assert "info" not in read_until(source, "warning: port lan: link is down")
