#include "dataplane/kernel/netlink.hpp"

#include <linux/ip.h>
#include <linux/rtnetlink.h>
#include <net/if.h>

#include "dataplane/kernel/attributes.hpp"
#include "lib/base/format.hpp"

namespace isthmus::kernel {
namespace {

constexpr std::size_t largest_message = 32768;
constexpr int route_backlog = 8 << 20;  // bytes; some 20,000 notices
constexpr unsigned deepest_stack = 8;   // of interfaces on interfaces

std::uint8_t family_of(const IpAddress& address) {
    return address.is_ipv4() ? AF_INET : AF_INET6;
}

void put_address(nlmsghdr* message, std::uint16_t type, const IpAddress& address) {
    mnl_attr_put(message, type, address.wire().size(), address.wire().data());
}

ndmsg header_for(const NeighborId& neighbor, std::uint8_t flags = 0) {
    return {.ndm_family = family_of(neighbor.address),
            .ndm_ifindex = static_cast<int>(neighbor.interface_index),
            .ndm_flags = flags};
}

ifaddrmsg header_for(unsigned interface_index, const Prefix& address) {
    return {.ifa_family = family_of(address.address),
            .ifa_prefixlen = address.length,
            .ifa_flags = static_cast<std::uint8_t>(address.address.is_ipv4() ? 0 : IFA_F_NODAD),
            .ifa_index = interface_index};
}

void read_nothing(const nlmsghdr& /*none comes*/) {}

int call_reader(const nlmsghdr* message, void* reader) {
    (*static_cast<std::function<void(const nlmsghdr&)>*>(reader))(*message);
    return MNL_CB_OK;
}

}  // namespace

Netlink::Netlink(mnl_socket* socket) : socket_(socket, mnl_socket_close), buffer_(largest_message) {}

Result<Netlink> Netlink::open(unsigned groups, int flags) {
    Netlink netlink{mnl_socket_open2(NETLINK_ROUTE, SOCK_CLOEXEC | flags)};
    if (!netlink.socket_ || mnl_socket_bind(netlink.socket_.get(), groups, MNL_SOCKET_AUTOPID) != 0) {
        return fail("cannot open a netlink socket: {}", system_cause());
    }
    return netlink;
}

Result<Netlink> Netlink::for_requests() {
    return open(0, 0);
}

Result<Netlink> Netlink::for_neighbor_changes() {
    return open(RTMGRP_NEIGH, SOCK_NONBLOCK);
}

Result<Netlink> Netlink::for_interface_changes() {
    return open(RTMGRP_LINK | RTMGRP_IPV4_IFADDR | RTMGRP_IPV6_IFADDR, SOCK_NONBLOCK);
}

Result<Netlink> Netlink::for_route_changes() {
    auto netlink = open(RTMGRP_LINK | RTMGRP_IPV4_IFADDR | RTMGRP_IPV4_ROUTE | RTMGRP_IPV6_ROUTE, SOCK_NONBLOCK);
    if (!netlink) {
        return netlink;
    }
    // All of these may fail: older kernels have no next-hop objects and list every table, and a smaller buffer only
    // makes for more listings.
    int group = RTNLGRP_NEXTHOP;
    mnl_socket_setsockopt(netlink->socket_.get(), NETLINK_ADD_MEMBERSHIP, &group, sizeof group);
    int on = 1;
    mnl_socket_setsockopt(netlink->socket_.get(), NETLINK_GET_STRICT_CHK, &on, sizeof on);
    if (setsockopt(netlink->descriptor(), SOL_SOCKET, SO_RCVBUFFORCE, &route_backlog, sizeof route_backlog) != 0) {
        setsockopt(netlink->descriptor(), SOL_SOCKET, SO_RCVBUF, &route_backlog, sizeof route_backlog);
    }
    return netlink;
}

int Netlink::descriptor() const {
    return mnl_socket_get_fd(socket_.get());
}

template <class Header>
nlmsghdr* Netlink::begin(std::uint16_t type, std::uint16_t flags, const Header& header) {
    nlmsghdr* const message = mnl_nlmsg_put_header(buffer_.data());
    message->nlmsg_type = type;
    message->nlmsg_flags = NLM_F_REQUEST | flags;
    message->nlmsg_seq = ++sequence_;
    store(mnl_nlmsg_put_extra_header(message, sizeof header), header);
    return message;
}

Result<> Netlink::ask(const nlmsghdr* request, Reader reader, int harmless_error) {
    int status = mnl_socket_sendto(socket_.get(), request, request->nlmsg_len) < 0 ? MNL_CB_ERROR : MNL_CB_OK;
    while (status == MNL_CB_OK) {
        const ssize_t size = mnl_socket_recvfrom(socket_.get(), buffer_.data(), buffer_.size());
        status = size < 0 ? MNL_CB_ERROR : mnl_cb_run(buffer_.data(), size, sequence_, 0, call_reader, &reader);
    }
    return status == MNL_CB_STOP || errno == harmless_error ? Result<>{} : fail("{}", system_cause());
}

Result<std::map<unsigned, Interface>> Netlink::interfaces() {
    std::map<unsigned, Interface> all;
    std::map<unsigned, unsigned> lower;
    const auto read_link = [&](const nlmsghdr& message) {
        const auto link = Attributes::behind<ifinfomsg>(message);
        const Attributes kind{link[IFLA_LINKINFO]};
        const auto vlan = kind.text(IFLA_INFO_KIND) == "vlan"
                              ? Attributes{kind[IFLA_INFO_DATA]}.get<VlanId>(IFLA_VLAN_ID)
                              : std::nullopt;
        const unsigned index = header_of<ifinfomsg>(message).ifi_index;
        all[index] = {link.text(IFLA_IFNAME), link.get<MacAddress>(IFLA_ADDRESS).value_or(MacAddress{}),
                      link.get<unsigned>(IFLA_MTU).value_or(0), vlan.value_or(VlanId{})};
        if (const auto below = link.get<unsigned>(IFLA_LINK); below && link[IFLA_LINK_NETNSID].empty()) {
            lower[index] = *below;
        }
    };
    const auto read_address = [&](const nlmsghdr& message) {
        const auto header = header_of<ifaddrmsg>(message);
        const auto attributes = Attributes::behind<ifaddrmsg>(message);
        const auto address = attributes.address(attributes[IFA_LOCAL].empty() ? IFA_ADDRESS : IFA_LOCAL);
        if (address && all.contains(header.ifa_index)) {
            all[header.ifa_index].addresses.push_back({*address, header.ifa_prefixlen});
        }
    };
    const Result<> listed = ask(begin(RTM_GETLINK, NLM_F_DUMP, ifinfomsg{}), read_link).and_then([&] {
        return ask(begin(RTM_GETADDR, NLM_F_DUMP, ifaddrmsg{}), read_address);
    });
    if (!listed) {
        return fail("cannot list the network interfaces: {}", listed.error().message);
    }
    for (unsigned level = 0; level < deepest_stack; ++level) {
        for (const auto& [upper, below] : lower) {
            if (!all[upper].vlan.is_tagged() && all.contains(below)) {
                all[upper].vlan = all[below].vlan;
            }
        }
    }
    return all;
}

Result<NeighborId> Netlink::next_hop(unsigned interface_index, const IpAddress& source, const IpAddress& destination) {
    const std::uint8_t length = Prefix::host(destination).length;
    nlmsghdr* const request =
        begin(RTM_GETROUTE, NLM_F_ACK,
              rtmsg{.rtm_family = family_of(destination), .rtm_dst_len = length, .rtm_src_len = length});
    put_address(request, RTA_DST, destination);
    put_address(request, RTA_SRC, source);
    mnl_attr_put_u32(request, RTA_OIF, interface_index);
    NeighborId hop{interface_index, destination};
    return ask(request,
               [&](const nlmsghdr& route) {
                   hop.address = Attributes::behind<rtmsg>(route).address(RTA_GATEWAY).value_or(destination);
               })
        .map([&] { return hop; });
}

std::optional<MacAddress> Netlink::mac_of(const NeighborId& neighbor) {
    nlmsghdr* const request = begin(RTM_GETNEIGH, NLM_F_ACK, header_for(neighbor));
    put_address(request, NDA_DST, neighbor.address);
    std::optional<MacAddress> mac;
    ask(request, [&](const nlmsghdr& entry) { mac = Attributes::behind<ndmsg>(entry).get<MacAddress>(NDA_LLADDR); });
    return mac;
}

void Netlink::note_use(const NeighborId& neighbor) {
    // The request would make a permanent entry an ordinary one, so the state is looked at first.
    nlmsghdr* request = begin(RTM_GETNEIGH, NLM_F_ACK, header_for(neighbor));
    put_address(request, NDA_DST, neighbor.address);
    bool is_stale = true;
    ask(request, [&](const nlmsghdr& entry) { is_stale = header_of<ndmsg>(entry).ndm_state == NUD_STALE; });
    if (is_stale) {
        request = begin(RTM_NEWNEIGH, NLM_F_ACK | NLM_F_CREATE, header_for(neighbor, NTF_USE));
        put_address(request, NDA_DST, neighbor.address);
        ask(request, read_nothing);
    }
}

Result<> Netlink::set_up(unsigned interface_index) {
    const ifinfomsg link{.ifi_index = static_cast<int>(interface_index), .ifi_flags = IFF_UP, .ifi_change = IFF_UP};
    return ask(begin(RTM_SETLINK, NLM_F_ACK, link), read_nothing);
}

Result<> Netlink::set_mtu(unsigned interface_index, unsigned mtu) {
    nlmsghdr* const request = begin(RTM_SETLINK, NLM_F_ACK, ifinfomsg{.ifi_index = static_cast<int>(interface_index)});
    mnl_attr_put_u32(request, IFLA_MTU, mtu);
    return ask(request, read_nothing);
}

Result<> Netlink::forgo_link_local(unsigned interface_index) {
    nlmsghdr* const request = begin(RTM_SETLINK, NLM_F_ACK, ifinfomsg{.ifi_index = static_cast<int>(interface_index)});
    nlattr* const families = mnl_attr_nest_start(request, IFLA_AF_SPEC);
    nlattr* const ipv6 = mnl_attr_nest_start(request, AF_INET6);
    mnl_attr_put_u8(request, IFLA_INET6_ADDR_GEN_MODE, IN6_ADDR_GEN_MODE_NONE);
    mnl_attr_nest_end(request, ipv6);
    mnl_attr_nest_end(request, families);
    return ask(request, read_nothing, EAFNOSUPPORT);
}

Result<> Netlink::promote_secondaries(unsigned interface_index) {
    nlmsghdr* const request = begin(RTM_SETLINK, NLM_F_ACK, ifinfomsg{.ifi_index = static_cast<int>(interface_index)});
    nlattr* const families = mnl_attr_nest_start(request, IFLA_AF_SPEC);
    nlattr* const ipv4 = mnl_attr_nest_start(request, AF_INET);
    nlattr* const settings = mnl_attr_nest_start(request, IFLA_INET_CONF);
    mnl_attr_put_u32(request, IPV4_DEVCONF_PROMOTE_SECONDARIES, 1);
    for (nlattr* const nest : {settings, ipv4, families}) {
        mnl_attr_nest_end(request, nest);
    }
    return ask(request, read_nothing, EAFNOSUPPORT);
}

Result<> Netlink::add_address(unsigned interface_index, const Prefix& address) {
    nlmsghdr* const request =
        begin(RTM_NEWADDR, NLM_F_ACK | NLM_F_CREATE | NLM_F_EXCL, header_for(interface_index, address));
    put_address(request, IFA_LOCAL, address.address);
    return ask(request, read_nothing, EEXIST);
}

Result<> Netlink::remove_address(unsigned interface_index, const Prefix& address) {
    nlmsghdr* const request = begin(RTM_DELADDR, NLM_F_ACK, header_for(interface_index, address));
    put_address(request, IFA_LOCAL, address.address);
    return ask(request, read_nothing, EADDRNOTAVAIL);
}

Result<> Netlink::request_routes(std::uint32_t table) {
    nlmsghdr* const request = begin(RTM_GETROUTE, NLM_F_DUMP, rtmsg{});
    mnl_attr_put_u32(request, RTA_TABLE, table);
    return mnl_socket_sendto(socket_.get(), request, request->nlmsg_len) < 0 ? fail("{}", system_cause()) : Result<>{};
}

Result<std::size_t> Netlink::receive(const Reader& reader) {
    int size = static_cast<int>(mnl_socket_recvfrom(socket_.get(), buffer_.data(), buffer_.size()));
    if (size < 0 && errno != EAGAIN && errno != EINTR) {
        return fail("{}", errno == ENOBUFS ? "changes came faster than they could be read" : system_cause());
    }
    std::size_t count = 0;
    for (const auto* message = reinterpret_cast<const nlmsghdr*>(buffer_.data()); mnl_nlmsg_ok(message, size);
         message = mnl_nlmsg_next(message, &size), ++count) {
        reader(*message);
    }
    return count;
}

bool Netlink::read_interface_changes(const InterfaceWatcher& watcher) {
    const Reader reader = [&](const nlmsghdr& message) {
        if (message.nlmsg_type == RTM_NEWLINK) {
            watcher(header_of<ifinfomsg>(message).ifi_index, std::nullopt);
        } else if (message.nlmsg_type == RTM_NEWADDR || message.nlmsg_type == RTM_DELADDR) {
            const auto header = header_of<ifaddrmsg>(message);
            const auto address = Attributes::behind<ifaddrmsg>(message).address(IFA_ADDRESS);
            const bool is_new = address && message.nlmsg_type == RTM_NEWADDR;
            watcher(header.ifa_index, is_new ? std::optional{Prefix{*address, header.ifa_prefixlen}} : std::nullopt);
        }
    };
    return receive(reader).has_value();
}

void Netlink::read_neighbor_changes(const NeighborWatcher& watcher) {
    const Reader reader = [&](const nlmsghdr& message) {
        const auto header = header_of<ndmsg>(message);
        const auto attributes = Attributes::behind<ndmsg>(message);
        const auto address = attributes.address(NDA_DST);
        const auto mac = attributes.get<MacAddress>(NDA_LLADDR);
        if (message.nlmsg_type == RTM_NEWNEIGH && address && (mac || header.ndm_state == NUD_FAILED)) {
            watcher({static_cast<unsigned>(header.ndm_ifindex), *address}, mac);
        }
    };
    receive(reader);
}

}  // namespace isthmus::kernel
