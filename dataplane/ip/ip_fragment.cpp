#include <rte_ip_frag.h>

#include "dataplane/ip/stages.hpp"
#include "dataplane/worker/worker.hpp"
#include "lib/net/checksum.hpp"

namespace isthmus {
namespace {

// The largest packet through the smallest MTU.
constexpr std::size_t most_fragments = UINT16_MAX / (ipv4_minimum_mtu - sizeof(Ipv4Header)) + 1;

}  // namespace

bool check_fragmentable(Worker& worker, const Packet& packet, std::uint16_t mtu) {
    const bool allowed = packet.type == EtherType::ipv4 && data_of<Ipv4Header>(packet.mbuf)->may_fragment();
    if (!allowed) {
        worker.reject(packet, Drop::too_big, IcmpError::too_big, mtu);
    }
    return allowed;
}

/// Fragments get headers of their own, and share the payload.
void ip_fragment(Worker& worker, const Packet& packet, const Endpoint& endpoint) {
    if (!check_fragmentable(worker, packet, endpoint.mtu)) {
        return;
    }
    std::array<rte_mbuf*, most_fragments> fragments;
    const std::int32_t count = rte_ipv4_fragment_packet(packet.mbuf, fragments.data(), fragments.size(), endpoint.mtu,
                                                        worker.spare(), worker.spare());
    if (count < 0) {
        worker.drop(packet.mbuf, count == -ENOMEM ? Drop::no_buffer : Drop::too_big);
        return;
    }
    rte_pktmbuf_free(packet.mbuf);
    for (rte_mbuf* fragment : std::span{fragments}.first(count)) {
        set_checksum(*data_of<Ipv4Header>(fragment));
        worker.send(fragment, packet.type, endpoint);
    }
}

}  // namespace isthmus
