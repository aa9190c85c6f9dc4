// The multicast groups that one port GID belongs to. Each has two independent owners: subscriptions, which need to
// receive, and the send path, which needs any membership. At most one request for a group is open at a time.
#pragma once

#include <functional>
#include <variant>
#include <vector>

#include "lib/base/deadlines.hpp"
#include "lib/sa/records.hpp"

namespace isthmus {

class Memberships {
public:
    enum class Phase : std::uint8_t { settled, joining, backing_off, draining, leaving };

    struct Group {
        unsigned subscriptions = 0;
        bool sending = false;  // packets wait for it, or went to it lately
        JoinState held = JoinState::none;
        JoinState asked = JoinState::none;
        std::optional<GroupRecord> record;  // present while the group is published
        bool attached = false;
        Phase phase = Phase::settled;
        unsigned failures = 0;
    };

    /// Answer with joined().
    struct Join {
        Gid mgid;
        JoinState state;
    };
    /// Answer with left().
    struct Leave {
        Gid mgid;
        JoinState state;
    };
    struct Publish {
        Gid mgid;
        GroupRecord record;
    };
    /// Take the group from the workers, and answer with drained() once their sends to it are complete.
    struct Withdraw {
        Gid mgid;
    };
    struct Attach {
        GroupRecord record;
    };
    struct Detach {
        GroupRecord record;
    };
    /// Packets that wait for the group are to be dropped.
    struct Refuse {
        Gid mgid;
    };
    using Action = std::variant<Join, Leave, Publish, Withdraw, Attach, Detach, Refuse>;
    using Actions = std::vector<Action>;

    /// Whether packets have gone to the group since this was last asked.
    using UseProbe = std::function<bool(const Gid&)>;

    static constexpr Duration idle_time = std::chrono::seconds{60};

    Actions subscribe(const Gid& mgid, Instant now);
    Actions unsubscribe(const Gid& mgid, Instant now);
    /// A packet waits for the group.
    Actions send(const Gid& mgid, Instant now);

    /// No record means that the join failed.
    Actions joined(const Gid& mgid, const std::optional<GroupRecord>& record, Instant now);
    Actions drained(const Gid& mgid, Instant now);
    Actions left(const Gid& mgid, Instant now);
    Actions expire(Instant now, const UseProbe& was_used);

    std::optional<Instant> next_deadline() const { return timers_.earliest(); }
    const std::map<Gid, Group>& groups() const { return groups_; }

private:
    Group* find_in(const Gid& mgid, Phase phase);
    /// Takes the next step from what is held towards what the owners want.
    Actions reconcile(const Gid& mgid, Instant now, Actions actions = {});

    std::map<Gid, Group> groups_;
    Deadlines<Gid> timers_;
};

}  // namespace isthmus
