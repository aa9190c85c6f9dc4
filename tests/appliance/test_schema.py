"""The JSON Schema and the parser know the same keys, and take the same values."""
import copy
import json
import re
from functools import reduce
from operator import getitem
from pathlib import Path

import jsonschema
import pytest
import yaml

from harness.environment import ROOT, isthmus

SCHEMA = json.loads((ROOT / "packaging/isthmus.schema.json").read_text())
VALIDATOR = jsonschema.Draft202012Validator(SCHEMA)
SAMPLE_PATH = Path(__file__).with_name("every_key.yaml")
SAMPLE = yaml.safe_load(SAMPLE_PATH.read_text())
ABSENT = object()

# Other ways to write what docs/configuration.md allows.
SPELLINGS = {
    "version": ["1", 1.0],
    "name": [7, "a" * 32, "0_.-"],
    "cpus/workers": [1, "0x1", ["1"]],
    "idle": ["poll", "SLEEP"],
    "hugepages": [True, "Off", "yes", "AUTO"],
    "eal": ["-v", ["-n", 4]],
    "neighbor-cache/stale-time": [0.01, 86400, "500ms", "1.5M", "2 h", "1d", "3min", "30"],
    "metrics": [None, {"address": "::"}],
    "vrfs/blue/kernel-table": ["Main", 1, 0xFFFFFFFF],
    "ports/lan/type": ["Ethernet"],
    "ports/lan/mac": ["02-00-00-00-00-AB", "2:0:0:0:0:1"],
    "ports/fabric/rping-server": [False, "on", 7175],
    "ports/fabric/faults/loss": [0, "0.01%", "100 %"],
    "ports/fabric/gids/main/roce": [2, "V2", "RoCEv2"],
    "ports/fabric/gids/main/address": ["::ffff:192.0.2.1/120"],
    "ports/fabric/gids/default": [None, {"roce": 1}],
    "ports/numbered/guid": ["0002:c903:00a1:b2c3", "0x2C90300A1B2C3"],
    "interfaces/ib0/pkey": ["0XFFFF", 1],
    "interfaces/ib0/mode": ["Datagram"],
    "interfaces/ib0/ib-mtu": ["0x800"],
    "interfaces/ib0/link-local": [True, "no", "IPv6", "fe80::1", ["fe80::1/64"]],
    "interfaces/ib0/addresses": ["203.0.113.1/24"],
    "interfaces/ib0/peers": ["00:00:00:49:00:00:00:00:00:00:00:00:00:00:ff:ff:c0:00:02:02"],
    "interfaces/nodes/dhcp-relay/servers": ["198.51.100.67"],
    "interfaces/nodes/router-advertisements": [None, {"preference": "HIGH", "managed": "on", "interval": 4}],
    "interfaces/ib0/access": [None, {"reverse-path": False}, {"default": "Deny", "rules": {"action": "ALLOW"}}],
    "interfaces/ib0/access/rules/0/protocol": ["TCP", 6],
    "interfaces/ib0/access/rules/0/source": ["Any", "203.0.113.2"],
    "interfaces/ib0/access/rules/0/source-port": ["any", "0-65535", "22"],
    "routes": [{"to": "Default", "via": ["198.51.100.2", "198.51.100.3"]}, {"to": "::/0", "interface": "eth0"}],
    "routes/0/to": ["198.18.0.1"],
}

MISTAKES = {
    "version": [ABSENT, 2],
    "name": ["a" * 33, "-a", 'a"b', ""],
    "cpus/workers": [[], [1] * 65],
    "hugepages": [1],
    "neighbor-cache/stale-time": [0, 86401, "1w", "s"],
    "vrfs/no good": [{}],
    "vrfs/blue/kernel-table": [0, 255, 1 << 32, "local"],
    "metrics": [True, {"address": "localhost"}],
    "ports/lan/type": [ABSENT, "infiniband"],
    "ports/lan/device": [ABSENT, "", "net_tap0\a"],
    "ports/lan/mac": ["01:00:5e:00:00:01", "02:00:00:00:00"],
    "ports/lan/mtu": ["01500", 1500.5, "5dc"],
    "ports/fabric/rping-server": [0, 65536],
    "ports/fabric/faults/loss": [0.5, "1"],
    "ports/fabric/gids/main/roce": [3, "v3"],
    "ports/fabric/gids/main/gateway": ["192.0.2.254/24"],
    "ports/numbered/guid": [0, "0002:c903"],
    "ports/numbered/device": ["mlx5_1"],
    "interfaces/ib0/port": [ABSENT],
    "interfaces/ib0/host-interface": ["a" * 16, True, "all"],
    "interfaces/ib0/pkey": [0, 0x8000],
    "interfaces/ib0/ib-mtu": [1500],
    "interfaces/ib0/link-local": [["ipv4"], "2001:db8::1"],
    "interfaces/ib0/addresses": [["203.0.113.1"], ["203.0.113/24"]],
    "interfaces/ib0/neighbors": [{"203.0.113.2": "00:00:00:49"}, {"host": "02:00:00:00:00:02"}],
    "interfaces/nodes/dhcp-relay/servers": [ABSENT, [], [f"198.51.100.{host}" for host in range(2, 11)]],
    "interfaces/nodes/router-advertisements/interval": [3, 1801],
    "interfaces/nodes/router-advertisements/router-lifetime": [0, 9001],
    "interfaces/ib0/access/reverse-path": [True],
    "interfaces/ib0/access/rules/0/action": [ABSENT, "drop"],
    "interfaces/ib0/access/rules/0/protocol": [44, 256, "ip"],
    "interfaces/ib0/access/rules/0/source-port": [65536, "1:2", [80, 443]],
    "interfaces/ib0/access/rules/0/established": [False],
    "routes": [[{"to": "198.18.0.0/24"}], [{"via": "198.51.100.2"}]],
}


def sections(schema, value, path=()):
    """Each map of the sample that has fixed keys: its path, and its part of the schema."""
    if "$ref" in schema:
        yield from sections(reduce(getitem, schema["$ref"].split("/")[1:], SCHEMA), value, path)
    for choice in schema.get("anyOf", []):
        yield from sections(choice, value, path)
    if isinstance(value, list) and "items" in schema:
        for index, item in enumerate(value):
            yield from sections(schema["items"], item, (*path, index))
    if isinstance(value, dict):
        if "properties" in schema:
            yield path, schema
        for key, item in value.items():
            if inner := schema.get("properties", {}).get(key, schema.get("additionalProperties")):
                yield from sections(inner, item, (*path, key))


def first_uses():
    """The path of each section of the schema, and of each key."""
    section_paths, key_paths = {}, {}
    for path, schema in sections(SCHEMA, SAMPLE):
        section_paths.setdefault(id(schema), (path, schema))
        for key in reduce(getitem, path, SAMPLE):
            key_paths.setdefault((id(schema), key), (*path, key))
    return dict(section_paths.values()), list(key_paths.values())


SECTIONS, KEYS = first_uses()


def name_of(path):
    return "/".join(map(str, path))


def changed(path, value):
    if isinstance(path, str):
        path = [int(step) if step.isdigit() else step for step in path.split("/")]
    config = copy.deepcopy(SAMPLE)
    section = reduce(getitem, path[:-1], config)
    section[path[-1]] = value
    if value is ABSENT:
        del section[path[-1]]
    return config


@pytest.fixture
def errors_in(tmp_path):
    def check(config):
        (tmp_path / "gateway.json").write_text(json.dumps(config))
        result = isthmus("check", "-c", tmp_path / "gateway.json")
        assert result.returncode in (0, 2)
        return result.stderr if result.returncode else ""

    return check


def count_keys(schema):
    if isinstance(schema, list):
        return sum(map(count_keys, schema))
    return len(schema.get("properties", {})) + count_keys(list(schema.values())) if isinstance(schema, dict) else 0


def test_schema_is_one_and_the_sample_has_all_its_keys():
    VALIDATOR.check_schema(SCHEMA)
    assert len(KEYS) == count_keys(SCHEMA)


def test_schema_defines_nothing_twice():
    def check(pairs):
        assert len(dict(pairs)) == len(pairs), sorted(name for name, _ in pairs)

    json.loads((ROOT / "packaging/isthmus.schema.json").read_text(), object_pairs_hook=check)


@pytest.mark.parametrize("path", SECTIONS, ids=name_of)
def test_both_know_the_same_keys(errors_in, path):
    config = changed((*path, "qqqqqqqq"), 1)
    expected = re.search(r"unknown key 'qqqqqqqq'; (?:no keys belong here|expected (.*))", errors_in(config))[1]
    assert sorted(re.split(", | or ", expected) if expected else []) == sorted(SECTIONS[path]["properties"])
    assert not VALIDATOR.is_valid(config)


@pytest.mark.parametrize("path", KEYS, ids=name_of)
def test_both_judge_odd_values_alike(errors_in, path):
    for value in "two words", [{"a": ["b"]}]:
        assert VALIDATOR.is_valid(changed(path, value)) == (not errors_in(changed(path, value))), value
    # The parser may also miss what this takes away, such as the port of an interface.
    assert VALIDATOR.is_valid(changed(path, None)) or errors_in(changed(path, None))

    errors = errors_in(changed(path, -1))
    assert VALIDATOR.is_valid(changed(path, -1)) == (not errors)
    if bounds := re.search(rf"{path[-1]}: expected a number from (\d+) to (\d+)", errors):
        least, most = map(int, bounds.groups())
        assert not any(VALIDATOR.is_valid(changed(path, number)) for number in (least - 1, most + 1))
        assert all(VALIDATOR.is_valid(changed(path, number)) or errors_in(changed(path, number))
                   for number in (least, most))
        assert VALIDATOR.is_valid(changed(path, most))


@pytest.mark.parametrize("path", SPELLINGS)
def test_both_take_other_spellings(errors_in, path):
    for value in SPELLINGS[path]:
        assert errors_in(changed(path, value)) == ""
        VALIDATOR.validate(changed(path, value))


@pytest.mark.parametrize("path", MISTAKES)
def test_both_refuse_mistakes(errors_in, path):
    for value in MISTAKES[path]:
        assert errors_in(changed(path, value)) and not VALIDATOR.is_valid(changed(path, value)), value


@pytest.mark.parametrize("example", [SAMPLE_PATH, *sorted(ROOT.glob("configs/*.yaml"))], ids=lambda path: path.stem)
def test_examples_and_their_effective_configurations_are_valid(example):
    VALIDATOR.validate(yaml.safe_load(example.read_text()))
    VALIDATOR.validate(json.loads(isthmus("check", "-c", example, "--print", check=True).stdout))


def test_reference_has_every_key():
    """docs/configuration.md is also the manual page. It leaves the keys of `faults` to another page."""
    documented = {word for code in re.findall("`(.*?)`", (ROOT / "docs/configuration.md").read_text())
                  for word in code.split(".")}
    assert [path for path in KEYS if path[-1] not in documented and "faults" not in path[:-1]] == []
