#include "cli/doctor/suggestion.hpp"

#include <gmock/gmock.h>

#include "cli/doctor/examination.hpp"
#include "tests/unit/doctor/machines.hpp"

namespace isthmus::checkup {
namespace {

using testing::ElementsAre;

/// Which must load without the machine, as in `isthmus check`, and satisfy the doctor on it.
config::Config suggested_for(const Machine& machine) {
    const std::string text = suggest(machine);
    load_on({}, text);
    config::Config config = load_on(machine, text);
    const Plan plan{.config = &config};
    EXPECT_NE(worst_of(examine(machine, &plan)), Status::problem) << text;
    return config;
}

TEST(Suggestion, JoinsAFreeNicToInfinibandOnCoresNearTheAdapter) {
    const config::Config config = suggested_for(server());
    EXPECT_EQ(config.ports[0].device, "0000:18:00.1");
    EXPECT_EQ(config.ports[1].adapter.device, "mlx5_0");
    EXPECT_EQ(config.cpus.control, 4);
    EXPECT_THAT(config.cpus.workers, ElementsAre(5, 6));
}

TEST(Suggestion, PrefersIsolatedCpusAndTakesOneThreadOfACore) {
    Machine machine = server();
    for (const unsigned cpu : {1, 7, 15}) {
        machine.cpus[cpu].is_isolated = true;
    }
    EXPECT_THAT(suggested_for(machine).cpus.workers, ElementsAre(7));
}

TEST(Suggestion, LeavesANicThatIsUpToTheKernel) {
    Machine machine = server();
    machine.pci_devices.erase(machine.pci_devices.begin() + 1);
    EXPECT_EQ(suggested_for(machine).ports[0].device, "net_tap0,iface=lan0");
    machine.pci_devices.back().has_interface_up = false;
    EXPECT_EQ(suggested_for(machine).ports[0].device, "0000:af:00.1");
}

TEST(Suggestion, PrefersAPartitionWithFullMembership) {
    Machine machine = server();
    machine.rdma_ports[0].info.pkeys = {{0x7fff}, {0x8010}};
    EXPECT_EQ(suggested_for(machine).interfaces[1].ipoib->pkey, Pkey{0x8010});
}

TEST(Suggestion, OnRoceChoosesAnEntryOfTheKernelsAndKeepsItApart) {
    Machine machine = server();
    machine.rdma_ports.erase(machine.rdma_ports.begin());
    std::vector<KernelGid>& table = machine.rdma_ports[0].gids;
    EXPECT_FALSE(suggested_for(machine).interfaces[1].ipoib->has_own_qkey);
    table = {ipv4_entry(1, 1, 7), ipv4_entry(2, 1, 8)};
    EXPECT_TRUE(suggested_for(machine).interfaces[1].ipoib->has_own_qkey);
    table = {{0, GidEntry::link_local(table[0].key.mac, RoceVersion::v2).key, 64, 1, "eth2"}};
    EXPECT_EQ(suggested_for(machine).ports[1].type, config::PortType::verbs);
}

TEST(Suggestion, FallsBackToSoftwareOnOneCpuWithoutDevices) {
    const config::Config config = suggested_for({.cpus = {{3, 3}}, .privileges = server().privileges});
    EXPECT_EQ(config.ports[1].type, config::PortType::roce);
    EXPECT_THAT(config.cpus.workers, ElementsAre(3));
}

TEST(Suggestion, NamesAnAdapterWithAHostileNameByItsGuid) {
    Machine machine = server();
    for (const char* name : {"a\"\neal: [x]", "a:b", "\xff\x1b[2J", "{}"}) {
        machine.rdma_ports[0].name.device = name;
        EXPECT_EQ(suggested_for(machine).ports[1].adapter.guid, Guid{0xa0});
    }
}

}  // namespace
}  // namespace isthmus::checkup
