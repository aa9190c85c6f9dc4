#include "dataplane/access/guard.hpp"
#include "dataplane/ip/stages.hpp"
#include "dataplane/worker/worker.hpp"
#include "lib/neighbor/discovery.hpp"
#include "lib/net/ip_checks.hpp"

namespace isthmus {
namespace {

/// Keeps the order of those that stay.
template <class Header>
std::span<Admitted<Header>> keep_if(std::span<Admitted<Header>> packets, const auto& stays) {
    Admitted<Header>* end = packets.data();
    for (const Admitted<Header>& each : packets) {
        if (stays(each)) [[likely]] {
            if (end != &each) [[unlikely]] {
                *end = each;
            }
            ++end;
        }
    }
    return {packets.data(), end};
}

/// Neighbour discovery is to IPv6 what ARP is to IPv4, so no list applies. It may reach us, but nobody behind us.
[[gnu::cold]] bool take_discovery(Worker& worker, const Packet& packet) {
    const auto ip = parse_ip_head(head_of(packet.mbuf));
    const bool is_taken = ip && !ip->is_fragment && ip->hop_limit == 255 && is_discovery(*ip);
    if (is_taken) {
        ip_local(worker, packet);
    }
    return is_taken;
}

[[gnu::cold]] void refuse(Worker& worker, const Guard& guard, const Packet& packet, Guard::Ground ground) {
    if (!take_discovery(worker, packet)) {
        guard.counters_of(worker.index())[ground].add(1, packet.mbuf->pkt_len);
        worker.drop(packet.mbuf, ground == guard.by_reverse_path() ? Drop::reverse_path : Drop::access_denied);
    }
}

template <class Header>
std::span<Admitted<Header>> check_sources(Worker& worker, const InterfaceState& ingress,
                                          std::span<Admitted<Header>> packets) {
    const Guard& guard = *ingress.duties.guard;
    ingress.routes->find_each(packets, [](const Admitted<Header>& each) -> auto& { return each.ip->source; });
    return keep_if(packets, [&](const Admitted<Header>& each) {
        const bool stays = guard.accepts_source(each.route, each.packet->interface) ||
                           kind_of(each.ip->source) == AddressKind::link_local;
        if (!stays) {
            refuse(worker, guard, *each.packet, guard.by_reverse_path());
        }
        return stays;
    });
}

template <class Header>
[[gnu::cold]] bool read_unusual(Worker& worker, const Guard& guard, const Packet& packet, AccessKey<Header>& key) {
    const auto ip = parse_ip_head(head_of(packet.mbuf));
    if (ip && guard.classifier()->read(*ip, key)) {
        return !take_discovery(worker, packet);
    }
    if (guard.list().rules.empty()) {
        return true;
    }
    refuse(worker, guard, packet, guard.as_unreadable());
    return false;
}

template <class Header>
std::span<Admitted<Header>> apply_rules(Worker& worker, const Guard& guard, std::span<Admitted<Header>> packets) {
    const Classifier& classifier = *guard.classifier();
    Burst<AccessKey<Header>> space;
    auto keys = space.appender();
    packets = keep_if(packets, [&](const Admitted<Header>& each) {
        AccessKey<Header>& key = keys.add();
        if (classifier.read_plain(*each.ip, each.packet->mbuf->data_len, key) ||
            read_unusual(worker, guard, *each.packet, key)) [[likely]] {
            return true;
        }
        keys.pop();
        return false;
    });

    Burst<Guard::Ground> grounds;
    classifier.classify<Header>(keys.finish(), grounds.data());

    Traffic* const counters = guard.counters_of(worker.index());
    const Guard::Ground* next = grounds.data();
    return keep_if(packets, [&](const Admitted<Header>& each) {
        const Guard::Ground ground = *next++;
        counters[ground].add(1, each.packet->mbuf->pkt_len);
        if (guard.allows(ground)) [[likely]] {
            return true;
        }
        worker.drop(each.packet->mbuf, Drop::access_denied);
        return false;
    });
}

}  // namespace

template <class Header>
[[gnu::flatten]] std::span<Admitted<Header>> ip_access(Worker& worker, const InterfaceState& ingress,
                                                       std::span<Admitted<Header>> packets) {
    const Guard& guard = *ingress.duties.guard;
    if (guard.list().reverse_path != ReversePath::off) {
        packets = check_sources(worker, ingress, packets);
    }
    return apply_rules(worker, guard, packets);
}

template std::span<Admitted<Ipv4Header>> ip_access(Worker&, const InterfaceState&, std::span<Admitted<Ipv4Header>>);
template std::span<Admitted<Ipv6Header>> ip_access(Worker&, const InterfaceState&, std::span<Admitted<Ipv6Header>>);

bool ip_access(Worker& worker, const Packet& packet) {
    const InterfaceState& ingress = worker.tables().interface(packet.interface);
    const auto stays = [&]<class Header>(Header* ip) {
        Admitted<Header> only{&packet, ip, nullptr};
        return !ip_access<Header>(worker, ingress, {&only, 1}).empty();
    };
    return !ingress.duties.guard || (packet.type == EtherType::ipv4 ? stays(data_of<Ipv4Header>(packet.mbuf))
                                                                    : stays(data_of<Ipv6Header>(packet.mbuf)));
}

}  // namespace isthmus
