#include "dataplane/ip/reassembly.hpp"

#include <rte_cycles.h>
#include <rte_ip_frag.h>

#include "dataplane/dpdk/allocation.hpp"
#include "dataplane/dpdk/mbuf.hpp"

namespace isthmus {
namespace {

// Each pins up to eight of a port's buffers.
constexpr unsigned most_packets = 32;
constexpr unsigned bucket_size = 8;
constexpr unsigned lifetime_in_seconds = 2;

}  // namespace

Reassembly::Reassembly(DropCounters& drops)
    : drops_(drops),
      table_(allocated(rte_ip_frag_table_create(most_packets, bucket_size, most_packets,
                                                lifetime_in_seconds * rte_get_tsc_hz(), SOCKET_ID_ANY),
                       "reassembly"),
             rte_ip_frag_table_destroy),
      dead_(std::make_unique<rte_ip_frag_death_row>()) {}

Reassembly::~Reassembly() = default;

rte_mbuf* Reassembly::add(const Packet& packet) {
    rte_mbuf* const mbuf = packet.mbuf;
    const bool ipv4 = packet.type == EtherType::ipv4;
    if (ipv4 ? !data_of<Ipv4Header>(mbuf)->is_fragment()
             : data_of<Ipv6Header>(mbuf)->protocol != IpProtocol::ipv6_fragment) {
        return mbuf;
    }
    mbuf->l2_len = 0;
    mbuf->l3_len = ipv4 ? data_of<Ipv4Header>(mbuf)->header_size() : sizeof(Ipv6Header) + sizeof(rte_ipv6_fragment_ext);
    rte_mbuf* whole = nullptr;
    // DPDK reads the headers without checking, and rewrites those of the first fragment.
    if (mbuf->data_len <= mbuf->l3_len || !is_writable(mbuf)) {
        dead_->row[dead_->cnt++] = mbuf;
    } else if (ipv4) {
        whole =
            rte_ipv4_frag_reassemble_packet(table_.get(), dead_.get(), mbuf, rte_rdtsc(), data_of<rte_ipv4_hdr>(mbuf));
    } else {
        auto* const ip = data_of<rte_ipv6_hdr>(mbuf);
        whole = rte_ipv6_frag_reassemble_packet(table_.get(), dead_.get(), mbuf, rte_rdtsc(), ip,
                                                rte_ipv6_frag_get_ipv6_fragment_header(ip));
    }
    bury();
    return whole;
}

void Reassembly::expire() {
    rte_ip_frag_table_del_expired_entries(table_.get(), dead_.get(), rte_rdtsc());
    bury();
}

void Reassembly::bury() {
    drops_.add(Drop::reassembly_failed, dead_->cnt);
    rte_ip_frag_free_death_row(dead_.get(), 0);
}

}  // namespace isthmus
