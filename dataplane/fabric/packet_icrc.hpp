#pragma once

#include <isthmus/icrc.hpp>

#include "dataplane/burst.hpp"
#include "dataplane/dpdk/mbuf.hpp"
#include "lib/ib/icrc_job.hpp"

namespace isthmus {

/// The ICRCs of a burst of packets, chained or not. Summed together, one's multiplications overlap the next one's.
class BurstIcrcs {
public:
    /// The sum runs from `offset` to the packet's end.
    void add(NetworkType network, const rte_mbuf* mbuf, std::size_t offset) {
        prepare_icrc(jobs_.add(), network, head_of(mbuf).subspan(offset));
    }
    void swap(std::size_t first, std::size_t second) { std::swap(jobs_[first], jobs_[second]); }
    void sum() { crc32(jobs_); }

    Icrc of(std::size_t index, const rte_mbuf* mbuf) {
        const Icrc head{jobs_[index].state};
        return mbuf->nb_segs == 1 ? head : with_later_segments(head, mbuf);
    }

private:
    [[gnu::noinline]] static Icrc with_later_segments(Icrc icrc, const rte_mbuf* mbuf) {
        while ((mbuf = mbuf->next) != nullptr) {
            icrc.add(head_of(mbuf));
        }
        return icrc;
    }

    Burst<CrcJob> jobs_;
};

}  // namespace isthmus
