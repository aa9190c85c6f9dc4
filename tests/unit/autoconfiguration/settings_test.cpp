#include "control/config/dhcp_relay.hpp"
#include "control/config/router_advertisements.hpp"
#include "tests/unit/config/support.hpp"

namespace isthmus::config {
namespace {

using namespace std::chrono_literals;

std::string with_keys(std::string_view keys) {
    return with_ports(fmt::format(R"(interfaces:
  ib0: {{port: fabric, {}}}
  ib1: {{port: fabric, pkey: 0x8001, addresses: 10.1.0.1/24}})",
                                  keys));
}

std::string relay(std::string_view servers, std::string_view more = "") {
    return with_keys(fmt::format("addresses: 10.0.0.1/24, dhcp-relay: {{servers: {}}}{}", servers, more));
}

std::string advertising(std::string_view keys) {
    return with_keys(fmt::format("router-advertisements: {{{}}}", keys));
}

TEST(DhcpRelayKey, NeedsAnAddressAndOtherNodesAsServers) {
    EXPECT_EQ(good(relay("[10.9.0.1, 10.9.0.2]")).interfaces[0].dhcp_relay->servers.size(), 2U);
    expect_errors({
        {relay("^[]"), "the address of a DHCP server"},
        {relay("^'2001:db8::1'"), "only DHCPv4"},
        {relay("[10.9.0.1, ^10.9.0.1]"), "listed twice"},
        {relay("^10.1.0.1"), "own address"},
        {relay("^10.0.0.255"), "broadcast address"},
        {with_keys("addresses: 10.0.0.1/24, ^dhcp-relay: {}"), "'servers' is missing"},
        {with_keys("^dhcp-relay: {servers: 10.9.0.1}"), "an IPv4 address"},
        {with_keys("addresses: ^10.0.0.1, dhcp-relay: {servers: 10.9.0.1}"), "prefix length"},
    });
}

TEST(DhcpRelayKey, WarnsOfAServerInAClosedPartition) {
    expect_one(&Loaded::warnings, {{relay("^10.1.0.2"), "add it to 'forward-to'"}});
    EXPECT_THAT(lines(load_text(relay("10.1.0.2", ", forward-to: ib1"), "test.yaml").warnings), testing::IsEmpty());
}

TEST(RouterAdvertisementsKey, LifetimesFollowWhatTheyDependOn) {
    const auto settings = good(advertising("interval: 20s, valid-lifetime: 1h")).interfaces[0].router_advertisements;
    EXPECT_EQ(settings->router_lifetime, 60s);
    EXPECT_EQ(settings->preferred_lifetime, 1h);
}

TEST(RouterAdvertisementsKey, RefusesWhatWouldLapseOrCannotBeSent) {
    expect_errors({
        {advertising("interval: ^3s, router-lifetime: 9s"), "from 4s to 1800s"},
        {advertising("interval: ^4500ms"), "whole seconds"},
        {advertising("router-lifetime: ^5m"), "outlasts the 'interval'"},
        {advertising("valid-lifetime: ^5m"), "outlasts the 'interval'"},
        {advertising("valid-lifetime: 1h, preferred-lifetime: ^2h"), "from 600s to 3600s"},
        {advertising("managed: ^perhaps"), "true or false"},
        {advertising("dns-servers: ^10.0.0.53"), "only IPv6"},
        {with_keys("link-local: [], ^router-advertisements: {}"), "needs a link-local address"},
        {with_keys("mtu: 1000, ^router-advertisements: {}"), "needs an MTU of 1280"},
    });
}

}  // namespace
}  // namespace isthmus::config
