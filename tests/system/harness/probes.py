"""`isthmus ping` and `isthmus explain`, as their JSON."""
import json

from harness.environment import isthmus

LONGEST_TIMEOUT = 10


def ping(gateway, address, *options, timeout=LONGEST_TIMEOUT):
    """The report, with the exit status as `status`. One probe, unless the options say otherwise."""
    count = [] if {"-c", "--sweep"} & set(options) else ["-c", 1]
    result = isthmus("ping", address, *count, *options, "-W", timeout, "--instance", gateway.name, "--json")
    assert result.stdout, result.stderr
    return json.loads(result.stdout)["ping"] | {"status": result.returncode}


def failure_of(report, *fields):
    """The named fields of the one way in which all probes failed."""
    [failure] = report["failures"]
    assert (report["status"], report["replies"], failure["probes"]) == (1, 0, report["probes"])
    return tuple(failure[field] for field in fields)


def explain(gateway, address, *options):
    return json.loads(isthmus("explain", address, *options, "--instance", gateway.name, "--json",
                              check=True).stdout)["explain"]
