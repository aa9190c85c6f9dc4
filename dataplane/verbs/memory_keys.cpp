#include "dataplane/verbs/memory_keys.hpp"

#include <infiniband/verbs.h>
#include <rte_mempool.h>
#include <sys/resource.h>

#include <algorithm>
#include <numeric>

#include "lib/base/format.hpp"

namespace isthmus::verbs {
namespace {

using Region = MemoryKeys::Region;

/// A pool lies in one piece for each page at worst. Pieces that touch are joined.
std::vector<Region> pool_memory() {
    std::vector<Region> pieces;
    rte_mempool_walk(
        [](rte_mempool* pool, void* list) {
            const auto add = [](rte_mempool* /*pool*/, void* into, rte_mempool_memhdr* piece, unsigned /*index*/) {
                static_cast<std::vector<Region>*>(into)->push_back(
                    {reinterpret_cast<std::uintptr_t>(piece->addr), piece->len});
            };
            rte_mempool_mem_iter(pool, add, list);
        },
        &pieces);
    std::ranges::sort(pieces, {}, &Region::begin);
    std::vector<Region> joined;
    for (const Region& piece : pieces) {
        if (!joined.empty() && joined.back().begin + joined.back().size == piece.begin) {
            joined.back().size += piece.size;
        } else {
            joined.push_back(piece);
        }
    }
    return joined;
}

Error explain_refusal(int number, const std::vector<Region>& regions) {
    const std::size_t bytes = std::transform_reduce(regions.begin(), regions.end(), std::size_t{0}, std::plus{},
                                                    [](const Region& region) { return region.size; });
    rlimit locked{};
    getrlimit(RLIMIT_MEMLOCK, &locked);
    const std::string remedy =
        locked.rlim_cur < bytes
            ? fmt::format(
                  "without CAP_IPC_LOCK this process may lock only {} KiB; raise that with `ulimit -l "
                  "unlimited`, or LimitMEMLOCK=infinity in its unit",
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
