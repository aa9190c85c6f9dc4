// What Linux knows about its own network. A RoCE adapter's addresses, routes and neighbours are the kernel's.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <vector>

#include "lib/base/result.hpp"
#include "lib/net/address.hpp"

struct mnl_socket;
struct nlmsghdr;

namespace isthmus::kernel {

struct Interface {
    std::string name;
    MacAddress mac;
    unsigned mtu = 0;
    VlanId vlan;  // its own, or that of the interface below it
    std::vector<Prefix> addresses;
};

struct NeighborId {
    unsigned interface_index = 0;
    IpAddress address;

    auto operator<=>(const NeighborId&) const = default;
};

/// No call waits for the network.
class Netlink {
public:
    /// No MAC means that the neighbour has stopped answering.
    using NeighborWatcher = std::function<void(const NeighborId&, const std::optional<MacAddress>&)>;

    static Result<Netlink> for_requests();
    static Result<Netlink> for_neighbor_changes();

    /// By index.
    Result<std::map<unsigned, Interface>> interfaces();
    Result<NeighborId> next_hop(unsigned interface_index, const IpAddress& source, const IpAddress& destination);
    std::optional<MacAddress> mac_of(const NeighborId& neighbor);
    /// Has the kernel verify a neighbour as if it had sent to it. Does nothing without CAP_NET_ADMIN.
    void note_use(const NeighborId& neighbor);

    int descriptor() const;
    /// Changes are lost if they come faster than this is called.
    void read_changes(const NeighborWatcher& watcher);

private:
    using Reader = std::function<void(const nlmsghdr&)>;

    explicit Netlink(mnl_socket* socket);
    static Result<Netlink> open(unsigned groups, int flags);
    template <class Header>
    nlmsghdr* begin(std::uint16_t type, std::uint16_t flags, const Header& header);
    Result<> ask(const nlmsghdr* request, Reader reader);

    std::unique_ptr<mnl_socket, int (*)(mnl_socket*)> socket_;
    std::vector<char> buffer_;
    unsigned sequence_ = 0;
};

}  // namespace isthmus::kernel
