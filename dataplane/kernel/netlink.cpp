#include "dataplane/kernel/netlink.hpp"

#include <libmnl/libmnl.h>
#include <linux/rtnetlink.h>

#include <algorithm>

#include "lib/base/format.hpp"

namespace isthmus::kernel {
namespace {

constexpr std::size_t largest_message = 32768;
constexpr unsigned deepest_stack = 8;  // of interfaces on interfaces

/// The attributes of a message or of a nest, by type.
class Attributes {
public:
    explicit Attributes(Bytes payload) { mnl_attr_parse_payload(payload.data(), payload.size(), collect, this); }
    template <class Header>
    static Attributes behind(const nlmsghdr& message) {
        const Bytes payload{static_cast<const std::uint8_t*>(mnl_nlmsg_get_payload(&message)),
                            mnl_nlmsg_get_payload_len(&message)};
        return Attributes{payload.subspan(std::min<std::size_t>(MNL_ALIGN(sizeof(Header)), payload.size()))};
    }

    Bytes operator[](unsigned type) const {
        const auto found = values_.find(type);
        return found == values_.end() ? Bytes{} : found->second;
    }
    template <class T>
    std::optional<T> get(unsigned type) const {
        const Bytes value = (*this)[type];
        return value.size() == sizeof(T) ? std::optional{load<T>(value.data())} : std::nullopt;
    }
    std::string text(unsigned type) const {
        const Bytes value = (*this)[type];
        return {value.begin(), std::ranges::find(value, 0)};
    }
    std::optional<IpAddress> address(unsigned type) const {
        const auto ipv4 = get<Be32>(type);
        return ipv4 ? IpAddress::from_ipv4(*ipv4) : get<IpAddress>(type);
    }

private:
    static int collect(const nlattr* attribute, void* self) {
        static_cast<Attributes*>(self)->values_[mnl_attr_get_type(attribute)] = {
            static_cast<const std::uint8_t*>(mnl_attr_get_payload(attribute)), mnl_attr_get_payload_len(attribute)};
        return MNL_CB_OK;
    }

    std::map<unsigned, Bytes> values_;
};

template <class Header>
Header header_of(const nlmsghdr& message) {
    return load<Header>(mnl_nlmsg_get_payload(&message));
}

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

Result<> Netlink::ask(const nlmsghdr* request, Reader reader) {
    int status = mnl_socket_sendto(socket_.get(), request, request->nlmsg_len) < 0 ? MNL_CB_ERROR : MNL_CB_OK;
    while (status == MNL_CB_OK) {
        const ssize_t size = mnl_socket_recvfrom(socket_.get(), buffer_.data(), buffer_.size());
        status = size < 0 ? MNL_CB_ERROR : mnl_cb_run(buffer_.data(), size, sequence_, 0, call_reader, &reader);
    }
    return status == MNL_CB_STOP ? Result<>{} : fail("{}", system_cause());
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
        ask(request, [](const nlmsghdr& /*none comes*/) {});
    }
}

void Netlink::read_changes(const NeighborWatcher& watcher) {
    Reader reader = [&](const nlmsghdr& message) {
        const auto header = header_of<ndmsg>(message);
        const auto attributes = Attributes::behind<ndmsg>(message);
        const auto address = attributes.address(NDA_DST);
        const auto mac = attributes.get<MacAddress>(NDA_LLADDR);
        if (message.nlmsg_type == RTM_NEWNEIGH && address && (mac || header.ndm_state == NUD_FAILED)) {
            watcher({static_cast<unsigned>(header.ndm_ifindex), *address}, mac);
        }
    };
    if (const ssize_t size = mnl_socket_recvfrom(socket_.get(), buffer_.data(), buffer_.size()); size > 0) {
        mnl_cb_run(buffer_.data(), size, 0, 0, call_reader, &reader);
    }
}

}  // namespace isthmus::kernel
