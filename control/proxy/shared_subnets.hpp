// The subnets that lie on several interfaces, which are their sides.
#pragma once

#include "control/config/subnet_index.hpp"
#include "control/ip/interface.hpp"
#include "lib/proxy/host_finder.hpp"

namespace isthmus {

inline HostKey key_on(const Interface& side, const IpAddress& address) {
    return {static_cast<std::uint16_t>(side.vrf), address};
}

struct SharedSubnet {
    std::uint16_t vrf = 0;
    Prefix prefix;
    std::vector<InterfaceId> sides;  // at least two

    bool has(InterfaceId side) const;
    auto operator<=>(const SharedSubnet&) const = default;
};

class SharedSubnets {
public:
    SharedSubnets(const Tables& tables, const Interfaces& interfaces) : tables_(tables), interfaces_(interfaces) {}

    /// Finds them among the interfaces whose duty it is.
    void update();

    /// In order.
    const std::vector<SharedSubnet>& all() const { return all_; }
    /// The longest one around the address. Null if there is none.
    const SharedSubnet* find(const HostKey& key) const;

    /// Whether packets are forwarded from one side to another.
    bool is_open(InterfaceId from, InterfaceId to) const;
    /// The other sides that are open to the hosts of `side`.
    std::vector<InterfaceId> beyond(const SharedSubnet& subnet, InterfaceId side) const;
    /// Another gateway serves it. One side says so for all, as not each need have a virtual address.
    bool stands_by(const SharedSubnet& subnet) const;
    /// It stands by, or has asked another gateway to take over. So it must draw no hosts to itself.
    bool gives_way(const SharedSubnet& subnet) const;
    /// Ours in the subnet on one side, with the virtual ones.
    std::vector<IpAddress> own_addresses(const SharedSubnet& subnet, InterfaceId side) const;

private:
    const Tables& tables_;
    const Interfaces& interfaces_;
    std::vector<SharedSubnet> all_;
    std::map<std::uint16_t, config::SubnetIndex> by_vrf_;  // to positions in all_
};

}  // namespace isthmus
