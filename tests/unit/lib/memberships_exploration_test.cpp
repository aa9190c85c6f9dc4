// Runs the real membership state machine through every ordering of events, until no new state appears.
#include <deque>
#include <set>

#include "lib/base/overloaded.hpp"
#include "lib/ipoib/memberships.hpp"
#include "tests/unit/lib/support.hpp"

namespace isthmus::test::memberships_exploration_test {
namespace {

using M = Memberships;

enum class Event : std::uint8_t {
    packet,
    miss_arrives,
    subscribe,
    unsubscribe,
    answer,
    refusal,
    request_lost,
    answer_lost,
    stray_answers,
    sends_complete,
    timer,
    manager_restarts,
    group_recreated,
    refresh,
};
constexpr std::array event_names{"packet",  "miss_arrives",     "subscribe",       "unsubscribe",   "answer",
                                 "refusal", "request_lost",     "answer_lost",     "stray_answers", "sends_complete",
                                 "timer",   "manager_restarts", "group_recreated", "refresh"};

struct Violation {
    std::string what;
};

void require(bool condition, const char* what) {
    if (!condition) {
        throw Violation{what};
    }
}

/// The machine, with a worker on one side and a subnet administrator on the other, for one group.
template <class Machine>
class World {
public:
    /// False if the event cannot happen now.
    bool step(Event event) {
        using enum Event;
        const bool asked = request_ != Request::none;
        switch (event) {
        case packet:
            (published_ != 0 ? used_ : waiting_) = true;
            miss_pending_ |= published_ == 0;
            return true;
        case miss_arrives:
            return std::exchange(miss_pending_, false) && apply(machine_.send(mgid, now_), has_failed_);
        case subscribe:
            return subscriptions_++ < 2 && apply(machine_.subscribe(mgid, now_));
        case unsubscribe:
            return subscriptions_-- > 0 && apply(machine_.unsubscribe(mgid, now_));
        case answer:
            return asked && apply(carry_out() == Request::join ? machine_.joined(mgid, record(), now_)
                                                               : machine_.left(mgid, now_));
        case refusal:
            return std::exchange(request_, Request::none) == Request::join && fail(machine_.refused(mgid, now_));
        case request_lost:
            return std::exchange(request_, Request::none) != Request::none && fail(machine_.unanswered(mgid, now_));
        case answer_lost:
            return asked && carry_out() != Request::none && fail(machine_.unanswered(mgid, now_));
        case stray_answers:
            return !asked && apply(machine_.joined(mgid, {.destination = {.lid = {0xcfff}}}, now_)) &&
                   apply(machine_.refused(mgid, now_)) && apply(machine_.unanswered(mgid, now_)) &&
                   apply(machine_.left(mgid, now_));
        case sends_complete:
            return std::exchange(draining_, false) && apply(machine_.drained(mgid, now_));
        case timer:
            return machine_.next_deadline() && fire_timer();
        case manager_restarts:
            on_record_ = JoinState::none;
            return forgotten_ = true;
        case group_recreated:
            mlid_ ^= 1;
            return on_record_ == JoinState::none;
        case refresh:
            forgotten_ = false;
            return apply(machine_.refresh(now_));
        }
        return false;
    }

    /// Once faults and traffic end, the owners must get exactly what they want.
    void settle() {
        const auto progress = [&](Event event) {
            World next = *this;
            return next.step(event) && (*this = next, true);
        };
        if (forgotten_) {
            step(Event::refresh);
        }
        for (unsigned steps = 0; std::ranges::any_of(
                 std::array{Event::miss_arrives, Event::answer, Event::sends_complete, Event::timer}, progress);
             ++steps) {
            require(steps < 50, "it never comes to rest");
        }
        require(!waiting_, "a packet is held for ever");
        if (subscriptions_ > 0) {
            require(receives(on_record_), "a subscriber is no receiving member");
            require(published_ == mlid_ && attached_ == mlid_,
                    "a subscriber's group is not in the tables as it is now");
        } else {
            require(on_record_ == JoinState::none, "a membership is left behind");
            require(published_ == 0 && attached_ == 0 && machine_.groups().empty(), "an entry is left behind");
        }
    }

    /// Everything but the time, and how many failures there were, which only lengthens waits.
    auto key() const {
        const M::Group group = machine_.groups().empty() ? M::Group{} : machine_.groups().at(mgid);
        return std::tuple{machine_.groups().size(),
                          machine_.next_deadline().has_value(),
                          group.subscriptions,
                          group.senders,
                          group.held,
                          group.doubted,
                          group.asked,
                          group.record ? group.record->destination.lid : Lid{},
                          group.attached,
                          group.phase,
                          group.failures != 0,
                          std::min(group.refusals, M::refusals_until_withdrawn),
                          subscriptions_,
                          request_,
                          requested_,
                          on_record_,
                          mlid_,
                          forgotten_,
                          published_,
                          attached_,
                          used_,
                          waiting_,
                          miss_pending_,
                          draining_,
                          has_failed_};
    }

private:
    enum class Request : std::uint8_t { none, join, leave };

    static constexpr Gid mgid{{0xff, 0x12}};

    GroupRecord record() const { return {.destination = {.gid = mgid, .lid = {mlid_}}, .mtu = 2048}; }

    // As OpenSM does it for a group's only member.
    Request carry_out() {
        if (request_ == Request::join) {
            on_record_ = on_record_ | requested_;
        } else if (without(requested_, on_record_) == JoinState::none) {
            on_record_ = receives(requested_) ? JoinState::none : without(on_record_, requested_);
        }
        return std::exchange(request_, Request::none);
    }

    bool fire_timer() {
        now_ = *machine_.next_deadline();
        has_failed_ = false;
        const bool was_used = used_;
        const M::Actions actions = machine_.expire(now_, [&](const Gid&) { return std::exchange(used_, false); });
        require(!was_used || only<M::Withdraw>(actions).empty(), "a group in use is given up");
        return apply(actions);
    }

    bool fail(const M::Actions& actions) {
        has_failed_ = true;
        return apply(actions, true);
    }

    void ask(Request request, JoinState state) {
        require(request_ == Request::none, "two requests are open");
        request_ = request;
        requested_ = state;
        has_failed_ = false;
    }

    bool apply(const M::Actions& actions, bool may_lose = false) {
        const Overloaded observe{
            [&](const M::Join& join) { ask(Request::join, join.state); },
            [&](const M::Leave& leave) {
                require(published_ == 0 && !draining_, "a leave does not wait for the sends in flight");
                require(subscriptions_ == 0, "a subscriber's group is left");
                ask(Request::leave, leave.state);
            },
            [&](const M::Publish& group) {
                published_ = group.record.destination.lid.value;
                require(published_ == mlid_, "a stray answer is believed");
                used_ |= std::exchange(waiting_, false);
            },
            [&](const M::Withdraw&) {
                require(may_lose || (!used_ && subscriptions_ == 0), "a group in use is given up");
                require(std::exchange(published_, 0) != 0 && !std::exchange(draining_, true), "withdrawn twice");
                used_ = false;
            },
            [&](const M::Attach& group) {
                require(std::exchange(attached_, group.record.destination.lid.value) == 0, "attached twice");
            },
            [&](const M::Detach& group) {
                require(std::exchange(attached_, 0) == group.record.destination.lid.value, "detached amiss");
            },
            [&](const M::Refuse&) {
                require(may_lose, "a held packet is lost although no request failed");
                waiting_ = false;
            },
        };
        for (const M::Action& action : actions) {
            std::visit(observe, action);
        }
        return true;
    }

    Machine machine_{{}};
    Instant now_;
    int subscriptions_ = 0;

    Request request_ = Request::none;
    JoinState requested_ = JoinState::none;
    JoinState on_record_ = JoinState::none;
    std::uint16_t mlid_ = 0xc000;
    bool forgotten_ = false;  // and the machine has not been told yet
    bool has_failed_ = false;

    std::uint16_t published_ = 0;
    std::uint16_t attached_ = 0;
    bool used_ = false;
    bool waiting_ = false;
    bool miss_pending_ = false;
    bool draining_ = false;
};

struct Finding {
    std::size_t states = 0;
    std::string violation;  // with the shortest way to it
};

template <class Machine>
Finding explore() {
    std::set<decltype(World<Machine>{}.key())> seen;
    std::deque<std::pair<World<Machine>, std::string>> frontier(1);
    for (; !frontier.empty(); frontier.pop_front()) {
        for (std::size_t event = 0; event < event_names.size(); ++event) {
            World<Machine> world = frontier.front().first;
            const auto way = [&] { return frontier.front().second + " " + event_names[event]; };
            try {
                if (world.step(static_cast<Event>(event)) && seen.insert(world.key()).second) {
                    frontier.emplace_back(world, way());
                    world.settle();
                }
            } catch (const Violation& violation) {
                return {seen.size(), violation.what + " after" + way()};
            }
        }
    }
    return {seen.size()};
}

TEST(MembershipsExploration, NoOrderingOfEventsBreaksARule) {
    const Finding finding = explore<M>();
    EXPECT_EQ(finding.violation, "");
    EXPECT_GT(finding.states, 1000U);
    std::cout << finding.states << " states\n";
}

struct IgnoresASubscriptionDuringAJoin : M {
    using M::M;
    Actions subscribe(const Gid& mgid, Instant now) {
        return groups().contains(mgid) && groups().at(mgid).phase == Phase::joining ? Actions{}
                                                                                    : M::subscribe(mgid, now);
    }
};

struct TakesSilenceForARefusal : M {
    using M::M;
    Actions unanswered(const Gid& mgid, Instant now) {
        return groups().contains(mgid) && groups().at(mgid).phase == Phase::joining ? refused(mgid, now)
                                                                                    : M::unanswered(mgid, now);
    }
};

struct NeverLooksForSenders : M {
    using M::M;
    Actions expire(Instant now, const UseProbe& /*was_used*/) {
        return M::expire(now, [](const Gid&) { return false; });
    }
};

TEST(MembershipsExploration, FindsPlantedBugs) {
    using testing::StartsWith;
    EXPECT_THAT(explore<IgnoresASubscriptionDuringAJoin>().violation, testing::HasSubstr(" subscribe"));
    EXPECT_THAT(explore<TakesSilenceForARefusal>().violation, StartsWith("a membership is left behind"));
    EXPECT_THAT(explore<NeverLooksForSenders>().violation, StartsWith("a group in use is given up"));
}

}  // namespace
}  // namespace isthmus::test::memberships_exploration_test
