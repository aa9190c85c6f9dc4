"""The shipped alert rules, under promtool."""
import re

import yaml

from harness.environment import ROOT, run

RULES_PATH = ROOT / "configs/prometheus/alerts.yaml"
RULES = {rule["alert"]: rule for rule in yaml.safe_load(RULES_PATH.read_text())["groups"][0]["rules"]}
PORT, INTERFACE, WORKER = {"port": "fabric"}, {"interface": "ib0"}, {"worker": "0"}
GROUP, DRAINED = {"group": "main"}, {"group": "main", "state": "drained"}
DROPS = "isthmus_dropped_packets_total"

# For each alert: its labels, and its series, each with its values on a sick and on a healthy gateway, one a minute.
CASES = {
    "IsthmusDown": ({}, [("up", {}, "0x30", "1x29 0")]),
    "IsthmusRestarting": ({}, [("isthmus_start_time_seconds", {}, "0+60x30", "0x25 1500x4")]),
    "IsthmusReloadFailed": ({}, [("isthmus_last_reload_failed", {}, "1x30", "1x27 0x2")]),
    "IsthmusPortDown": (PORT, [("isthmus_port_up", PORT, "0x30", "1x30")]),
    "IsthmusInterfaceDown": (INTERFACE | PORT, [("isthmus_interface_up", INTERFACE | PORT, "0x30", "0x30"),
                                                ("isthmus_port_up", PORT, "1x30", "0x30")]),
    "IsthmusFailoverUnavailable": (DRAINED, [("isthmus_failover_state", DRAINED, "1x30", "0x25 1x4"),
                                             ("isthmus_failover_state", GROUP | {"state": "backup"}, "0x30", "1x30")]),
    "IsthmusFailoverFlapping": (GROUP, [("isthmus_failover_takeovers_total", GROUP, "0+1x30", "9x20 10x4 11x4")]),
    "IsthmusSubnetAdministratorSilent": (PORT, [("isthmus_sa_silent", PORT, "1x30", "0x30")]),
    "IsthmusSubnetAdministratorSlow": (PORT, [
        ("isthmus_sa_latency_seconds_bucket", PORT | {"le": "0.5"}, "0+80x30", "0+95x30"),
        ("isthmus_sa_latency_seconds_bucket", PORT | {"le": "1"}, "0+100x30", "0+100x30"),
        ("isthmus_sa_latency_seconds_bucket", PORT | {"le": "+Inf"}, "0+100x30", "0+100x30")]),
    "IsthmusJoinsFailing": (INTERFACE, [
        ("isthmus_multicast_joins_total", INTERFACE | {"result": "joined"}, "0+3x30", "0+5x30"),
        ("isthmus_multicast_joins_total", INTERFACE | {"result": "refused"}, "0+2x30", "0+2x30"),
        ("isthmus_multicast_joins_total", INTERFACE | {"result": "unanswered"}, "0+2x30", "0+2x30")]),
    "IsthmusOverloadDrops": ({"reason": "no_buffer"}, [(DROPS, {"reason": "no_buffer"}, "0+700x30", "0+500x30"),
                                                       (DROPS, {"reason": "no_route"}, "0+700x30", "0+700x30")]),
    "IsthmusDamagedPackets": ({"reason": "bad_icrc"}, [(DROPS, {"reason": "bad_icrc"}, "0+1x30", "0x27 1x2")]),
    "IsthmusAddressConflict": ({"reason": "address_conflict"}, [
        (DROPS, {"reason": "address_conflict"}, "0x27 1x2", "0 1x29")]),
    "IsthmusNeighborTableFull": ({"table": "neighbors"}, [
        ("isthmus_table_entries", {"table": "neighbors"}, "95x30", "85x30"),
        ("isthmus_table_limit", {"table": "neighbors"}, "100x30", "100x30")]),
    "IsthmusKernelTableFull": ({"vrf": "red"}, [("isthmus_kernel_table_overflow", {"vrf": "red"}, "1x28 0x1", "0x30")]),
    "IsthmusBuffersLow": (PORT, [("isthmus_port_buffers_in_use", PORT, "95x30", "85x30"),
                                 ("isthmus_port_buffers", PORT, "100x30", "100x30")]),
    "IsthmusConnectionLimit": (INTERFACE, [("isthmus_rc_connections", INTERFACE, "95x30", "85x30"),
                                           ("isthmus_rc_connection_limit", INTERFACE, "100x30", "100x30")]),
    "IsthmusRetransmissions": (PORT, [("isthmus_rc_retransmissions_total", PORT, "0+20x30", "0+5x30"),
                                      ("isthmus_port_tx_packets_total", PORT, "0+1000x30", "0+1000x30")]),
    "IsthmusWorkerSaturated": (WORKER, [("isthmus_worker_busy_seconds_total", WORKER, "0+58x30", "0+58x30"),
                                        ("isthmus_worker_packets_total", WORKER, "0+3000x30", "0+300x30"),
                                        ("isthmus_worker_bursts_total", WORKER, "0+100x30", "0+100x30")]),
}


def promtool_case(alert, labels, series):
    def target(instance):
        return {"job": "isthmus", "instance": instance}

    def written(name, its_labels):
        return name + "{" + ",".join(f'{key}="{value}"' for key, value in its_labels.items()) + "}"

    labels = labels | target("sick")
    summary = re.sub(r"{{ \$labels\.(\w+) }}", lambda match: labels[match[1]], RULES[alert]["annotations"]["summary"])
    return {"name": alert, "interval": "1m",
            "input_series": [{"series": written(name, its_labels | target(instance)), "values": values}
                             for name, its_labels, *both in series
                             for instance, values in zip(["sick", "healthy"], both)],
            "alert_rule_test": [{"eval_time": "30m", "alertname": alert, "exp_alerts": [
                {"exp_labels": labels | RULES[alert]["labels"], "exp_annotations": {"summary": summary}}]}]}


def test_rules_are_well_formed():
    run("promtool", "check", "rules", "--lint-fatal", RULES_PATH)


def test_each_alert_fires_for_a_sick_gateway_and_not_for_a_healthy_one(tmp_path):
    assert CASES.keys() == RULES.keys()
    tests = tmp_path / "tests.yaml"
    tests.write_text(yaml.safe_dump({"rule_files": [str(RULES_PATH)],
                                     "tests": [promtool_case(alert, *case) for alert, case in CASES.items()]}))
    run("promtool", "test", "rules", tests)
