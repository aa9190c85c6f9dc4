// The route trie against DPDK's RIB, and the rule on reclamation.
#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>
#include <rte_rib.h>
#include <rte_rib6.h>

#include <random>
#include <thread>

#include "tests/unit/dataplane/rig.hpp"

namespace isthmus::test {
namespace {

/// One interface to rte_rib and rte_rib6.
class Reference {
public:
    void set(const Prefix& prefix, std::uint64_t value) {
        if (prefix.address.is_ipv4()) {
            rte_rib_remove(ipv4_.get(), prefix.address.ipv4().value(), prefix.length);
            if (value != 0) {
                rte_rib_set_nh(rte_rib_insert(ipv4_.get(), prefix.address.ipv4().value(), prefix.length), value);
            }
        } else {
            rte_rib6_remove(ipv6_.get(), prefix.address.bytes.data(), prefix.length);
            if (value != 0) {
                rte_rib6_set_nh(rte_rib6_insert(ipv6_.get(), prefix.address.bytes.data(), prefix.length), value);
            }
        }
    }

    std::uint64_t find(const IpAddress& address) const {
        std::uint64_t value = 0;
        if (address.is_ipv4()) {
            rte_rib_get_nh(rte_rib_lookup(ipv4_.get(), address.ipv4().value()), &value);
        } else {
            rte_rib6_get_nh(rte_rib6_lookup(ipv6_.get(), address.bytes.data()), &value);
        }
        return value;
    }

private:
    rte_rib_conf ipv4_size_{.max_nodes = 1024};
    rte_rib6_conf ipv6_size_{.max_nodes = 1024};
    std::unique_ptr<rte_rib, void (*)(rte_rib*)> ipv4_{rte_rib_create("four", SOCKET_ID_ANY, &ipv4_size_),
                                                       rte_rib_free};
    std::unique_ptr<rte_rib6, void (*)(rte_rib6*)> ipv6_{rte_rib6_create("six", SOCKET_ID_ANY, &ipv6_size_),
                                                         rte_rib6_free};
};

template <class Address>
std::vector<const NextHopGroup*> find_each(const RouteTable& table, const std::vector<IpAddress>& addresses) {
    struct Lookup {
        Address address;
        const NextHopGroup* route = nullptr;
    };
    const NextHopGroup left_over;
    std::vector<Lookup> burst(addresses.size());
    std::ranges::transform(addresses, burst.begin(), [&](const IpAddress& address) {
        return Lookup{load<Address>(address.wire().data()), &left_over};
    });
    table.find_each(std::span{burst}, [](const Lookup& each) -> auto& { return each.address; });
    std::vector<const NextHopGroup*> routes(burst.size());
    std::ranges::transform(burst, routes.begin(), &Lookup::route);
    return routes;
}

RC_GTEST_PROP(RouteTable, AgreesWithRteRibThroughAnyChanges, (std::uint32_t seed, bool ipv4)) {
    std::mt19937 random{seed};
    const unsigned width = ipv4 ? 32 : 128;
    // A few bits away from an earlier address, so that prefixes nest and fork at every depth.
    std::vector addresses{ip(ipv4 ? "198.18.0.0" : "2001:db8::")};
    const auto nearby = [&] {
        return IpAddress{to_bytes(to_number(addresses[random() % addresses.size()].bytes) ^
                                  Uint128{random() % 4} << (random() % (width - 1)))};
    };
    Reclaimer reclaimer{1};
    RouteTable table{reclaimer};
    Reference reference;
    const std::array<NextHopGroup, 4> groups{};
    std::vector<Prefix> prefixes;
    for (int change = 0; change < 200; ++change) {
        if (prefixes.empty() || random() % 2 == 0) {
            const IpAddress address = nearby();
            addresses.push_back(address);
            prefixes.push_back(Prefix{address, static_cast<std::uint8_t>(random() % (width + 1))}.network());
            std::swap(prefixes.back(), prefixes.front());
        } else {
            std::swap(prefixes[random() % prefixes.size()], prefixes.front());
        }
        const std::size_t value = random() % groups.size();
        table.set(prefixes.front(), value == 0 ? nullptr : &groups[value]);
        reference.set(prefixes.front(), value);
        std::vector<IpAddress> burst(30);
        std::ranges::generate(burst, nearby);
        const auto found = ipv4 ? find_each<Be32>(table, burst) : find_each<IpAddress>(table, burst);
        for (std::size_t i = 0; i < burst.size(); ++i) {
            RC_ASSERT((found[i] == nullptr ? 0U : static_cast<std::size_t>(found[i] - groups.data())) ==
                      reference.find(burst[i]));
        }
    }
}

template <class Address>
void expect_bursts_to_agree_with_single_lookups(const IpAddress& base, unsigned width) {
    std::mt19937_64 random{1};
    const auto any_address = [&] {
        return IpAddress{to_bytes(to_number(base.bytes) ^ (Uint128{random()} << 64 | random()) >> (129 - width))};
    };
    Reclaimer reclaimer{1};
    RouteTable table{reclaimer};
    const std::array<NextHopGroup, 7> groups{};
    std::vector<Prefix> prefixes;
    std::set<const NextHopGroup*> seen;
    // Most of the long prefixes have a node of their own, so it goes from small through large to indexed.
    for (std::size_t round = 0; round < 800; ++round) {
        for (int change = 0; change < 40; ++change) {
            const unsigned length = change == 0 ? 10 + random() % 12 : width - random() % 8;
            prefixes.push_back({any_address(), static_cast<std::uint8_t>(length)});
            table.set(prefixes.back(), &groups[random() % groups.size()]);
        }
        for (int change = 0; change < 5; ++change) {
            std::swap(prefixes[random() % prefixes.size()], prefixes[prefixes.size() - 1 - change]);
            table.set(prefixes[prefixes.size() - 1 - change], nullptr);
        }
        reclaimer.collect();
        std::vector<IpAddress> burst(round % (Burst<Packet>::capacity + 1));
        for (std::size_t i = 0; i < burst.size(); ++i) {
            const std::size_t age = i < 10 ? i : random() % prefixes.size();
            burst[i] = i % 3 == 2 ? any_address() : prefixes[prefixes.size() - 1 - age].address;
        }
        const auto found = find_each<Address>(table, burst);
        for (std::size_t i = 0; i < burst.size(); ++i) {
            ASSERT_EQ(found[i], table.find(load<Address>(burst[i].wire().data())));
            seen.insert(found[i]);
        }
    }
    EXPECT_EQ(seen.size(), groups.size() + 1);
}

TEST(RouteTable, ALargeOneFindsTheSameInBursts) {
    expect_bursts_to_agree_with_single_lookups<Be32>(ip("0.0.0.0"), 32);
    expect_bursts_to_agree_with_single_lookups<IpAddress>(ip("8000::"), 128);
}

class Reclamation : public testing::Test {
protected:
    Reclamation() {
        reclaimer.watch(queue, Reclaimer::Stage::device);
        reclaimer.online(0);
    }

    std::weak_ptr<int> retire_one() {
        auto object = std::make_unique<std::shared_ptr<int>>(std::make_shared<int>());
        std::weak_ptr<int> watcher = *object;
        reclaimer.retire(std::move(object));
        reclaimer.collect();
        return watcher;
    }

    Watermark queue;
    Reclaimer reclaimer{2};  // the second sleeps throughout
};

TEST_F(Reclamation, WaitsForReadersThatAreOnline) {
    const auto object = retire_one();
    EXPECT_FALSE(object.expired());
    reclaimer.quiescent(0);
    reclaimer.collect();
    EXPECT_TRUE(object.expired());

    reclaimer.offline(0);
    EXPECT_TRUE(retire_one().expired());
}

TEST_F(Reclamation, WaitsForSendsPostedDuringTheGracePeriodAndNoLaterOnes) {
    const auto object = retire_one();
    bool drained = false;
    reclaimer.then([&] { drained = object.expired(); });
    reclaimer.collect();
    queue.posted = 5;
    reclaimer.quiescent(0);
    queue.completed = 4;
    reclaimer.collect();
    EXPECT_FALSE(object.expired());

    queue.posted = 9;
    queue.completed = 5;
    reclaimer.collect();
    EXPECT_TRUE(object.expired());
    queue.completed = 9;
    reclaimer.collect();
    EXPECT_TRUE(drained);
    EXPECT_TRUE(reclaimer.is_empty());
}

using LiveTables = Rig;

TEST_F(LiveTables, AnEndpointInTheCommandRingOutlivesItsGracePeriod) {
    dataplane.channel().transmit(fabric_endpoint(2), EtherType::ipv4, udp("198.18.1.2", 1));
    dataplane.tables().reclaimer.collect();
    EXPECT_FALSE(dataplane.tables().reclaimer.is_empty());
    run();
    EXPECT_EQ(unwrap(fabric.take().at(0)).back(), 1);
    dataplane.tables().reclaimer.collect();
    EXPECT_TRUE(dataplane.tables().reclaimer.is_empty());
}

TEST_F(LiveTables, ARoutesShortcutFollowsItsNeighbor) {
    Tables& tables = dataplane.tables();
    const NextHopGroup via{.hops = {{eth0, ip("198.18.0.2")}}};
    tables.vrfs[0].set(prefix("198.20.0.0/16"), &via);
    tables.endpoints.add_shortcut(via.only_neighbor().value(), via.endpoint);
    const auto send = [&](std::uint8_t mark) {
        lan.inject(from_lan(udp("198.20.0.1", mark, 1000)));
        run();
    };
    const auto marks = [&] {
        std::vector<int> all;
        std::ranges::transform(lan.take(), std::back_inserter(all), [](const Buffer& frame) { return frame.back(); });
        return all;
    };
    send(1);
    add_lan_host(2);
    EXPECT_NE(via.endpoint.get(), nullptr);
    send(2);
    EXPECT_THAT(marks(), testing::ElementsAre(1, 2));

    add_lan_host(2, 600);
    tables.reclaimer.collect();
    send(3);
    EXPECT_THAT(marks(), testing::ElementsAre(3, 3)) << "two fragments";

    tables.endpoints.withdraw(*via.only_neighbor());
    tables.reclaimer.collect();
    send(4);
    EXPECT_EQ(dataplane.held_packets(0), 1U);
    tables.endpoints.remove_shortcut(*via.only_neighbor(), via.endpoint);
    add_lan_host(2);
    EXPECT_EQ(via.endpoint.get(), nullptr);
    send(5);
    EXPECT_THAT(marks(), testing::ElementsAre(4, 5));
}

// AddressSanitizer reports any node or endpoint that is freed too early.
TEST_F(LiveTables, ChangesAroundAFlowLoseNoneOfIt) {
    Tables& tables = dataplane.tables();
    const NextHopGroup to_fabric{.hops = {{ib0}}};
    const Buffer frame = from_lan(udp("198.18.1.2", 1));
    std::size_t sent = 0;
    std::size_t forwarded = 0;
    const auto wait_until_in_flight = [&](std::size_t most) {
        while (sent - (forwarded += fabric.take_mbufs().size()) > most && dataplane.held_packets(0) == 0 &&
               dataplane.dropped(Drop::no_route) == 0) {
            std::this_thread::yield();
        }
    };
    add_fabric_host(2);
    dataplane.start();
    for (std::uint32_t round = 0; round < 5000; ++round) {
        for (int packet = 0; packet < 8; ++packet) {
            sent += lan.inject(frame) != nullptr ? 1 : 0;
        }
        const Prefix around = Prefix{ip("198.18.1.2"), static_cast<std::uint8_t>(25 + round % 8)}.network();
        tables.vrfs[0].set(around, round % 3 == 0 ? nullptr : &to_fabric);
        add_fabric_host(2);
        add_fabric_host(3 + round % 200);
        tables.endpoints.withdraw(Destination::neighbor(ib0, Be32{0xc6120103 + (round + 100) % 200}));
        tables.reclaimer.collect();
        wait_until_in_flight(512);
    }
    wait_until_in_flight(0);
    dataplane.stop();
    EXPECT_EQ(forwarded, 40000U);
}

}  // namespace
}  // namespace isthmus::test
