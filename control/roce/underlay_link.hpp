#pragma once

#include <map>

#include "control/link/ethernet_link.hpp"
#include "control/roce/underlay.hpp"

namespace isthmus {

/// The Ethernet link under the GID entries that share a VLAN and a MAC. Its neighbours are the next hops of paths.
class UnderlayLink final : public EthernetLink, public Underlay {
public:
    /// `solicit` starts ARP or neighbour discovery, which ends in install() or withdraw().
    UnderlayLink(const Services& services, EthernetPort& port, Settings settings,
                 std::function<void(const IpAddress&)> solicit);

    void add_holder(PathHolder& holder, GidIndex index, const GidEntry& entry) override;
    void remove_holder(const PathHolder& holder) override;
    bool knows(const IpAddress& next_hop) const override { return macs_.contains(next_hop); }
    void resolve(const AddressVector& to, const GidEntry& entry, Answer answer) override;
    void join(GidIndex /*index*/, const IpAddress& group) override { subscribe(group); }
    void leave(GidIndex /*index*/, const IpAddress& group) override { unsubscribe(group); }

    void install(const IpAddress& neighbor, const Station& station) override;
    void withdraw(const IpAddress& neighbor) override;
    bool was_used(const IpAddress& neighbor) override;

private:
    using MacAnswer = SubnetAdministrator::Answer<MacAddress>;

    struct Holder {
        PathHolder* paths;
        GidIndex entry;
        std::optional<Gid> gateway;

        /// The paths that may go through a neighbour: all of them, if it is the gateway.
        std::optional<Gid> behind(const IpAddress& neighbor) const {
            return gateway == neighbor.gid() ? std::nullopt : std::optional{neighbor.gid()};
        }
    };

    std::optional<MacAddress> known_mac(const IpAddress& next_hop) const;
    void answer_all(const IpAddress& neighbor, const Result<MacAddress>& result);
    void refresh_paths(const IpAddress& neighbor);

    std::function<void(const IpAddress&)> solicit_;
    std::vector<Holder> holders_;
    std::map<IpAddress, MacAddress> macs_;
    std::map<IpAddress, std::vector<MacAnswer>> waiting_;
};

}  // namespace isthmus
