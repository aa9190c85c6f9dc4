#include "control/multicast/intake.hpp"

#include "control/ip/group_source.hpp"
#include "control/log.hpp"
#include "lib/base/format.hpp"

namespace isthmus {
namespace {

// On a port that never leaves a group, a cap on the listeners of the moment does not bound the memberships.
constexpr std::size_t most_joined_for_good = 2048;

}  // namespace

Intake::Intake(EventLoop& loop, const Interface& interface)
    : interface_(interface),
      keeps_joins_(std::ranges::any_of(interface.link->group_outlets(), &GroupOutlet::keeps_joins)),
      was_up_(interface.link->is_up()),
      reporter_(loop, *interface.link,
                [&interface](const IpAddress& group) { return group_message_source(interface, group.family()); }) {}

void Intake::set(const IpAddress& group, Need need) {
    need.is_joined = need.is_joined && interface_.link->type() == LinkType::ipoib && may_join(group);
    const Need before = std::exchange(needs_[group], need);
    if (need == Need{}) {
        needs_.erase(group);
    }
    if (need.is_joined && !before.is_joined) {
        interface_.link->subscribe(group);
    } else if (before.is_joined && !need.is_joined) {
        interface_.link->unsubscribe(group);
    }
    if (need.reported != before.reported) {
        report(group, before.reported, need.reported);
    }
}

bool Intake::may_join(const IpAddress& group) {
    if (keeps_joins_ && joined_for_good_.size() < most_joined_for_good && joined_for_good_.insert(group).second &&
        joined_for_good_.size() == most_joined_for_good) {
        log::warning("{}: joins no further groups for forwarding: it has joined {}, and a shared port leaves none",
                     interface_.name, most_joined_for_good);
    }
    return !keeps_joins_ || joined_for_good_.contains(group);
}

void Intake::report(const IpAddress& group, const Interest& before, const Interest& after) {
    reporter_.tell([&](GroupListener& listener, Instant now) {
        if (after.takes_all) {
            listener.join(group, now);
        }
        for (const IpAddress& source : after.sources) {
            listener.join(group, source, now);
        }
        if (before.takes_all) {
            listener.leave(group, now);
        }
        for (const IpAddress& source : before.sources) {
            listener.leave(group, source, now);
        }
    });
}

void Intake::on_query(Family family, const GroupQuery& query) {
    reporter_.tell([&](GroupListener& listener, Instant now) { listener.on_query(family, query, now); });
}

void Intake::on_link_change() {
    if (!std::exchange(was_up_, interface_.link->is_up()) && was_up_) {
        reporter_.tell([](GroupListener& listener, Instant now) { listener.rejoin(now); });
    }
}

void Intake::close() {
    for (const auto& [group, need] : std::exchange(needs_, {})) {
        if (need.is_joined) {
            interface_.link->unsubscribe(group);
        }
    }
    reporter_.close();
}

}  // namespace isthmus
