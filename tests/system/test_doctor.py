"""`isthmus doctor` on a made-up /sys, which a mount namespace puts in the place of the real one."""
import json
import os

import pytest

from harness.environment import CPUS, ISTHMUS, isthmus, require_root, run
from harness.gateway import af_packet

HOSTILE = "e\x1b[2J{}\udcff"


class Machine:
    def __init__(self, folder):
        self.folder = folder
        self.write({"devices/system/node/online": "0-1",
                    "devices/system/node/node0/cpulist": "0-1000",
                    "devices/system/node/node1/cpulist": "1001-1002,1005",
                    "devices/system/node/node0/hugepages/hugepages-1048576kB/free_hugepages": 4,
                    "kernel/mm/hugepages/hugepages-1048576kB/free_hugepages": 4})

    def write(self, files, under=""):
        for name, text in files.items():
            path = self.folder / "sys" / under / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(f"{text}\n")

    def add(self, address, kind, vendor, driver, files=(), node=-1):
        under = f"bus/pci/devices/{address}"
        self.write({"class": kind, "vendor": vendor, "device": "0x101b", "numa_node": node, **dict(files)}, under)
        (self.folder / "sys" / under / "driver").symlink_to(f"../../drivers/{driver}")
        (self.folder / "sys" / under / "iommu_group").symlink_to("../../iommu_groups/4242")

    def isthmus(self, *arguments, setup="true"):
        return run("unshare", "--mount", "--net", "sh", "-c", setup + ' && mount --bind "$0" /sys && exec "$@"',
                   self.folder / "sys", ISTHMUS, *arguments, check=False)

    def config(self, device, kind="ethernet", **top):
        path = self.folder / "gateway.yaml"
        path.write_text(json.dumps({"version": 1, "name": f"doctor-{os.getpid()}",
                                    "ports": {"p": {"type": kind, "device": device}}, **top}))
        return path


@pytest.fixture
def machine(tmp_path):
    require_root()
    made = Machine(tmp_path)
    made.add("0000:00:02.0", "0x030000", "0x8086", "i915")
    made.add("0000:00:03.0", "0x028000", "0x8086", "iwlwifi")
    made.add("0000:00:04.0", "0x020000", "0x1af4", "virtio-pci", {"virtio0/net/eth0/flags": "0x1003"})
    made.add("0000:18:00.0", "0x020000", "0x8086", "vfio-pci", node=1)
    made.add("0000:af:00.0", "0x020700", "0x15b3", "mlx5_core",
             {"infiniband/made_up0/ports/1/link_layer": "InfiniBand", "net/ib0/flags": "0x1002"}, node=0)
    made.add("0000:b0:00.0", "0x028000", "0x15b3", "mlx4_core",
             {"infiniband/made_up1/ports/1/link_layer": "InfiniBand",
              "infiniband/made_up1/ports/2/link_layer": "Ethernet"})
    return made


def complaints(result):
    findings = json.loads(result.stdout)["doctor"]["findings"]
    return [(each["status"], each["check"]) for each in findings if each["remedy"]]


def test_it_lists_network_devices_and_nodes(machine):
    result = machine.isthmus("doctor", "--json")
    report = json.loads(result.stdout)["doctor"]
    assert (result.returncode, report["status"]) == (0, "ok")
    assert report["numa_nodes"][0]["free_hugepage_bytes"] == 4 << 30
    assert report["numa_nodes"][1] == {"node": 1, "cpus": [1001, 1002, 1005], "free_hugepage_bytes": 0}
    virtio, vfio, infiniband, mixed = report["pci_devices"]
    assert infiniband == {"address": "0000:af:00.0", "id": "15b3:101b", "driver": "mlx5_core", "interfaces": ["ib0"],
                          "rdma_device": "made_up0", "link_layer": "InfiniBand", "numa_node": 0, "dpdk_ready": False,
                          "remedy": "use `type: verbs` with `device: made_up0`"}
    assert (virtio["interfaces"], virtio["numa_node"]) == (["eth0"], None) and "is up" in virtio["remedy"]
    assert vfio["dpdk_ready"] and mixed["dpdk_ready"]


@pytest.mark.parametrize("kind, device", [("ethernet", "0000:af:00.0"), ("roce", "AF:00.0,mprq_en=1"),
                                          ("ib-lab", "pci:af:00.0"), ("roce", "bus=pci,addr=af:00.0/class=eth")])
def test_a_dpdk_port_on_infiniband_is_told_to_use_verbs(machine, kind, device):
    for command in "doctor", "run":
        result = machine.isthmus(command, "-c", machine.config(device, kind))
        assert result.returncode == 1
        findings = result.stdout.partition("\nChecks\n")[2] + result.stderr  # the list of devices says it as well
        assert findings.count("use `type: verbs` with `device: made_up0`") == 1


def connectx_refusals(machine, kind, setup="true"):
    """What the doctor says of the configuration itself. `run` stops at the same."""
    config = machine.config("3b:00.0", kind)
    report = json.loads(machine.isthmus("doctor", "--json", "-c", config, setup=setup).stdout)["doctor"]
    refusals = [each for each in report["findings"] if each["check"] == "configuration" and each["remedy"]]
    for refusal in refusals:
        result = machine.isthmus("run", "-c", config, setup=setup)
        assert result.returncode == 1 and refusal["remedy"] in result.stderr
    return [refusal["remedy"] for refusal in refusals]


@pytest.fixture
def connectx(machine):
    machine.add("0000:3b:00.0", "0x020000", "0x15b3", "mlx5_core",
                {"infiniband/made_up2/ports/1/link_layer": "Ethernet", "net/cx0/flags": "0x1003"})
    return machine


def test_a_roce_port_is_refused_while_the_adapters_own_engine_is_on(connectx):
    assert connectx_refusals(connectx, "roce") == []
    connectx.write({"class/infiniband/made_up2/ports/1/gids/0": "fe80:0000:0000:0000:0000:00ff:fe00:0001"})
    [remedy] = connectx_refusals(connectx, "roce")
    assert "devlink dev param set pci/0000:3b:00.0 name enable_roce value false" in remedy and "made_up2" in remedy
    assert connectx_refusals(connectx, "ethernet") == []


@pytest.mark.parametrize("interface, address, is_refused", [
    ("cx0", "192.0.2.1/24", True), ("bond0", "2001:db8::1/64", True), ("cx0", "fe80::1/64", False),
    ("other", "192.0.2.1/24", False)])
def test_a_shared_port_is_not_taken_from_a_kernel_that_uses_it(connectx, interface, address, is_refused):
    connectx.write({"class/net/cx0/upper_vlan7": "", "class/net/vlan7/upper_bond0": ""})
    setup = f"ip link add {interface} type bridge && ip address add {address} dev {interface}"
    remedies = connectx_refusals(connectx, "ethernet", setup)
    assert [f"ip address flush dev {interface}" in remedy for remedy in remedies] == [True] * is_refused


def test_it_checks_a_configuration_against_the_machine(machine):
    config = machine.config("18:00.0", cpus={"control": 1023, "workers": CPUS[:1]})
    result = machine.isthmus("doctor", "--json", "-c", config)
    assert result.returncode == 1 and "CPU 1023" in result.stdout and "/dev/vfio/4242" in result.stdout
    assert {("problem", "configuration"), ("problem", "permissions"), ("warning", "numa"),
            ("problem", "hugepages")} <= set(complaints(result))


def test_a_device_that_libibverbs_cannot_use_is_a_problem_and_names_stay_text(machine):
    machine.write({f"class/infiniband/{HOSTILE[:-1]}/ports/1/state": "4: ACTIVE"})
    machine.add("0000:01:00.0", "0x020000", "0x8086", HOSTILE[:-1], {f"net/{HOSTILE[:-1]}/flags": "junk"})
    result = machine.isthmus("doctor")
    assert result.returncode == 1 and "ib_uverbs" in result.stdout
    assert "\x1b" not in result.stdout and "e\\x1b[2J{}/1" in result.stdout
    machine.write({f"bus/pci/devices/0000:01:00.0/net/{HOSTILE}/flags": ""})  # which is not UTF-8
    assert ("problem", "rdma-device") in complaints(machine.isthmus("doctor", "--json"))


def test_the_suggestion_for_a_machine_without_devices_runs(lab, tmp_path):
    suggested = tmp_path / "suggested.yaml"
    suggested.write_text(Machine(tmp_path).isthmus("doctor", "--suggest").stdout)
    assert "no RDMA port" in suggested.read_text()
    config = json.loads(isthmus("check", "-c", suggested, "--print", check=True).stdout)
    del config["name"]
    gateway = lab.gateway(lab.namespace("site"), config, {"hugepages": False})
    gateway.start()
    assert [port["type"] for port in gateway.rows("ports")] == ["ethernet", "roce"]


def test_it_works_while_the_gateway_runs(lab):
    site = lab.namespace("site")
    site.connect("lan", lab.namespace("host"), "eth0")
    gateway = lab.gateway(site, {"ports": {"lan": {"type": "ethernet", "device": af_packet(0, "lan")}}})
    gateway.start()
    assert "it is running" in site.run(ISTHMUS, "doctor", "-c", gateway.config_path).stdout
    gateway.kill()  # which leaves its files behind
    assert "its name is free" in site.run(ISTHMUS, "doctor", "-c", gateway.config_path).stdout


def test_a_runtime_directory_that_others_can_write_to_is_a_problem(machine):
    result = run("unshare", "--mount", "sh", "-c", 'mount -t tmpfs none /run && mkdir -m 777 /run/isthmus && exec "$@"',
                 "-", ISTHMUS, "doctor", "--json", "-c", machine.config("net_null0"), check=False)
    assert result.returncode == 1 and ("problem", "instance") in complaints(result)


@pytest.mark.parametrize("arguments", [["-c", "/absent.yaml"], ["-c", ""], ["-c", "/dev/null"], ["--suggest", "--json"],
                                       ["--suggest", "-c", "/dev/null"]])
def test_bad_usage_and_bad_files_give_status_2(arguments):
    result = isthmus("doctor", *arguments)
    assert (result.returncode, result.stdout) == (2, "") and result.stderr
