// Which of a software port's queue pairs receive each multicast group.
//
// A change replaces one group's list, so it costs the same however many groups there are. A worker may therefore find
// an attachment whose queue pair or GID entry is not in the TransportState that it holds, and must pass over it.
#pragma once

#include <functional>

#include <isthmus/gid_table.hpp>

#include "dataplane/tables/destination_map.hpp"

namespace isthmus {

class GroupAttachments {
public:
    struct Member {
        GidKey group;  // with the VLAN and version of the entry
        Qpn qpn;
        GidIndex entry;
    };

    explicit GroupAttachments(Collector& collector) : table_(expected_groups, collector) {}

    /// Worker. In every VLAN and version, by QPN.
    std::span<const Member> members_of(const Gid& group) const {
        const Members* const found = table_.find(key_of(group));
        return found != nullptr ? std::span{found->all} : std::span<const Member>{};
    }

    /// As in verbs, each attachment needs its own detachment.
    void attach(const Member& member);
    void detach(const Gid& group, Qpn qpn, GidIndex entry);
    void detach_all(const Gid& group, Qpn qpn);
    /// From every group.
    void detach_all(GidIndex entry);

private:
    static constexpr std::size_t expected_groups = 4096;

    struct Members : MapEntry {
        std::vector<Member> all;
    };

    static Destination key_of(const Gid& group) { return Destination::group({}, {}, group); }
    void change(const Gid& group, const std::function<void(std::vector<Member>&)>& edit);

    DestinationTable<Members> table_;
};

}  // namespace isthmus
