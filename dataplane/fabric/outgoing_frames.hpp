#pragma once

#include "dataplane/fabric/packet_icrc.hpp"
#include "lib/ib/header_template.hpp"

namespace isthmus {

/// A burst of frames that lack only their ICRCs.
class OutgoingFrames {
public:
    /// `last` is its last segment, and has room for the ICRC.
    void add(rte_mbuf* frame, rte_mbuf* last, const HeaderTemplate& headers) {
        icrcs_.add(headers.network_type(), frame, headers.link_header_size());
        frames_.push(frame);
        last_segments_.push(last);
    }
    /// For injecting a fault.
    void swap_last_two() {
        if (size() >= 2) {
            std::swap(frames_[size() - 2], frames_[size() - 1]);
            std::swap(last_segments_[size() - 2], last_segments_[size() - 1]);
            icrcs_.swap(size() - 2, size() - 1);
        }
    }

    bool full() const { return frames_.full(); }
    std::size_t size() const { return frames_.size(); }

    std::span<rte_mbuf*> seal() {
        icrcs_.sum();
        for (std::size_t i = 0; i < size(); ++i) {
            const Icrc icrc = icrcs_.of(i, frames_[i]);
            store(put(frames_[i], last_segments_[i], icrc_size), icrc.trailer());
        }
        return frames_;
    }

private:
    Burst<rte_mbuf*> frames_;
    Burst<rte_mbuf*> last_segments_;
    BurstIcrcs icrcs_;
};

}  // namespace isthmus
