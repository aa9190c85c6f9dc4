"""DPDK's own PCI drivers on QEMU's emulated NICs, in a guest with hugepages and an IOMMU. One gateway has them all."""
import pytest

from guest_gateway import MEMORY_MIB, GuestGateway, add_nic, hide_unused_drivers, isthmus_in
from harness.packets import VERSIONS
from harness.peers import EthernetPeer, IpoibPeer
from harness.roce import Framing
from harness.site import FABRIC_MAC, addresses, gid_entry_facing, interface_facing, ipoib_addresses
from iblab.guest import Guest

SLOTS = {"e1000": 0x10, "vmxnet3": 0x11, "virtio": 0x12}
MODELS = {"virtio": "virtio-net-pci,disable-legacy=on,iommu_platform=on"}
LANS = "e1000", "vmxnet3"
MTU = 2200
# The NICs will be said to be on node 1, which lacks the workers' CPU, and has hugepages for little more than
# the drivers' own data.
MACHINE = f"""-machine q35 -smp 2,sockets=2 -device intel-iommu,intremap=off,caching-mode=on
    -object memory-backend-ram,id=near,size={MEMORY_MIB + 768}M -numa node,memdev=near,cpus=0
    -object memory-backend-ram,id=far,size=256M -numa node,memdev=far,cpus=1""".split()


def pci_address(name):
    return f"0000:00:{SLOTS[name]:02x}.0"


class PciSite:
    """A scripted host behind each of the LANs' NICs, and a scripted node on a VLAN behind the `roce` port."""

    def __init__(self, lab):
        self.lab = lab
        namespace = lab.namespace("nics")
        macs = {"e1000": "02:00:00:00:01:01", "vmxnet3": "02:00:00:00:02:01", "virtio": "02:00:00:00:03:01"}
        nics = {name: add_nic(namespace, name, macs[name], MTU, slot=slot,
                              model=MODELS.get(name, name)) for name, slot in SLOTS.items()}
        self.hosts = {name: EthernetPeer(wire=lab.wire(namespace, name), mac=f"02:00:00:00:0{number}:02",
                                         gateway_mac=macs[name],
                                         address=addresses(f"198.18.{number}", f"2001:db8:{number}", 2),
                                         gateway_address=addresses(f"198.18.{number}", f"2001:db8:{number}", 1))
                      for number, name in enumerate(LANS, start=1)}
        self.tagged = {name: host.but(vlan=9, address=addresses(f"198.19.{number}", f"2001:db8:9{number}", 2),
                                      gateway_address=addresses(f"198.19.{number}", f"2001:db8:9{number}", 1))
                       for number, (name, host) in enumerate(self.hosts.items())}
        # The GID entry's MAC is not the NIC's own, so it needs a filter.
        self.node = IpoibPeer(wire=lab.wire(namespace, "virtio"), mac="02:00:00:00:0f:02", gateway_mac=FABRIC_MAC,
                              address=ipoib_addresses(2), gateway_address=ipoib_addresses(1), vlan=7, gid="192.0.2.2",
                              gateway_gid="192.0.2.1", qpn=0x49, gateway_qpn=0x48, framing=Framing.V2_IPV4)
        self.guest = lab.enter_context(Guest(lab.folder, namespace.name, ethernet=nics, memory_mib=MEMORY_MIB + 1024,
                                             cpus=2, machine_options=MACHINE,
                                             kernel_arguments=["intel_iommu=on", "iommu=pt"]))
        hide_unused_drivers(self.guest, "net_e1000 net_vmxnet3 net_virtio")
        self.guest.run(f"""set -e
            echo 450 >/sys/devices/system/node/node0/hugepages/hugepages-2048kB/nr_hugepages
            echo 8 >/sys/devices/system/node/node1/hugepages/hugepages-2048kB/nr_hugepages
            modprobe vfio_iommu_type1 allow_unsafe_interrupts=1
            modprobe -a vfio-pci uio_pci_generic
            cd /sys/bus/pci
            echo {pci_address("virtio")} >drivers/virtio-pci/unbind
            bind() {{ echo 1 >devices/$1/numa_node; echo $2 >devices/$1/driver_override; echo $1 >drivers_probe; }}
            bind {pci_address("e1000")} uio_pci_generic
            bind {pci_address("vmxnet3")} vfio-pci
            bind {pci_address("virtio")} vfio-pci
        """)

    def configure(self, lab, *changes):
        ports = {name: {"type": "ethernet", "device": pci_address(name), "mtu": MTU} for name in SLOTS}
        ports["virtio"] |= {"type": "roce", "gids": {"main": gid_entry_facing(self.node)}}
        interfaces = {name: {"port": name} | interface_facing(host) for name, host in self.hosts.items()}
        interfaces |= {f"{name}-9": {"port": name, "vlan": 9} | interface_facing(host)
                       for name, host in self.tagged.items()}
        interfaces["ib0"] = {"port": "virtio", "gid": "main", "qpn": 0x48} | interface_facing(self.node)
        return GuestGateway(lab, self.guest, {"hugepages": "auto", "cpus": {"workers": [0, 0, 0]}, "ports": ports,
                                              "interfaces": interfaces}, *changes)


@pytest.fixture(scope="module")
def site(shared_lab):
    made = PciSite(shared_lab)
    made.gateway = made.configure(shared_lab).start()
    yield made
    made.guest.check_health()


def test_each_port_uses_what_its_driver_has(site):
    ports = site.gateway.show("ports")
    assert [(port["driver"], port["rx_queues"], port["offloads"], port["numa_node"]) for port in ports] == [
        ("net_e1000_em", 1, [], 1), ("net_vmxnet3", 2, ["rss"], 1), ("net_virtio", 1, [], 1)]
    assert ports[0]["buffers_in_use"] > 2 * 1024, "more than its own two rings hold, as all have one pool"


def test_a_distant_numa_node_is_only_warned_of(site):
    assert "port e1000: its device is on NUMA node 1, which has too few hugepages" in site.gateway.log
    assert "port e1000: its device is on NUMA node 1, and its worker on CPU 0 is not" in site.gateway.log


@pytest.mark.parametrize("lan", LANS)
@pytest.mark.parametrize("version", VERSIONS)
def test_it_forwards_both_ways(site, lan, version):
    with site.gateway.dropping_nothing():
        for size in None, 2044:
            site.hosts[lan].reach(site.node, version, size=size)
            site.node.reach(site.hosts[lan], version, size=size)


@pytest.mark.parametrize("lan", LANS)
@pytest.mark.parametrize("version", VERSIONS)
def test_broadcast_and_multicast_pass_the_filters(site, lan, version):
    site.hosts[lan].resolve(version)


@pytest.mark.parametrize("lan", LANS)
def test_a_vlan_passes_the_filters(site, lan):
    site.tagged[lan].reach(site.node)
    site.node.reach(site.tagged[lan])


@pytest.mark.parametrize("lan", LANS)
def test_a_bad_checksum_is_dropped(site, lan):
    with site.gateway.dropping("ip_bad_checksum", 2):
        site.hosts[lan].send(site.hosts[lan].udp(site.node.address[4], chksum=0x1234))
        site.node.send(site.node.udp(site.hosts[lan].address[4], chksum=0x1234))


def test_fragments_leave_a_nic_that_is_given_no_chains(site):
    host = site.hosts["e1000"]
    packet = host.udp(site.node.address[4], size=MTU, id=77)
    host.send(packet)
    pieces = [site.node.expect(lambda seen: seen.packet.src == packet.src and seen.packet.id == 77, "a fragment").packet
              for _ in range(2)]
    assert b"".join(bytes(piece)[20:piece.len] for piece in pieces) == bytes(packet)[20:]


def test_a_nic_that_bypasses_the_iommu_demands_hugepages(site, lab):
    config = site.configure(lab, {"hugepages": False}).config_path
    result = isthmus_in(site.guest, "run", "-c", config)
    assert result.returncode == 1 and "without an IOMMU a PCI device needs" in result.stderr
