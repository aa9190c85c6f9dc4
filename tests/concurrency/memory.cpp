// Takes the place of DPDK's heap, so that the tests need not start DPDK.
#include <rte_malloc.h>
#include <rte_ring.h>

#include <cstdlib>
#include <cstring>

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
void* rte_zmalloc(const char* /*kind*/, std::size_t size, unsigned alignment) {
    return std::memset(std::aligned_alloc(alignment, RTE_ALIGN_CEIL(size, alignment)), 0, size);
}

void rte_free(void* memory) {
    std::free(memory);
}

rte_ring* rte_ring_create_elem(const char* name, unsigned item_size, unsigned count, int /*socket*/, unsigned flags) {
    const auto size = rte_ring_get_memsize_elem(item_size, count);
    auto* const ring = static_cast<rte_ring*>(rte_zmalloc(name, size, RTE_CACHE_LINE_SIZE));
    rte_ring_init(ring, name, count, flags);
    return ring;
}

void rte_ring_free(rte_ring* ring) {
    rte_free(ring);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

extern "C" const char* __tsan_default_options() {  // NOLINT(readability-identifier-naming)
    return "halt_on_error=1";
}
