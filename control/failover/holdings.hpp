// Makes the interfaces hold what the failover groups want of them.
#pragma once

#include "control/ip/interface.hpp"

namespace isthmus {

class Network;

/// What all groups together want of one interface.
struct Share {
    std::size_t vrf = 0;
    std::vector<std::uint8_t> ids;  // of the elections on it
    std::set<IpAddress> subscriptions;
    std::vector<MacAddress> macs;
    std::vector<VirtualAddress> held;
    bool has_virtual_addresses = false;  // held or not

    bool operator==(const Share&) const = default;
};
using Shares = std::map<InterfaceId, Share>;

class Holdings {
public:
    explicit Holdings(Network& network) : network_(network) {}

    void set(Shares shares);

private:
    void change_routes(const Shares& before);
    void change_interface(InterfaceId id, const Share& before, const Share& after);

    Network& network_;
    Shares shares_;
};

}  // namespace isthmus
