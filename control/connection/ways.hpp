// The ways from one port to the peers of its connections, on either link layer.
#pragma once

#include "control/roce/underlay.hpp"
#include "dataplane/fabric/fabric_port.hpp"
#include "lib/cm/admission.hpp"
#include "lib/cm/messages.hpp"

namespace isthmus {

class Ways {
public:
    using Underlays = std::map<GidIndex, Underlay*>;
    /// Messages that wait for the underlay.
    static constexpr cm::Quota waiting_quota{.each = 128, .shared = 512, .total = 1024};

    /// The underlays may change later.
    Ways(const FabricPort& port, const Underlays& underlays) : port_(port), underlays_(underlays) {}

    /// False for a RoCE entry that keeps quiet.
    bool can_answer_through(GidIndex entry) const;
    /// RoCE. May answer before it returns.
    void find(GidIndex entry, const Gid& to, std::uint8_t traffic_class, const Underlay::Answer& answer) const;
    /// Likewise, but never answers if it returns false: too many are waiting.
    bool find_back(const MadOrigin& origin, std::uint8_t traffic_class, Underlay::Answer answer);

    /// For our own REQ.
    Result<cm::Request::Path> describe(const AddressVector& to) const;
    /// The way for the connection that a REQ asks for, given the way `back` to where it came from.
    tl::expected<AddressVector, cm::Reason> follow(const cm::Request& request, const MadOrigin& origin,
                                                   const AddressVector& back) const;

private:
    struct End {
        Gid gid;
        Lid lid;
    };

    bool is_infiniband() const { return port_.link_layer() == LinkLayer::infiniband; }
    Result<End> own_end(GidIndex entry) const;
    bool is_at_hand(GidIndex entry, const Gid& to) const;

    const FabricPort& port_;
    const Underlays& underlays_;
    std::map<std::pair<cm::Peer, std::uint8_t>, std::vector<Underlay::Answer>> waiting_;  // by traffic class
    cm::Tally waiting_count_;
};

}  // namespace isthmus
