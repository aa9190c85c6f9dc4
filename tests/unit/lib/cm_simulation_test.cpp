// Two connection managers over a channel that loses, duplicates and reorders.
#include "lib/base/overloaded.hpp"
#include "lib/cm/machine.hpp"
#include "tests/unit/lib/support.hpp"

namespace isthmus::test::cm_simulation_test {
namespace {

using namespace cm;
using namespace std::chrono_literals;
using M = Machine;

struct Weather {
    double loss = 0;
    double duplication = 0;
    Duration delay = 20us;
    Duration jitter{};
    double refusals = 0;
};

class Simulation {
public:
    struct Node {
        M machine;
        std::map<Id, bool> open;  // whether it is established
        std::uint32_t next_qpn = 2;
        Pace<50'000, 64> worker;
    };

    Simulation(const Weather& weather, std::uint64_t seed)
        : nodes{Node{M{Guid{1}, seed}}, Node{M{Guid{2}, ~seed}}}, random(seed), weather_(weather) {}

    void connect(std::size_t side) {
        Request request = make_request(offer(side), 1024);
        request.pkey = default_pkey;
        adopt(side, nodes[side].machine.connect(way_from(side), request, now));
    }

    void abandon(std::size_t side, Id id) {
        nodes[side].open.erase(id);
        apply(side, nodes[side].machine.abandon(id, now));
    }

    void abandon_all(std::size_t side) {
        while (!nodes[side].open.empty()) {
            abandon(side, nodes[side].open.begin()->first);
        }
    }

    void run_for(Duration time) {
        const Instant end = now + time;
        for (Instant next = next_event(); next <= end; next = next_event()) {
            now = std::max(now, next);
            if (!in_flight_.empty() && in_flight_.begin()->first <= now) {
                const auto [side, mad] = in_flight_.extract(in_flight_.begin()).mapped();
                deliver(side, mad);
            }
            for (std::size_t side = 0; side < nodes.size(); ++side) {
                apply(side, nodes[side].machine.advance(now));
            }
        }
        now = end;
    }

    std::size_t established(std::size_t side) const {
        return std::ranges::count_if(nodes[side].open, [](const auto& open) { return open.second; });
    }

    std::array<Node, 2> nodes;
    std::mt19937_64 random;
    Instant now{1h};
    std::size_t messages = 0;
    std::size_t overruns = 0;
    std::size_t establishments = 0;

private:
    static AddressVector way_from(std::size_t side) { return {.lid = {static_cast<std::uint16_t>(2 - side)}}; }
    static Source source_for(std::size_t side) { return {Peer::at(way_from(side)), default_pkey}; }
    bool chance(double share) { return std::bernoulli_distribution{share}(random); }
    Offer offer(std::size_t side) { return {Guid{side + 1}, {nodes[side].next_qpn++}}; }

    Instant next_event() const {
        return std::min({in_flight_.empty() ? Instant::max() : in_flight_.begin()->first,
                         nodes[0].machine.next_deadline().value_or(Instant::max()),
                         nodes[1].machine.next_deadline().value_or(Instant::max())});
    }

    void send(std::size_t side, const Mad& mad) {
        ++messages;
        for (int copies = chance(weather_.duplication) ? 2 : 1; copies > 0; --copies) {
            if (!chance(weather_.loss)) {
                const Duration late{random() % (weather_.jitter.count() + 1)};
                in_flight_.emplace(now + weather_.delay + late, std::pair{1 - side, mad});
            }
        }
    }

    void deliver(std::size_t side, const Mad& mad) {
        if (!nodes[side].worker.admit(now)) {
            ++overruns;
            return;
        }
        const Message message = parse(mad).value();
        apply(side, nodes[side].machine.receive(source_for(side), message, now), &message);
    }

    void adopt(std::size_t side, const M::Opened& opened) {
        EXPECT_TRUE(nodes[side].open.emplace(opened.id, false).second);
        apply(side, opened.actions);
    }

    void decide(std::size_t side, const Message& asked) {
        M& machine = nodes[side].machine;
        if (chance(weather_.refusals)) {
            apply(side, machine.refuse(source_for(side), asked, Reason::consumer, now));
        } else {
            const Reply reply = make_reply(offer(side), std::get<Request>(asked.body));
            adopt(side, machine.accept(way_from(side), asked, reply, now));
        }
    }

    void apply(std::size_t side, const M::Actions& actions, const Message* at_hand = nullptr) {
        Node& node = nodes[side];
        const Overloaded act{
            [&](const M::Send& sending) { send(side, sending.mad); },
            [&](const M::Answer& answer) { send(side, answer.mad); },
            [&](const M::Requested&) { decide(side, *at_hand); },
            [&](const M::Replied& replied) {
                apply(side, chance(weather_.refusals) ? node.machine.abort(replied.id, {}, now)
                                                      : node.machine.confirm(replied.id, now));
            },
            [&](const M::Established& established) {
                EXPECT_FALSE(std::exchange(node.open.at(established.id), true));
                ++establishments;
            },
            [&](const M::Closed& closed) { EXPECT_EQ(node.open.erase(closed.id), 1U); },
            [](const M::Dropped&) {},
        };
        for (const M::Action& action : actions) {
            std::visit(act, action);
        }
    }

    Weather weather_;
    std::multimap<Instant, std::pair<std::size_t, Mad>> in_flight_;
};

void expect_nothing_left(Simulation& simulation) {
    simulation.run_for(1min);
    for (const Simulation::Node& node : simulation.nodes) {
        EXPECT_TRUE(node.open.empty() && node.machine.is_empty());
    }
}

TEST(CmSimulation, AThousandEachWayComeAndGoWithoutOverrunningAWorker) {
    for (const Duration delay : {1us, 5000us}) {
        Simulation simulation{{.delay = delay}, 1};
        for (int count = 0; count < 1000; ++count) {
            simulation.connect(0);
            simulation.connect(1);
        }
        simulation.run_for(1s);
        EXPECT_EQ(std::pair(simulation.established(0), simulation.established(1)), std::pair(2000UL, 2000UL));
        simulation.abandon_all(0);
        simulation.run_for(1500ms);
        EXPECT_FALSE(simulation.nodes[0].machine.is_disconnecting());
        EXPECT_EQ(std::pair(simulation.messages, simulation.overruns), std::pair(2000UL * 5, 0UL));
        expect_nothing_left(simulation);
    }
}

TEST(CmSimulation, RequestsKeepTheirPlaceWhileASlowPeerAnswers) {
    Simulation simulation{{.delay = 100ms}, 1};
    for (int count = 0; count < 1000; ++count) {
        simulation.connect(0);
    }
    simulation.run_for(15s);
    EXPECT_EQ(simulation.established(1), 1000U);
}

TEST(CmSimulation, BothEndsAgreeInSpiteOfTheChannel) {
    for (std::uint64_t seed = 1; seed <= 20; ++seed) {
        SCOPED_TRACE(seed);
        Simulation simulation{{.loss = 0.1, .duplication = 0.2, .jitter = 400ms}, seed};
        for (std::size_t count = 0; count < 60; ++count) {
            simulation.connect(count % 2);
        }
        simulation.run_for(30s);
        EXPECT_EQ(std::pair(simulation.established(0), simulation.established(1)), std::pair(60UL, 60UL));
        simulation.abandon_all(seed % 2);
        expect_nothing_left(simulation);
    }
}

TEST(CmSimulation, EverythingIsFreedWhateverHappens) {
    for (std::uint64_t seed = 1; seed <= 40; ++seed) {
        SCOPED_TRACE(seed);
        Simulation simulation{
            {.loss = 0.2 * static_cast<double>(seed % 5), .duplication = 0.3, .jitter = 1s, .refusals = 0.1}, seed};
        for (int step = 0; step < 300; ++step) {
            const std::size_t side = simulation.random() % 2;
            const auto& open = simulation.nodes[side].open;
            if (open.empty() || simulation.random() % 2 == 0) {
                simulation.connect(side);
            } else {
                simulation.abandon(side, std::next(open.begin(), simulation.random() % open.size())->first);
            }
            simulation.run_for(simulation.random() % 200 * 1ms);
        }
        simulation.run_for(1min);
        EXPECT_GT(simulation.establishments, 0U);
        simulation.abandon_all(0);
        simulation.abandon_all(1);
        expect_nothing_left(simulation);
    }
}

}  // namespace
}  // namespace isthmus::test::cm_simulation_test
