#include "dataplane/fabric/familiar_datagrams.hpp"

#include <isthmus/icrc.hpp>

#include "dataplane/worker/worker.hpp"
#include "lib/ib/icrc_job.hpp"

namespace isthmus {
namespace {

bool is_intact(const CrcJob& job) {
    return icrc_after(job).verifies();
}

/// The jobs are those of the last completions.
[[gnu::cold]] void drop_corrupt(Worker& worker, std::span<const CrcJob> jobs, Burst<Completion>& completions) {
    std::size_t kept = completions.size() - jobs.size();
    for (std::size_t next = kept; const CrcJob& job : jobs) {
        if (is_intact(job)) {
            completions[kept++] = completions[next];
        } else {
            worker.drop(completions[next].mbuf, Drop::bad_icrc);
        }
        ++next;
    }
    while (completions.size() != kept) {
        completions.pop();
    }
}

}  // namespace

void FamiliarDatagrams::learn(const Precedent& precedent) {
    const auto& [gid, receiver, pkey] = precedent;
    const Known another{
        {gid->entry, {{}, receiver->qpn, pkey, receiver->qkey}, receiver->mtu}, receiver->context, gid->index};
    if (std::ranges::count(known(), another) == 0) {
        known_[learnt_++ % capacity] = another;
    }
}

inline bool FamiliarDatagrams::fits(const Known& known, const rte_mbuf* frame) const {
    return frame->data_len >= DatagramPattern::reach && frame->nb_segs == 1 &&
           (frame->ol_flags & RTE_MBUF_F_RX_VLAN_STRIPPED) == 0 &&
           known.pattern.fits(head_of(frame), has_good_ip_checksum(frame, trusted_flags_));
}

[[gnu::noinline]] const FamiliarDatagrams::Known* FamiliarDatagrams::find(const rte_mbuf* frame) const {
    const auto found = std::ranges::find_if(known(), [&](const Known& each) { return fits(each, frame); });
    return found == known().end() ? nullptr : &*found;
}

std::size_t FamiliarDatagrams::count_strangers(std::span<rte_mbuf* const> frames) const {
    return std::ranges::find_if(frames, [&](const rte_mbuf* frame) { return find(frame) != nullptr; }) - frames.begin();
}

[[gnu::flatten]] std::size_t FamiliarDatagrams::take(Worker& worker, std::span<rte_mbuf* const> frames,
                                                     Burst<Completion>& completions) const {
    if (learnt_ == 0) {
        return 0;
    }
    Burst<CrcJob> space;
    auto jobs = space.appender();
    auto completed = completions.appender();
    const Known* last = known_.data();
    for (rte_mbuf* mbuf : frames) {
        if (!fits(*last, mbuf)) [[unlikely]] {
            last = find(mbuf);
            if (last == nullptr) {
                break;
            }
        }
        const DatagramPattern& pattern = last->pattern;
        const Bytes frame = head_of(mbuf);
        const std::size_t payload_size = pattern.payload_size(frame);
        prepare_icrc(jobs.add(), pattern.network_type(), frame.subspan(pattern.link_header_size()));
        completed.emplace(mbuf, last->context, last->entry, pattern.source(frame), pattern.network_type());
        mbuf->data_off += pattern.headers_size();
        mbuf->pkt_len = mbuf->data_len = payload_size;
    }
    completed.finish();
    const std::span sums = jobs.finish();
    crc32(sums);
    if (!std::ranges::all_of(sums, is_intact)) [[unlikely]] {
        drop_corrupt(worker, sums, completions);
    }
    return sums.size();
}

}  // namespace isthmus
