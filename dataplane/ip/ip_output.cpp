#include <algorithm>

#include "dataplane/ip/stages.hpp"
#include "dataplane/worker/worker.hpp"

namespace isthmus {
namespace {

/// Replicas share the payload. Each port puts its own headers in front.
void replicate(Worker& worker, const Packet& packet, const Group& group) {
    group.use.set();
    if (group.endpoints.empty()) {
        worker.drop(packet.mbuf, Drop::unresolved);
        return;
    }
    for (const auto& endpoint : std::span{group.endpoints}.subspan(1)) {
        Packet replica = packet;
        replica.mbuf = rte_pktmbuf_clone(packet.mbuf, worker.spare());
        if (replica.mbuf == nullptr) {
            worker.count_drop(Drop::no_buffer);
        } else {
            output(worker, replica, *endpoint);
        }
    }
    output(worker, packet, *group.endpoints.front());
}

/// What cannot be sent in any case is refused at once, and asks nothing of the link.
[[gnu::cold]] void hold(Worker& worker, const Packet& packet, const Destination& destination) {
    const std::uint16_t mtu = worker.tables().interface(destination.interface()).mtu;
    if (mtu == 0) {
        worker.reject(packet, Drop::interface_down, IcmpError::no_route);
    } else if (packet.mbuf->pkt_len <= mtu || check_fragmentable(worker, packet, mtu)) {
        worker.holds().hold(destination, packet);
    }
}

}  // namespace

void output(Worker& worker, const Packet& packet, const Endpoint& endpoint) {
    endpoint.use.set();
    if (packet.mbuf->pkt_len <= endpoint.mtu) [[likely]] {
        worker.send(packet.mbuf, packet.type, endpoint);
    } else {
        ip_fragment(worker, packet, endpoint);
    }
}

void ip_output(Worker& worker, std::span<Routed> packets) {
    const DestinationMap<Endpoint>& map = worker.tables().endpoints.map();
    if (worker.tables().endpoints.is_large()) {
        for (const Routed& each : packets) {
            if (each.endpoint == nullptr) {
                map.prefetch_bucket(each.neighbor);
            }
        }
    }
    for (Routed& each : packets) {
        if (each.endpoint == nullptr) {
            each.candidate = map.first_for(each.neighbor);
            __builtin_prefetch(each.candidate);
        }
    }

    bool holds_any = worker.holds().packet_count() != 0;
    Burst<Outbound> space;
    auto ready = space.appender();
    for (const auto& [packet, known, candidate, neighbor] : packets) {
        const Endpoint* const endpoint =
            known != nullptr ? known : DestinationMap<Endpoint>::find_from(candidate, neighbor);
        if (endpoint == nullptr) [[unlikely]] {
            hold(worker, *packet, neighbor);
            holds_any = true;
            continue;
        }
        if (holds_any) [[unlikely]] {
            // What is held for this neighbour is older than anything for it in `ready`, and goes out at once.
            worker.holds().release(endpoint->key);
        }
        endpoint->use.set();
        rte_mbuf* const mbuf = packet->mbuf;
        if (mbuf->pkt_len <= endpoint->mtu) [[likely]] {
            ready.emplace(mbuf, endpoint, packet->type);
        } else {
            worker.send(ready.finish());  // fragments must not overtake these
            ready.clear();
            ip_fragment(worker, *packet, *endpoint);
        }
    }
    worker.send(ready.finish());
}

bool try_output(Worker& worker, const Packet& packet, const Destination& destination) {
    const Group* const group = destination.is_group() ? worker.tables().groups.find(destination) : nullptr;
    const Endpoint* const endpoint = destination.is_group() ? nullptr : worker.tables().endpoints.find(destination);
    if (group == nullptr && endpoint == nullptr) {
        return false;
    }
    worker.holds().release(destination);
    if (group != nullptr) {
        replicate(worker, packet, *group);
    } else {
        output(worker, packet, *endpoint);
    }
    return true;
}

void output(Worker& worker, const Packet& packet, const Destination& destination) {
    if (!try_output(worker, packet, destination)) {
        hold(worker, packet, destination);
    }
}

}  // namespace isthmus
