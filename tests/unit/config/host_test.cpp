#include "tests/unit/config/support.hpp"

namespace isthmus::config {
namespace {

std::string named(std::string_view name) {
    return with_ports(fmt::format("interfaces: {{eth0: {{port: lan, host-interface: {}}}}}", name));
}

std::string table(std::string_view number) {
    return named("gw0") + fmt::format("vrfs: {{default: {{kernel-table: {}}}}}", number);
}

/// Two interfaces with the same address, in two VRFs.
std::string twins(std::string_view first_keys, std::string_view second_keys) {
    return with_ports(fmt::format(R"(vrfs: {{blue: {{}}}}
interfaces:
  a: {{port: lan, addresses: 10.0.0.1/24, {}}}
  b: {{port: lan, vlan: 2, vrf: blue, addresses: 10.0.0.1/24, {}}})",
                                  first_keys, second_keys));
}

TEST(HostInterfaceKey, IsANameThatLinuxTakes) {
    EXPECT_EQ(good(named("fifteen-letters")).interfaces[0].host_interface, "fifteen-letters");
    expect_errors({
        {named("^sixteen--letters"), "at most 15 characters"},
        {named("^'gw%d'"), "a name of"},
        {named(R"(^"a\nb")"), "a name of"},
        {named("^.."), "a name of"},
        {named("^[gw0]"), "a name of"},
        {named("^true"), "a name for the device"},
        {named("^all"), "no device to be called 'all'"},
        {named("^default"), "no device to be called 'default'"},
    });
}

TEST(HostInterfaceKey, GivesTheMachineNoNameOrAddressTwice) {
    EXPECT_EQ(good(twins("mtu: 1500", "host-interface: gw1")).interfaces[0].host_interface, "");
    EXPECT_EQ(good(twins("host-interface: gw0", "mtu: 1500")).interfaces[1].host_interface, "");
    expect_errors({
        {twins("host-interface: gw0", "host-interface: ^gw0"), "already the host interface of 'a'"},
        {twins("host-interface: gw0", "host-interface: ^gw1"), "'gw0' already gives 10.0.0.1 to the machine"},
    });
}

TEST(KernelTableKey, IsANumberOrMain) {
    EXPECT_EQ(good(named("gw0")).vrfs[0].kernel_table, std::nullopt);
    EXPECT_EQ(good(table("1")).vrfs[0].kernel_table, 1);
    EXPECT_EQ(good(table("Main")).vrfs[0].kernel_table, 254);
    EXPECT_EQ(good(table("4294967295")).vrfs[0].kernel_table, UINT32_MAX);
    expect_errors({
        {table("^0"), "1 to 4294967295"},
        {table("^4294967296"), "1 to 4294967295"},
        {table("^255"), "the machine's own addresses"},
        {table("^bird"), "the number of a routing table, or main"},
        {table("^[100]"), "the number of a routing table, or main"},
    });
}

TEST(KernelTableKey, BelongsToItsVrfAndWantsAHostInterfaceThere) {
    const Config config = good(named("gw0") + "vrfs: {blue: {kernel-table: 7}, default: {kernel-table: 8}, red: }");
    EXPECT_EQ(config.vrfs[0].kernel_table, 8);
    EXPECT_EQ(config.vrfs[1].kernel_table, 7);
    EXPECT_EQ(config.vrfs[2].kernel_table, std::nullopt);
    expect_one(&Loaded::warnings, {{named("gw0") + "vrfs: {blue: {kernel-table: ^7}}", "no interface of VRF 'blue'"}});
}

}  // namespace
}  // namespace isthmus::config
