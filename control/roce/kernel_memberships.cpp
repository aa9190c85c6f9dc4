#include "control/roce/kernel_memberships.hpp"

#include <netinet/in.h>

#include "lib/base/format.hpp"

namespace isthmus {
namespace {

bool change(const Descriptor& socket, int option, const KernelMemberships::Membership& membership) {
    const auto& [interface, group] = membership;
    group_req request{.gr_interface = interface};
    if (group.is_ipv4()) {
        store(&request.gr_group, sockaddr_in{.sin_family = AF_INET, .sin_addr = std::bit_cast<in_addr>(group.ipv4())});
    } else {
        store(&request.gr_group, sockaddr_in6{.sin6_family = AF_INET6, .sin6_addr = std::bit_cast<in6_addr>(group)});
    }
    return setsockopt(socket.get(), group.is_ipv4() ? IPPROTO_IP : IPPROTO_IPV6, option, &request, sizeof request) == 0;
}

}  // namespace

Result<> KernelMemberships::hold(const std::set<Membership>& wanted) {
    for (auto next = held_.begin(); next != held_.end();) {
        if (const auto held = next++; !wanted.contains(held->first)) {
            change(*held->second, MCAST_LEAVE_GROUP, held->first);
            held_.erase(held);
        }
    }
    Result<> result;
    for (const Membership& membership : wanted) {
        if (const Result<> joined = held_.contains(membership) ? Result<>{} : join(membership); result) {
            result = joined;
        }
    }
    return result;
}

// A socket holds only so many, by default 20. None is bound, so none receives anything.
Result<> KernelMemberships::join(const Membership& membership) {
    const IpAddress& group = membership.second;
    std::shared_ptr<Descriptor> holder = newest_[group.family()].lock();
    if (!holder || !change(*holder, MCAST_JOIN_GROUP, membership)) {
        holder =
            std::make_shared<Descriptor>(socket(group.is_ipv4() ? AF_INET : AF_INET6, SOCK_DGRAM | SOCK_CLOEXEC, 0));
        if (!*holder || !change(*holder, MCAST_JOIN_GROUP, membership)) {
            return fail("the kernel does not join {}: {}", group, system_cause());
        }
        newest_[group.family()] = holder;
    }
    held_.emplace(membership, std::move(holder));
    return {};
}

}  // namespace isthmus
