// What Linux knows about its own network. A RoCE adapter's addresses, routes and neighbours are the kernel's, and
// so are a host interface and the routes of a routing daemon.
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
    /// An interface has changed, perhaps by gaining an address.
    using InterfaceWatcher = std::function<void(unsigned interface_index, const std::optional<Prefix>& gained)>;
    using Reader = std::function<void(const nlmsghdr&)>;

    static Result<Netlink> for_requests();
    static Result<Netlink> for_neighbor_changes();
    static Result<Netlink> for_interface_changes();
    /// With the changes that take routes away without a notice.
    static Result<Netlink> for_route_changes();

    /// By index.
    Result<std::map<unsigned, Interface>> interfaces();
    Result<NeighborId> next_hop(unsigned interface_index, const IpAddress& source, const IpAddress& destination);
    std::optional<MacAddress> mac_of(const NeighborId& neighbor);
    /// Has the kernel verify a neighbour as if it had sent to it. Does nothing without CAP_NET_ADMIN.
    void note_use(const NeighborId& neighbor);

    // These need CAP_NET_ADMIN. What is so already is no error.
    Result<> set_up(unsigned interface_index);
    Result<> set_mtu(unsigned interface_index, unsigned mtu);
    /// Keeps the kernel from giving it an IPv6 link-local address.
    Result<> forgo_link_local(unsigned interface_index);
    /// Keeps the first IPv4 address of a subnet from taking the others along when it goes.
    Result<> promote_secondaries(unsigned interface_index);
    Result<> add_address(unsigned interface_index, const Prefix& address);
    Result<> remove_address(unsigned interface_index, const Prefix& address);

    /// The listing arrives among the changes.
    Result<> request_routes(std::uint32_t table);

    int descriptor() const;
    /// Reads the messages of one datagram, if there is one, and says how many. After an error some have been lost.
    Result<std::size_t> receive(const Reader& reader);
    /// False if changes have been lost.
    bool read_interface_changes(const InterfaceWatcher& watcher);
    /// Changes are lost if they come faster than this is called.
    void read_neighbor_changes(const NeighborWatcher& watcher);

private:
    explicit Netlink(mnl_socket* socket);
    static Result<Netlink> open(unsigned groups, int flags);
    template <class Header>
    nlmsghdr* begin(std::uint16_t type, std::uint16_t flags, const Header& header);
    Result<> ask(const nlmsghdr* request, Reader reader, int harmless_error = 0);

    std::unique_ptr<mnl_socket, int (*)(mnl_socket*)> socket_;
    std::vector<char> buffer_;
    unsigned sequence_ = 0;
};

}  // namespace isthmus::kernel
