"""Bash's completion, called as Readline would call it."""
import re

import pytest

from harness.environment import ISTHMUS, ROOT, isthmus, run
from harness.site import Site

SCRIPT = """
source /usr/share/bash-completion/bash_completion
source "$1"
cd "$2"
shift 2
COMP_WORDS=("$@") COMP_CWORD=$(($# - 1)) COMP_LINE="$*"
COMP_LINE=${COMP_LINE// = /=}
COMP_POINT=${#COMP_LINE}
_isthmus
printf '%s\\n' "${COMPREPLY[@]}"
"""


def offers(line):
    words = line.replace("=", " = ").split(" ")
    result = run("bash", "-c", SCRIPT, "bash", ROOT / "packaging/isthmus.bash", ROOT, ISTHMUS, *words)
    return sorted(result.stdout.split())


def test_every_command_and_option_is_offered():
    commands = re.findall(r"^  (\w+)", isthmus("--help").stdout, re.MULTILINE)
    assert offers("") == sorted(commands) and "run" in commands
    for command in commands:
        options = re.findall(r"^  (?:-\w,)?(--[\w-]+)", isthmus(command, "--help").stdout, re.MULTILINE)
        assert offers(f"{command} --") == sorted(options)


@pytest.mark.parametrize("line, expected", [
    ("--v", ["--version"]),
    ("show ne", ["neighbor-proxy", "neighbors"]),
    ("show --instance gw1 --json ne", ["neighbor-proxy", "neighbors"]),
    ("show --instance=gw1 ne", ["neighbor-proxy", "neighbors"]),
    ("show ports ", ["--help", "--instance", "--json"]),
    ("run --log-level w", ["warning"]),
    ("run --log-level=w", ["warning"]),
    ("multicast ", ["join", "leave"]),
    ("multicast join ", []),
    ("rping -C ", []),
    ("check -c LIC", ["LICENSE"]),
    ("decode LIC", ["LICENSE"]),
])
def test_values_are_offered(line, expected):
    assert offers(line) == expected


def test_names_come_from_the_running_gateway(lab):
    name = Site(lab).start().gateway.name
    assert offers(f"show --instance {name[:-1]}") == [name]
    assert offers(f"query --instance {name} --port ") == ["fabric", "lan"]
    assert offers(f"multicast --instance={name} --interface i") == ["ib0"]
    assert offers(f"query --instance {name}-absent --port ") == []
