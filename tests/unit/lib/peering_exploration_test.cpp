// Every ordering of packets, requests, losses, refusals, timers and teardown between two nodes, until no new state
// appears. From each state a quiet fabric must bring both to a working connection, and idleness must free everything.
#include <gmock/gmock.h>

#include <algorithm>
#include <deque>
#include <set>

#include "lib/base/overloaded.hpp"
#include "lib/ipoib/peering.hpp"

namespace isthmus::test::peering_exploration_test {
namespace {

using Side = Peering::Side;
using Way = Peering::Way;
using Ending = Peering::Ending;

// One more than a crossing needs, so that the remains of an old connection can meet it.
constexpr std::size_t most_connections = 3;

struct Violation {
    std::string what;
};

void require(bool holds, const char* otherwise) {
    if (!holds) {
        throw Violation{otherwise};
    }
}

/// The queue pair at one end of a connection.
enum class End : std::uint8_t { unasked, opening, open, gone };

/// What two connection managers and the fabric between them know of one connection.
struct Wire {
    std::uint8_t initiator = 0;
    End active = End::opening;
    End passive = End::unasked;
    bool was_replied = false;
    bool was_confirmed = false;

    Side side_at(int node) const { return node == initiator ? Side::ours : Side::theirs; }
    End& end_at(int node) { return node == initiator ? active : passive; }
    bool is_held_by(int node) { return end_at(node) == End::opening || end_at(node) == End::open; }
    auto operator<=>(const Wire&) const = default;
};

enum class NodeEvent : std::uint8_t { packet, timer_with_traffic, timer, reap, lose_interest, stop };
constexpr std::array node_events{"packet", "busy-timer", "timer", "reap", "lose-interest", "stop"};

enum class WireEvent : std::uint8_t { req, rej, rep, rtu, fail_active, fail_passive, dreq };
constexpr std::array wire_events{"req", "rej", "rep", "rtu", "fail-active", "fail-passive", "dreq"};

/// Node 1 may be like Linux, which has no machine here: it sends only on what it initiates, and accepts everything.
template <class Machine>
class World {
public:
    explicit World(bool has_linux) : has_linux_(has_linux) {}

    std::size_t connections() const { return wires_.size(); }

    std::uint64_t key() const {
        std::uint64_t key = wires_.size();
        const auto add = [&](auto... fields) { ((key = key << 2 | static_cast<unsigned>(fields)), ...); };
        for (const Node& node : nodes_) {
            const Peering::State& state = node.machine.state();
            add(state.ours, state.theirs, state.phase, state.is_shared * 2 + node.holds_packets, node.published);
        }
        for (const Wire& wire : wires_) {
            add(wire.initiator, wire.active, wire.passive, wire.was_replied * 2 + wire.was_confirmed);
        }
        return key;
    }

    void step(int at, NodeEvent event) {
        Node& node = nodes_.at(at);
        if (is_linux(at)) {
            step_linux(event);
        } else if (event == NodeEvent::packet) {
            node.holds_packets = node.published == Way::none;
            apply(at, node.holds_packets ? node.machine.demand({}) : Peering::Actions{});
        } else if (event == NodeEvent::reap) {
            apply(at, node.machine.reap());
        } else if (event == NodeEvent::lose_interest || event == NodeEvent::stop) {
            node.holds_packets = false;
            apply(at, event == NodeEvent::stop ? node.machine.stop() : node.machine.lose_interest());
        } else if (node.machine.deadline()) {
            apply(at, node.machine.expire({}, event == NodeEvent::timer_with_traffic));
            require(!node.holds_packets, "packets are held past the deadline");
        }
        tidy();
    }

    /// False if it cannot happen. A message that is lost for good shows as a failure at the end that waits for it.
    bool step(std::size_t index, WireEvent event) {
        Wire& wire = wires_.at(index);
        const int active = wire.initiator;
        const int passive = 1 - active;
        if (event == WireEvent::req && wire.passive == End::unasked) {
            accept(index);
        } else if (event == WireEvent::rej && wire.passive == End::unasked) {
            wire.passive = End::gone;
        } else if (event == WireEvent::rep && wire.active == End::opening && wire.was_replied) {
            wire.was_confirmed = true;
            open(active, wire);
        } else if (event == WireEvent::rtu && wire.passive == End::opening && wire.was_confirmed) {
            open(passive, wire);
        } else if (event == WireEvent::fail_active && wire.is_held_by(active)) {
            close(active, wire, Ending::failed);
        } else if (event == WireEvent::fail_passive && wire.is_held_by(passive)) {
            close(passive, wire, Ending::failed);
        } else if (event == WireEvent::dreq && wire.active == End::gone && wire.is_held_by(passive)) {
            close(passive, wire, Ending::orderly);
        } else if (event == WireEvent::dreq && wire.passive == End::gone && wire.active == End::open) {
            close(active, wire, Ending::orderly);
        } else {
            return false;
        }
        tidy();
        return true;
    }

    void settle() {
        for (int round = 0; round < 2; ++round) {
            deliver_everything();
            for (const int at : {0, 1}) {
                step(at, NodeEvent::packet);
                deliver_everything();
                step(at, NodeEvent::timer_with_traffic);
            }
        }
        for (const int at : {0, 1}) {
            const Way way = nodes_.at(at).published;
            require(is_linux(at) || way == Way::ours || way == Way::theirs, "traffic never gets a connection");
        }
        step(0, NodeEvent::reap);
        deliver_everything();
        require(wires_.empty(), "a queue pair is left behind");
        for (const int at : {0, 1}) {
            step(at, NodeEvent::timer);
            require(nodes_.at(at).machine.is_blank(), "an idle peer is not forgotten");
        }
    }

private:
    struct Node {
        Machine machine;
        Way published = Way::none;
        bool holds_packets = false;
    };

    bool is_linux(int node) const { return has_linux_ && node == 1; }

    Wire* held(int node, Side side) {
        const auto found = std::ranges::find_if(
            wires_, [&](Wire& wire) { return wire.side_at(node) == side && wire.is_held_by(node); });
        return found == wires_.end() ? nullptr : &*found;
    }

    bool is_open(int node, Side side) {
        Wire* const wire = held(node, side);
        return wire != nullptr && wire->end_at(node) == End::open;
    }

    void step_linux(NodeEvent event) {
        if (event == NodeEvent::packet && held(1, Side::ours) == nullptr) {
            wires_.push_back({.initiator = 1});
        }
    }

    void accept(std::size_t index) {
        const int initiator = wires_.at(index).initiator;
        const int at = 1 - initiator;
        Peering::Actions actions;
        if (!is_linux(at)) {
            actions = nodes_.at(at).machine.requested(!is_linux(initiator));
            apply(at, actions);
            require(held(at, Side::theirs) == nullptr, "an older accepted connection is kept");
        }
        wires_.at(index).passive = End::opening;
        wires_.at(index).was_replied = true;
    }

    void open(int at, Wire& wire) {
        wire.end_at(at) = End::open;
        if (!is_linux(at)) {
            apply(at, nodes_.at(at).machine.established(wire.side_at(at)));
        }
    }

    void close(int at, Wire& wire, Ending ending) {
        if (is_linux(at)) {
            wire.end_at(at) = End::gone;
        } else {
            apply(at, nodes_.at(at).machine.closed(wire.side_at(at), ending, {}));
        }
    }

    void apply(int at, const Peering::Actions& actions) {
        Node& node = nodes_.at(at);
        bool follows = false;
        const Overloaded carry_out{
            [&](const Peering::Follow&) {
                require(is_open(at, Side::ours) && is_open(at, Side::theirs), "a pair that is not open is followed");
                follows = true;
            },
            [&](const Peering::Publish&) {
                const Way before = std::exchange(node.published, node.machine.way());
                require(follows || before != Way::ours || node.published != Way::theirs, "packets can overtake");
                node.holds_packets &= node.published == Way::none;
            },
            [&](const Peering::Close& closing) {
                Wire* const wire = held(at, closing.side);
                require(wire != nullptr, "a queue pair is freed twice");
                if (wire != nullptr) {
                    wire->end_at(at) = End::gone;
                }
            },
            [&](const Peering::Connect&) {
                require(held(at, Side::ours) == nullptr && (has_linux_ || held(at, Side::theirs) == nullptr),
                        "a needless connection is made");
                wires_.push_back({.initiator = static_cast<std::uint8_t>(at)});
            },
        };
        for (const Peering::Action& action : actions) {
            std::visit(carry_out, action);
        }
    }

    void check(int at) {
        const Node& node = nodes_.at(at);
        const Peering::State& state = node.machine.state();
        require((state.ours != Peering::Stage::absent) == (held(at, Side::ours) != nullptr) &&
                    (state.theirs != Peering::Stage::absent) == (held(at, Side::theirs) != nullptr),
                "a queue pair is not tracked");
        require(!has_linux_ || node.published != Way::theirs, "packets go on a connection that Linux initiated");
        if (!has_linux_ && is_open(at, Side::theirs)) {
            require(node.published == Way::theirs, "the peer's connection has no priority");
        } else if (is_open(at, Side::ours)) {
            require(node.published == Way::ours, "an open connection is not used");
        } else {
            require(node.published == Way::none || node.published == Way::datagram, "packets go to a dead pair");
        }
        require(node.machine.deadline() || (!node.holds_packets && node.published != Way::datagram),
                "nothing will end the wait");
    }

    void tidy() {
        std::erase_if(wires_, [](const Wire& wire) { return wire.active == End::gone && wire.passive == End::gone; });
        std::ranges::sort(wires_);
        check(0);
        if (!has_linux_) {
            check(1);
        }
    }

    /// Nothing more is lost, and an end whose other end has gone finds that out.
    bool deliver_one() {
        for (std::size_t index = 0; index < wires_.size(); ++index) {
            if (step(index, WireEvent::dreq) || step(index, WireEvent::req) || step(index, WireEvent::rep) ||
                step(index, WireEvent::rtu) ||
                (wires_[index].passive == End::gone && step(index, WireEvent::fail_active))) {
                return true;
            }
        }
        return false;
    }

    void deliver_everything() {
        for (int messages = 0; deliver_one(); ++messages) {
            require(messages < 50, "the nodes never fall silent");
        }
    }

    bool has_linux_;
    std::array<Node, 2> nodes_;
    std::vector<Wire> wires_;
};

struct Finding {
    std::size_t states = 0;
    std::string violation;
};

template <class Machine>
Finding explore(bool has_linux) {
    std::set<std::uint64_t> seen;
    std::deque<std::pair<World<Machine>, std::string>> frontier{{World<Machine>{has_linux}, ""}};
    std::string last;
    const auto attempt = [&](const char* name, std::size_t subject, const auto& step) {
        World<Machine> world = frontier.front().first;
        last = std::string{" "} + name + std::to_string(subject);
        step(world);
        if (world.connections() <= most_connections && seen.insert(world.key()).second) {
            frontier.emplace_back(world, frontier.front().second + last);
            world.settle();
        }
    };
    try {
        for (; !frontier.empty(); frontier.pop_front()) {
            for (const int at : {0, 1}) {
                for (std::size_t event = 0; event < node_events.size(); ++event) {
                    attempt(node_events[event], at,
                            [&](auto& world) { world.step(at, static_cast<NodeEvent>(event)); });
                }
            }
            for (std::size_t wire = 0; wire < frontier.front().first.connections(); ++wire) {
                for (std::size_t event = 0; event < wire_events.size(); ++event) {
                    attempt(wire_events[event], wire,
                            [&](auto& world) { world.step(wire, static_cast<WireEvent>(event)); });
                }
            }
        }
    } catch (const Violation& violation) {
        return {seen.size(), violation.what + " after" + frontier.front().second + last};
    }
    return {seen.size()};
}

TEST(PeeringExploration, NoOrderingBreaksARule) {
    for (const bool has_linux : {false, true}) {
        const Finding finding = explore<Peering>(has_linux);
        EXPECT_EQ(finding.violation, "");
        EXPECT_GT(finding.states, 1000U);
        std::cout << finding.states << " states\n";
    }
}

template <class Action>
Peering::Actions without(Peering::Actions actions) {
    std::erase_if(actions, [](const Peering::Action& action) { return std::holds_alternative<Action>(action); });
    return actions;
}

struct TrustsEveryPeer : Peering {
    Actions requested(bool /*is_shared*/) { return Peering::requested(true); }
};

struct SwitchesAtOnce : Peering {
    Actions established(Side side) { return without<Follow>(Peering::established(side)); }
};

struct LeaksWhenStopped : Peering {
    Actions stop() { return without<Close>(Peering::stop()); }
};

struct NeverTriesAgain : Peering {
    Actions expire(Instant now, bool has_traffic) {
        return way() == Way::datagram && has_traffic ? Actions{} : Peering::expire(now, has_traffic);
    }
};

TEST(PeeringExploration, FindsPlantedBugs) {
    using testing::StartsWith;
    EXPECT_THAT(explore<TrustsEveryPeer>(true).violation, StartsWith("packets go on a connection that Linux"));
    EXPECT_THAT(explore<SwitchesAtOnce>(false).violation, StartsWith("packets can overtake"));
    EXPECT_THAT(explore<LeaksWhenStopped>(false).violation, StartsWith("a queue pair is not tracked"));
    EXPECT_THAT(explore<NeverTriesAgain>(true).violation, StartsWith("traffic never gets a connection"));
}

}  // namespace
}  // namespace isthmus::test::peering_exploration_test
