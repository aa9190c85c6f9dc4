// What a good file turns into.
#include <sched.h>

#include "tests/unit/config/support.hpp"

namespace isthmus::config {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;

TEST(Model, DefaultsAreFilledIn) {
    const Config config = good(with_ports("interfaces: {eth0: {port: lan}, ib0: {port: fabric}}"));
    EXPECT_EQ(config.file, "test.yaml");
    EXPECT_THAT(config.vrfs, ElementsAre(testing::Field(&Vrf::name, "default")));
    EXPECT_THAT(config.ports[0].workers, ElementsAre(0));
    EXPECT_TRUE(config.ports[0].gids.empty());

    const GidEntry& link_local = config.ports[1].gids.at(0);
    EXPECT_EQ(link_local.name, "default");
    EXPECT_EQ(link_local.version, RoceVersion::v1);
    EXPECT_EQ(config.ports[1].gids.at(1).version, RoceVersion::v2);
    EXPECT_EQ(config.ports[1].position.line, 4);

    EXPECT_EQ(config.interfaces[0].mtu, 1500);
    EXPECT_FALSE(config.interfaces[0].ipoib);
    EXPECT_EQ(config.interfaces[1].mtu, 2044);
    EXPECT_TRUE(config.interfaces[1].ipv6);
    const Ipoib& ipoib = config.interfaces[1].ipoib.value();
    EXPECT_THAT(ipoib.gids, ElementsAre(1));
    EXPECT_EQ(ipoib.qkey, Qkey{0x0b1b});
    EXPECT_EQ(ipoib.ib_mtu, 2048);
    EXPECT_EQ(to_string(ipoib.group_range), "239.192.0.0/14");
}

TEST(Model, CpusComeFromTheAffinityMask) {
    cpu_set_t original;
    ASSERT_EQ(sched_getaffinity(0, sizeof original, &original), 0);
    const unsigned cpu = sched_getcpu();
    cpu_set_t one{};
    CPU_SET(cpu, &one);
    ASSERT_EQ(sched_setaffinity(0, sizeof one, &one), 0);
    const Cpus confined = good("version: 1").cpus;
    ASSERT_EQ(sched_setaffinity(0, sizeof original, &original), 0);
    EXPECT_EQ(confined.control, cpu);
    EXPECT_THAT(confined.workers, ElementsAre(cpu));

    const Cpus free = good("version: 1").cpus;
    EXPECT_EQ(free.workers.at(0) > free.control, CPU_COUNT(&original) > 1);
}

TEST(Model, APortSelectsEveryWorkerOnItsCpus) {
    const Config config =
        good("version: 1\ncpus: {workers: [5, 7, 5]}\nports: {p: {type: roce, device: d, workers: 5}}");
    EXPECT_THAT(config.ports[0].workers, ElementsAre(0, 2));
}

TEST(Model, ASmallMtuTurnsIpv6Off) {
    const Config config = good("version: 1\nports: {p: {type: roce, device: d}}\ninterfaces: {i: {port: p}}");
    EXPECT_EQ(config.interfaces[0].mtu, 1020);
    EXPECT_FALSE(config.interfaces[0].ipv6);
    EXPECT_THAT(config.interfaces[0].ipoib->gids, ElementsAre(0));
}

TEST(Model, ConnectedModeFreesTheMtuFromTheDatagrams) {
    const auto with = [](const std::string& keys) {
        return good(with_ports("interfaces: {ib0: {port: fabric, mode: connected, " + keys + "}}")).interfaces.at(0);
    };
    const Interface small = with("ib-mtu: 1024");
    EXPECT_EQ(small.mtu, 65520);
    EXPECT_FALSE(small.ipv6);
    const Interface given = with("mtu: 20000, max-connections: 3, connection-idle-time: 2s");
    EXPECT_EQ(given.mtu, 20000);
    EXPECT_TRUE(given.ipv6);
    EXPECT_EQ(given.ipoib->connection_limit, 3);
    EXPECT_EQ(given.ipoib->connection_idle_time, 2s);
}

TEST(Model, GivenValuesArrive) {
    const Config config = good(with_ports(R"(
idle: poll
neighbor-cache: {size: 16, reachable-time: 2m, retransmit-time: 500ms, stale-time: 1d}
interfaces:
  ib0:
    port: fabric
    gid: [main, default]
    qpn: 0x48
    qkey: 0x80000001
    traffic-class: 104
    ib-mtu: 2048
    mtu: 1280
    group-range: 239.1.0.0/16
    peers: [192.0.2.1, 00:00:00:49:00:00:00:00:00:00:00:00:00:00:ff:ff:c0:00:02:02]
    forward-to: [ib1, ib0]
    addresses: [10.0.0.0/31, fe80::5/64]
    neighbors: {10.0.0.1: 80:00:00:49:00:00:00:00:00:00:00:00:00:00:ff:ff:c0:00:02:02}
  ib1: {port: fabric, pkey: 0x8001})"));
    EXPECT_EQ(config.idle, Idle::poll);
    EXPECT_EQ(config.neighbor_cache.reachable_time, 2min);
    EXPECT_EQ(config.neighbor_cache.retransmit_time, 500ms);
    EXPECT_EQ(config.neighbor_cache.stale_time, 24h);

    const Interface& interface = config.interfaces[0];
    EXPECT_EQ(interface.mtu, 1280);
    EXPECT_EQ(interface.link_local_address, IpAddress::parse("fe80::5"));
    EXPECT_THAT(interface.addresses, ElementsAre(Prefix::parse("10.0.0.0/31")));
    EXPECT_EQ(std::get<IpoibAddress>(interface.neighbors.at(*IpAddress::parse("10.0.0.1"))).qpn(), Qpn{0x49});

    const Ipoib& ipoib = interface.ipoib.value();
    EXPECT_THAT(ipoib.gids, ElementsAre(1, 0));
    EXPECT_EQ(ipoib.qpn, Qpn{0x48});
    EXPECT_EQ(ipoib.qkey, Qkey{0x80000001});
    EXPECT_EQ(ipoib.traffic_class, 104);
    EXPECT_EQ(ipoib.peers.at(0).qpn, multicast_qpn);
    EXPECT_EQ(ipoib.peers.at(1).qpn, Qpn{0x49});
    EXPECT_EQ(ipoib.peers.at(1).gid, Gid::from_ipv4({192, 0, 2, 2}));
    EXPECT_THAT(ipoib.forward_to, ElementsAre(1, 0));
}

TEST(Model, RoutesFindTheirInterfaces) {
    const Config config = good(with_ports(R"(
vrfs: {blue: {}}
interfaces:
  wide: {port: lan, vlan: 1, addresses: [10.0.0.1/16, 2001:db8::1/64]}
  narrow: {port: lan, vlan: 2, addresses: 10.0.5.1/24}
  twin: {port: lan, vlan: 3, addresses: 10.0.5.2/24, neighbors: {10.7.0.7: 02:00:00:00:00:07}}
  tenant: {port: lan, vlan: 4, addresses: 10.0.5.1/24, vrf: blue}
routes:
  - {to: default, via: [10.0.5.9, 10.0.6.9]}
  - {to: default, via: 10.0.5.9, interface: twin, metric: 10}
  - {to: default, via: 10.0.5.9, vrf: blue}
  - {to: default, via: 2001:db8::9}
  - {to: ::/0, via: fe80::9, interface: tenant}
  - {to: 10.7.0.7, interface: twin})"));
    std::vector<std::string> routes;
    for (const Route& route : config.routes) {
        auto& text = routes.emplace_back(
            fmt::format("{} {} {}", config.vrfs[route.vrf].name, to_string(route.to), route.metric));
        for (const auto& [interface, via] : route.next_hops) {
            text += fmt::format(" {}%{}", via ? to_string(*via) : "", config.interfaces[interface].name);
        }
    }
    EXPECT_THAT(routes,
                ElementsAre("default 0.0.0.0/0 0 10.0.5.9%narrow 10.0.6.9%wide", "default 0.0.0.0/0 10 10.0.5.9%twin",
                            "blue 0.0.0.0/0 0 10.0.5.9%tenant", "default ::/0 0 2001:db8::9%wide",
                            "blue ::/0 0 fe80::9%tenant", "default 10.7.0.7/32 0 %twin"));
}

}  // namespace
}  // namespace isthmus::config
