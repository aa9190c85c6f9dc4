#include "control/config/neighbor_proxy.hpp"
#include "tests/unit/config/support.hpp"

namespace isthmus::config {
namespace {

std::string sides(std::string_view first, std::string_view second = "neighbor-proxy: true",
                  std::string_view rest = "") {
    return with_ports(fmt::format(R"(interfaces:
  eth0: {{port: lan, addresses: [10.0.0.1/24, "2001:db8::1/64"], {}}}
  ib0: {{port: fabric, addresses: [10.0.0.2/24, "2001:db8::2/64"], {}}}
{})",
                                  first, second, rest));
}

TEST(NeighborProxyKey, IsASwitchOrAMap) {
    const Config config = good(sides("neighbor-proxy: {max-hosts: 7, listen-for: '2001:db8::400/118'}"));
    EXPECT_EQ(config.interfaces[0].neighbor_proxy->max_hosts, 7);
    EXPECT_EQ(*config.interfaces[1].neighbor_proxy, NeighborProxy{});
    EXPECT_EQ(good(sides("neighbor-proxy: false", "mtu: 1500")).interfaces[0].neighbor_proxy, nullptr);
    expect_errors({
        {sides("neighbor-proxy: ^ib0"), "true, false or a map"},
        {sides("neighbor-proxy: {listen-for: ^10.0.0.0/28}"), "only IPv6"},
        {sides("neighbor-proxy: {listen-for: ^'2001:db9::1'}"), "in no subnet of interface 'eth0'"},
        {sides("neighbor-proxy: {listen-for: ^'2001:db8::/64'}"), "at most 1024"},
        {sides("neighbor-proxy: {listen-for: ['2001:db8::400/118', ^'2001:db8::5']}"), "at most 1024"},
    });
}

TEST(NeighborProxyKey, IsOnEverySideOfASubnet) {
    expect_errors({
        {sides("^neighbor-proxy: true", "mtu: 1500"), "'ib0' is in 10.0.0.0/24 too"},
        {sides("^neighbor-proxy: true", "vrf: blue", "vrfs: {blue: {}}"), "shares no subnet"},
    });
}

TEST(NeighborProxyKey, AnswersNoGatewayOfAFailoverPair) {
    expect_errors({{sides("neighbor-proxy: {answer-gateways: ^true}", "neighbor-proxy: true",
                          "failover: {main: {interface: eth0, id: 1, addresses: {eth0: 10.0.0.5}}}"),
                    "form a loop"}});
}

TEST(NeighborProxyKey, MakesARouteNameTheSideOfItsNextHop) {
    const auto routed = [](std::string_view route) {
        return sides("neighbor-proxy: true", "neighbor-proxy: true",
                     fmt::format("routes: [{{to: default, {}}}]", route));
    };
    EXPECT_EQ(good(routed("via: 10.0.0.9, interface: ib0")).routes[0].next_hops[0].interface, 1);
    expect_errors({{routed("via: ^10.0.0.9"), "needs an 'interface'"}});
}

}  // namespace
}  // namespace isthmus::config
