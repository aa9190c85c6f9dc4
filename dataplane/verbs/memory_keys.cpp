#include "dataplane/verbs/memory_keys.hpp"

#include <infiniband/verbs.h>
#include <rte_mempool.h>
#include <sys/resource.h>

#include <algorithm>
#include <numeric>

#include "dataplane/kernel/capabilities.hpp"
#include "lib/base/format.hpp"

namespace isthmus::verbs {
namespace {

using Region = MemoryKeys::Region;

/// A pool lies in one piece for each page at worst. Pieces that touch are joined.
void add_piece(rte_mempool* /*pool*/, void* list, rte_mempool_memhdr* piece, unsigned /*index*/) {
    auto& pieces = *static_cast<std::vector<Region>*>(list);
    const auto begin = reinterpret_cast<std::uintptr_t>(piece->addr);
    if (pieces.empty() || pieces.back().begin + pieces.back().size != begin) {
        pieces.push_back({begin});
    }
    pieces.back().size += piece->len;
}

void note_highest(rte_mempool* pool, void* highest, void* object, unsigned /*index*/) {
    auto& end = *static_cast<std::uintptr_t*>(highest);
    end = std::max(end, reinterpret_cast<std::uintptr_t>(object) + pool->elt_size);
}

// DPDK reserves for the worst case, which on small pages is up to twice what it fills. Registering would pin it all.
void add_pool(rte_mempool* pool, void* list) {
    std::vector<Region> pieces;
    std::uintptr_t end = 0;
    rte_mempool_mem_iter(pool, add_piece, &pieces);
    rte_mempool_obj_iter(pool, note_highest, &end);
    for (const Region& piece : pieces) {
        if (piece.begin < end) {
            static_cast<std::vector<Region>*>(list)->push_back({piece.begin, std::min(piece.size, end - piece.begin)});
        }
    }
}

std::vector<Region> pool_memory() {
    std::vector<Region> regions;
    rte_mempool_walk(add_pool, &regions);
    std::ranges::sort(regions, {}, &Region::begin);
    return regions;
}

Error explain_refusal(int number, const std::vector<Region>& regions) {
    const std::size_t bytes = std::transform_reduce(regions.begin(), regions.end(), std::size_t{0}, std::plus{},
                                                    [](const Region& region) { return region.size; });
    rlimit locked{};
    getrlimit(RLIMIT_MEMLOCK, &locked);
    const std::string remedy = locked.rlim_cur != RLIM_INFINITY && !kernel::has_capability(CAP_IPC_LOCK)
                                   ? fmt::format(
                                         "this process may lock only {} KiB; raise that with `ulimit -l unlimited`, or "
                                         "LimitMEMLOCK=infinity in its unit",
                                         locked.rlim_cur >> 10)
                                   : "see the kernel's log, and check that the machine has that much memory free";
    return {fmt::format("the adapter refuses to register {} MiB of packet buffers ({}); {}", (bytes >> 20) + 1,
                        system_cause(number), remedy)};
}

}  // namespace

Result<MemoryKeys> MemoryKeys::register_pools(const Adapter& adapter) {
    // Nothing reads a buffer before its completion, so the order of the adapter's writes does not matter.
    constexpr unsigned access = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_RELAXED_ORDERING;
    MemoryKeys keys;
    keys.regions_ = pool_memory();
    for (Region& region : keys.regions_) {
        ibv_mr* const registered =
            ibv_reg_mr_iova2(adapter.domain(), std::bit_cast<void*>(region.begin), region.size, region.begin, access);
        if (registered == nullptr) {
            return tl::unexpected(explain_refusal(errno, keys.regions_));
        }
        keys.registrations_.emplace_back(registered, ibv_dereg_mr);
        region.key = registered->lkey;
    }
    return keys;
}

Region MemoryKeys::region_at(std::uintptr_t address) const {
    const auto behind = std::ranges::upper_bound(regions_, address, {}, &Region::begin);
    return behind != regions_.begin() && std::prev(behind)->contains(address) ? *std::prev(behind) : Region{};
}

}  // namespace isthmus::verbs
