#include "cli/doctor/examination.hpp"

#include <gmock/gmock.h>

#include "tests/unit/doctor/machines.hpp"

namespace isthmus::checkup {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

auto line(const std::string& pattern) {
    return testing::ContainsRegex("^" + pattern);
}

class Doctor : public testing::Test {
protected:
    /// A line for each finding that is not ok.
    std::vector<std::string> complaints(const Plan* with = nullptr) const {
        std::vector<std::string> lines;
        for (const Finding& each : examine(machine, with)) {
            EXPECT_EQ(each.remedy.empty(), each.status == Status::ok) << each.message;
            if (each.status != Status::ok) {
                lines.push_back(to_string(each.status) + " " + each.check + " " + each.subject + ": " + each.message +
                                " => " + each.remedy);
            }
        }
        return lines;
    }

    std::vector<std::string> with_port(const std::string& port, const std::string& link_keys = "") {
        const config::Config config =
            load_on(machine, "version: 1\n" + top + "\ncpus: {control: 4, workers: " + workers + "}\nports: {p: {" +
                                 port + "}}\ninterfaces: {i: {port: p, " + link_keys + "}}");
        plan.config = &config;
        return complaints(&plan);
    }
    auto on_infiniband(const std::string& keys = "") { return with_port("type: verbs, device: mlx5_0", keys); }
    auto on_roce(const std::string& entry, const std::string& keys = "") {
        return with_port("type: verbs, guid: 0xa1, gids: {main: {" + entry + "}}", keys);
    }
    auto on_pci(const std::string& address) {
        workers = address.starts_with("af") ? "[5]" : "[1]";
        return with_port("type: ethernet, device: '" + address + "'");
    }

    Machine machine = server();
    Plan plan{.memory = gibibyte / 4};
    std::string top;
    std::string workers = "[5]";
};

TEST_F(Doctor, FindsNothingOnASoundMachine) {
    EXPECT_THAT(complaints(), IsEmpty());
    EXPECT_THAT(on_infiniband(), IsEmpty());
    EXPECT_THAT(on_roce("address: 192.0.2.1/24"), IsEmpty());
    EXPECT_THAT(on_pci("0000:18:00.1"), IsEmpty());
    EXPECT_THAT(on_pci("af:00.1,mprq_en=1"), IsEmpty());
}

TEST_F(Doctor, MemoryMattersOnlyWithDevices) {
    machine.free_hugepage_bytes = 0;
    machine.privileges.ipc_lock = false;
    EXPECT_THAT(complaints(), ElementsAre(line("warning hugepages"), line("warning locked-memory.* 64 KiB")));
    machine.rdma_ports.clear();
    machine.pci_devices.resize(1);
    EXPECT_THAT(complaints(), IsEmpty());
    EXPECT_THAT(with_port("type: ethernet, device: net_tap0"), IsEmpty());
}

TEST_F(Doctor, ALackOfHugepagesIsAProblemOnlyIfTheyAreDemanded) {
    machine.nodes.clear();
    machine.free_hugepage_bytes = plan.memory - 1;
    EXPECT_THAT(on_infiniband(), ElementsAre(line("warning hugepages.*do without => reserve 1 more")));
    top = "hugepages: true";
    EXPECT_THAT(on_infiniband(), ElementsAre(line("problem hugepages.*255 MiB are free")));
    plan.is_running = true;
    EXPECT_THAT(on_infiniband(), ElementsAre(line("warning hugepages.*running gateway")));
    top = "hugepages: false";
    EXPECT_THAT(on_infiniband(), ElementsAre(line("warning hugepages.*turns them off")));
}

TEST_F(Doctor, EachAdapterLocksTheBuffersAnew) {
    machine.privileges.ipc_lock = false;
    machine.privileges.lockable_bytes = plan.memory;
    EXPECT_THAT(on_infiniband(), IsEmpty());
    EXPECT_THAT(with_port("type: verbs, device: mlx5_0}, q: {type: verbs, device: mlx5_1"),
                ElementsAre(line("problem locked-memory.*524288 KiB => .*ulimit -l")));
    machine.privileges.lockable_bytes = plan.memory - 1;
    EXPECT_THAT(on_pci("18:00.1"), ElementsAre(line("problem locked-memory")));
    machine.privileges.lockable_bytes.reset();
    EXPECT_THAT(on_pci("18:00.1"), IsEmpty());
}

TEST_F(Doctor, WorkersAndHugepagesBelongOnTheDevicesNode) {
    workers = "[1, 2, 5, 9]";
    EXPECT_THAT(on_infiniband(), ElementsAre(line("warning numa port p.*node 1.*CPU 1-2,9 .* => .*4-7,12-15$")));
    machine.nodes[1].free_hugepage_bytes = 0;
    EXPECT_THAT(with_port("type: verbs, device: mlx5_0, workers: [5]"),
                ElementsAre(line("problem hugepages port p.* => .*node1/hugepages")));
}

TEST_F(Doctor, APortThatIsNotActiveIsAProblemOnlyIfConfigured) {
    machine.rdma_ports[0].info = {.state = PortState::init};
    EXPECT_THAT(complaints(), ElementsAre(line("warning port-state mlx5_0/1: .*init => .*subnet manager")));
    EXPECT_THAT(on_infiniband(), ElementsAre(line("problem port-state")));
    EXPECT_THAT(on_pci("18:00.1"), IsEmpty());
    machine.rdma_ports[0].info.state = PortState::active;
    EXPECT_THAT(complaints(), ElementsAre(line("warning port-state.*no subnet manager")));
    machine.rdma_ports[0].info.manager = {1};
    EXPECT_THAT(complaints(), ElementsAre(line("warning port-state.*P_Key 0xffff")));
}

TEST_F(Doctor, PartitionsAreLookedUpInThePortsTable) {
    EXPECT_THAT(on_infiniband("pkey: 0x8010"), ElementsAre(line("warning partition interface i.*limited member")));
    EXPECT_THAT(on_infiniband("pkey: 0x8020"), ElementsAre(line("problem partition.*0x8020.* => add port GUID")));
}

TEST_F(Doctor, TheKernelsConnectionManagerStandsInTheWayOfConnectedMode) {
    EXPECT_THAT(on_infiniband("mode: connected"), IsEmpty());
    machine.is_kernel_cm_loaded = true;
    EXPECT_THAT(on_infiniband(), IsEmpty());
    EXPECT_THAT(on_infiniband("mode: connected"), ElementsAre(line("warning connected-mode.*ib_cm.* => unload it")));
}

TEST_F(Doctor, GidEntriesMustBePresentAndDistinct) {
    EXPECT_THAT(on_roce("address: 192.0.2.9/24"), ElementsAre(line("problem gid.*192.0.2.9.* => give that address")));
    EXPECT_THAT(on_roce("address: 192.0.2.1/24, vlan: 7"),
                ElementsAre(line("problem gid.*it has.* => make entry main")));
    machine.rdma_ports[1].gids.push_back(ipv4_entry(2, 1, 7));
    EXPECT_THAT(on_roce("address: 192.0.2.1/24"), ElementsAre(line("problem gid.*cannot tell.* => .*qkey")));
    EXPECT_THAT(on_roce("address: 192.0.2.1/24", "qkey: 0x80000001"), IsEmpty());
    machine.privileges.net_raw = false;
    EXPECT_THAT(on_roce("address: 192.0.2.1/24", "qkey: 1"), IsEmpty());
    EXPECT_THAT(on_roce("address: 192.0.2.1/24", "qkey: 0x80000001"),
                ElementsAre(line("problem permissions.*NET_RAW")));
}

TEST_F(Doctor, EachKindOfNicHasItsOwnDriver) {
    EXPECT_THAT(on_pci("18:00.0"),
                ElementsAre(line("problem pci-device.*i40e => .*vfio-pci 0000:18:00.0.*is up.*eno1")));
    EXPECT_THAT(on_pci("19:00.0"), ElementsAre(line("problem pci-device.*no PCI network device")));
    machine.pci_devices[3].rdma_ports.clear();
    EXPECT_THAT(on_pci("af:00.1"), ElementsAre(line("problem pci-device.* => .*mlx5_ib")));
    machine.pci_devices[3].driver = "vfio-pci";
    EXPECT_THAT(on_pci("af:00.1"), ElementsAre(line("problem pci-device.* => .*--bind=mlx5_core")));
}

TEST_F(Doctor, EachDriverNeedsItsOwnPrivileges) {
    machine.privileges = {.open_files = {"/dev/vfio/vfio"}};
    EXPECT_THAT(on_pci("18:00.1"), ElementsAre(line("problem permissions.*/dev/vfio/7")));
    EXPECT_THAT(on_pci("af:00.1"), ElementsAre(line("problem.*CAP_NET_RAW"), line("warning.*CAP_NET_ADMIN")));
    EXPECT_THAT(with_port("type: ethernet, device: net_tap0"), ElementsAre(line("problem.*/dev/net/tun")));
    machine.groups_without_iommu = {7};
    top = "hugepages: false";
    EXPECT_THAT(on_pci("18:00.1"), ElementsAre(line("problem.*noiommu-7"), line("problem.*CAP_SYS_ADMIN"),
                                               line("problem hugepages"), line("warning hugepages")));
}

TEST_F(Doctor, AHostInterfaceNeedsTheTunDevice) {
    const std::string keys = "addresses: [192.0.2.1/24], host-interface: gw0";
    EXPECT_THAT(on_infiniband(keys), IsEmpty());
    machine.privileges.open_files.clear();
    machine.privileges.net_admin = false;
    EXPECT_THAT(on_infiniband(keys), ElementsAre(line("problem permissions interface i.*/dev/net/tun"),
                                                 line("problem permissions interface i.*CAP_NET_ADMIN")));
}

TEST_F(Doctor, AnUnusableDeviceIsAProblemOnlyIfItCouldBeWanted) {
    machine.unusable_ports = {{{"mlx5_2"}, {"no verbs; load it"}}, {{"irdma0"}, {"iWARP"}, false}};
    EXPECT_THAT(complaints(), ElementsAre(line("problem rdma-device mlx5_2/1: no verbs => load it"), line("warning")));
    EXPECT_THAT(on_infiniband(), ElementsAre(line("warning"), line("warning")));
}

TEST_F(Doctor, TheGatewaysRefusalsArePartedWhateverTheFileIsCalled) {
    plan.refusals = {{"a; b: c.yaml:3:1: CPU 9: absent; choose another"}};
    EXPECT_THAT(on_infiniband(),
                ElementsAre("problem configuration a; b: c.yaml:3:1: CPU 9: absent => choose another"));
}

}  // namespace
}  // namespace isthmus::checkup
