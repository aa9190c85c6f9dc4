"""lab/run with a guest, and lab/control, as a user runs them."""
import signal
import socket
import subprocess
from pathlib import Path

import pytest

from harness.environment import ROOT, require_tool, run
from harness.waiting import wait_until
from iblab.control_server import socket_address

BROADCAST_MGID = "ff12:401b:ffff::ffff:ffff"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Of a running lab. Its name is too long for a socket's address, and the lab ends as when its terminal closes."""
    require_tool("qemu-system-x86_64")
    folder = tmp_path_factory.mktemp("lab") / ("a long name " * 9 + "indeed")
    with subprocess.Popen([ROOT / "lab/run", "--guest", "linux", "--folder", folder], stdout=subprocess.PIPE,
                          text=True) as lab:
        try:
            namespace = lab.stdout.readline().removeprefix("fabric ready in namespace ").partition(":")[0]
            assert namespace.startswith("iblab-")
            yield folder
        finally:
            lab.send_signal(signal.SIGHUP)
    assert lab.returncode == 0 and not Path("/run/netns", namespace).exists()
    assert "cannot reach a lab" in control(folder, "saquery", check=False).stderr


def control(folder, *words, check=True):
    return run(ROOT / "lab/control", folder, *words, check=check)


def test_program_gets_its_arguments_and_gives_its_output_and_status(folder):
    result = control(folder, "exec", "linux", "sh", "-c", 'hostname; echo "$1" >&2; exit 3', "-", "$é  --", check=False)
    assert (result.stdout, result.stderr, result.returncode) == ("linux\n", "$é  --\n", 3)


def test_output_comes_at_once_and_the_program_ends_with_its_client(folder):
    with subprocess.Popen([ROOT / "lab/control", folder, "exec", "linux", "sh", "-c", "echo $$; exec sleep 1000"],
                          stdout=subprocess.PIPE) as client:
        try:
            process = f"/proc/{int(client.stdout.readline())}"
            control(folder, "exec", "linux", "test", "-e", process)
        finally:
            client.kill()
    wait_until(lambda: control(folder, "exec", "linux", "test", "-e", process, check=False).returncode, "it has ended")


def test_guest_is_a_member_again_after_a_failover(folder):
    control(folder, "exec", "linux", "ip", "link", "set", "ib0", "up")
    assert "linux has LID 77" in control(folder, "fail-over", "linux=77").stdout
    wait_until(lambda: control(folder, "members", BROADCAST_MGID).stdout == "linux full\n", "the guest has joined")
    assert "0xC000" in control(folder, "saquery", "-g").stdout


@pytest.mark.parametrize("words, complaint", [
    (["exec", "absent", "true"], "there is no guest 'absent'"),
    (["exec", "linux"], "a program is required"),
    (["members", "fe80::1"], "is not an MGID"),
    (["fail-over", "linux"], "is not NAME=LID"),
    (["fail-over", "linux=3"], "another port has that LID"),
])
def test_mistake_is_explained(folder, words, complaint):
    result = control(folder, *words, check=False)
    assert result.returncode != 0 and complaint in result.stderr


@pytest.mark.parametrize("request_line", [b"\xff\n", b"[]\n", b"{}\n", b'{"operation": "absent"}\n'])
def test_malformed_request_is_refused(folder, request_line):
    with socket.socket(socket.AF_UNIX) as connection, socket_address(folder) as address:
        connection.connect(address)
        connection.sendall(request_line)
        assert connection.recv(1000).startswith(b'{"error"')


def test_second_lab_keeps_out_of_the_folder(folder):
    assert "another lab runs" in run(ROOT / "lab/run", "--guest", "other", "--folder", folder, check=False).stderr
    control(folder, "exec", "linux", "true")
