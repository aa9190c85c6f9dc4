// What a port is made for, and when it gives up: docs/limits.md and docs/operations.md.
#include "tests/limits/site.hpp"

namespace isthmus::simulation::ports_test {
namespace {

/// With this sum of `max-connections`, on as many interfaces as that takes.
std::string with_connections(unsigned sum) {
    std::string more;
    for (unsigned number = 1; sum != 0; ++number) {
        const unsigned own = std::min(sum, 32768U);
        more += fmt::format("  ib{}: {{port: ib, pkey: {}, mode: connected, max-connections: {}}}\n", number,
                            0x8000 + number, own);
        sum -= own;
    }
    return Site::on_infiniband(more);
}

void expect_room_for(Site& site, unsigned sum) {
    const std::vector<std::string> errors = site.machine.reload(with_connections(sum + 1));
    ASSERT_EQ(errors.size(), 1U);
    EXPECT_TRUE(errors[0].ends_with(fmt::format("`max-connections` beyond {} needs a restart", sum))) << errors[0];
    EXPECT_EQ(site.machine.reload(with_connections(sum)), std::vector<std::string>{});
}

TEST(PortLimits, ConnectionsThatAReloadMayAdd) {
    Site site{with_connections(100)};
    expect_room_for(site, 100 + 8192);
    expect_room_for(site, 100 + 8192);  // it counts from the start, and not from the last reload
}

TEST(PortLimits, OneConnectionShortOfTheMost) {
    Site site{with_connections(131'071 - 8192)};
    expect_room_for(site, 131'071);
}

TEST(PortLimits, QueuePairsWhateverTheSumOfConnections) {
    Site site{with_connections(131'072 - 8192)};
    EXPECT_EQ(site.machine.reload(with_connections(200'000)), std::vector<std::string>{});
    site.machine.take_turn([&] {
        FabricPort& port = *site.machine.gateway().ports().back().fabric;
        std::vector<std::unique_ptr<ReliablePair>> pairs(131'072 + 1024);
        for (auto& pair : pairs) {
            pair = port.create_reliable_pair({}).value();
        }
        const auto refused = port.create_reliable_pair({});
        ASSERT_FALSE(refused);
        EXPECT_EQ(refused.error().message, "the port has all its 132096 queue pairs in use");
        pairs.pop_back();
        EXPECT_TRUE(port.create_reliable_pair({}));
    });
}

TEST(PortLimits, SilenceOfTheLabsSwitch) {
    Site site{Site::on_infiniband()};
    site.status_timer.cancel();
    // Ports are polled every 100 ms, so the silence begins at ten different times between two polls.
    for (int round = 0; round < 10; ++round) {
        const Instant last_heard = site.time.now();
        site.receive(Site::fabric, site.manager.status_frame(0));
        site.run_until(last_heard + 5s);
        EXPECT_TRUE(site.link("ib0").is_up());
        site.run_until(last_heard + 5s + 101ms);
        EXPECT_FALSE(site.link("ib0").is_up());
        site.time.run_for(9ms);
    }
}

}  // namespace
}  // namespace isthmus::simulation::ports_test
