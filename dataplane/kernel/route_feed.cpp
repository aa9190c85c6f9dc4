#include "dataplane/kernel/route_feed.hpp"

#include <linux/rtnetlink.h>

#include "dataplane/kernel/attributes.hpp"
#include "lib/base/format.hpp"

namespace isthmus::kernel {
namespace {

using Kind = KernelRoute::Kind;

KernelRoute::Hop hop_in(const Attributes& attributes, unsigned device, unsigned flags) {
    KernelRoute::Hop hop{device, attributes.address(RTA_GATEWAY),
                         (flags & RTNH_F_DEAD) == 0 && attributes[RTA_ENCAP].empty()};
    // The next hop is of the other IP version.
    if (const Bytes via = attributes[RTA_VIA]; via.size() == sizeof(rtvia::rtvia_family) + sizeof(IpAddress)) {
        hop.via = load<IpAddress>(via.last(sizeof(IpAddress)).data());
    }
    return hop;
}

std::vector<KernelRoute::Hop> hops_in(const rtmsg& header, const Attributes& attributes) {
    std::vector<KernelRoute::Hop> hops;
    if (const auto device = attributes.get<unsigned>(RTA_OIF)) {
        hops.push_back(hop_in(attributes, *device, header.rtm_flags));
    }
    for (Bytes rest = attributes[RTA_MULTIPATH]; rest.size() >= sizeof(rtnexthop);) {
        const auto next = load<rtnexthop>(rest.data());
        const std::size_t size = std::clamp<std::size_t>(RTNH_ALIGN(next.rtnh_len), sizeof next, rest.size());
        hops.push_back(hop_in(Attributes{rest.first(size).subspan(sizeof next)}, next.rtnh_ifindex, next.rtnh_flags));
        rest = rest.subspan(size);
    }
    std::ranges::sort(hops);
    return hops;
}

KernelRoute::Way way_in(const rtmsg& header, const Attributes& attributes) {
    switch (header.rtm_type) {
    case RTN_UNICAST:
        return {Kind::forward, hops_in(header, attributes)};
    case RTN_BLACKHOLE:
        return {Kind::blackhole};
    case RTN_UNREACHABLE:
        return {Kind::unreachable};
    case RTN_PROHIBIT:
        return {Kind::prohibit};
    default:
        return {};  // such as `throw`: it leads nowhere that we know
    }
}

/// Nothing for another table's, and for what has no place in a table that goes by the destination alone.
std::optional<KernelRoute> route_in(const nlmsghdr& message, std::uint32_t table) {
    const auto header = header_of<rtmsg>(message);
    if ((header.rtm_family != AF_INET && header.rtm_family != AF_INET6) || header.rtm_tos != 0 ||
        header.rtm_src_len != 0 || (header.rtm_flags & RTM_F_CLONED) != 0 || header.rtm_protocol == RTPROT_KERNEL) {
        return std::nullopt;
    }
    const auto attributes = Attributes::behind<rtmsg>(message);
    const Family family = header.rtm_family == AF_INET ? Family::ipv4 : Family::ipv6;
    const IpAddress to = attributes.address(RTA_DST).value_or(IpAddress::unspecified(family));
    // An IPv6 route to ::ffff:0:0/96 would pass for one of IPv4.
    if (attributes.get<std::uint32_t>(RTA_TABLE) != table || to.family() != family || to.is_link_local() ||
        to.is_multicast()) {
        return std::nullopt;
    }
    return KernelRoute{
        {Prefix{to, header.rtm_dst_len}.network(), attributes.get<std::uint32_t>(RTA_PRIORITY).value_or(0)},
        way_in(header, attributes)};
}

void tell(TableMirror& mirror, const nlmsghdr& message, const KernelRoute& route) {
    using enum TableMirror::Arrival;
    const unsigned flags = message.nlmsg_flags;
    if (message.nlmsg_type == RTM_DELROUTE) {
        mirror.on_removed(route);
    } else if ((flags & NLM_F_MULTI) != 0) {
        mirror.on_listed(route);
    } else {
        mirror.on_added(route, (flags & NLM_F_EXCL) != 0 ? alone : (flags & NLM_F_REPLACE) != 0 ? replacing : beside);
    }
}

/// Linux removes IPv4 routes, and kills or revives next hops, without a notice of their own.
bool may_change_routes(const nlmsghdr& message, const TableMirror& mirror) {
    // A listing may be about to name a device for the first time.
    const auto matters = [&](unsigned device) { return mirror.is_listing() || mirror.knows_device(device); };
    switch (message.nlmsg_type) {
    case RTM_NEWLINK:
    case RTM_DELLINK:
        return matters(header_of<ifinfomsg>(message).ifi_index);
    case RTM_NEWADDR:
        return matters(header_of<ifaddrmsg>(message).ifa_index);
    case RTM_DELADDR:  // of any device, since it may be a route's preferred source
    case RTM_DELNEXTHOP:
        return true;
    default:
        return false;
    }
}

}  // namespace

Result<RouteFeed> RouteFeed::open(std::uint32_t table) {
    return Netlink::for_route_changes().map([&](Netlink netlink) { return RouteFeed{std::move(netlink), table}; });
}

Result<> RouteFeed::begin_listing(TableMirror& mirror) {
    return netlink_.request_routes(table_).map([&] { mirror.begin_listing(); });
}

Result<> RouteFeed::read(TableMirror& mirror, std::size_t count) {
    int refusal = 0;
    const Netlink::Reader reader = [&](const nlmsghdr& message) {
        if (message.nlmsg_type == RTM_NEWROUTE || message.nlmsg_type == RTM_DELROUTE) {
            if (const auto route = route_in(message, table_)) {
                tell(mirror, message, *route);
            }
        } else if (message.nlmsg_type == NLMSG_DONE || message.nlmsg_type == NLMSG_ERROR) {
            // A table does not exist before its first route.
            if (const int error = -header_of<int>(message); error > 0 && error != ENOENT) {
                refusal = error;
            } else {
                mirror.end_listing();
            }
        } else if (may_change_routes(message, mirror)) {
            mirror.doubt();
        }
    };
    for (std::size_t done = 0; done < count && refusal == 0;) {
        const auto received = netlink_.receive(reader);
        if (received.value_or(0) == 0) {
            return received.map([](std::size_t /*none*/) {});
        }
        done += *received;
    }
    return refusal == 0 ? Result<>{} : fail("cannot list the routes: {}", system_cause(refusal));
}

}  // namespace isthmus::kernel
