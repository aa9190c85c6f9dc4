// The tables that workers read while the control thread changes them.
#include <random>

#include "dataplane/tables/destination_map.hpp"
#include "dataplane/tables/route_table.hpp"
#include "dataplane/verbs/pair_state.hpp"
#include "tests/concurrency/race.hpp"

namespace isthmus::test::tables_test {
namespace {

using Tables = Race;

TEST_F(Tables, APublishedValueIsWholeAndNeverGoesBack) {
    Published<Payload> published;
    published.publish(Payload{0}, reclaimer);
    std::array<std::uint64_t, readers> last{};
    run(
        20000, [&](std::size_t round) { published.publish(Payload{round}, reclaimer); },
        [&](std::size_t reader, std::size_t /*round*/) {
            const std::uint64_t value = published.get()->value();
            EXPECT_GE(value, std::exchange(last[reader], value));
        });
}

struct Entry : MapEntry {
    explicit Entry(std::uint64_t value) : payload(value) {}
    Payload payload;
};

Destination key_of(std::size_t number) {
    return Destination::neighbor(InterfaceId{}, Be32{static_cast<std::uint32_t>(number)});
}

// With four buckets, each chain has entries that stay among those that come and go.
TEST_F(Tables, AKeyThatIsOnlyReplacedIsAlwaysFound) {
    constexpr std::size_t keys = 32;
    DestinationTable<Entry> table{2, reclaimer};
    for (std::size_t key = 0; key < keys; ++key) {
        table.publish(key_of(key), std::make_unique<Entry>(key));
    }
    const Shortcut<Entry> shortcut;
    table.add_shortcut(key_of(1), shortcut);
    std::minstd_rand random;
    const auto write = [&](std::size_t /*round*/) {
        if (const std::size_t key = random() % keys; key % 2 == 1 && random() % 2 == 0) {
            table.withdraw(key_of(key));
        } else {
            table.publish(key_of(key), std::make_unique<Entry>(key));
        }
    };
    run(20000, write, [&](std::size_t /*reader*/, std::size_t round) {
        const std::size_t key = round % keys;
        const Entry* const found = table.find(key_of(key));
        EXPECT_TRUE(found != nullptr ? found->payload.value() == key : key % 2 == 1);
        const Entry* const direct = shortcut.get();
        EXPECT_TRUE(direct == nullptr || direct->payload.value() == 1);
    });
}

/// Each route leads to its own prefix. 0.0.0.0/1 stays, and the routes within it change.
class Routes : public Race {
protected:
    struct Lookup {
        Be32 address;
        const NextHopGroup* route = nullptr;
    };

    void set(std::uint32_t address, std::uint8_t length, bool is_there) {
        const Prefix prefix = Prefix{IpAddress::from_ipv4(address), length}.network();
        auto group = is_there
                         ? std::make_unique<NextHopGroup>(NextHopGroup{.hops = {{InterfaceId{length}, prefix.address}}})
                         : nullptr;
        table_.set(prefix, group.get());
        reclaimer.retire(std::exchange(groups_[prefix], std::move(group)));
    }

    void race() {
        // Near one another, so that nodes split and merge on the readers' way.
        const auto address_of = [](std::size_t number) { return 0x0a000000U | (mix(number % 512, 0) & 0x0141c383); };
        set(0, 1, true);
        std::minstd_rand random;
        const auto write = [&](std::size_t /*round*/) {
            set(address_of(random()), 12 + random() % 21, random() % 2 == 0);
        };
        run(3000, write, [&](std::size_t /*reader*/, std::size_t round) {
            std::array<Lookup, 8> burst;
            for (std::size_t index = 0; index < burst.size(); ++index) {
                burst[index].address = address_of(round * burst.size() + index);
            }
            table_.find_each<Lookup>(burst, [](const Lookup& each) -> auto& { return each.address; });
            for (const auto& [address, route] : burst) {
                ASSERT_NE(route, nullptr);
                const Prefix prefix{*route->hops.at(0).via, static_cast<std::uint8_t>(route->hops[0].interface)};
                EXPECT_TRUE(prefix.contains(IpAddress::from_ipv4(address)));
            }
        });
    }

    /// Routes that each have a node of their own, and that no reader asks for.
    void add_ballast(std::uint32_t count) {
        for (std::uint32_t index = 0; index < count; ++index) {
            table_.set({IpAddress::from_ipv4(0x80000000 | index << 8), 32}, &ballast_);
        }
    }

private:
    const NextHopGroup ballast_;
    std::map<Prefix, std::unique_ptr<NextHopGroup>> groups_;
    RouteTable table_{reclaimer};
};

TEST_F(Routes, InASmallTableAFingerFindsOneThatCovers) {
    race();
}

TEST_F(Routes, InALargeTableABurstFindsThoseThatCover) {
    add_ballast(2000);
    race();
}

TEST_F(Routes, TheIndexIsMadeAndKeptUnderReaders) {
    add_ballast(16110);  // the race's own routes take it over the threshold
    race();
}

TEST_F(Tables, AnAdaptersQueuePairIsFoundWhileOthersComeAndGo) {
    constexpr std::uint32_t count = 16;
    verbs::PairIndex index{2};
    std::array<std::unique_ptr<verbs::PairState>, count> pairs;
    const auto toggle = [&](std::uint32_t number) {
        if (pairs.at(number)) {
            index.erase(*pairs[number]);
            reclaimer.retire(std::move(pairs[number]));
        } else {
            pairs[number] = std::make_unique<verbs::PairState>();
            pairs[number]->qpn = {number};
            pairs[number]->largest_message = number;
            index.insert(*pairs[number]);
        }
    };
    for (std::uint32_t number = 0; number < count; ++number) {
        toggle(number);
    }
    run(
        20000, [&](std::size_t round) { toggle(mix(round, 0) % count | 1); },
        [&](std::size_t /*reader*/, std::size_t round) {
            const std::uint32_t number = round % count;
            const verbs::PairState* const found = index.find({number});
            EXPECT_TRUE(found != nullptr ? found->largest_message == number : number % 2 == 1);
        });
}

/// It shows that these tests can fail.
TEST_F(Tables, FreeingWithoutAGracePeriodIsReported) {
    struct Hasty final : Collector {
        void retire(Garbage /*garbage*/) override {}
    } hasty;
    DestinationTable<Entry> table{2, hasty};
    table.publish(key_of(0), std::make_unique<Entry>(0));
    const auto write = [&](std::size_t /*round*/) { table.publish(key_of(0), std::make_unique<Entry>(0)); };
    const auto read = [&](std::size_t /*reader*/, std::size_t /*round*/) {
        if (const Entry* const found = table.find(key_of(0))) {
            found->payload.value();
        }
    };
    GTEST_FLAG_SET(death_test_style, "threadsafe");
    EXPECT_DEATH(run(20000, write, read), "ThreadSanitizer");
}

}  // namespace
}  // namespace isthmus::test::tables_test
