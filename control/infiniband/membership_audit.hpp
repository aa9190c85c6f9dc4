// What the subnet administrator should have on record for a port, and a running check that it does.
//
// A manager that restarts forgets every membership. Not every port is told, and packets may flow for a while on the
// switches' old tables, so only asking finds out.
#pragma once

#include "control/infiniband/sa_session.hpp"

namespace isthmus {

class MembershipAudit {
public:
    MembershipAudit(EventLoop& loop, SaSession& session, std::function<void()> on_loss);

    /// A substitute is a full membership in place of a send-only one.
    void joining(const Gid& mgid, JoinState state, bool is_substitute);
    void joined(const Gid& mgid, Lid mlid);
    void refused(const Gid& mgid, JoinState state, bool is_substitute);
    void leaving(const Gid& mgid);
    void not_held(const Gid& mgid, JoinState state);

    bool may_hold(const Gid& mgid, JoinState state) const;
    bool has_substitute(const Gid& mgid) const;

    /// The partition's link has gone, so nobody else will give up what it has joined.
    void orphan(Pkey pkey);
    /// Each state that we may hold, by itself.
    std::vector<MemberRequest> memberships() const;
    /// Those of them that are orphans, in groups that no later link has joined.
    std::vector<MemberRequest> orphans(Pkey pkey) const;
    bool has_orphans() const;

private:
    struct Entry {
        JoinState states = JoinState::none;
        JoinState orphaned = JoinState::none;
        std::optional<Lid> confirmed;  // absent while a change is under way
        unsigned denials = 0;          // since it was last found
        bool has_substitute = false;
    };

    static void list_states(const Gid& mgid, const Entry& entry, std::vector<MemberRequest>& list);
    void check_next();
    void on_answer(const Gid& mgid, const Result<Mad>& answer);

    SaSession& session_;
    std::function<void()> on_loss_;
    std::map<Gid, Entry> entries_;
    Gid last_checked_;
    Gid last_broadcast_;
    bool broadcast_is_next_ = false;

    Trigger timer_;
};

}  // namespace isthmus
