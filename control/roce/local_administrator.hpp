// RoCE has no subnet administrator, so one interface's requests are answered here, from its configuration and the
// underlay. Nothing is sent but ARP, neighbour discovery, IGMP and MLD.
#pragma once

#include <map>

#include "control/event_loop.hpp"
#include "control/roce/underlay.hpp"
#include "dataplane/fabric/fabric_port.hpp"
#include "lib/base/lifetime.hpp"

namespace isthmus {

class LocalAdministrator final : public SubnetAdministrator {
public:
    /// What a subnet manager would know about the link.
    struct Settings {
        Qkey qkey;
        std::uint16_t mtu = 0;
        std::uint8_t traffic_class = 0;
        Prefix group_range;
        std::map<GidIndex, Underlay*> underlays;
    };

    LocalAdministrator(EventLoop& loop, const FabricPort& port, Settings settings)
        : loop_(loop), port_(port), settings_(std::move(settings)) {}

    void query_path(const PathQuery& query, Answer<PathRecord> answer) override;
    void query_group(const MemberRequest& request, Answer<GroupRecord> answer) override;
    void join(const MemberRequest& request, Answer<GroupRecord> answer) override;
    void leave(const MemberRequest& request, Answer<void> answer) override;
    void abandon(Pkey pkey) override;

private:
    void post(std::function<void()> action) { loop_.post(lifetime_.guard(std::move(action))); }
    Result<GidEntry> entry_at(GidIndex index) const;
    AddressVector address(GidIndex index, RoceVersion version, const Gid& gid, const MacAddress& mac) const;
    void find_path(const PathQuery& query, const Answer<PathRecord>& answer);
    Result<GroupRecord> find_group(const MemberRequest& request) const;
    Result<GroupRecord> add_member(const MemberRequest& request);

    EventLoop& loop_;
    const FabricPort& port_;
    Settings settings_;
    std::map<std::pair<GidIndex, Gid>, IpAddress> reported_;  // the underlay group of each MGID that is received
    Lifetime lifetime_;
};

}  // namespace isthmus
