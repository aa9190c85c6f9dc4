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

    enum class Senders : std::uint8_t { none, unknown, some };

    struct Settings {
        Duration idle_time = std::chrono::seconds{60};  // without a packet, before the send path lets go
        std::uint64_t seed = 0;
    };

    struct Group {
        unsigned subscriptions = 0;
        Senders senders = Senders::none;  // whether packets wait for it, or went to it lately
        JoinState held = JoinState::none;
        JoinState doubted = JoinState::none;  // perhaps held: not to be relied on, but to be given up in the end
        JoinState asked = JoinState::none;
        std::optional<GroupRecord> record;  // present while the group is published
        bool attached = false;
        Phase phase = Phase::settled;
        unsigned failures = 0;
        unsigned refusals = 0;
    };

    /// Answer with joined(), refused() or unanswered().
    struct Join {
        Gid mgid;
        JoinState state;
    };
    /// Answer with left() or unanswered().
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

    /// How long a group is watched for senders after its last subscription.
    static constexpr Duration probation_time = std::chrono::milliseconds{500};
    /// A manager that has just taken over may refuse what it grants a moment later.
    static constexpr unsigned refusals_until_withdrawn = 4;

    explicit Memberships(const Settings& settings) : settings_(settings) {}

    Actions subscribe(const Gid& mgid, Instant now);
    Actions unsubscribe(const Gid& mgid, Instant now);
    /// A packet waits for the group.
    Actions send(const Gid& mgid, Instant now);
    /// The administrator may have forgotten us. Every group is joined again, and stays in use meanwhile.
    Actions refresh(Instant now);

    Actions joined(const Gid& mgid, const GroupRecord& record, Instant now);
    Actions refused(const Gid& mgid, Instant now);
    Actions unanswered(const Gid& mgid, Instant now);
    Actions drained(const Gid& mgid, Instant now);
    Actions left(const Gid& mgid, Instant now);
    Actions expire(Instant now, const UseProbe& was_used);

    std::optional<Instant> next_deadline() const { return timers_.earliest(); }
    const std::map<Gid, Group>& groups() const { return groups_; }

private:
    Group* find_in(const Gid& mgid, Phase phase);
    Actions back_off(const Gid& mgid, Group& group, Instant now);
    static void detach(Group& group, Actions& actions);
    static Actions withdraw(const Gid& mgid, Group& group, Actions actions);
    /// Takes the next step from what is held towards what the owners want.
    Actions reconcile(Gid mgid, Instant now, Actions actions = {});

    Settings settings_;
    std::map<Gid, Group> groups_;
    Deadlines<Gid> timers_;
};

}  // namespace isthmus
