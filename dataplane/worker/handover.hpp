// Work that arrives at one worker and belongs to another. Each pair of workers has a ring of its own, so nothing is
// locked and what one worker hands over stays in order.
//
// The ring orders the items. `posted` may lag behind it, but is released before its worker is next quiescent, which is
// when the Reclaimer reads it; `completed` is released once the items have been used.
#pragma once

#include "dataplane/burst.hpp"
#include "dataplane/dpdk/ring.hpp"
#include "dataplane/tables/reclaimer.hpp"

namespace isthmus {

template <class T>
class Handover {
public:
    explicit Handover(std::size_t workers) : ends_(workers) {}

    /// Before the workers start. `size` is a power of two.
    void connect(std::size_t from, std::size_t to, unsigned size) {
        ends_[from].outgoing.resize(ends_.size());
        if (!ends_[from].outgoing[to]) {
            ends_[from].outgoing[to] = std::make_unique<Lane>(size);
            ends_[to].incoming.push_back(ends_[from].outgoing[to].get());
        }
    }
    /// For items that point into the tables.
    void report_to(Reclaimer& reclaimer) const {
        for (const End& end : ends_) {
            for (const Lane* lane : end.incoming) {
                reclaimer.watch(lane->progress, Reclaimer::Stage::handover);
            }
        }
    }

    /// Returns those that did not fit.
    std::span<T> push(std::size_t from, std::size_t to, std::span<T> items) {
        Lane& lane = *ends_[from].outgoing[to];
        const std::size_t count = lane.ring.push(items);
        Watermark::advance(lane.progress.posted, count);
        return items.subspan(count);
    }

    /// Calls `take` with at most one burst from each other worker, and `most` items in all. Returns their number.
    std::size_t drain(std::size_t worker, const auto& take, std::size_t most = SIZE_MAX) {
        End& end = ends_[worker];
        std::size_t count = 0;
        for (std::size_t tried = 0; tried < end.incoming.size() && count < most; ++tried) {
            end.turn = end.turn + 1 < end.incoming.size() ? end.turn + 1 : 0;
            Lane& lane = *end.incoming[end.turn];
            Burst<T> space;
            if (const std::span items = lane.ring.pop({space.data(), std::min(space.room(), most - count)});
                !items.empty()) {
                take(items);
                Watermark::advance(lane.progress.completed, items.size());
                count += items.size();
            }
        }
        return count;
    }

private:
    struct Lane {
        explicit Lane(unsigned size) : ring(size) {}

        Ring<T> ring;
        Watermark progress;
    };
    struct alignas(64) End {
        std::vector<std::unique_ptr<Lane>> outgoing;  // by worker
        std::vector<Lane*> incoming;
        std::size_t turn = 0;
    };

    std::vector<End> ends_;  // by worker
};

}  // namespace isthmus
