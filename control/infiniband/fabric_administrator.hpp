// The subnet administrator of an InfiniBand fabric, as all the interfaces of one port see it.
#pragma once

#include "control/infiniband/leave_queue.hpp"
#include "control/infiniband/membership_audit.hpp"
#include "control/ipoib/subnet_administrator.hpp"

namespace isthmus {

class FabricAdministrator final : public SubnetAdministrator {
public:
    /// `on_loss` is called when the administrator may have forgotten the port, though the port has noticed nothing.
    /// `workers` is as for LeaveQueue.
    FabricAdministrator(EventLoop& loop, Reclaimer* workers, const std::string& port_name, FabricPort& port,
                        GidIndex entry, std::function<void()> on_loss);

    void query_path(const PathQuery& query, Answer<PathRecord> answer) override;
    void query_group(const MemberRequest& request, Answer<GroupRecord> answer) override;
    void join(const MemberRequest& request, Answer<GroupRecord> answer) override;
    void leave(const MemberRequest& request, Answer<void> answer) override;
    void abandon(Pkey pkey) override;

    /// Comes before the interfaces hear of the event.
    void on_port_event(PortEvent event);
    /// Leaves every group, unless the port is shared, and refuses joins from now on.
    void close();
    bool is_closed() const { return closed_ && audit_.memberships().empty(); }

    SaSession& session() { return session_; }

private:
    /// A join and a leave of one group must not be open together, as the one that is repeated would undo the other.
    struct Partition {
        enum class Phase : std::uint8_t { in_use, awaiting_answers, leaving_orphans };

        Phase phase = Phase::in_use;
        std::size_t open_requests = 0;
        std::vector<std::function<void()>> waiting_joins;
    };

    /// Counts a request as open in its group's partition until it is answered.
    template <class T>
    Answer<T> counted(const MemberRequest& request, Answer<T> answer);
    /// With just this state.
    void give_up(const MemberRequest& asked, Answer<void> answer);
    void clear_partition(std::uint16_t number);
    void retry_orphans();
    template <class T>
    void fail_soon(Answer<T> answer, const Error& cause) {
        loop_.post([answer = std::move(answer), cause] { answer(tl::unexpected(cause)); });
    }
    void ask_capabilities();
    void recover();
    Result<> check_usable(Pkey pkey) const;
    std::optional<GroupRecord> broadcast_group(Pkey pkey) const;
    void on_joined(const MemberRequest& request, const Mad& mad, const Answer<GroupRecord>& answer);
    void on_refused(const MemberRequest& request, sa::Status status, const Answer<GroupRecord>& answer);

    EventLoop& loop_;
    const FabricPort& port_;
    std::function<void()> on_loss_;
    SaSession session_;
    MembershipAudit audit_;
    std::map<Gid, GroupRecord> broadcast_groups_;
    std::map<std::uint16_t, Partition> partitions_;
    Trigger orphan_timer_;
    LeaveQueue leaves_;
    bool send_only_joins_ = true;
    bool is_asking_capabilities_ = false;
    bool closed_ = false;
};

}  // namespace isthmus
