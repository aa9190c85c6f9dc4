"""`isthmus check`, as a user meets it. The unit tests go through the rules one by one."""
import json
import re

import pytest
import yaml

from harness.environment import ROOT, isthmus

GOOD = """\
version: 1
ports:
  fabric:
    type: roce
    device: net_af_packet0,iface=absent
    mac: "02:00:00:00:0f:01"
    mtu: 2200
    gids:
      main: {address: 192.0.2.1/24}
interfaces:
  ib0:
    port: fabric
    gid: main
    pkey: 0xffff
    addresses: [203.0.113.1/24, "2001:db8:f::1/64"]
"""
SPELLINGS = {
    "decimal": GOOD.replace("0xffff", "65535").encode(),
    "upper-case": GOOD.replace("0xffff", "0XFFFF").replace(":0f:", ":0F:").replace("db8", "DB8").encode(),
    "unquoted-mac": GOOD.replace('"02:00:00:00:0f:01"', "02:00:00:00:0f:01").encode(),
    "byte-order-mark": GOOD.encode("utf-8-sig"),
    "crlf": GOOD.replace("\n", "\r\n").encode(),
    "utf-16": GOOD.encode("utf-16"),
    "json": json.dumps(yaml.safe_load(GOOD)).encode(),
}
VERBS = """\
version: 1
ports:
  fabric: {type: verbs, guid: "0002:C903:00A1:B2C3"}
interfaces:
  ib0: {port: fabric, pkey: 0x8001, addresses: [203.0.113.1/24, "2001:db8:f::1/64"]}
"""
MAIN = "main: {address: 192.0.2.1/24}"


@pytest.fixture
def check(tmp_path):
    def check_text(text, *options):
        path = tmp_path / "gateway.yaml"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return isthmus("check", "-c", path, *options)

    return check_text


def test_examples_pass():
    examples = sorted(ROOT.glob("configs/*.yaml"))
    assert examples
    results = {path.name: isthmus("check", "-c", path) for path in examples}
    assert {name: result.stderr for name, result in results.items() if result.returncode != 0} == {}


def test_printed_configuration_loads_again_unchanged(check):
    printed = check(GOOD, "--print").stdout
    assert json.loads(printed)["interfaces"]["ib0"]["ib-mtu"] == 2048
    assert check(printed, "--print").stdout == printed


def test_verbs_port_is_checked_and_printed_without_its_adapter(check):
    printed = check(VERBS, "--print").stdout
    assert json.loads(printed)["ports"]["fabric"]["guid"] == "0x0002c90300a1b2c3"
    assert check(printed, "--print").stdout == printed


def test_verbs_port_given_a_pci_address_is_told_where_to_find_its_name(check):
    result = check(VERBS.replace('guid: "0002:C903:00A1:B2C3"', 'device: "0000:3b:00.0"'))
    assert result.returncode == 2 and re.fullmatch(r"\S+:3:33: .*isthmus doctor.*\n", result.stderr), result.stderr


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_spelling_makes_no_difference(check, spelling):
    result = check(SPELLINGS[spelling], "--print")
    assert (result.returncode, result.stdout) == (0, check(GOOD, "--print").stdout)


def test_every_error_is_reported_with_its_position(check):
    result = check(GOOD.replace("mtu: 2200", "mtu: 2200\n    colour: blue").replace("0xffff", "0x10000")
                   + "routes: [{to: 10.0.0.0/8, interface: ib9}]\n")
    assert result.returncode == 2
    assert re.findall(r"^\S+/gateway\.yaml:(\d+:\d+): \S", result.stderr, re.MULTILINE) == ["8:5", "15:11", "17:38"]


@pytest.mark.parametrize("old, new, cause", [
    ("mtu: 2200", "mtu: 1500", "IPv6.*2144"),
    (MAIN, f"{MAIN}\n      twin: {{address: 192.0.2.1/25}}", "told apart"),
    (MAIN, "main: {address: 192.0.2.1/24, vni: 5}", "VXLAN"),
    (MAIN, "main: {address: 192.0.2.1/24, roce: v1, gateway: 192.0.2.9}", "RoCEv1"),
    ("gid: main", "gid: main\n    gid: main", "duplicate|twice"),
], ids=["ipv6-on-a-1500-byte-underlay", "twin-gid-entries", "vxlan", "routed-rocev1", "duplicate-key"])
def test_refusal_gives_its_reason(check, old, new, cause):
    result = check(GOOD.replace(old, new))
    assert result.returncode == 2 and re.search(cause, result.stderr), result.stderr


def test_warning_leaves_the_status_zero(check):
    result = check(GOOD.replace("0xffff", "0x7fff"))
    assert result.returncode == 0 and re.search(r"gateway\.yaml:14:11: warning.*limited", result.stderr)


def test_missing_file_is_named(tmp_path):
    result = isthmus("check", "-c", tmp_path / "absent.yaml")
    assert result.returncode == 2 and "absent.yaml" in result.stderr


def test_file_over_64_mib_is_refused(tmp_path):
    with (tmp_path / "huge.yaml").open("wb") as sparse:
        sparse.truncate((64 << 20) + 1)
    result = isthmus("check", "-c", sparse.name)
    assert result.returncode == 2 and "64 MiB" in result.stderr


def test_alias_bomb_is_refused(check):
    levels = [f"  - &level{level} [{', '.join([f'*level{level - 1}'] * 10)}]\n" for level in range(1, 13)]
    result = check("version: 1\neal:\n  - &level0 word\n" + "".join(levels))
    assert result.returncode == 2 and "alias" in result.stderr


def test_no_break_space_after_the_first_key_is_named(tmp_path):
    path = tmp_path / "pasted.yaml"
    path.write_text("version:\u00a01\nname: gw1\n", encoding="utf-8")
    result = isthmus("check", "-c", path)
    assert result.returncode == 2 and result.stderr.startswith(f"{path}:1:1: ") and "no-break space" in result.stderr
