"""The troubleshooting page, held to the program."""
import re

from harness.environment import ROOT, isthmus
from harness.site import Site

PAGE = (ROOT / "docs/troubleshooting.md").read_text()


def test_every_drop_reason_has_a_cause_and_a_remedy(lab):
    rows = re.findall(r"^\| `(\w+)` \| [^|]+ \| [^|]+ \|$", PAGE.partition("## Drop reasons")[2], re.M)
    assert sorted(rows) == sorted(row["reason"] for row in Site(lab).start().gateway.show("drops"))


def test_every_command_and_option_exists():
    commands = re.findall(r"`isthmus (\w+)(.*?)`", PAGE)
    assert len(commands) > 10
    for command, rest in commands:
        usage = isthmus(command, "--help", check=True).stdout
        assert f"isthmus {command}" in usage
        assert [word for word in rest.split() if word.startswith("-") and word not in usage] == []
