"""What the tests need from the machine."""
import itertools
import os
import secrets
import shutil
import subprocess
from pathlib import Path

import pytest

from harness.waiting import PATIENCE

ROOT = Path(__file__).resolve().parents[3]
ISTHMUS = Path(os.environ.get("ISTHMUS", ROOT / "build/isthmus")).resolve()
CAPTURES = Path(os.environ.get("ISTHMUS_CAPTURES", ROOT.parent / "shared/captures"))
CPUS = sorted(os.sched_getaffinity(0))

_RUN = secrets.token_hex(3)
_serial = itertools.count()


def unique_name(role):
    return f"test-{_RUN}-{next(_serial)}-{role}"


def _lack(reason):
    if os.environ.get("CI"):
        pytest.fail(reason, pytrace=False)
    pytest.skip(reason)


def require_root():
    if os.geteuid() != 0:
        _lack("network namespaces need root")


def require_tool(tool):
    if shutil.which(tool) is None:
        _lack(f"{tool} is not installed")


def run(*command, check=True, stdin=""):
    require_tool(command[0])
    result = subprocess.run([str(word) for word in command], input=stdin, capture_output=True, text=True,
                            timeout=2 * PATIENCE)
    if check and result.returncode != 0:
        raise AssertionError(f"`{' '.join(result.args)}` gave {result.returncode}:\n{result.stdout}{result.stderr}")
    return result


def isthmus(*arguments, check=False):
    assert ISTHMUS.is_file(), f"there is no {ISTHMUS}: build it, or set ISTHMUS"
    return run(ISTHMUS, *arguments, check=check)
