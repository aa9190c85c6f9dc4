// The underlay of a RoCE adapter. The kernel routes and resolves, once, while it makes an address handle. It then sees
// none of the traffic, so its next hops are kept in use from here, and a path is made anew when one changes.
#pragma once

#include "control/blocking_calls.hpp"
#include "control/roce/kernel_memberships.hpp"
#include "control/roce/underlay.hpp"
#include "dataplane/kernel/netlink.hpp"

namespace isthmus {

class VerbsPort;

class KernelUnderlay final : public Underlay {
public:
    static Result<std::unique_ptr<KernelUnderlay>> open(EventLoop& loop, std::string port_name, const VerbsPort& port);

    void add_holder(PathHolder& holder, GidIndex index, const GidEntry& entry) override;
    void remove_holder(const PathHolder& holder) override;
    void resolve(const AddressVector& to, const GidEntry& entry, Answer answer) override;
    void join(GidIndex index, const IpAddress& group) override;
    void leave(GidIndex index, const IpAddress& group) override;

    /// The entries may be on other interfaces now.
    void on_port_event();

private:
    using Path = std::pair<GidIndex, Gid>;
    struct NextHop {
        std::optional<MacAddress> mac;
        std::set<Path> paths;
    };

    KernelUnderlay(EventLoop& loop, std::string port_name, const VerbsPort& port, kernel::Netlink requests,
                   kernel::Netlink changes);
    void on_resolved(AddressVector to, const Result<std::shared_ptr<const void>>& handle, const Answer& answer);
    Result<kernel::NeighborId> next_hop_of(const Path& path);
    void on_neighbor(const kernel::NeighborId& neighbor, const std::optional<MacAddress>& mac);
    void review();
    bool is_held(const Path& path) const;
    void refresh(const Path& path) const;
    void report_groups();

    std::string port_name_;
    const VerbsPort& port_;
    kernel::Netlink requests_;
    kernel::Netlink changes_;
    std::multimap<GidIndex, PathHolder*> holders_;
    std::map<kernel::NeighborId, NextHop> next_hops_;
    kernel::NeighborId last_reviewed_;
    std::set<Path> unanswered_;
    unsigned port_events_ = 0;
    std::multiset<std::pair<GidIndex, IpAddress>> groups_;
    KernelMemberships memberships_;
    std::string reported_;

    std::unique_ptr<Trigger> on_changes_;
    Trigger review_timer_;
    Trigger report_timer_;
    // A silent address takes its thread for a second, so those that have been silent wait in a line of their own.
    BlockingCalls first_tries_;
    BlockingCalls further_tries_;
};

}  // namespace isthmus
