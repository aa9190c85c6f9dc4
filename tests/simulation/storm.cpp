#include "tests/simulation/storm.hpp"

#include "tests/simulation/trace.hpp"
#include "tests/virtual/check.hpp"

namespace isthmus::simulation {
namespace {

constexpr Duration storm_length = 6s;
constexpr Duration storm_tick = 20ms;
constexpr Duration longest_stop = 3s;

class Storm {
public:
    explicit Storm(World& world) : world_(world) {}

    unsigned run();

private:
    /// Most are short, and some outlast the protocols' patience.
    Duration outage() { return time_.up_to(time_.chance(30) ? Duration{4s} : 300ms); }
    /// Nothing else is done to the node until then.
    void mend_later(NodeId node, std::function<void()> mend, Duration least = {});
    void send_burst();
    void change_weather();
    void set_weather(const Weather& weather);
    void upset_manager();
    void upset_node(NodeId node);
    void change_mind_unheard(NodeId node);
    void restart(NodeId node);
    void await_stop(NodeId node, Instant deadline);

    World& world_;
    Timeline& time_ = timeline();
    std::set<NodeId> upset_;
};

unsigned Storm::run() {
    unsigned faults = 0;
    for (NodeId node = 0; node < world_.nodes.size(); ++node) {
        mend_later(node, [this, node] { world_.start(node); });
    }
    for (Duration passed{}; passed < storm_length; passed += storm_tick) {
        if (time_.chance(2)) {
            change_weather();
        }
        if (world_.is_infiniband() && time_.below(200) == 0) {
            upset_manager();
            ++faults;
        }
        for (std::size_t share = 0; share <= world_.nodes.size() / 100; ++share) {
            if (const NodeId node = time_.below(world_.nodes.size()); time_.chance(5) && !upset_.contains(node)) {
                upset_node(node);
                ++faults;
            }
            if (time_.chance(40)) {
                send_burst();
            }
        }
        time_.run_for(storm_tick);
    }
    trace("the storm ends");
    world_.weather = {};
    while (!upset_.empty() || time_.now() < world_.manager_absent_until) {
        time_.run_for(storm_tick);
        world_.weather = {};
    }
    for (NodeId node = 0; node < world_.nodes.size(); ++node) {
        if (!std::exchange(world_.nodes[node].plan.has_interfaces, true)) {
            world_.reload(node);
        }
    }
    return faults;
}

void Storm::mend_later(NodeId node, std::function<void()> mend, Duration least) {
    upset_.insert(node);
    time_.after(least + outage(), [this, node, mend = std::move(mend)] {
        trace(fmt::format("node {} is mended", node));
        upset_.erase(node);
        mend();
    });
}

void Storm::send_burst() {
    const NodeId from = time_.below(world_.nodes.size());
    const std::vector<NodeId> partners = world_.fabric.partners_of(from);
    const Family family = world_.fabric.has_ipv6 && time_.chance(30) ? Family::ipv6 : Family::ipv4;
    const IpAddress to = time_.chance(15) ? host_group : host_address(partners[time_.below(partners.size())], family);
    for (std::size_t left = 1 + time_.below(time_.chance(5) ? 100 : 6); left != 0 && world_.nodes[from].machine;
         --left) {
        world_.send(from, to, 32 + time_.below(time_.chance(15) ? 7000 : 200));
    }
}

void Storm::change_weather() {
    const auto share = [&](unsigned most) { return time_.chance(70) ? static_cast<unsigned>(time_.below(most)) : 0; };
    set_weather({share(35), share(20), share(50), time_.up_to(time_.chance(20) ? 200ms : 2ms)});
}

void Storm::set_weather(const Weather& weather) {
    world_.weather = weather;
    trace(fmt::format("loss {}%, duplication {}%, {}% late by up to {} us", weather.loss, weather.duplication,
                      weather.lateness, weather.longest_delay / 1us));
}

void Storm::upset_manager() {
    if (time_.now() < world_.manager_absent_until) {
        return;
    }
    const Duration absence = outage();
    const std::size_t kind = time_.below(4);
    constexpr std::array kinds{"comes back as it was", "restarts in silence", "restarts", "is followed by another"};
    trace(fmt::format("the manager is gone for {} ms, and {}", absence / 1ms, kinds.at(kind)));
    world_.manager_absent_until = time_.now() + absence;
    time_.after(absence, [this, kind] {
        if (kind != 0) {
            world_.manager.restart(kind == 3);
        }
        if (kind == 3) {
            world_.manager.has_send_only_joins = time_.chance(60);
        }
        if (kind == 2) {
            world_.manager.ask_to_register();
        }
        world_.tell_ports();
    });
}

void Storm::upset_node(NodeId node) {
    Node& victim = world_.nodes[node];
    const auto note = [&](std::string_view what) { trace(fmt::format("node {} {}", node, what)); };
    switch (time_.below(12)) {
    case 0:
        note("crashes");
        restart(node);
        break;
    case 1:
        note("is stopped");
        upset_.insert(node);
        world_.stop(node);
        await_stop(node, time_.now() + longest_stop);
        break;
    case 2:
        note("loses its link");
        world_.set_link(node, false);
        mend_later(node, [this, node] { world_.set_link(node, true); });
        break;
    case 3:
        note("is cut off in silence");
        victim.is_cut_off = true;
        mend_later(node, [&victim] { victim.is_cut_off = false; });
        break;
    case 4:
        note("gets another LID");
        world_.manager.renumber(node);
        world_.set_link(node, true);
        break;
    case 5:
        note("is short of buffers");
        victim.machine->allocation_failures = 1 + time_.below(90);
        mend_later(node, [&victim] { victim.machine->allocation_failures = 0; });
        break;
    case 6:
        note("has its control thread held up");
        victim.machine->stall_control(true);
        mend_later(node, [&victim] { victim.machine->stall_control(false); });
        break;
    case 7:
        note("has its workers held up");
        victim.machine->stall_workers(true);
        mend_later(node, [&victim] { victim.machine->stall_workers(false); });
        break;
    case 8:
        note("has its workers held up, while it listens or stops listening for a moment");
        change_mind_unheard(node);
        break;
    default:
        victim.plan.redraw_one(world_.fabric);
        note(fmt::format("is reloaded: interfaces {}, QPN {}, second partition {}, listens {}",
                         victim.plan.has_interfaces, victim.plan.qpn, victim.plan.has_second_partition,
                         victim.plan.listens));
        world_.reload(node);
    }
}

// Every copy of a join, and of the leave after it, reaches the wire at once, and is shuffled there.
void Storm::change_mind_unheard(NodeId node) {
    Node& victim = world_.nodes[node];
    victim.machine->stall_workers(true);
    for (int turn = 0; turn < 2; ++turn) {
        victim.plan.listens = !victim.plan.listens;
        world_.reload(node);
    }
    const auto resume = [this, &victim] {
        set_weather({.lateness = 50, .longest_delay = 2ms});
        victim.machine->stall_workers(false);
    };
    mend_later(node, resume, 2s);  // about when the join is given up
}

void Storm::restart(NodeId node) {
    world_.switch_off(node);
    if (time_.chance(50)) {
        world_.nodes[node].plan = NodePlan::draw(world_.fabric);
    }
    mend_later(node, [this, node] { world_.start(node); });
}

void Storm::await_stop(NodeId node, Instant deadline) {
    require(time_.now() < deadline, "node {} does not stop", node);
    if (world_.nodes[node].machine->has_loop_ended) {
        restart(node);
    } else {
        time_.after(2ms, [this, node, deadline] { await_stop(node, deadline); });
    }
}

}  // namespace

unsigned run_storm(World& world) {
    return Storm{world}.run();
}

}  // namespace isthmus::simulation
