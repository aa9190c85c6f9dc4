"""What is decided about PCI ports and CPUs, on a made-up sysfs: two NUMA nodes of four cores with two threads each."""
import pytest

from gwbench import cpus, devices
from gwbench.errors import BenchError

PORTS = {"0000:03:00.0": ("vfio-pci", 0), "0000:81:00.0": ("mlx5_core", 1), "0000:04:00.0": ("ixgbe", 0)}


@pytest.fixture(autouse=True)
def sysfs(tmp_path, monkeypatch):
    def write(path, text):
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_text(f"{text}\n")

    for address, (driver, node) in PORTS.items():
        write(f"bus/pci/devices/{address}/numa_node", node)
        write(f"bus/pci/drivers/{driver}/bind", "")
        (tmp_path / f"bus/pci/devices/{address}/driver").symlink_to(f"../../drivers/{driver}")
    for cpu in range(16):
        write(f"devices/system/cpu/cpu{cpu}/topology/thread_siblings_list", f"{cpu & ~1}-{cpu | 1}")
        write(f"devices/system/cpu/cpu{cpu}/node{cpu // 8}", "")
    write("kernel/mm/hugepages/hugepages-2048kB/free_hugepages", 512)
    write("kernel/mm/hugepages/hugepages-1048576kB/free_hugepages", 1)
    monkeypatch.setattr(devices, "SYSFS", tmp_path)


def test_usable_ports_pass():
    devices.check_pci(["0000:03:00.0", "0000:81:00.0,mprq_en=1", "net_null0"], 2048)


@pytest.mark.parametrize("port, mebibytes, cause", [
    ("0000:05:00.0", 1, "no PCI device 0000:05:00.0"),
    ("0000:04:00.0", 1, "bound to ixgbe"),
    ("0000:03:00.0", 2049, "2048 MiB are free"),
])
def test_unusable_ports_are_refused(port, mebibytes, cause):
    with pytest.raises(BenchError, match=cause):
        devices.check_pci([port], mebibytes)


def test_only_the_named_ports_are_taken_and_dpdks_order_is_known():
    ports = ["net_pcap0", devices.normalised("81:00.0,mprq_en=1"), "0000:03:00.0", "net_null0"]
    assert devices.port_numbers(ports) == [2, 1, 0, 3]
    assert " ".join(devices.eal_arguments("x", [5, 9], ports, 512)) == (
        "--file-prefix x --lcores 0@5,1@9 --in-memory "
        "--vdev net_pcap0 -a 0000:81:00.0,mprq_en=1 -a 0000:03:00.0 --vdev net_null0")
    assert "--no-pci" in devices.eal_arguments("x", [0], ["net_null0"], 512)


def test_each_job_has_a_core_of_its_own_near_its_ports():
    chosen = cpus.choose(range(16), devices.numa_node(["0000:03:00.0"]), devices.numa_node(["0000:81:00.0"]))
    assert len({cpu // 2 for cpu in chosen.all}) == 4
    assert chosen.worker < 8 <= min(chosen.sender, chosen.receiver)


def test_two_cpus_leave_the_worker_alone_and_one_is_too_few():
    assert cpus.choose([0, 1], None, None) == cpus.Cpus(worker=1, sender=0, receiver=0, control=0)
    with pytest.raises(BenchError, match="two CPUs"):
        cpus.choose([0], None, None)
