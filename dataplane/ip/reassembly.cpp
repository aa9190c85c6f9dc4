#include "dataplane/ip/reassembly.hpp"

#include <rte_ip_frag.h>

#include "dataplane/dpdk/mbuf.hpp"

namespace isthmus {
namespace {

// Each packet pins up to eight of a port's buffers, unless its fragments are chains.
constexpr unsigned most_in_chains = 512;  // buffers taken in, within one lifetime
constexpr unsigned most_interfaces = 8;
constexpr unsigned most_packets = 16;  // for each
constexpr unsigned bucket_size = 8;
constexpr Duration lifetime = std::chrono::seconds{2};

/// DPDK takes times in any unit.
std::uint64_t ticks_of(Instant time) {
    return time.time_since_epoch().count();
}

}  // namespace

Reassembly::Reassembly(DropCounters& drops) : drops_(drops), dead_(std::make_unique<rte_ip_frag_death_row>()) {}

Reassembly::~Reassembly() = default;

bool Reassembly::is_fragment(const Packet& packet) {
    return packet.type == EtherType::ipv4 ? data_of<Ipv4Header>(packet.mbuf)->is_fragment()
                                          : packet.type == EtherType::ipv6 &&
                                                data_of<Ipv6Header>(packet.mbuf)->protocol == IpProtocol::ipv6_fragment;
}

rte_mbuf* Reassembly::add(const Packet& packet, Instant now) {
    rte_mbuf* const mbuf = packet.mbuf;
    const bool ipv4 = packet.type == EtherType::ipv4;
    mbuf->l2_len = 0;
    mbuf->l3_len = ipv4 ? data_of<Ipv4Header>(mbuf)->header_size() : sizeof(Ipv6Header) + sizeof(rte_ipv6_fragment_ext);
    rte_mbuf* whole = nullptr;
    // DPDK reads the headers without checking, and rewrites those of the first fragment.
    rte_ip_frag_tbl* const table = table_for(packet.interface, now);
    if (table == nullptr || mbuf->data_len <= mbuf->l3_len || !is_writable(mbuf) || !admit_chain(mbuf, now)) {
        dead_->row[dead_->cnt++] = mbuf;
    } else if (ipv4) {
        whole = rte_ipv4_frag_reassemble_packet(table, dead_.get(), mbuf, ticks_of(now), data_of<rte_ipv4_hdr>(mbuf));
    } else {
        auto* const ip = data_of<rte_ipv6_hdr>(mbuf);
        whole = rte_ipv6_frag_reassemble_packet(table, dead_.get(), mbuf, ticks_of(now), ip,
                                                rte_ipv6_frag_get_ipv6_fragment_header(ip));
    }
    bury();
    return whole;
}

bool Reassembly::admit_chain(const rte_mbuf* mbuf, Instant now) {
    if (now - period_start_ > lifetime) {
        period_start_ = now;
        in_chains_ = 0;
    }
    in_chains_ += mbuf->nb_segs - 1;
    return mbuf->nb_segs == 1 || in_chains_ <= most_in_chains;
}

void Reassembly::expire(Instant now) {
    std::erase_if(tables_, [&](const auto& entry) {
        rte_ip_frag_table_del_expired_entries(entry.second.fragments.get(), dead_.get(), ticks_of(now));
        bury();
        return now - entry.second.last_use > 2 * lifetime;
    });
}

rte_ip_frag_tbl* Reassembly::table_for(InterfaceId interface, Instant now) {
    auto known = tables_.find(interface);
    if (known == tables_.end()) {
        rte_ip_frag_tbl* const made =
            tables_.size() == most_interfaces
                ? nullptr
                : rte_ip_frag_table_create(most_packets, bucket_size, most_packets, lifetime.count(), SOCKET_ID_ANY);
        if (made == nullptr) {
            return nullptr;
        }
        known = tables_.emplace(interface, Table{{made, rte_ip_frag_table_destroy}}).first;
    }
    known->second.last_use = now;
    return known->second.fragments.get();
}

void Reassembly::bury() {
    drops_.add(Drop::reassembly_failed, dead_->cnt);
    rte_ip_frag_free_death_row(dead_.get(), 0);
}

}  // namespace isthmus
