#include "control/config/failover.hpp"
#include "tests/unit/config/support.hpp"

namespace isthmus::config {
namespace {

std::string with_groups(std::string_view groups) {
    return with_ports(fmt::format(R"(interfaces:
  eth0: {{port: lan, addresses: [198.51.100.1/24, "2001:db8::1/64", "fe80::1/64"]}}
  plain: {{port: lan, vlan: 2, link-local: [], addresses: [198.18.0.1/24]}}
  ib0: {{port: fabric, addresses: [203.0.113.1/24, "2001:db8:f::1/64"]}}
failover: {{{}}})",
                                  groups));
}

std::string with_keys(std::string_view keys) {
    return with_groups(fmt::format("main: {{interface: eth0, id: 51, addresses: {{eth0: 198.51.100.9}}, {}}}", keys));
}

std::string with_addresses(std::string_view addresses) {
    return with_groups(fmt::format("main: {{interface: eth0, id: 51, addresses: {{{}}}}}", addresses));
}

std::vector<std::string> addresses_on(const Config& config, const std::string& interface) {
    std::vector<std::string> texts;
    for (const IpAddress& address : config.failover->groups.front().addresses.at(interface)) {
        texts.push_back(to_string(address));
    }
    return texts;
}

TEST(FailoverConfig, IsOffWithoutAGroup) {
    EXPECT_EQ(good(with_groups("")).failover, nullptr);
}

TEST(FailoverConfig, ReadsEveryKey) {
    using namespace std::chrono_literals;
    const Config config =
        good(with_keys("priority: 7, interval: 0.1, preempt: yes, preempt-delay: 1m, virtual-mac: off, track: plain"));
    const FailoverGroup& group = config.failover->groups.front();
    EXPECT_EQ(group.election, (vrrp::Election::Settings{7, 100ms, true, 60s}));
    EXPECT_FALSE(group.has_virtual_mac);
    EXPECT_THAT(group.tracked, testing::ElementsAre("plain"));
}

TEST(FailoverConfig, DependsOnTheFabricUnlessToldNotTo) {
    const auto tracked = [](const std::string& text) { return good(text).failover->groups.front().tracked; };
    EXPECT_THAT(tracked(with_keys("priority: 7")), testing::ElementsAre("ib0"));
    EXPECT_THAT(tracked(with_keys("track: []")), testing::IsEmpty());
    EXPECT_THAT(tracked(with_addresses("eth0: 198.51.100.9, ib0: 203.0.113.9")), testing::IsEmpty());
}

TEST(FailoverConfig, Ipv6BeginsWithALinkLocalAddress) {
    const Config config =
        good(with_addresses(R"(eth0: ["2001:db8::9", 198.51.100.9], ib0: ["2001:db8:f::9", "fe80::9"])"));
    EXPECT_THAT(addresses_on(config, "eth0"),
                testing::ElementsAre("198.51.100.9", "fe80::200:5eff:fe00:233", "2001:db8::9"));
    EXPECT_THAT(addresses_on(config, "ib0"), testing::ElementsAre("fe80::9", "2001:db8:f::9"));
}

TEST(FailoverConfig, EachMistakeIsOneError) {
    const std::string first = "a: {interface: eth0, id: 1, addresses: {eth0: 198.51.100.9}}, ";
    expect_errors({
        {with_groups("^a: {id: 1, addresses: {eth0: 198.51.100.9}}"), "'interface' is missing"},
        {with_groups("^a: {interface: eth0, addresses: {eth0: '2001:db8::9'}}"), "'id' is missing"},
        {with_groups("^a: {interface: eth0, id: 1}"), "'addresses' is missing"},
        {with_groups("a: {interface: ^ib0, id: 1, addresses: {ib0: 203.0.113.9}}"), "could make two masters"},
        {with_groups("a: {interface: eth0, id: 1, ^addresses: {ib0: 203.0.113.9}}"), "needs a virtual address on"},
        {with_groups(first + "b: {interface: eth0, id: ^1, addresses: {eth0: 198.51.100.8}}"), "already has id 1"},
        {with_groups(first + "b: {interface: eth0, id: 2, addresses: {eth0: ^198.51.100.9}}"), "of group 'a'"},
        {with_keys("priority: ^255"), "1 to 254"},
        {with_keys("interval: ^15ms"), "a multiple of 10ms"},
        {with_keys("interval: ^41s"), "up to 40950ms"},
        {with_keys("preempt: ^never"), "true or false"},
        {with_keys("track: [^ib1]"), "did you mean 'ib0'?"},
        {with_addresses("eth0: ^198.51.100.1"), "own address"},
        {with_addresses("eth0: ^fe80::1"), "own address"},
        {with_addresses("eth0: ^203.0.113.9"), "in no subnet of interface 'eth0'"},
        {with_addresses("eth0: ^198.51.100.255"), "no host's address"},
        {with_addresses("eth0: ^198.51.100.9/24"), "without a prefix length"},
        {with_addresses("eth0: 198.51.100.9, plain: ^fe80::9"), "turned off"},
        {with_addresses("eth0: 198.51.100.9, ^ib0: []"), "under 'track'"},
    });
}

TEST(Bonds, AreRefusedWithTheReasonHoweverTheyAreAskedFor) {
    const std::string why = "LACP is an Ethernet protocol";
    expect_errors({
        {with_ports("^bonds: {bond0: {interfaces: [ib0, ib1]}}"), why},
        {with_ports("  ib: {type: verbs, device: mlx5_0, ^lacp-rate: fast}"), why},
        {with_ports("  ib: {type: ^bond, device: mlx5_0}"), why},
        {with_ports("  ib: {type: verbs, device: ^bond0}"), why},
        {with_ports("  ib: {type: verbs, device: ^[mlx5_0, mlx5_1]}"), why},
        {with_ports("  ib: {type: ib-lab, device: ^'net_bonding0,mode=4'}"), why},
        {with_ports("interfaces: {ib0: {port: fabric, ^bond-mode: 4}}"), why},
        {with_ports("interfaces: {ib0: {port: fabric, ^slaves: [a, b]}}"), why},
        {with_ports("interfaces: {ib0: {port: fabric, mode: ^802.3ad}}"), why},
        {with_ports("interfaces: {ib0: {port: ^[fabric, lan]}}"), why},
    });
    good(with_ports("  a: {type: ethernet, device: 'net_bonding0,mode=4'}\n  b: {type: verbs, device: mlx5_bond_0}"));
}

}  // namespace
}  // namespace isthmus::config
