// The packet buffers, as an adapter knows them. Every pool is registered once, so no packet is copied on its way.
#pragma once

#include <vector>

#include "dataplane/verbs/adapter.hpp"

struct ibv_mr;

namespace isthmus::verbs {

class MemoryKeys {
public:
    struct Region {
        std::uintptr_t begin = 0;
        std::size_t size = 0;
        std::uint32_t key = 0;

        bool contains(std::uintptr_t address) const { return address - begin < size; }
    };

    /// Looks up for one worker, and remembers the last region: a burst's buffers are mostly from one pool.
    class Cursor {
    public:
        Cursor() = default;
        explicit Cursor(const MemoryKeys& keys) : keys_(&keys) {}

        /// False for memory that is in no pool.
        bool seek(std::uintptr_t address) {
            if (!last_.contains(address)) [[unlikely]] {
                last_ = keys_->region_at(address);
            }
            return last_.size != 0;
        }
        std::uint32_t key() const { return last_.key; }

    private:
        const MemoryKeys* keys_ = nullptr;
        Region last_;
    };

    /// Of all the pools that exist now.
    static Result<MemoryKeys> register_pools(const Adapter& adapter);

private:
    Region region_at(std::uintptr_t address) const;

    std::vector<Region> regions_;  // by address
    std::vector<Owned<ibv_mr>> registrations_;
};

}  // namespace isthmus::verbs
