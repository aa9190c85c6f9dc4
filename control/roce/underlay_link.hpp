#pragma once

#include <map>

#include "control/ipoib/subnet_administrator.hpp"
#include "control/link/ethernet_link.hpp"

namespace isthmus {

/// The Ethernet link under the GID entries that share a VLAN and a MAC. Its neighbours are the next hops of paths.
class UnderlayLink final : public EthernetLink {
public:
    using Answer = SubnetAdministrator::Answer<MacAddress>;

    /// `resolve` starts ARP or neighbour discovery, which ends in install() or withdraw().
    UnderlayLink(const Services& services, EthernetPort& port, Settings settings,
                 std::function<void(const IpAddress&)> resolve);

    /// Keeps the holder's next hops resolved, and tells it when one changes.
    void add_holder(PathHolder& holder, GidIndex index, const GidEntry& entry);

    std::optional<MacAddress> known_mac(const IpAddress& next_hop) const;
    /// May answer before it returns.
    void find_mac(const IpAddress& next_hop, Answer answer);

    void install(const IpAddress& neighbor, const Station& station) override;
    void withdraw(const IpAddress& neighbor) override;
    bool was_used(const IpAddress& neighbor) override;

private:
    struct Holder {
        PathHolder& paths;
        GidIndex entry;
        std::optional<Gid> gateway;

        /// The paths that may go through a neighbour: all of them, if it is the gateway.
        std::optional<Gid> behind(const IpAddress& neighbor) const {
            return gateway == neighbor.gid() ? std::nullopt : std::optional{neighbor.gid()};
        }
    };

    void answer_all(const IpAddress& neighbor, const Result<MacAddress>& result);
    void refresh_paths(const IpAddress& neighbor);

    std::function<void(const IpAddress&)> resolve_;
    std::vector<Holder> holders_;
    std::map<IpAddress, MacAddress> macs_;
    std::map<IpAddress, std::vector<Answer>> waiting_;
};

}  // namespace isthmus
